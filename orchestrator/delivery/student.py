"""A distilled model: a linear function of the numeric features, and boosted trees for what that leaves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from lightgbm import Booster

from ngauto.features.storable import Storable
from ngauto.models.booster import MIN_ROWS_FOR_THREADS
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
    trees_text: str  # LightGBM's model text
    unit: float  # what the trees' output is multiplied by
    exponential: bool  # the sum is the log of the prediction

    @cached_property
    def trees(self) -> Booster:
        return Booster(model_str=self.trees_text)

    def scores(self, x: Array) -> Scores:
        threads = 1 if len(x) < MIN_ROWS_FOR_THREADS else 0  # 0 stands for all
        by_trees = np.asarray(self.trees.predict(x, raw_score=True, num_threads=threads)).reshape(len(x), -1)
        total: Scores = self.linear(x) + self.unit * by_trees
        return np.exp(total) if self.exponential else total

    @property
    def rounds(self) -> int:
        return self.trees.current_iteration()

    def cut_to(self, rounds: int) -> "Student":
        return replace(self, trees_text=self.trees.model_to_string(num_iteration=rounds))
