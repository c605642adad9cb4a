"""features.aggregates: a number's mean within each category, its distance from that mean, and the category's size."""

from dataclasses import dataclass

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import rank_features
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.features.target_encoding import grouping_columns
from ngauto.features.value_keys import Grouping, ValueTable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array

GROUPING_COLUMNS, AVERAGED_COLUMNS = 6, 8  # the most important ones, which give about 100 candidates

Aggregate = tuple[ValueTable, int | None]  # and any column that the table's value is subtracted from


class Aggregates(Step):
    """Adds those that best explain the residuals of a small boosted model. Its value is how many."""

    name = "features.aggregates"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform | None:
        ranking, x = rank_features(train), train.rows.x
        numbers = ranking.leading(train.rows.numeric, AVERAGED_COLUMNS)
        candidates: list[Aggregate] = []
        for column in ranking.leading(grouping_columns(train.rows), GROUPING_COLUMNS):
            groups = Grouping.of(x, (column,))
            # As a share, so that a model of more rows than its trials saw reads the same sizes.
            candidates.append((groups.table(np.append(np.bincount(groups.code) / len(x), 0)), None))
            for number in (number for number in numbers if number != column):
                means = groups.table(_means(groups, x[:, number]))
                candidates += [(means, None), (means, number)]
        candidates.sort(key=lambda it: -ranking.explained(_evaluate(it, ranking.sample.rows.x)))
        return AggregateColumns(candidates[: recipe.get(self.name)]) if candidates else None

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.1 + 1.6e-4 * shape.columns + 1e-6 * shape.rows


@dataclass
class AggregateColumns(Storable, kind="aggregate_columns"):
    aggregates: list[Aggregate]

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(np.column_stack([_evaluate(aggregate, rows.x) for aggregate in self.aggregates]))


def _means(groups: Grouping, values: Array) -> Array:
    """Missing for a group with no known value, and for one that training lacked."""
    known, size = ~np.isnan(values), len(groups.keys) + 1
    counts = np.bincount(groups.code[known], minlength=size)
    means: Array = np.bincount(groups.code[known], values[known], size) / np.where(counts > 0, counts, np.nan)
    return means


def _evaluate(aggregate: Aggregate, x: Array) -> Array:
    table, column = aggregate
    return table(x) if column is None else x[:, column] - table(x)
