"""features.target_encode and features.crosses: the mean target of each value of a column, or of a pair of columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import rank_features, standardised_targets, target_columns
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.features.value_keys import Columns, Grouping, ValueTable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

FOLDS = 5  # of the cross-fitting that encodes the training rows
PRIOR_ROWS = 8  # each value's mean is shrunk as if it also had this many rows of the overall mean
MAX_CLASSES = 3  # only the commonest get a column each

# What may be an identifier: whole numbers, with this many values or more, that have this many rows each on average.
MIN_VALUES, MIN_ROWS_PER_VALUE = 8, 3
MAX_IDENTIFIERS = 12
MAX_COLUMNS_SEARCHED, MAX_ROWS_SEARCHED = 200, 20_000  # the search sorts them

CROSSED_COLUMNS = 10  # the most important coarse columns, which give 45 pairs
MIN_ROWS_PER_CROSSED_VALUE = 20  # with fewer, a pair of values would rarely recur
MIN_INTERACTION = 15  # in units of the target's variance: pairs of noise columns stay under it


class TargetEncoding(Step):
    """Encodes the columns that could be identifiers."""

    name = "features.target_encode"

    def columns(self, recipe: Recipe, train: Sample) -> list[Columns]:
        return [(column,) for column in repeated_columns(train.rows).tolist()]

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform | None:
        return self.fit_transform(recipe, train, fitting)[0]

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[Transform | None, Sample]:
        encoder, rows = fit_target_encoder(train, self.columns(recipe, train))
        return encoder, replace(train, rows=rows)

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(len(shape.repeated))


class Crosses(TargetEncoding):
    """Encodes the pairs of columns that interact most. Its value is how many."""

    name = "features.crosses"
    ranks_features = True

    def columns(self, recipe: Recipe, train: Sample) -> list[Columns]:
        return best_crosses(train, recipe.get(self.name))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.1 + 2e-4 * shape.columns


@dataclass
class TargetEncoder(Storable, kind="target_encoder"):
    """Adds the mean targets as columns."""

    tables: list[ValueTable]  # of means less the overall mean, which is 0 for a value that training lacked

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(np.hstack([table(rows.x) for table in self.tables])) if self.tables else rows


def fit_target_encoder(train: Sample, encoded: Iterable[Columns]) -> tuple[TargetEncoder, Rows]:
    """The encoder for new rows, and the training rows encoded out-of-fold, so that none sees its group's targets."""
    encoded = list(encoded)
    if not encoded:
        return TargetEncoder([]), train.rows
    targets = target_columns(train.y, MAX_CLASSES)
    targets = targets - np.average(targets, axis=0, weights=train.weight)
    # The means are stored as float32 features, so they must not carry the target's unit.
    weighted = np.column_stack([train.weight, targets / (targets.std() or 1.0) * train.weight[:, None]])
    fold = random_folds(train.unit, FOLDS)
    tables, out_of_fold = [], []
    for columns in encoded:
        groups = Grouping.of(train.rows.x, columns)
        cell, size = groups.code * FOLDS + fold, (len(groups.keys) + 1) * FOLDS
        # By key and fold: the sum of the weights, and then of each weighted target.
        sums = np.stack([np.bincount(cell, part, size).reshape(-1, FOLDS) for part in weighted.T], axis=-1)
        totals = sums.sum(axis=1)
        tables.append(groups.table(_shrunk_means(totals)))
        out_of_fold.append(_shrunk_means(totals[:, None] - sums)[groups.code, fold])
    return TargetEncoder(tables), train.rows.plus(np.hstack(out_of_fold))


def random_folds(unit: Index, folds: int) -> Index:
    """A fold for each row, shared by its unit. A unit's own number would not do: it follows the table's order."""
    code, distinct = pd.factorize(unit)
    fold: Index = np.random.default_rng(0).permutation(len(distinct))[code] % folds
    return fold


def _shrunk_means(sums: Array) -> Array:
    means: Array = sums[..., 1:] / (sums[..., :1] + PRIOR_ROWS)
    return means


def repeated_columns(rows: Rows) -> Index:
    """The columns with many values that each recur, most values first: large categories, and numeric codes."""
    searched = rows.x[:, rows.joint : rows.joint + MAX_COLUMNS_SEARCHED]
    ordered = np.sort(searched[random_rows(len(rows), MAX_ROWS_SEARCHED)], axis=0)
    distinct = np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) + 1
    is_whole = ~(ordered > np.floor(ordered)).any(axis=0)
    found = np.flatnonzero(is_whole & (distinct >= MIN_VALUES) & (distinct * MIN_ROWS_PER_VALUE <= len(ordered)))
    columns: Index = found[np.argsort(-distinct[found], kind="stable")][:MAX_IDENTIFIERS] + rows.joint
    return columns


def grouping_columns(rows: Rows) -> Index:
    """The categories, and the numbers that could be identifiers."""
    return np.union1d(np.flatnonzero(rows.levels), repeated_columns(rows))


def best_crosses(train: Sample, count: int) -> list[Columns]:
    """The pairs of coarse columns that best explain what those columns cannot explain singly."""
    important = np.argsort(-rank_features(train).importance, kind="stable")[: 5 * CROSSED_COLUMNS].tolist()
    sample = train.at_most(MAX_ROWS_SEARCHED)
    x, residuals = sample.rows.x, standardised_targets(sample.y, most=1)[:, 0]
    codes = {column: Grouping.of(x, (column,)).code for column in important}
    coarse = [column for column in important if codes[column].max() < len(x) / MIN_ROWS_PER_CROSSED_VALUE]
    coarse = coarse[:CROSSED_COLUMNS]
    for column in 2 * coarse:  # two passes of backfitting remove the columns' own effects
        code = codes[column]
        residuals = residuals - (np.bincount(code, residuals) / (np.bincount(code) + PRIOR_ROWS))[code]

    def interaction(pair: Columns) -> float:
        """How far the residuals of different rows agree where they share a pair of values."""
        code = Grouping.of(x, pair).code
        agreement = np.bincount(code, residuals) ** 2 - np.bincount(code, residuals**2)
        return float((agreement / (np.bincount(code) + MIN_ROWS_PER_CROSSED_VALUE)).sum())

    found: dict[Columns, float] = {pair: interaction(pair) for pair in combinations(coarse, 2)}
    strongest = sorted(found, key=found.__getitem__, reverse=True)[:count]
    return [pair for pair in strongest if found[pair] > MIN_INTERACTION]
