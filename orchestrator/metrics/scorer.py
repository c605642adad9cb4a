"""A user's scikit-learn scorer, applied to stored predictions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ngauto.errors import InputError
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scores import labels, probabilities
from ngauto.utils.arrays import Array, Scores
from ngauto.utils.usercode import describe


class _StoredValues(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, scores: Scores) -> Array:
        return scores[:, 0]


class _StoredClasses(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, names: Array, threshold: float) -> None:
        self.names, self.threshold = names, threshold
        self.classes_ = np.sort(names)

    def predict(self, scores: Scores) -> Array:
        named: Array = self.names[labels(scores, self.threshold)]
        return named

    def predict_proba(self, scores: Scores) -> Array:
        return probabilities(scores.astype(np.float64))[:, np.argsort(self.names)]


@dataclass(frozen=True, kw_only=True)
class Scorer(Metric):
    scorer: Callable[..., float]
    names: Array | None  # of the classes

    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        try:
            return -self._score(truth, scores, threshold)
        except ValueError:  # as when a resample lacks a class
            return np.nan

    def check(self, truth: Truth, scores: Scores) -> None:
        try:
            self._score(truth, scores, None)
        except Exception as error:
            raise InputError(f"goal.metric: {self.name} fails as a scikit-learn scorer: {describe(error)}") from error

    def _score(self, truth: Truth, scores: Scores, threshold: float | None) -> float:
        weighted: dict[str, Any] = {"sample_weight": truth.weight} if np.ptp(truth.weight) else {}
        with warnings.catch_warnings(action="ignore"):
            if self.names is None:
                return float(self.scorer(_StoredValues(), scores, truth.y, **weighted))
            return float(
                self.scorer(_StoredClasses(self.names, threshold or 0.0), scores, self.names[truth.y], **weighted)
            )
