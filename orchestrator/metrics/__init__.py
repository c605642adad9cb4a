"""Every metric by its name in the config: ngauto's own names, and those of scikit-learn's scorers."""

import math
from dataclasses import replace
from typing import Any

from sklearn.metrics import get_scorer_names

from ngauto.config import GoalConfig, Task
from ngauto.errors import InputError, did_you_mean
from ngauto.metrics.base import Metric
from ngauto.metrics.labels import BalancedError, ClassScore, Cost, Error, Matthews, Recall
from ngauto.metrics.means import MeanLoss, RootMeanLoss, UnexplainedShare
from ngauto.metrics.objective import Objective
from ngauto.metrics.ranks import AveragePrecision, RocAuc
from ngauto.metrics.scorer import NamedScorer

LOG_LOSS, SQUARED, ABSOLUTE = Objective(kind="log_loss"), Objective(kind="squared"), Objective(kind="absolute")
_UP_TO_ONE: dict[str, Any] = {"perfect": 1.0, "is_rate": True}
_AT_BEST_THRESHOLD: dict[str, Any] = {"reads_labels": True, "needs_threshold": True}


def _class_score(kind: str, average: str | None) -> Metric:
    # A threshold at either extreme makes precision, or one class's recall, perfect and the model useless.
    tunable = kind != "precision" and (kind, average) != ("recall", None)
    name = f"{kind}_{average}" if average else kind
    return ClassScore(
        name, LOG_LOSS, kind=kind, average=average, **_UP_TO_ONE, **(_AT_BEST_THRESHOLD if tunable else {})
    )


METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        MeanLoss("log_loss", LOG_LOSS),
        Error("error", LOG_LOSS, is_rate=True, reads_labels=True),
        Error("accuracy", LOG_LOSS, reads_labels=True, **_UP_TO_ONE),
        BalancedError("balanced_accuracy", LOG_LOSS, **_UP_TO_ONE, **_AT_BEST_THRESHOLD),
        Matthews("matthews_corrcoef", LOG_LOSS, **_UP_TO_ONE, **_AT_BEST_THRESHOLD),
        RocAuc("roc_auc", LOG_LOSS, **_UP_TO_ONE),
        AveragePrecision("average_precision", LOG_LOSS, **_UP_TO_ONE),
        RootMeanLoss("rmse", SQUARED),
        MeanLoss("mse", SQUARED),
        MeanLoss("mae", ABSOLUTE),
        MeanLoss("mape", ABSOLUTE.but(relative=True)),
        RootMeanLoss("rmsle", SQUARED.but(relative=True)),
        MeanLoss("msle", SQUARED.but(relative=True)),
        UnexplainedShare("r2", SQUARED, **_UP_TO_ONE),
        MeanLoss("poisson", Objective(kind="tweedie", level=1)),
        *(
            _class_score(kind, average)
            for kind in ("f1", "precision", "recall", "jaccard")
            for average in (None, "macro", "micro", "weighted")
        ),
    )
}
# These metrics take one more key of [goal], and that key alone selects them.
SETTING_OF = {"cost": "costs", "recall": "min_precision", "quantile": "quantile", "tweedie": "power"}

# scikit-learn's scorers that are the negative of a metric above, which is much quicker to resample.
NEGATIVE_OF = {
    "neg_log_loss": "log_loss",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_squared_error": "mse",
    "neg_mean_absolute_error": "mae",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_squared_log_error": "msle",
    "neg_mean_poisson_deviance": "poisson",
}
# Its other scorers for regression, each with the nearest loss that models can be fitted on.
REGRESSION_SCORERS = {
    "explained_variance": SQUARED,
    "neg_max_error": SQUARED,
    "neg_median_absolute_error": ABSOLUTE,
    "d2_absolute_error_score": ABSOLUTE,
    "neg_mean_gamma_deviance": Objective(kind="tweedie", level=1.9),  # gamma is 2, where the formula changes
}
UNBOUNDED_SCORERS = ("mutual_info_score", "positive_likelihood_ratio")  # no best value is known beforehand
DEFAULT_TWEEDIE_POWER = 1.5  # midway between Poisson and gamma, as in LightGBM


def metric_for(goal: GoalConfig, task: Task) -> Metric:
    """The metric that `goal` names, or the task's default."""
    selected = [name for name, key in SETTING_OF.items() if getattr(goal, key) is not None]
    default = "rmse" if task == "regression" else "log_loss"
    name = goal.metric or (selected[0] if selected else default)
    if name not in (known := [*METRICS, *SETTING_OF, *get_scorer_names()]):
        raise InputError(f"goal.metric: there is no metric {name!r}. {did_you_mean(name, known)}")
    for other in set(selected) - {name}:
        raise InputError(f"goal.{SETTING_OF[other]} belongs to the metric {other!r}, but goal.metric is {name!r}.")
    if name in METRICS and not selected:
        metric = METRICS[name]
    else:
        metric = _with_setting(name, goal) if name in SETTING_OF else _scikit_learns(name)
    for_regression, two_classes_only = metric.objective != LOG_LOSS, isinstance(metric, Cost | Recall)
    if for_regression != (task == "regression") or (two_classes_only and task != "binary"):
        raise InputError(f"goal.metric: {name!r} does not suit a {task} task. Change it, or set data.task.")
    return metric


def _with_setting(name: str, goal: GoalConfig) -> Metric:
    if goal.costs:
        threshold = math.log(goal.costs.false_positive / goal.costs.false_negative)
        return Cost(name, LOG_LOSS, default_threshold=threshold, **_AT_BEST_THRESHOLD, **goal.costs.model_dump())
    if goal.min_precision:
        return Recall(name, LOG_LOSS, min_precision=goal.min_precision, **_UP_TO_ONE, **_AT_BEST_THRESHOLD)
    if goal.quantile:
        return MeanLoss(name, Objective(kind="quantile", level=goal.quantile))
    if name == "tweedie":
        return MeanLoss(name, Objective(kind="tweedie", level=goal.power or DEFAULT_TWEEDIE_POWER))
    raise InputError(f"goal.metric: {name!r} needs goal.{SETTING_OF[name]}.")


def _scikit_learns(name: str) -> Metric:
    """It is shown as scikit-learn gives it: higher is better, and a loss is negative."""
    if name in NEGATIVE_OF:
        return replace(METRICS[NEGATIVE_OF[name]], name=name, perfect=0.0)
    if name == "roc_auc_ovr":
        return replace(METRICS["roc_auc"], name=name)
    objective = REGRESSION_SCORERS.get(name, LOG_LOSS)
    if name.startswith("neg_") or name in UNBOUNDED_SCORERS:
        return NamedScorer(name, objective, perfect=0.0, is_bounded=name not in UNBOUNDED_SCORERS)
    return NamedScorer(name, objective, **_UP_TO_ONE)
