"""features.derived: ratios, differences, products and sums of two columns."""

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
BINS = 8  # a candidate is judged by the mean residual in each of this many quantile bins
PRIOR_ROWS = 20  # shrinks those means, so that a small bin cannot win by chance

Formula = tuple[str, int, int]  # an operation and two columns


class Derived(Step):
    """Adds the formulas that best explain the residuals of a small boosted model. Its value is how many."""

    name = "features.derived"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform | None:
        ranking = rank_features(train)
        leading = sorted(train.rows.numeric.tolist(), key=lambda column: -ranking.importance[column])[:PAIRED_COLUMNS]
        candidates = [(operation, a, b) for a, b in combinations(leading, 2) for operation in OPERATIONS]
        gains = [_explained(ranking.residuals, _evaluate(formula, ranking.sample.rows.x)) for formula in candidates]
        best = np.argsort(gains, kind="stable")[::-1][: recipe.get(self.name)]
        return DerivedColumns([candidates[place] for place in best]) if candidates else None

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.08 + 1.6e-4 * shape.columns


class DerivedColumns(Storable, kind="derived_columns"):
    formulas: list[Formula]

    def __init__(self, formulas: list[Formula]) -> None:
        self.formulas = formulas

    def __call__(self, rows: Rows) -> Rows:
        if not self.formulas:
            return rows
        return rows.plus(np.column_stack([_evaluate(formula, rows.x) for formula in self.formulas]))


def _evaluate(formula: Formula, x: Array) -> Array:
    operation, a, b = formula
    with np.errstate(all="ignore"):
        column: Array = OPERATIONS[operation](x[:, a], x[:, b])
    return column


def _explained(residuals: Array, column: Array) -> float:
    """The sum of squared residuals that the column's quantile bins explain."""
    edges = np.sort(column)[:: max(len(column) // BINS, 1)][1:]
    bins = np.searchsorted(edges, column)
    sizes = np.bincount(bins)
    return sum(float((np.bincount(bins, residual) ** 2 / (sizes + PRIOR_ROWS)).sum()) for residual in residuals.T)
