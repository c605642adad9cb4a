"""Kernel ridge regression. Past `cell_rows` rows, overlapping k-means cells get a model each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.cluster import KMeans

from ngauto.data.rows import Rows, Sample
from ngauto.features.feature_ranking import rank_features
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.similarity import Kernel, similarity, squared_distances
from ngauto.utils.arrays import Array, Scores

OVERLAP = 1.6  # how many cells a row is in, on average
CELL_SIZES = (1500, 2500, 4000, 6000)
CHUNK_ROWS = 256  # a block of the kernel this tall stays in the processor's cache


class KernelRidge(Family):
    name = "kernel"
    calibrated = False
    overfits_with_length = False
    nonlinear = True
    helpful_steps: ClassVar[tuple[str, ...]] = ("target.log", "features.target_encode", "features.pca")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = {
            "width": span("capacity", 0.1, 12.0, inverse=True),
            "lambda": span("lambda", 1e-3, 10.0),
            "kernel": one_of("other", "gaussian", "matern", "laplace"),
            "scaling": one_of("other", "standard", "soft", "rank"),
            "focus": span("capacity", 0.0, 1.5, log=False),
        }
        return knobs | ({"cell_rows": span("length", 1000, 12_000)} if shape.rows > 2000 else {})

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        usual = {"cell_rows": self.cell_rows(shape, seconds), "scaling": "soft"}
        focus = 0.0 if shape.problem.image_shape or shape.words else 0.9
        narrow = float(f"{np.clip(0.15 * shape.width**0.33, 0.3, 0.7):.1g}")
        rough = usual | {"kernel": "laplace", "width": 1.5, "lambda": 0.03, "focus": focus}
        smooth = usual | {"kernel": "gaussian", "width": narrow, "lambda": 0.03, "focus": 0.0}
        wide = usual | {
            "kernel": "gaussian",
            "width": 1.5,
            "lambda": 0.3 if shape.problem.outputs == 1 else 0.01,
            "focus": focus,
        }
        return [smooth, rough, wide] if shape.problem.outputs > 1 and shape.rows > 2500 else [rough, wide, smooth]

    def cell_rows(self, shape: Shape, seconds: float) -> int:
        """The largest cells that are solved in half of this time."""
        return max((size for size in CELL_SIZES if _solving_seconds(size, shape) < seconds / 2), default=1000)

    def seconds(self, params: Settings, shape: Shape) -> float:
        return _solving_seconds(params["cell_rows"], shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        return 6.0 * _cells(shape.rows, params["cell_rows"])[1] ** 2 + 20.0 * shape.rows * shape.width

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return KernelModel(_placement(params, train), params, train, fitting)


def _cells(rows: int, most: int) -> tuple[int, int]:
    return (1, rows) if rows <= 1.2 * most else (math.ceil(OVERLAP * rows / most), most)


def _solving_seconds(cell_rows: int, shape: Shape) -> float:
    cells, size = _cells(shape.rows, cell_rows)
    per_pair = 1.3e-9 + 5e-12 * shape.width + 5e-10 * shape.words
    per_row = 1e-8 * shape.width + cells * (1e-8 + 3e-10 * shape.width)
    return 0.01 + shape.rows * per_row + cells * size**2 * (1.5 * per_pair + 2e-12 * size)


@dataclass(frozen=True)
class Placement:
    """Puts rows where the kernel has a width of 1."""

    scaler: Scaler
    stretch: Array | float
    distance: Callable[[Array], Array] | None = None
    words: Words | None = None
    word_stretch: float = 0.0

    def __call__(self, rows: Rows) -> Rows:
        x = self.distance(self.scaler(rows)) if self.distance else self.scaler(rows)
        x *= self.stretch
        return replace(rows, x=x)


def _placement(params: Settings, train: Sample) -> Placement:
    scaler, words = Scaler(train.rows, params["scaling"]), Words(train.rows)
    stretch = np.full(1, 0.15 if words.kept else 1.0)
    if params["focus"] and len(scaler.sources):
        importance = rank_features(train).importance[scaler.sources]
        stretch = stretch * (importance / importance.mean() + 0.01) ** (params["focus"] / 2)
    spread = (scaler(train.at_most(2000).rows) * stretch).var(axis=0).sum() + len(words.kept)
    unit = 1 / (params["width"] * (math.sqrt(2 * spread) or 1.0))
    return Placement(scaler, (stretch * unit).astype(np.float32), None, words if words.kept else None, unit)


class KernelModel(Predictor):
    def __init__(self, placement: Placement, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.placement = placement
        self.kernel: Kernel = params["kernel"]
        self.x, self.text = self._points(train.rows)
        classes = fitting.problem.classes
        targets = np.eye(classes)[train.y][:, classes == 2 :] if classes else train.y[:, None]
        count, size = _cells(len(train), params["cell_rows"])
        self.centres = self.x[:1]
        if count > 1:
            means = KMeans(count, n_init=1, max_iter=10, random_state=fitting.seed)
            self.centres = means.fit(self.x[:: max(len(train) // (100 * count), 1)]).cluster_centers_
        nearest = self._nearest_centre(self.x)[1]
        self.cells = []
        for centre in self.centres:
            # The cell's own rows, and then those that came closest to belonging.
            margin = centre @ centre - 2 * (self.x @ centre) - nearest
            members = np.sort(np.argpartition(margin, size - 1)[:size])
            mean = np.average(targets[members], axis=0, weights=train.weight[members] + 1e-9)
            ridge = params["lambda"] / np.maximum(train.weight[members], 1e-6)
            self.cells.append((members, mean, self._solve(members, targets[members] - mean, ridge)))

    def _solve(self, members: Array, targets: Array, ridge: Array) -> Array:
        x, text = self.x[members], self.text[members]
        gram = np.zeros((len(x), len(x)), dtype=np.float32)
        for safety in (0, 0.01, 1.0):  # rounding can leave a float32 kernel short of positive definite
            for start in range(0, len(x), CHUNK_ROWS):
                end = start + CHUNK_ROWS
                gram[start:end, :end] = self._kernel(x[start:end], text[start:end], x[:end], text[:end])
            np.fill_diagonal(gram, 1 + ridge + safety)
            try:
                factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
            except LinAlgError:
                continue
            solved: Array = cho_solve(factor, targets.astype(np.float32), check_finite=False)
            return solved
        raise LinAlgError("the kernel is not positive definite")

    def _points(self, rows: Rows) -> tuple[Array, Any]:
        words = self.placement.words
        return rows.mapped(self.placement).x, words(rows) if words else np.empty((len(rows), 0))

    def _kernel(self, x: Array, text: Any, others: Array, other_text: Any) -> Array:
        squared = squared_distances(x, others)
        if words := self.placement.words:
            squared += 2 * self.placement.word_stretch**2 * (len(words.kept) - (text @ other_text.T).toarray())
        return similarity(self.kernel, squared)

    def _nearest_centre(self, x: Array) -> tuple[Array, Array]:
        lengths = (self.centres**2).sum(axis=1)
        parts = (lengths - 2 * x[start : start + 10_000] @ self.centres.T for start in range(0, len(x), 10_000))
        numbers, distances = zip(*((part.argmin(axis=1), part.min(axis=1)) for part in parts), strict=True)
        return np.concatenate(numbers), np.concatenate(distances)

    def scores(self, rows: Rows) -> Scores:
        x, text = self._points(rows)
        cell_of = self._nearest_centre(x)[0]
        scores = np.empty((len(rows), len(self.cells[0][1])))
        for cell in np.unique(cell_of):
            members, mean, weights = self.cells[cell]
            inside, known, known_text = np.flatnonzero(cell_of == cell), self.x[members], self.text[members]
            for chunk in np.array_split(inside, math.ceil(len(inside) / CHUNK_ROWS)):
                scores[chunk] = self._kernel(x[chunk], text[chunk], known, known_text) @ weights + mean
        return scores
