"""Extremely randomised trees."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from ngauto.data.rows import Rows, Sample
from ngauto.features.arrays import rounded
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.features.text import Words
from ngauto.knobs import Knob, Settings, span
from ngauto.metrics.scores import from_probabilities
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.trees import TreeNodes, Trees
from ngauto.utils.arrays import Array, Scores

MAX_WORDS = 200  # they are made dense, and a random split on a rarer word would seldom help
MAX_LEAVES = 400_000  # in the whole forest, which keeps a stored model near 8 MB
MIN_FIRST_TREES, MAX_FIRST_TREES = 30, 100  # more are for `train_longer` to earn, since they slow predictions too
ROWS_PER_LARGER_LEAF = 12_000  # a first trial's smallest leaf grows by a row for each this many, to save time
MIN_ROWS_TO_AVERAGE = 4000  # from here on, a regression leaf starts with a few rows, which smooths out their noise


class ExtraTrees(Family):
    name = "extra_trees"
    calibrated = False
    varies_by_seed = True
    overfits_with_length = False
    nonlinear = True
    helpful_steps = ("features.rotated", "features.target_encode", "features.derived")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "depth": span("capacity", 2, 64),
            "min_leaf_rows": span("lambda", 1, max(shape.rows // 50, 10)),
            "column_share": span("lambda", 0.03, 1.0, inverse=True),
            "trees": span("length", 20, 1000),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        is_regression = not shape.problem.classes
        # Somewhat over the usual square root of the columns, and more for regression, as is customary.
        columns = (2.5 if is_regression else 1.3) * math.sqrt(shape.width)
        share = float(np.clip(round(columns / shape.width, 2), 0.05, 0.8))
        leaf = 3 if is_regression and shape.rows >= MIN_ROWS_TO_AVERAGE else 1
        leaf += shape.rows // ROWS_PER_LARGER_LEAF
        deep = {"column_share": share, "min_leaf_rows": leaf, "depth": 64}
        greedy = {"column_share": min(2 * share, 1), "min_leaf_rows": 4 * leaf, "depth": 64}
        return [params | {"trees": self._affordable_trees(params, shape, seconds)} for params in (deep, greedy)]

    def _affordable_trees(self, params: Settings, shape: Shape, seconds: float) -> int:
        trees = seconds / self.seconds(params | {"trees": 1}, shape)
        return int(rounded(np.clip(trees, MIN_FIRST_TREES, MAX_FIRST_TREES)))

    def seconds(self, params: Settings, shape: Shape) -> float:
        width = shape.width + (MAX_WORDS if shape.words else 0)
        depth = math.log2(shape.rows / params["min_leaf_rows"] + 2)
        per_row_and_level = 1.2e-8 + 4e-9 * width * params["column_share"]
        cache_misses = min(1 + shape.rows * width / 3e6, 3)
        return float(params["trees"] * (5e-4 + cache_misses * shape.rows * depth * per_row_and_level))

    def memory(self, params: Settings, shape: Shape) -> float:
        nodes = 2 * min(params["trees"] * shape.rows / params["min_leaf_rows"], MAX_LEAVES)
        return float(12 * shape.rows * shape.width + nodes * (120 + 8 * shape.problem.outputs))

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Forest(params, train, fitting)


class Forest(Predictor, Storable, kind="forest"):
    scaler: Scaler
    words: Words
    trees: Trees  # their leaves hold the share of each class, or the scaled target
    target: TargetScale | None  # None for classes

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.scaler, self.words = Scaler(train.rows, "soft"), Words(train.rows, MAX_WORDS)
        self.target = None if fitting.problem.classes else TargetScale.of(train.y, fitting.problem.objective)
        rows_per_leaf = len(train) // (MAX_LEAVES // params["trees"])
        forest = (ExtraTreesRegressor if self.target else ExtraTreesClassifier)(
            params["trees"],
            max_depth=params["depth"],
            min_samples_leaf=params["min_leaf_rows"],
            # A node of one class is not split, so classes need only half the limit for as few leaves.
            min_samples_split=max(2, 2 * rows_per_leaf if self.target else rows_per_leaf),
            max_features=float(params["column_share"]),
            random_state=fitting.seed,
            n_jobs=fitting.threads,
        )
        y = self.target.scaled(train.y) if self.target else train.y
        forest.fit(np.asfortranarray(self._matrix(train.rows)), y, sample_weight=train.uneven_weight)
        self.trees = Trees.of(_drained(forest))

    def _matrix(self, rows: Rows) -> Array:
        return np.hstack([self.scaler(rows), self.words(rows).toarray()]) if self.words.kept else self.scaler(rows)

    def scores(self, rows: Rows) -> Scores:
        mean = self.trees.mean(self._matrix(rows))
        if self.target:
            return self.target.restored(mean)
        return from_probabilities(mean + 1 / len(self.trees.roots))  # one more vote for each class, so that none is 0


def _drained(forest: Any) -> Iterator[TreeNodes]:
    """Take the trees out one by one, so that each is freed once it has been converted."""
    while forest.estimators_:
        tree = forest.estimators_.pop().tree_
        yield TreeNodes(tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.value[:, 0])
