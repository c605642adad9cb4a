"""features.local_means: the mean target of a row's nearest neighbours in a pair of columns, such as on a map."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import FeatureRanking, rank_features, standardised_targets
from ngauto.features.problem import Fitting, Shape
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.features.target_encoding import MAX_CLASSES, random_folds
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

NEIGHBOURS = (5, 25)  # a column for each
PAIRED_COLUMNS, MIN_VALUES = 7, 16  # the most important numbers that have this many values, which give 21 pairs
NEIGHBOURS_IN_SEARCH = 8
MAX_POINTS = 100_000
FOLDS = 10  # of the cross-fitting: with fewer, training rows would find their neighbours farther off than new rows do


class LocalMeans(Step):
    """Its value is how many pairs: those in which neighbours most share the residuals of a small boosted model."""

    name = "features.local_means"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform | None:
        return self.fit_transform(recipe, train, fitting)[0]

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[Transform | None, Sample]:
        ranking, fold = rank_features(train), random_folds(train.unit, FOLDS)
        fine = [it for it in train.rows.numeric if len(np.unique(ranking.sample.rows.x[:, it])) >= MIN_VALUES]
        columns = np.sort(ranking.leading(np.array(fine), PAIRED_COLUMNS))
        if len(columns) < 2 or not fold.any():
            return None, train
        scaler = Scaler(train.rows.only(columns), "soft")
        pairs = _best_pairs(ranking, scaler(ranking.sample.rows.only(columns)), len(columns))[: recipe.get(self.name)]
        points = scaler(train.rows.only(columns))[:, : len(columns)]
        targets = standardised_targets(train.y, MAX_CLASSES).astype(np.float32)

        def known_from(rows: Index) -> LocalMeanColumns:
            rows = rows[random_rows(len(rows), MAX_POINTS)]
            return LocalMeanColumns(columns, scaler, pairs, points[rows], targets[rows])

        out_of_fold = np.empty((len(train), len(pairs) * len(NEIGHBOURS) * targets.shape[1]), dtype=np.float32)
        for number in np.unique(fold):
            out_of_fold[fold == number] = known_from(np.flatnonzero(fold != number)).around(points[fold == number])
        return known_from(np.arange(len(train))), replace(train, rows=train.rows.plus(out_of_fold))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name) * len(NEIGHBOURS) * min(shape.problem.outputs, MAX_CLASSES))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return float(0.3 + 1.6e-4 * shape.columns + 8e-6 * shape.rows * recipe.get(self.name))


@dataclass
class LocalMeanColumns(Storable, kind="local_means"):
    columns: Index
    scaler: Scaler
    pairs: list[list[int]]  # places in `columns`
    points: Array  # the training rows' scaled columns
    targets: Array

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(self.around(self.scaler(rows.only(self.columns))))

    def around(self, points: Array) -> Array:
        ranks, means = np.arange(min(max(NEIGHBOURS), len(self.points))) + 1, []
        for pair, tree in zip(self.pairs, self._trees, strict=True):
            nearest_first = self.targets[tree.query(points[:, pair], ranks)[1]]
            means += [nearest_first[:, :count].mean(axis=1) for count in NEIGHBOURS]
        return np.hstack(means)

    @cached_property
    def _trees(self) -> list[KDTree]:
        return [KDTree(self.points[:, pair], balanced_tree=False) for pair in self.pairs]


def _best_pairs(ranking: FeatureRanking, points: Array, columns: int) -> list[list[int]]:
    residuals, unit = ranking.residuals, ranking.sample.unit

    def agreement(pair: list[int]) -> float:
        nearest = KDTree(points[:, pair]).query(points[:, pair], NEIGHBOURS_IN_SEARCH + 1)[1]
        others = residuals[nearest] * (unit[nearest] != unit[:, None])[..., None]
        return float((others.sum(axis=1) * residuals).sum())

    return sorted(map(list, combinations(range(columns), 2)), key=agreement, reverse=True)
