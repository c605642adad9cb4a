"""A distilled model: a linear function of the numeric features, and boosted trees for what that leaves."""

from dataclasses import dataclass, replace

import numpy as np

from ngauto.delivery.stored_trees import StoredTrees
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Scores


@dataclass(frozen=True)
class LinearPart(Storable, kind="student_linear_part"):
    """Features are held within the range of training, so that an outlier moves it no further than it would a tree."""

    low: Array
    high: Array
    fill: Array  # stands in for an empty cell
    coefficients: Array  # (features, outputs)
    intercept: Array

    def centred(self, x: Array) -> Array:
        return np.where(np.isnan(x), 0, np.minimum(np.maximum(x, self.low), self.high) - self.fill)

    def __call__(self, x: Array) -> Array:
        values: Array = self.centred(x) @ self.coefficients + self.intercept
        return values


@dataclass(frozen=True)
class Student(Storable, kind="student"):
    linear: LinearPart
    trees: StoredTrees
    unit: float  # what the trees' output is multiplied by
    exponential: bool  # the sum is the log of the prediction

    def scores(self, x: Array) -> Scores:
        total: Scores = self.linear(x) + self.unit * self.trees.raw_scores(x)
        return np.exp(total) if self.exponential else total

    @property
    def rounds(self) -> int:
        return self.trees.booster.current_iteration()

    def cut_to(self, rounds: int) -> Student:
        return replace(self, trees=StoredTrees(self.trees.booster.model_to_string(num_iteration=rounds)))
