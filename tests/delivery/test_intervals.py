import numpy as np
import pytest

import ngauto
from ngauto.delivery.intervals import Conformal
from ngauto.delivery.manifest import Manifest
from ngauto.delivery.samples import with_intervals_of, with_samples


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_in_each_region_and_are_wider_where_it_is_noisy(blend, sales, level):
    new = sales(6000, 1)
    given = blend.model.predict_interval(new, level)
    assert new.y.between(given.low, given.high).mean() == pytest.approx(level, abs=0.03)
    assert new.y.between(given.low, given.high).groupby(new.region).mean().to_numpy() == pytest.approx(level, abs=0.05)
    widths = (given.high - given.low).groupby(new.region).mean()
    assert widths["north"] > 1.8 * widths["south"]


def test_label_sets_hold_the_truth_as_often_as_asked_and_always_the_prediction(three_classes, graded):
    new = graded(4000, 1)
    table = three_classes.model.predict_table(new, interval=0.97)
    assert np.mean([y in labels for y, labels in zip(new.y, table.labels, strict=True)]) == pytest.approx(
        0.97, abs=0.015
    )
    assert all(label in labels for label, labels in zip(table.prediction, table.labels, strict=True))
    assert set(table.labels.map(len)) >= {1, 2}


def test_the_finite_sample_correction_is_exact():
    """Of 19 errors, the 1st and the 19th enclose 18 of the 20 equally likely gaps."""
    conformal = Conformal(np.arange(-9.0, 10.0))
    assert conformal.interval(np.zeros((1, 0)), np.array([[100.0]]), 0.9).tolist() == [[91, 109]]
    with pytest.raises(ngauto.InputError, match=r"at most 0\.9, not 0\.95"):
        conformal.interval(np.zeros((1, 0)), np.zeros((1, 1)), 0.95)


def test_an_interval_holds_its_prediction_where_nearly_all_errors_have_one_sign():
    errors = np.sort(np.append(-np.linspace(1, 2, 979), np.full(20, 50.0)))
    ((low, high),) = Conformal(errors).interval(np.zeros((1, 0)), np.zeros((1, 1)), 0.9)
    assert low < 0 <= high
    assert np.mean((errors >= low) & (errors <= high)) == pytest.approx(0.9, abs=0.025)


def test_a_model_of_more_rows_than_its_folds_gets_narrower_intervals(deliver, sales):
    run, new = deliver(sales(200), "linear"), sales(5, 1)
    before = run.model.predict_interval(new)
    with_samples(
        run.model.manifest, run.folder, run.setup.dataset, train=run.train, dev=run.dev, error_ratio=0.5
    ).publish(run.folder)
    after = run.model.predict_interval(new)
    assert (after.high - after.low).to_numpy() == pytest.approx((before.high - before.low).to_numpy() / 2)


def test_a_refit_keeps_the_runs_intervals_although_its_categories_are_numbered_anew(blend, deliver, sales):
    rows, new = sales(1000, 2), sales(500, 1)
    refit = deliver(rows.assign(region=rows.region.mask(rows.index < 50, "east")), "linear")
    without = refit.model.manifest.but(attachments={})
    with_intervals_of(without, refit.folder, Manifest.read(blend.folder), blend.folder).publish(refit.folder)
    given = refit.model.predict_interval(new)
    widths = (given.high - given.low).groupby(new.region).mean()
    assert widths["north"] > 1.8 * widths["south"]


def test_a_level_in_percent_is_refused(blend, sales):
    with pytest.raises(ngauto.InputError, match="between 0 and 1"):
        blend.model.predict_interval(sales(3), 90)
