"""Extremely randomised trees."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from ngauto.data.rows import Rows, Sample
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words
from ngauto.knobs import Knob, Settings, span
from ngauto.metrics.scores import from_probabilities
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Array, Scores

MAX_WORDS = 200
MAX_LEAVES = 400_000  # in the whole forest, which keeps a stored model near 60 MB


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
        share = float(np.clip(round((1.3 if shape.problem.classes else 2.5) / math.sqrt(shape.width), 2), 0.05, 0.8))
        leaf = max(shape.rows // 12_000, 0) + (1 if shape.problem.classes or shape.rows < 4000 else 3)
        starts = []
        for params in (
            {"column_share": share, "min_leaf_rows": leaf},
            {"column_share": min(2 * share, 1), "min_leaf_rows": 4 * leaf},
        ):
            trees = seconds / self.seconds(params | {"trees": 1}, shape)
            starts.append(params | {"depth": 64, "trees": int(float(f"{np.clip(trees, 30, 100):.1g}"))})
        return starts

    def seconds(self, params: Settings, shape: Shape) -> float:
        width = shape.width + (MAX_WORDS if shape.words else 0)
        depth = math.log2(shape.rows / params["min_leaf_rows"] + 2)
        uncached = min(1 + shape.rows * width / 3e6, 3)
        return float(
            params["trees"] * (5e-4 + uncached * shape.rows * depth * (1.2e-8 + 4e-9 * width * params["column_share"]))
        )

    def memory(self, params: Settings, shape: Shape) -> float:
        nodes = 2 * min(params["trees"] * shape.rows / params["min_leaf_rows"], MAX_LEAVES)
        return float(12 * shape.rows * shape.width + nodes * (200 + 8 * shape.problem.outputs))

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Forest(params, train, fitting)


class Forest(Predictor):
    """Keeps the leaves' values in one sparse matrix: with many classes, nearly all of them are 0."""

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.scaler, self.words = Scaler(train.rows, "soft"), Words(train.rows, MAX_WORDS)
        self.classes, most = fitting.problem.classes, MAX_LEAVES // params["trees"]
        forest = (ExtraTreesClassifier if self.classes else ExtraTreesRegressor)(
            params["trees"],
            max_depth=params["depth"],
            min_samples_leaf=params["min_leaf_rows"],
            min_samples_split=max(2, len(train) // most * 2 // (1 + bool(self.classes))),
            max_features=float(params["column_share"]),
            random_state=fitting.seed,
            n_jobs=fitting.threads,
        )
        self.origin = 0 if self.classes else train.y.mean()  # sums of squares lose a small spread far from 0
        forest.fit(
            np.asfortranarray(self._matrix(train.rows)), train.y - self.origin, sample_weight=train.uneven_weight
        )
        self.trees, values = [], []
        while forest.estimators_:
            tree = forest.estimators_.pop().tree_
            values.append(sparse.csr_matrix(tree.value[:, 0] * (tree.children_left < 0)[:, None]))
            self.trees.append(_without_values(tree))
        self.values = sparse.vstack(values, format="csr")
        self.first_nodes = np.cumsum([0] + [part.shape[0] for part in values[:-1]])

    def _matrix(self, rows: Rows) -> Array:
        return np.hstack([self.scaler(rows), self.words(rows).toarray()]) if self.words.kept else self.scaler(rows)

    def scores(self, rows: Rows) -> Scores:
        x, count = self._matrix(rows), len(self.trees)
        leaves = (np.column_stack([tree.apply(x) for tree in self.trees]) + self.first_nodes).ravel()
        layout = (np.full(len(leaves), 1 / count), leaves, np.arange(len(rows) + 1) * count)
        mean: Array = (sparse.csr_matrix(layout, shape=(len(rows), self.values.shape[0])) @ self.values).toarray()
        return from_probabilities(mean + 1 / count) if self.classes else mean + self.origin


def _without_values(tree: Any) -> Any:
    state = tree.__getstate__()
    slim = type(tree)(tree.n_features, np.ones(1, dtype=np.intp), 1)
    slim.__setstate__(state | {"values": np.zeros((state["node_count"], 1, 1))})
    return slim
