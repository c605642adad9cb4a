import numpy as np
import pandas as pd
import pytest
from support import GOAL, TREE, classes, noise, ring, shifted, values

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


def test_with_no_human_level_only_a_better_model_opens_bias(runner):
    assert runner.diagnose(classes(2000, ring), goal={"metric": "error"}, model=LINEAR).diagnosis.dominant == "bias"


def test_with_no_human_level_noise_is_not_called_bias(runner):
    diagnosis = runner.diagnose(classes(2000, flipped=0.3), goal={"metric": "error"}, model=LINEAR).diagnosis
    assert (diagnosis.dominant, diagnosis.gaps["bias"].verdict) == (None, "unclear")
    assert diagnosis.focus == "bias"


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


@pytest.mark.parametrize(
    ("field", "kinds", "columns"),
    [
        (values(2000, seed=1), (), []),
        (values(2000, seed=1).assign(x3=lambda table: table.x3 + 1), ("inputs",), ["x3"]),
        (values(2000, seed=1).assign(y=lambda table: table.y + 1), ("labels", "relation"), []),
    ],
    ids=["none", "inputs", "target"],
)
def test_a_shift_is_explained(runner, field, kinds, columns):
    shift = runner.diagnose(values(3000), data={"dev": field}, model=LINEAR).start.shift
    assert (shift.kinds, [column.name for column in shift.columns]) == (kinds, columns)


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


def test_error_analysis_finds_the_bad_slice_and_the_mislabelled_row(runner):
    rows = classes(3000, flipped=0).assign(site=np.random.default_rng(1).choice(list("abcde"), 3000))
    rows.loc[rows.site == "c", "y"] = noise(3000, seed=2).y
    wrong = rows[rows.site != "c"].eval("x0 + x1").nlargest(6).index
    rows.loc[wrong, "y"] = 0
    errors = runner.run(rows, goal={"metric": "error"}, model={"family": "lightgbm"}, trials=0).history.finished.errors
    assert errors.slices[0].where == "site is 'c'"
    assert errors.slices[0].most_gain == pytest.approx(0.1, abs=0.02)
    assert len({suspect.row - 1 for suspect in errors.suspects} & set(wrong)) >= 3
    assert np.sum(errors.confusion) == 2550


def test_even_error_gives_no_slices(runner):
    rows = values(3000).assign(site=pd.Series(np.random.default_rng(1).choice(list("abcdefgh"), 3000)))
    assert runner.run(rows, model=LINEAR, trials=0).history.finished.errors.slices == ()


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
