import numpy as np
import pytest
from sklearn import metrics as reference

from ngauto.config import GoalConfig
from ngauto.errors import InputError
from ngauto.metrics import metric_for, scorer_metric
from ngauto.metrics.estimate import BLOCKS, Truth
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


def test_a_scorer_sees_the_users_labels():
    truth, scores = predictions(2)
    metric = scorer_metric("own", reference.make_scorer(reference.f1_score, pos_label="a"), np.array(["z", "a"]))
    assert metric.shown(metric.loss(truth, scores)) == pytest.approx(
        measured({"metric": "f1"}, "binary", truth, scores)
    )


def test_the_best_cut_is_the_cheapest():
    truth, scores = predictions(2)
    metric = metric_for(GoalConfig(costs={"false_positive": 1, "false_negative": 9}), "binary")
    cheapest = min(metric.loss(truth, scores, threshold) for threshold in np.arange(-8, 8, 0.05))
    assert metric.loss(truth, scores, metric.best_threshold(truth, scores)) == pytest.approx(cheapest)


def test_the_cut_for_recall_keeps_the_least_precision():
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
    assert 0.92 <= np.mean([low <= true <= high for low, high in intervals]) <= 0.985


def test_no_miss_among_few_rows_is_no_certainty():
    metric, truth = metric_for(GoalConfig(metric="error"), "binary"), predictions(2, 40)[0]
    assert metric.interval(metric.estimate(truth, (2.0 * truth.y - 1)[:, None])) == pytest.approx((0, 0.0625))


@pytest.mark.parametrize(
    ("goal", "words"),
    [({"metric": "rsme"}, "'rmse'"), ({"metric": "f1"}, "does not suit"), ({"metric": "quantile"}, "goal.quantile")],
)
def test_a_wrong_metric_is_named(goal, words):
    with pytest.raises(InputError, match=words):
        metric_for(GoalConfig(**goal), "regression")
