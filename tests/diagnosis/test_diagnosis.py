import numpy as np
import pytest
from support import GOAL, TREE, classes, ring, shifted, values

from ngauto.diagnosis.gaps import Errors, Gap, conclude, diagnose_numbers
from ngauto.diagnosis.selection import corrected_gain, optimism
from ngauto.metrics.estimate import BLOCKS, Estimate

LINEAR = {"family": "linear"}


@pytest.mark.parametrize(
    ("train", "train_dev", "dev", "test", "dominant"),
    [
        (5, None, 6, None, "bias"),
        (2, None, 6, None, "variance"),
        (10, 10.1, 10.2, None, "bias"),
        (2, 10.1, 10.2, None, "variance"),
        (2, 2.1, 10, None, "mismatch"),
        (2, 2.1, 2.2, 10, "dev_overfit"),
        (5, None, 9, None, "bias"),  # a tie goes to the higher gap
        (0, None, 1.5, None, None),  # fitting below the human level is no variance
    ],
)
def test_the_playbooks_examples(train, train_dev, dev, test, dominant):
    rates = {"human": 1, "train": train, "train_dev": train_dev, "dev": dev, "test": test}
    errors = Errors(**{name: rate / 100 for name, rate in rates.items() if rate is not None})
    assert diagnose_numbers(errors).dominant == dominant


def test_the_playbooks_order_breaks_only_ties_within_noise():
    def dominant(spread):
        sizes = {"bias": 0.05, "variance": 0.06, "mismatch": 0, "dev_overfit": 0}
        return conclude(
            Errors(), {name: Gap.measured(size, size - spread, size + spread, 0.01) for name, size in sizes.items()}
        ).dominant

    assert (dominant(0.002), dominant(0.03)) == ("variance", "bias")


def test_an_unclear_gap_says_how_many_rows_would_tell():
    gap = Gap.measured(0.02, 0.0, 0.04, threshold=0.01, rows=500)
    assert (gap.verdict, gap.rows_to_tell) == ("unclear", 2000)


@pytest.mark.parametrize(
    ("fault", "rows", "options"),
    [
        ("bias", classes(3000, ring), {"model": LINEAR}),
        ("variance", classes(3000, columns=30), {"model": {"estimator": TREE}}),
        ("mismatch", classes(3000), {"model": LINEAR, "data": {"dev": shifted(1500)}}),
        (None, classes(3000), {"model": LINEAR}),
    ],
    ids=["bias", "variance", "mismatch", "healthy"],
)
def test_the_planted_fault_is_dominant(runner, fault, rows, options):
    assert runner.diagnose(rows, goal=GOAL, **options).diagnosis.dominant == fault


@pytest.mark.parametrize(
    ("fault", "rows", "model"),
    [
        ("bias", classes(3000, ring), LINEAR),
        ("variance", classes(3000, columns=30), {"estimator": TREE}),
        (None, classes(3000, flipped=0.3), LINEAR),  # noise is no bias
    ],
    ids=["bias", "variance", "noise"],
)
def test_with_no_human_level_the_planted_fault_is_still_dominant(runner, fault, rows, model):
    diagnosis = runner.diagnose(rows, goal={"metric": "error"}, model=model).diagnosis
    assert (diagnosis.dominant, diagnosis.reference.source, diagnosis.errors.human) == (fault, "estimated", None)


def test_the_estimated_level_lies_near_the_noise_that_no_model_can_remove(runner):
    reference = runner.diagnose(values(400, columns=40), model=LINEAR).diagnosis.reference
    assert reference.low < 0.3 < reference.high < 0.35


def test_on_heavy_tails_train_loss_is_not_above_dev(runner):
    rows = values(20_000).assign(y=lambda table: table.y + np.random.default_rng(1).standard_t(2.1, len(table)))
    errors = runner.diagnose(rows, model=LINEAR, data={"folds": 5}, goal={"human_level": 1}).diagnosis.errors
    assert errors.train <= errors.dev * 1.001


def test_a_test_file_that_is_harder_for_any_model_is_no_dev_overfit(runner):
    data = {"dev": values(700, seed=1), "test": values(700, seed=2, noise=0.6), "same_distribution": True}
    finished = runner.run(values(1500), data=data, trials=4).history.finished
    assert finished.diagnosis.gaps["dev_overfit"].verdict != "open"
    assert finished.need is None or finished.need.distribution == "training"
    assert any("harder than the dev rows" in step for step in finished.advice)


def test_drift_over_time_is_mismatch(runner):
    rows = values(4000).assign(when=np.arange(4000), y=lambda table: table.y + 2 * (table.when > 2800))
    history = runner.diagnose(rows, data={"time": "when"}, goal={"human_level": 0.3}, model=LINEAR)
    assert history.diagnosis.dominant == "mismatch"


def test_groups_widen_intervals(runner, tmp_path):
    person = np.repeat(np.arange(60), 40)
    rows = values(2400, noise=0.1).assign(
        person=person, y=lambda t: t.y + np.random.default_rng(1).normal(size=60)[person]
    )
    widths = []
    for data in ({"ignore": ["person"]}, {"group": "person"}):
        runner.output = tmp_path / str(len(widths))
        gap = runner.diagnose(rows, data=data, goal={"human_level": 0.1}, model=LINEAR).diagnosis.gaps["bias"]
        widths.append(gap.high - gap.low)
    assert widths[1] > 2.5 * widths[0]


def test_weights_hold_in_the_fit_and_the_metric(runner):
    rows = values(1000).assign(w=np.arange(1000) % 2, y=lambda table: table.y + 50 * (1 - table.w))
    assert runner.diagnose(rows, data={"weight": "w"}, model=LINEAR).diagnosis.errors.dev == pytest.approx(
        0.3, abs=0.04
    )


def test_the_forecast_holds_the_error_that_twice_the_rows_give(runner, tmp_path):
    forecast = runner.diagnose(values(400, columns=40), model=LINEAR).curve.forecasts[0].held_out
    runner.output = tmp_path / "more"
    assert (
        forecast.low
        < runner.diagnose(values(800, columns=40, seed=1), model=LINEAR).diagnosis.errors.dev
        < forecast.high
    )


def test_rows_are_not_asked_for_against_bias(runner):
    audit = runner.only("more_data", classes(3000, ring), goal=GOAL, model=LINEAR)
    assert audit.history.curve.above_human
    assert (audit.outcome, audit.history.finished.need) == ("plateau", None)


def test_variance_that_rows_would_cure_ends_in_needs_data(runner):
    audit = runner.only("more_data", values(300, columns=100), goal={"human_level": 0.3}, model=LINEAR)
    assert (audit.outcome, audit.history.finished.need.distribution) == ("needs_data", "training")


def equally_good(random, count):
    """Estimates whose true value is 0."""
    blocks = random.normal(size=(count, BLOCKS)) / BLOCKS
    return [Estimate(row.sum(), row - row.mean(), BLOCKS) for row in blocks]


def test_the_best_of_many_equals_is_seldom_credited():
    random, credited = np.random.default_rng(0), 0
    for _ in range(300):
        gains = equally_good(random, 20)
        credited += corrected_gain(gains, int(np.argmax([gain.value for gain in gains])))[1].low > 0
    assert credited <= 15


def test_resampling_finds_most_of_the_optimism():
    random = np.random.default_rng(0)
    searches = [equally_good(random, 100) for _ in range(30)]
    true = -np.mean([min(loss.value for loss in losses) for losses in searches])
    assert 0.75 < np.mean([optimism(losses).value for losses in searches]) / true < 1.1
