"""The config's metric made ready: a name, a scorer or a plain function, tried out before any training."""

import inspect
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ngauto.config import Config, GoalConfig
from ngauto.data.dataset import Dataset
from ngauto.data.split import truth_of
from ngauto.data.target import Target
from ngauto.errors import InputError
from ngauto.metrics import LOG_LOSS, SQUARED, metric_for
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scorer import CalledMetric, MetricFunction, Scorer, takes_probabilities, takes_rows
from ngauto.metrics.scores import from_probabilities
from ngauto.utils import usercode
from ngauto.utils.arrays import Array, Index, Scores

WRONG_CLASS_PROBABILITY = 1e-3  # in the near-perfect predictions that a metric is tried on


@dataclass(frozen=True)
class WithLabels:
    """The user's scorer or function, for a target whose classes were replaced by their places in `labels`."""

    metric: Any
    labels: Array


def reads_rows(goal: GoalConfig, base: Path) -> bool:
    """Whether the metric is a function that reads the rows' columns, which `Truth.table` must then hold."""
    if _is_named(goal):
        return False
    code = _user_code(goal, base)
    return not _is_scorer(code, goal) and takes_rows(code)


def metric_of(goal: GoalConfig, target: Target, base: Path, truth: Truth | None = None) -> Metric:
    """The metric that `goal` asks for. Given labelled rows, it is tried on them, and any fault is an InputError.

    Those rows also tell a function's direction, where `goal.higher_is_better` does not, and whether it is a total.
    """
    metric = metric_for(goal, target.task) if _is_named(goal) else _users_metric(goal, target, base)
    if truth is not None:
        _check_target(metric, target, truth.y)
        if isinstance(metric, CalledMetric):
            metric = _tried_out(metric, truth, len(target.classes), infer_direction=goal.higher_is_better is None)
    if goal.higher_is_better not in (None, metric.perfect is not None):
        better = "lower" if metric.perfect is None else "higher"
        raise InputError(f"goal.higher_is_better: for {metric.name}, {better} is better. Remove the key.")
    return metric


def checked_metric(config: Config, dataset: Dataset, rows: Index) -> Metric:
    """The run's metric, tried on these rows of the dataset."""
    return metric_of(config.goal, dataset.target, config.base, truth_of(dataset, rows, 0))


def _is_named(goal: GoalConfig) -> bool:
    return goal.metric is None or (isinstance(goal.metric, str) and not usercode.is_reference(goal.metric))


def _user_code(goal: GoalConfig, base: Path) -> Any:
    given = goal.metric.metric if isinstance(goal.metric, WithLabels) else goal.metric
    code = usercode.resolve(given, base, "goal.metric")
    if not callable(code):
        raise InputError(f"goal.metric must be a name, a scorer or a function, not {type(code).__name__}.")
    return code


def _is_scorer(code: Any, goal: GoalConfig) -> bool:
    """Tells `scorer(estimator, X, y)` from `function(y, prediction, rows)`."""
    if type(code).__module__.startswith("sklearn."):  # from make_scorer or get_scorer
        return True
    names = list(inspect.signature(code).parameters)
    if goal.higher_is_better is not None or "rows" in names or not takes_rows(code):
        return len(names) > 2 and names[1] == "X"
    return not (names[0].startswith("y") or "pred" in names[1] or takes_probabilities(code))


def _users_metric(goal: GoalConfig, target: Target, base: Path) -> Metric:
    for key in goal.metric_keys():
        raise InputError(f"goal.{key} belongs to a built-in metric, but goal.metric is your own.")
    code, names = _user_code(goal, base), target.labels() if target.classes else None
    if isinstance(goal.metric, WithLabels):
        names = goal.metric.labels[names]
    name = goal.metric.rpartition(":")[2] if isinstance(goal.metric, str) else "score"
    options: dict[str, Any] = {"scorer": code, "names": names, "is_bounded": False}
    objective = SQUARED if names is None else LOG_LOSS
    if _is_scorer(code, goal):
        return Scorer(name, objective, perfect=0.0, reads_labels=names is not None, **options)
    own_name = getattr(code, "__name__", "")
    return MetricFunction(
        own_name if name == "score" and own_name.isidentifier() else name,
        objective,
        perfect=0.0 if goal.higher_is_better else None,
        reads_labels=names is not None and not takes_probabilities(code),
        **options,
    )


def _check_target(metric: Metric, target: Target, y: Array) -> None:
    objective = metric.objective
    takes_logarithms = objective.kind == "tweedie" or (objective.relative and objective.kind == "squared")
    if takes_logarithms and y.min() < 0:
        raise InputError(
            f"goal.metric: {metric.name} needs a target from 0 up, but {target.name!r} has negative values."
        )
    if objective.relative and objective.kind == "absolute" and (zeros := np.count_nonzero(y == 0)):
        raise InputError(
            f"goal.metric: {metric.name} divides by the target, but {target.name!r} is 0 in {zeros:,} rows. "
            "Use mae or rmsle."
        )


def _tried_out(metric: CalledMetric, truth: Truth, classes: int, *, infer_direction: bool) -> Metric:
    """Calls the metric on perfect predictions and on the same ones shuffled."""
    perfect = _perfect_scores(truth, classes)
    shuffled = np.random.default_rng(0).permutation(perfect)
    by_chance = _value(metric, truth, shuffled)
    if not isinstance(metric, MetricFunction):
        return metric
    twice = np.tile(np.arange(len(truth)), 2)
    if by_chance and math.isclose(_value(metric, truth.take(twice), shuffled[twice]), 2 * by_chance):
        metric, by_chance = replace(metric, name=f"{metric.name} per row", per_row=True), by_chance / len(truth)
    at_best = metric.shown(metric.loss(truth, perfect))
    if at_best > by_chance or at_best < by_chance:  # neither, where it is NaN
        return replace(metric, perfect=0.0 if at_best > by_chance else None)
    if infer_direction:
        raise InputError(f"goal.higher_is_better: set it to true or false, since {metric.name} does not show which.")
    return metric


def _perfect_scores(truth: Truth, classes: int) -> Scores:
    if not classes:
        return truth.y[:, None]
    return from_probabilities(np.eye(classes)[truth.y], floor=WRONG_CLASS_PROBABILITY)


def _value(metric: CalledMetric, truth: Truth, scores: Scores) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):
            return metric.value(truth, scores)
    except Exception as error:
        raise InputError(f"goal.metric: {metric.name} fails on these rows: {usercode.describe(error)}") from error
