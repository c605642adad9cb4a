"""A distilled model: a linear function of the numeric features, and boosted trees for what that leaves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from lightgbm import Booster

from ngauto.delivery.archive import from_text, to_text
from ngauto.utils.arrays import Array, Scores

MIN_ROWS_FOR_THREADS = 500


@dataclass(frozen=True)
class LinearPart:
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
class Student:
    linear: LinearPart
    trees: Booster
    unit: float  # what the trees' output is multiplied by
    exponential: bool  # the sum is the log of the prediction

    def scores(self, x: Array) -> Scores:
        threads = 1 if len(x) < MIN_ROWS_FOR_THREADS else 0  # 0 stands for all
        by_trees = np.asarray(self.trees.predict(x, raw_score=True, num_threads=threads)).reshape(len(x), -1)
        total: Scores = self.linear(x) + self.unit * by_trees
        return np.exp(total) if self.exponential else total

    @property
    def rounds(self) -> int:
        return self.trees.current_iteration()

    def cut_to(self, rounds: int) -> "Student":
        return replace(self, trees=Booster(model_str=self.trees.model_to_string(num_iteration=rounds)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Student":
        linear = LinearPart(*(arrays[name] for name in LinearPart.__dataclass_fields__))
        trees = Booster(model_str=to_text(arrays["trees"]))
        return cls(linear, trees, float(arrays["unit"]), bool(arrays["exponential"]))

    def arrays(self) -> dict[str, Array]:
        numbers = {"unit": np.array(self.unit), "exponential": np.array(self.exponential)}
        return vars(self.linear) | numbers | {"trees": from_text(self.trees.model_to_string())}
