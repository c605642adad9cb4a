"""Fitted kernel ridge regression. Past `cell_rows` rows, overlapping k-means cells get a model each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.cluster import KMeans

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.features.arrays import chunks
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.features.text import Words
from ngauto.knobs import Settings
from ngauto.models.base import Fitting, Predictor
from ngauto.models.distance import Distance
from ngauto.models.similarity import Anchors, Kernel, similarity
from ngauto.utils.arrays import Array, Index, Scores

OVERLAP = 1.6  # how many cells a row is in, on average, so that rows near a border have neighbours on both sides
ONE_CELL_SLACK = 1.2  # a table this much larger than a cell is still solved sooner whole than in two
ROWS_PER_CENTRE = 100  # of the sample that k-means is fitted on
BLOCK_ENTRIES = 200_000  # a block of the kernel matrix this large stays in the processor's cache
SOLVER_BLOCK_ROWS = 256
CENTRES_PER_PASS = 32  # over a large table's points, which take longer to fetch than to multiply
JITTERS = (0, 0.01, 1.0)  # added to the diagonal in turn, as rounding can leave a float32 kernel matrix singular


def cell_layout(rows: int, cell_rows: int) -> tuple[int, int]:
    """The number of cells, and the rows in each."""
    if rows <= ONE_CELL_SLACK * cell_rows:
        return 1, rows
    return math.ceil(OVERLAP * rows / cell_rows), cell_rows


@dataclass
class Embedding(Storable, kind="kernel_embedding"):
    """Maps rows to points for which the kernel has a width of 1."""

    scaler: Scaler
    stretch: Array | float
    distance: Distance | None = None
    words: Words | None = None
    word_stretch: float = 0.0

    def __call__(self, rows: Rows) -> Rows:
        x = self.distance(self.scaler(rows)) if self.distance else self.scaler(rows)
        x *= self.stretch
        return replace(rows, x=x)


class KernelModel(Predictor, Storable, kind="kernel_ridge"):
    embedding: Embedding
    kernel: Kernel
    points: Array  # the training rows, embedded
    tf_idf: Any  # their words, or None
    centres: Array
    cells: list[tuple[Index, Array, Array]]  # for each centre: its rows, their mean target, and dual coefficients
    target: TargetScale

    def __init__(self, embedding: Embedding, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.embedding, self.kernel = embedding, params["kernel"]
        self.points = train.rows.mapped(embedding).x
        self.tf_idf = embedding.words(train.rows) if embedding.words else None
        self.target = TargetScale.of(train.y, fitting.problem.objective)
        targets = self.target.scaled(train.y)[:, None].astype(np.float64)
        if fitting.problem.classes > 2:
            targets = np.eye(fitting.problem.classes)[train.y]
        count, size = cell_layout(len(train), params["cell_rows"])
        self.centres = self.points.mean(axis=0, keepdims=True)
        if count > 1:
            k_means = KMeans(count, n_init=1, max_iter=10, random_state=fitting.seed)
            self.centres = k_means.fit(self.points[random_rows(len(train), ROWS_PER_CENTRE * count)]).cluster_centers_
        self.cells = []
        for members in self._members_of_cells(size):
            weight = np.maximum(train.weight[members], 1e-6)
            mean = np.average(targets[members], axis=0, weights=weight)
            self.cells.append((members, mean, self._solve(members, targets[members] - mean, params["lambda"] / weight)))

    def _members_of_cells(self, size: int) -> Iterator[Index]:
        """For each centre, its own rows, and then those that came closest to belonging."""
        _, to_nearest = self._nearest_centre(self.points)
        for block in chunks(len(self.centres), CENTRES_PER_PASS):
            centres = self.centres[block]
            for centre, products in zip(centres, centres @ self.points.T, strict=True):
                further_by = centre @ centre - 2 * products - to_nearest
                yield np.sort(np.argpartition(further_by, size - 1)[:size]).astype(np.int32)

    def _centred(self, members: Index) -> tuple[Array, Array]:
        """A cell's middle, and its points about that. Far from the origin, float32 would lose their distances."""
        points = self.points[members]
        middle = points.mean(axis=0)
        return middle, points - middle

    def _solve(self, members: Index, targets: Array, ridge: Array) -> Array:
        (_, points), words = self._centred(members), self._words_of(members)
        anchors, gram = Anchors(points), np.zeros((len(members), len(members)), dtype=np.float32)
        for jitter in JITTERS:
            for block in chunks(len(members), SOLVER_BLOCK_ROWS):  # the lower triangle is all that Cholesky reads
                squared = anchors.squared_distances(points[block], first=block.stop)
                if words is not None:
                    squared += self._squared_word_distances(words[block], words[: block.stop].T)
                gram[block, : block.stop] = similarity(self.kernel, squared)
            np.fill_diagonal(gram, 1 + ridge + jitter)
            try:
                factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
            except LinAlgError:
                continue
            solved: Array = cho_solve(factor, targets.astype(np.float32), check_finite=False)
            return solved
        raise LinAlgError("the kernel matrix is not positive definite")

    def scores(self, rows: Rows) -> Scores:
        points = self.embedding(rows).x
        words = self.embedding.words(rows) if self.embedding.words else None
        if len(self.cells) == 1:
            return self.target.restored(self._cell_scores(0, points, words))
        cell_of, _ = self._nearest_centre(points)
        scores = np.empty((len(rows), len(self.cells[0][1])))
        for cell in np.flatnonzero(np.bincount(cell_of)).tolist():
            inside = np.flatnonzero(cell_of == cell)
            scores[inside] = self._cell_scores(cell, points[inside], None if words is None else words[inside])
        return self.target.restored(scores)

    def _cell_scores(self, cell: int, points: Array, words: Any) -> Array:
        (members, mean, coefficients), (middle, anchors, anchor_words) = self.cells[cell], self._anchors[cell]
        points = points - middle
        scores = np.empty((len(points), len(mean)), dtype=np.float32)
        # On a wide table the product outweighs the rest, and it is quicker in tall blocks.
        for block in chunks(len(points), max(BLOCK_ENTRIES // len(members), min(points.shape[1], SOLVER_BLOCK_ROWS))):
            squared = anchors.squared_distances(points[block])
            if words is not None:
                squared += self._squared_word_distances(words[block], anchor_words)
            scores[block] = similarity(self.kernel, squared) @ coefficients
        return scores + mean

    @cached_property
    def _anchors(self) -> list[tuple[Array, Anchors, Any]]:
        """Each cell's middle, its points about that, and its transposed TF-IDF, ready to be multiplied by."""
        cells = []
        for members, _, _ in self.cells:
            (middle, points), words = self._centred(members), self._words_of(members)
            cells.append((middle, Anchors(points), None if words is None else words.T.tocsr()))
        return cells

    def _words_of(self, members: Index) -> Any:
        return None if self.tf_idf is None else self.tf_idf[members]

    def _squared_word_distances(self, words: Any, transposed_others: Any) -> Array:
        """Each block of TF-IDF has unit length, so the distance follows from the dot product."""
        assert self.embedding.words is not None
        squared_length = len(self.embedding.words.kept)
        squared: Array = 2 * self.embedding.word_stretch**2 * (squared_length - (words @ transposed_others).toarray())
        return squared

    def _nearest_centre(self, points: Array) -> tuple[Index, Array]:
        """For each point, the nearest centre, and the squared distance to it less the point's own squared length."""
        nearest, distance = np.empty(len(points), dtype=np.int64), np.empty(len(points), dtype=np.float32)
        squared_lengths = (self.centres**2).sum(axis=1)
        for block in chunks(len(points), BLOCK_ENTRIES // len(self.centres)):
            distances = squared_lengths - 2 * points[block] @ self.centres.T
            nearest[block], distance[block] = distances.argmin(axis=1), distances.min(axis=1)
        return nearest, distance
