"""Results that must not depend on units, on rare values being sampled, or on values far outside training."""

from dataclasses import replace

import numpy as np
import pytest
from models.samples import POISSON, REGRESSORS, SQUARED, fit, rows_of, sample_of
from sklearn.metrics import roc_auc_score

from ngauto.features.feature_ranking import rank_features
from ngauto.features.scaling import Scaler
from ngauto.metrics.objective import Objective

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.uniform(1, 3, (300, 3)), RANDOM.integers(0, 10, (300, 2))])
LEVELS = [0, 0, 0, 10, 10]
Y = X[:, 0] * X[:, 1] + X[:, 3] % 2 + RANDOM.gamma(2, 0.1, 300)
STEPS = [
    {"target.log": True},
    {"features.target_encode": True},
    {"features.crosses": 2},
    {"features.derived": 2},
    {"features.keep": 0.6},
    {"features.clusters": 3},
    {"features.rotated": 2},
    {"features.pca": 0.9},
    {"augment.copies": 1, "augment.noise": 0.1},
    {"adapt.way": "stacked"},
    {"adapt.way": "residual"},
    {"adapt.way": "pooled", "augment.resemble": True},
]


def predictions(family, settings=(), *, unit=1.0, origin=0.0, column_units=1.0, objective=SQUARED):
    sample = sample_of(X * column_units, Y * unit + origin, levels=LEVELS)
    model = fit(family, sample, settings, objective=objective, deployment=np.arange(200, 300))
    return (model.scores(sample.rows)[:, 0] - origin) / unit


def assert_same(found, expected):
    assert np.abs(found - expected).mean() < 0.01 * Y.std()


@pytest.mark.parametrize(
    ("family", "objective"),
    [(family, SQUARED) for family in (*REGRESSORS, "low_rank")]
    + [
        (family, objective)
        for family in ("lightgbm", "linear", "mlp")
        for objective in (
            POISSON,
            Objective(kind="tweedie", level=1.5),
            Objective(kind="quantile", level=0.8),
            Objective(kind="absolute"),
        )
    ],
    ids=lambda it: it if isinstance(it, str) else f"{it.kind}-{it.level}",
)
def test_the_targets_unit_changes_no_familys_result(family, objective):
    expected = predictions(family, objective=objective)
    for unit in (1e-25, 1e25):
        assert_same(predictions(family, unit=unit, objective=objective), expected)


@pytest.mark.parametrize("family", REGRESSORS)
def test_a_columns_unit_and_the_targets_origin_change_no_familys_result(family):
    assert_same(predictions(family, origin=1e9, column_units=[2.0**-70, 2.0**55, 1, 1, 1]), predictions(family))


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_units_change_no_steps_result(step):
    expected = predictions("linear", step)
    for unit, column_unit in ((1e-45, 1e-25), (1e30, 1e15)):
        assert_same(predictions("linear", step, unit=unit, column_units=[*[column_unit] * 3, 1, 1]), expected)


def test_a_stacked_model_keeps_small_differences_of_a_large_target():
    step = {"adapt.way": "recalibrated"}
    assert_same(predictions("linear", step, origin=1e9), predictions("linear", step))


def test_the_log_of_a_target_with_negative_values_is_not_taken():
    assert_same(predictions("linear", {"target.log": True}, origin=-4), predictions("linear"))


@pytest.mark.parametrize("objective", ["squared", "absolute"], ids=["rmsle", "mape"])
def test_a_relative_objective_fits_small_values_as_closely_as_large_ones(objective):
    random = np.random.default_rng(0)
    x = random.integers(2, 5, (600, 1))
    y = np.exp(x[:, 0] + random.normal(0, 1.5, 600))
    sample, relative = sample_of(x, y), Objective(kind=objective, relative=True)
    plain, fitted = (fit("lightgbm", sample, objective=it) for it in (Objective(kind=objective), relative))
    fitted_loss, plain_loss = (relative.losses(y, model.scores(sample.rows)).mean() for model in (fitted, plain))
    assert fitted_loss < 0.8 * plain_loss


@pytest.mark.parametrize(
    ("family", "settings", "objective"),
    [
        *((family, {}, SQUARED) for family in REGRESSORS),
        ("linear", {"degree": 6, "lambda": 1e-4}, SQUARED),
        ("linear", {"features.derived": 6}, SQUARED),
        ("linear", {"features.rotated": 3, "features.pca": 0.99}, SQUARED),
        ("svm", {"kernel": "polynomial"}, SQUARED),
        ("linear", {}, POISSON),
        ("mlp", {}, POISSON),
    ],
    ids=str,
)
def test_values_far_outside_training_give_tame_predictions(family, settings, objective):
    model = fit(family, sample_of(X, Y, levels=LEVELS), settings, objective=objective)
    wild = rows_of([[1e18, 2, 2, 0, 0], [1e6, 1e6, -1e6, 0, 0], [-1e18, 1e-30, 0, 0, 0]], LEVELS)
    assert np.abs(model.scores(wild)).max() < 2 * Y.max()


def test_a_linear_trend_goes_on_some_way_past_training():
    days = np.arange(100.0)[:, None]
    model = fit("linear", sample_of(days, 2 * days[:, 0]), {"lambda": 1e-4})
    assert model.scores(rows_of([[140]])) == pytest.approx(280, abs=0.1)


@pytest.fixture(scope="module", params=["ones", "zeros", "gaps"])
def rare_flags(request):
    """100 columns of noise, and 20 that differ from their usual value in 12 rows each. Half of those mark class 1."""
    random = np.random.default_rng(0)
    is_rare = np.zeros((16_000, 20), dtype=bool)
    for column in is_rare.T:
        column[random.choice(len(column), 12, replace=False)] = True
    usual, rare = {"ones": (0, 1), "zeros": (1, 0), "gaps": (random.random(is_rare.shape), np.nan)}[request.param]
    x = np.hstack([np.where(is_rare, rare, usual), random.normal(size=(len(is_rare), 100))])
    return sample_of(x, is_rare[:, :10].any(axis=1).astype(int))


@pytest.mark.parametrize("affordable_cells", [0, np.inf], ids=["large", "small"])
def test_boosting_learns_flags_too_rare_for_its_sample_for_bins(rare_flags, affordable_cells, monkeypatch):
    monkeypatch.setattr("ngauto.models.booster.MAX_CELLS_FOR_BINS", affordable_cells)
    monkeypatch.setattr("ngauto.models.booster.CELLS_FOR_BINS", 1)
    model = fit("lightgbm", rare_flags, {"min_leaf_rows": 5, "column_share": 1.0, "rounds": 5, "leaves": 12})
    assert roc_auc_score(rare_flags.y, model.scores(rare_flags.rows)) > 0.999


def test_feature_ranking_finds_flags_too_rare_for_its_sample(rare_flags):
    assert set(range(10)) <= set(np.argsort(-rank_features(rare_flags).importance)[:14])


@pytest.mark.parametrize("scaling", ["standard", "soft", "rank"])
def test_scaling_keeps_flags_too_rare_for_its_sample(rare_flags, scaling, monkeypatch):
    monkeypatch.setattr("ngauto.features.scaling.CHUNK_CELLS", 100_000)
    scaler = Scaler(rare_flags.rows, scaling)
    scaled = scaler(rare_flags.rows)
    for column in range(20):
        assert any(12 in np.unique(part, return_counts=True)[1] for part in scaled[:, scaler.sources == column].T)


def test_scaling_does_not_fall_in_step_with_a_periodic_table(monkeypatch):
    monkeypatch.setattr("ngauto.features.scaling.CHUNK_CELLS", 2000)
    hours = rows_of(np.tile(np.arange(24), 2000)[:, None])
    scaled = Scaler(hours)(hours)
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.06)


def test_an_anomaly_far_outside_training_outranks_a_near_one():
    model = fit("anomaly", replace(sample_of(X[:, :3], Y), y=(np.arange(300) == 0).astype(int)))
    near, far = model.scores(rows_of([[5, 2, 2], [30, 2, 2]]))[:, 0]
    assert far > near + 1
