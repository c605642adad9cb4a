"""features.degree: powers and products of the numeric columns."""

import math
from functools import cached_property

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.problem import Fitting, Shape
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index


class PolynomialDegree(Step):
    """Its value is the highest degree."""

    name = "features.degree"

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        return Polynomial(train, recipe.get(self.name))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(polynomial_terms(shape.numeric, recipe.get(self.name)))


class Polynomial(Storable, kind="polynomial"):
    numeric: Index
    scaler: Scaler
    low: Array  # the range of each scaled column in training; beyond it, powers would run away
    high: Array
    degree: int

    def __init__(self, train: Sample, degree: int) -> None:
        self.numeric, self.degree = train.rows.numeric, degree
        self.scaler = Scaler(train.rows.only(self.numeric))
        scaled = self._scaled(train.rows)
        self.low, self.high = scaled.min(axis=0), scaled.max(axis=0)

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(self._terms.transform(self._scaled(rows).clip(self.low, self.high)))

    @cached_property
    def _terms(self) -> PolynomialFeatures:
        return PolynomialFeatures((2, self.degree), include_bias=False).fit(np.zeros((1, len(self.low))))

    def _scaled(self, rows: Rows) -> Array:
        """The scaled numbers, without the scaler's flags for missing values."""
        return self.scaler(rows.only(self.numeric))[:, : max(len(self.numeric), 1)]


def polynomial_terms(columns: int, degree: int) -> int:
    """How many terms of degree 2 and up these columns have.

    >>> polynomial_terms(2, degree=2)
    3
    """
    return math.comb(columns + degree, degree) - 1 - columns
