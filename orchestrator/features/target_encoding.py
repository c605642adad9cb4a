"""Columns of many values, and pairs of columns, as the mean target of each value."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import contrasts, rank_features, target_columns
from ngauto.features.problem import Fitting, Shape
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

Key = tuple[int, ...]  # one column, or a pair
PRIOR_ROWS = 8  # of the overall mean, in the mean of each value
CROSSED_COLUMNS = 10
MIN_EVIDENCE = 15  # of a cross, in units of one row's squared error


class TargetEncoding(Step):
    """Adds the mean target of each value, for the columns that could be identifiers."""

    name = "features.target_encode"

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> "TargetEncoder":
        return TargetEncoder(train, zip(repeated_columns(train.rows)))

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[Transform, Sample]:
        encoder = self.fit(recipe, train, fitting)
        return encoder, replace(train, rows=encoder.cross_fitted(train))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(len(shape.repeated))


class Crosses(TargetEncoding):
    """Adds the mean target of each pair of values, for the pairs of columns that interact. Its value is how many."""

    name = "features.crosses"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> "TargetEncoder":
        return TargetEncoder(train, best_crosses(train, recipe.get(self.name)))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.1 + 2e-4 * shape.columns


def repeated_columns(rows: Rows, fewest: int = 8) -> Index:
    """Columns with many values that each recur: large categories, and whole numbers that may be codes."""
    ordered = np.sort(rows.x[:20_000, rows.joint :][:, :200], axis=0)
    distinct = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
    whole = np.nansum(ordered % 1, axis=0) == 0
    found = np.flatnonzero(whole & (distinct >= fewest) & (distinct * 3 <= len(ordered)))
    return found[np.argsort(-distinct[found], kind="stable")][:12] + rows.joint


def best_crosses(sample: Sample, count: int) -> list[Key]:
    """The pairs of coarse columns that best explain what those columns cannot explain singly."""
    by_importance, sample = np.argsort(-rank_features(sample).importance, kind="stable")[:50], sample.at_most(30_000)
    x, left = sample.rows.x, contrasts(sample.y, most=1)[:, 0]
    codes = {int(column): _coded(x, (column,))[1] for column in by_importance}
    coarse = [column for column, code in codes.items() if code.max() < len(x) / 20][:CROSSED_COLUMNS]
    for code in (codes[column] for column in 2 * coarse):
        left = left - (np.bincount(code, left) / (np.bincount(code) + PRIOR_ROWS))[code]

    def evidence(pair: Key) -> float:
        code = _coded(x, pair)[1]
        agreement = np.bincount(code, left) ** 2 - np.bincount(code, left**2)  # between different rows of a cell
        return float((agreement / (np.bincount(code) + 20)).sum())

    found: dict[Key, float] = {pair: evidence(pair) for pair in combinations(coarse, 2)}
    return [pair for pair in sorted(found, key=found.__getitem__, reverse=True)[:count] if found[pair] > MIN_EVIDENCE]


class TargetEncoder:
    """Adds the shrunken mean target of each value of these columns or pairs."""

    def __init__(self, sample: Sample, keys: Iterable[Key]) -> None:
        targets = _centred_targets(sample)
        coded = {key: _coded(sample.rows.x, key) for key in keys}
        self.tables = {key: (values, _means(code, targets, sample.weight)) for key, (values, code) in coded.items()}

    def __call__(self, rows: Rows) -> Rows:
        added = []
        for key, (values, means) in self.tables.items():
            cells = _cells(rows.x, key)
            place = np.searchsorted(values, cells).clip(max=len(values) - 1)
            added.append(means[place] * (values[place] == cells)[:, None])
        return rows.plus(np.hstack(added)) if added else rows

    def cross_fitted(self, sample: Sample) -> Rows:
        """For the training rows themselves, which must not see their own targets, nor their group's."""
        targets, fold, added = _centred_targets(sample), sample.unit % 5, []
        for key in self.tables:
            code = _coded(sample.rows.x, key)[1]
            by_fold = np.stack([_means(code, targets, sample.weight * (fold != number)) for number in range(5)])
            added.append(by_fold[fold, code])
        return sample.rows.plus(np.hstack(added)) if added else sample.rows


class LargeCategories(TargetEncoder):
    """Replaces each category of more than `most` levels by how common each level is, and adds its mean target."""

    def __init__(self, sample: Sample, most: int) -> None:
        x, levels = sample.rows.x, sample.rows.levels
        self.counts = {
            column: np.bincount(_levels(x, column), minlength=levels[column] + 1)
            for column in np.flatnonzero(levels > most).tolist()
        }
        super().__init__(sample, [(column,) for column in self.counts])

    def __call__(self, rows: Rows) -> Rows:
        return self._counted(super().__call__(rows))

    def cross_fitted(self, sample: Sample) -> Rows:
        return self._counted(super().cross_fitted(sample))

    def _counted(self, widened: Rows) -> Rows:
        """It writes to `widened`, which is a copy if there is anything to write."""
        levels = widened.levels.copy()
        for column, counts in self.counts.items():
            widened.x[:, column], levels[column] = counts[_levels(widened.x, column)], 0
        return replace(widened, levels=levels)


def _levels(x: Array, column: int) -> Index:
    return _cells(x, (column,)).astype(np.int64) + 1


def _cells(x: Array, key: Key) -> Array:
    """One number for each row's values. The factor is irrational, so that no two pairs share one."""
    first, *other = (np.nan_to_num(x[:, column].astype(np.float64), nan=-1) for column in key)
    cells: Array = first + 1000 * np.pi * other[0] if other else first
    return cells


def _coded(x: Array, key: Key) -> tuple[Array, Index]:
    return np.unique(_cells(x, key), return_inverse=True)


def _centred_targets(sample: Sample) -> Array:
    targets = target_columns(sample.y, most=3)
    centred: Array = targets - np.average(targets, axis=0, weights=sample.weight)
    return centred


def _means(code: Index, targets: Array, weight: Array) -> Array:
    sums = np.column_stack([np.bincount(code, target * weight) for target in targets.T])
    means: Array = sums / (np.bincount(code, weight) + PRIOR_ROWS)[:, None]
    return means
