"""Metrics that call a scikit-learn scorer, or the user's own function, on stored predictions."""

import inspect
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, log_loss

from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scores import labels, probabilities
from ngauto.utils.arrays import Array, Scores


class StoredRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for the model when a scorer is called. Its `X` is the model's stored scores."""

    def predict(self, scores: Scores) -> Array:
        return scores[:, 0]


class StoredClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The same for classes. As in scikit-learn, `classes_` and the columns of `predict_proba` are in sorted order."""

    def __init__(self, names: Array, threshold: float) -> None:
        self.names, self.threshold = names, threshold
        self.classes_ = np.sort(names)

    def predict(self, scores: Scores) -> Array:
        named: Array = self.names[labels(scores, self.threshold)]
        return named

    def predict_proba(self, scores: Scores) -> Array:
        return probabilities(scores.astype(np.float64))[:, np.argsort(self.names)]


class CalledMetric(Metric):
    """A metric that other code computes. Its interval comes from calling that code with each block left out."""

    @abstractmethod
    def value(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        """The metric in its own units. Raises whatever the called code raises."""

    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.shown(self.value(truth, scores, threshold))
        except (
            ValueError,
            ArithmeticError,
            LookupError,
        ):  # as when the rows lack a class, or none is predicted positive
            return np.nan


class NamedScorer(CalledMetric):
    """One of scikit-learn's scorers, by name. Classes reach it as numbers, so that 1 is `data.positive`."""

    def value(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        names = np.arange(max(scores.shape[1], 2)) if self.objective.kind == "log_loss" else None
        model, y = _stand_in(names, truth, threshold)
        return float(get_scorer(self.name)(model, scores, y, **_weights(truth)))


@dataclass(frozen=True, kw_only=True)
class Scorer(CalledMetric):
    """The user's own scorer, called as `scorer(model, X, y)`."""

    scorer: Callable[..., float]
    names: Array | None  # the classes, as the user has them

    def value(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        model, y = _stand_in(self.names, truth, threshold)
        return float(self.scorer(model, scores, y, **_weights(truth)))


@dataclass(frozen=True, kw_only=True)
class MetricFunction(Scorer):
    """The user's own function of `(y, prediction)` or `(y, prediction, rows)`."""

    per_row: bool = False  # it gives a total, which is divided by the rows so that splits of any size compare

    def value(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        model, y = _stand_in(self.names, truth, threshold)
        if self.names is not None and takes_probabilities(self.scorer):
            prediction = model.predict_proba(scores)
            prediction = prediction[:, 1] if len(self.names) == 2 else prediction
        else:
            prediction = model.predict(scores)
        # Copies, since the function may change what it is given.
        arguments, options = [y.copy(), prediction.copy()], dict[str, Any]()
        parameters = inspect.signature(self.scorer).parameters
        if "sample_weight" in parameters:
            options |= _weights(truth)
        if truth.table is not None and "rows" in parameters:
            options["rows"] = truth.table.reset_index(drop=True)
        elif truth.table is not None and takes_rows(self.scorer):
            arguments.append(truth.table.reset_index(drop=True))
        value = float(self.scorer(*arguments, **options))
        return value / len(truth) if self.per_row else value


def takes_rows(function: Callable[..., Any]) -> bool:
    """Whether a metric function has a parameter `rows`, or a third one that it cannot do without."""
    parameters = inspect.signature(function).parameters
    required = [it for it in parameters.values() if it.default is it.empty and it.kind <= it.POSITIONAL_OR_KEYWORD]
    return "rows" in parameters or len(required) > 2


def takes_probabilities(function: Callable[..., Any]) -> bool:
    """Whether a metric function's second parameter is named like scikit-learn's `y_proba` or `y_score`."""
    second = "".join(list(inspect.signature(function).parameters)[1:2])
    return "prob" in second or "score" in second or function is log_loss  # its name was `y_pred` until 1.8


def _stand_in(names: Array | None, truth: Truth, threshold: float | None) -> tuple[Any, Array]:
    """A model that gives the stored predictions, and the target in the same labels."""
    if names is None:
        return StoredRegressor(), truth.y
    return StoredClassifier(names, threshold or 0.0), names[truth.y]


def _weights(truth: Truth) -> dict[str, Array]:
    return {"sample_weight": truth.weight} if np.ptp(truth.weight) else {}
