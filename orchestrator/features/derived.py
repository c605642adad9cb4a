"""features.derived: ratios, differences, products and sums of two columns."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import rank_features
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array

OPERATIONS = {"divide": np.divide, "subtract": np.subtract, "multiply": np.multiply, "add": np.add}
PAIRED_COLUMNS = 10  # the most important ones, which give 180 candidates

Formula = tuple[str, int, int]  # an operation and two columns


class Derived(Step):
    """Adds the formulas that best explain the residuals of a small boosted model. Its value is how many."""

    name = "features.derived"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        ranking = rank_features(train)
        leading = ranking.leading(train.rows.numeric, PAIRED_COLUMNS)
        candidates = [(operation, a, b) for a, b in combinations(leading, 2) for operation in OPERATIONS]
        x = ranking.sample.rows.x
        gains = np.array([ranking.explained(_evaluate(formula, x)) for formula in candidates])
        best = [candidates[place] for place in np.argsort(-gains, kind="stable")[: recipe.get(self.name)]]
        return DerivedColumns(best, np.array([_typical_size(_evaluate(formula, x)) for formula in best]))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.08 + 1.6e-4 * shape.columns


@dataclass
class DerivedColumns(Storable, kind="derived_columns"):
    formulas: list[Formula]
    units: Array  # the results are divided by these, or a product of large or tiny columns would not fit in float32

    def __call__(self, rows: Rows) -> Rows:
        if not self.formulas:
            return rows
        return rows.plus(np.column_stack([_evaluate(formula, rows.x) for formula in self.formulas]) / self.units)


def _evaluate(formula: Formula, x: Array) -> Array:
    operation, a, b = formula
    with np.errstate(all="ignore"):
        column: Array = OPERATIONS[operation](x[:, a], x[:, b], dtype=np.float64)
    return column


def _typical_size(column: Array) -> float:
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return float(np.median(sizes)) if len(sizes) else 1.0
