import re
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from ngauto.config import GoalConfig
from ngauto.errors import InputError
from ngauto.metrics import metric_for
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.metrics.scorer import StoredClassifier, StoredRegressor
from ngauto.metrics.scores import probabilities


def predictions(classes, rows=500, seed=0):
    random = np.random.default_rng(seed)
    if classes:
        y = random.integers(0, classes, rows)
        signal = (2.0 * y - 1)[:, None] if classes == 2 else 2 * np.eye(classes)[y]
        scores = (signal + 1.5 * random.normal(size=signal.shape)).round(1)  # rounded, so that some tie
    else:
        y = random.poisson(4, rows).astype(float)
        scores = (0.7 * y + random.gamma(2, 1, rows))[:, None]
    return Truth(y, random.uniform(0.5, 2, rows), np.arange(rows) % BLOCKS), scores


def measured(goal, task, truth, scores):
    metric = metric_for(GoalConfig(**goal), task)
    return metric.shown(metric.loss(truth, scores))


@pytest.mark.parametrize("classes", [2, 4])
def test_class_metrics_agree_with_scikit_learn(classes):
    truth, scores = predictions(classes)
    chances, weighted = probabilities(scores), {"sample_weight": truth.weight}
    chosen, ranked = chances.argmax(axis=1), chances[:, 1] if classes == 2 else chances
    flags = truth.y if classes == 2 else np.eye(classes)[truth.y]
    expected = {
        "error": reference.zero_one_loss(truth.y, chosen, **weighted),
        "accuracy": reference.accuracy_score(truth.y, chosen, **weighted),
        "balanced_accuracy": reference.balanced_accuracy_score(truth.y, chosen, **weighted),
        "f1": reference.f1_score(truth.y, chosen, average="binary" if classes == 2 else "macro", **weighted),
        "log_loss": reference.log_loss(truth.y, chances, **weighted),
        "roc_auc": reference.roc_auc_score(flags, ranked, **weighted),
        "average_precision": reference.average_precision_score(flags, ranked, **weighted),
    }
    task = "binary" if classes == 2 else "multiclass"
    assert {name: measured({"metric": name}, task, truth, scores) for name in expected} == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(
    ("goal", "function", "options"),
    [
        ({"metric": "rmse"}, reference.root_mean_squared_error, {}),
        ({"metric": "mse"}, reference.mean_squared_error, {}),
        ({"metric": "mae"}, reference.mean_absolute_error, {}),
        ({"metric": "r2"}, reference.r2_score, {}),
        ({"metric": "poisson"}, reference.mean_poisson_deviance, {}),
        ({"power": 1.3}, reference.mean_tweedie_deviance, {"power": 1.3}),
        ({"quantile": 0.9}, reference.mean_pinball_loss, {"alpha": 0.9}),
    ],
)
def test_regression_metrics_agree_with_scikit_learn(goal, function, options):
    truth, scores = predictions(0)
    expected = function(truth.y, scores[:, 0], sample_weight=truth.weight, **options)
    assert measured(goal, "regression", truth, scores) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_every_scorer_of_scikit_learn_is_known_by_name_and_agrees_with_it(classes):
    truth, scores = predictions(classes)
    truth = replace(truth, y=truth.y if classes else truth.y + 1, weight=np.ones(len(truth)))
    model = StoredClassifier(np.arange(classes), 0.0) if classes else StoredRegressor()
    task = {0: "regression", 2: "binary", 4: "multiclass"}[classes]
    expected = {}
    for name in reference.get_scorer_names():
        with suppress(ValueError, AttributeError), warnings.catch_warnings(action="ignore"):
            is_for_regression = re.search("error|variance|r2|deviance", name) is not None
            if is_for_regression == (task == "regression") and (classes, name) != (4, "average_precision"):
                expected[name] = reference.get_scorer(name)(model, scores, truth.y)
    assert len(expected) > 10
    assert {name: measured({"metric": name}, task, truth, scores) for name in expected} == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(("name", "best"), [("rmsle", np.expm1(np.log1p([1, 2, 99]).mean())), ("mape", 1)])
def test_a_model_fitted_for_a_relative_metric_minimises_it(name, best):
    objective, y = metric_for(GoalConfig(metric=name), "regression").objective, np.array([1.0, 2, 99])
    plain, target, weight = objective.for_fitting(y, np.ones(3))
    constants = np.linspace(0, 10, 1001)
    fitted = min(constants, key=lambda constant: weight @ plain.losses(target, np.full((3, 1), constant)))
    assert objective.restored(np.array(fitted)) == pytest.approx(best, rel=0.01)


def test_the_best_threshold_is_the_cheapest():
    truth, scores = predictions(2)
    metric = metric_for(GoalConfig(costs={"false_positive": 1, "false_negative": 9}), "binary")
    cheapest = min(metric.loss(truth, scores, threshold) for threshold in np.arange(-8, 8, 0.05))
    assert metric.loss(truth, scores, metric.best_threshold(truth, scores)) == pytest.approx(cheapest)


def test_the_threshold_for_recall_keeps_the_least_precision():
    truth, scores = predictions(2)
    metric = metric_for(GoalConfig(min_precision=0.9), "binary")
    precision, recall, _ = reference.precision_recall_curve(truth.y, scores[:, 0], sample_weight=truth.weight)
    assert 1 - metric.loss(truth, scores, metric.best_threshold(truth, scores)) == pytest.approx(
        recall[precision >= 0.9].max()
    )


@pytest.mark.parametrize(("name", "classes"), [("error", 2), ("log_loss", 3), ("roc_auc", 2), ("f1", 2), ("rmse", 0)])
def test_intervals_cover_the_truth_about_95_times_in_100(name, classes):
    metric = metric_for(GoalConfig(metric=name), {0: "regression", 2: "binary"}.get(classes, "multiclass"))
    true = metric.loss(*predictions(classes, 200_000))
    intervals = [metric.interval(metric.estimate(*predictions(classes, 150, seed))) for seed in range(1, 501)]
    assert 0.93 <= np.mean([low <= true <= high for low, high in intervals]) <= 0.995


def few_misses(rows, random):
    y = (random.random(rows) < 0.08).astype(int)
    return y, 3 * (3 * (y - 0.5) + random.normal(size=rows))[:, None] - 2.4


def heavy_tailed(rows, random):
    return 200 + random.standard_t(5, rows), np.full((rows, 1), 200.0)


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        *((name, few_misses) for name in ("log_loss", "roc_auc", "balanced_accuracy", "f1")),
        *((name, heavy_tailed) for name in ("rmse", "mse", "rmsle")),
    ],
)
def test_intervals_hold_where_a_few_rows_make_most_of_the_loss(name, draw):
    metric = metric_for(GoalConfig(metric=name), "binary" if draw is few_misses else "regression")
    random = np.random.default_rng(0)

    def estimate(rows):
        y, scores = draw(rows, random)
        return metric.estimate(Truth(y, np.ones(rows), np.arange(rows) % BLOCKS), scores)

    true = estimate(200_000).value
    assert np.mean([low <= true <= high for low, high in (metric.interval(estimate(100)) for _ in range(400))]) >= 0.94


def test_no_miss_among_few_rows_is_no_certainty():
    metric, truth = metric_for(GoalConfig(metric="error"), "binary"), predictions(2, 40)[0]
    assert metric.interval(metric.estimate(truth, (2.0 * truth.y - 1)[:, None])) == pytest.approx((0, 0.0628), abs=1e-4)


@pytest.mark.parametrize(
    ("goal", "words"),
    [({"metric": "rsme"}, "'rmse'"), ({"metric": "f1"}, "does not suit"), ({"metric": "quantile"}, "goal.quantile")],
)
def test_a_wrong_metric_is_named(goal, words):
    with pytest.raises(InputError, match=words):
        metric_for(GoalConfig(**goal), "regression")
