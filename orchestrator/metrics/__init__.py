"""Every metric by its name in the config."""

import math
from typing import Any

from ngauto.config import GoalConfig, Task
from ngauto.errors import InputError, did_you_mean
from ngauto.metrics.base import Metric
from ngauto.metrics.labels import F1, BalancedError, Cost, Error, Recall
from ngauto.metrics.means import MeanLoss, RootMeanLoss, UnexplainedShare
from ngauto.metrics.objective import Objective
from ngauto.metrics.ranks import AveragePrecision, RocAuc
from ngauto.metrics.scorer import Scorer
from ngauto.utils.arrays import Array

LOG_LOSS, SQUARED = Objective(kind="log_loss"), Objective(kind="squared")
_SCORE: dict[str, Any] = {"perfect": 1.0, "is_rate": True}
_SKEWED: dict[str, Any] = {"reads_labels": True, "needs_threshold": True}

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        MeanLoss("log_loss", LOG_LOSS),
        Error("error", LOG_LOSS, is_rate=True, reads_labels=True),
        Error("accuracy", LOG_LOSS, reads_labels=True, **_SCORE),
        BalancedError("balanced_accuracy", LOG_LOSS, **_SCORE, **_SKEWED),
        F1("f1", LOG_LOSS, **_SCORE, **_SKEWED),
        RocAuc("roc_auc", LOG_LOSS, **_SCORE),
        AveragePrecision("average_precision", LOG_LOSS, **_SCORE),
        RootMeanLoss("rmse", SQUARED),
        MeanLoss("mse", SQUARED),
        MeanLoss("mae", Objective(kind="absolute")),
        UnexplainedShare("r2", SQUARED, **_SCORE),
        MeanLoss("poisson", Objective(kind="tweedie", level=1)),
    )
}
# These metrics take one more key of [goal], and that key alone selects them.
SETTING_OF = {"cost": "costs", "recall": "min_precision", "quantile": "quantile", "tweedie": "power"}


def metric_for(goal: GoalConfig, task: Task) -> Metric:
    given = [name for name, key in SETTING_OF.items() if getattr(goal, key) is not None]
    name = goal.metric or (given[0] if given else "rmse" if task == "regression" else "log_loss")
    if name not in METRICS and name not in SETTING_OF:
        raise InputError(f"goal.metric: there is no metric {name!r}. {did_you_mean(name, [*METRICS, *SETTING_OF])}")
    for other in set(given) - {name}:
        raise InputError(f"goal.{SETTING_OF[other]} belongs to the metric {other!r}, but goal.metric is {name!r}.")
    metric = METRICS.get(name) or _with_setting(name, goal)
    two_classes_only = isinstance(metric, Cost | Recall)
    if (metric.objective == LOG_LOSS) == (task == "regression") or (two_classes_only and task != "binary"):
        raise InputError(f"goal.metric: {name!r} does not suit a {task} task. Change it, or set data.task.")
    return metric


def scorer_metric(name: str, scorer: Any, class_names: Array | None) -> Scorer:
    for_classes = class_names is not None
    objective = LOG_LOSS if for_classes else SQUARED
    return Scorer(name, objective, 0.0, is_bounded=False, reads_labels=for_classes, scorer=scorer, names=class_names)


def _with_setting(name: str, goal: GoalConfig) -> Metric:
    if goal.costs:
        threshold = math.log(goal.costs.false_positive / goal.costs.false_negative)
        return Cost(name, LOG_LOSS, default_threshold=threshold, **_SKEWED, **goal.costs.model_dump())
    if goal.min_precision:
        return Recall(name, LOG_LOSS, min_precision=goal.min_precision, **_SCORE, **_SKEWED)
    if goal.quantile:
        return MeanLoss(name, Objective(kind="quantile", level=goal.quantile))
    if name == "tweedie":
        return MeanLoss(name, Objective(kind="tweedie", level=goal.power or 1.5))
    raise InputError(f"goal.metric: {name!r} needs goal.{SETTING_OF[name]}.")
