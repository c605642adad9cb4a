"""Kernel ridge regression, on the scaled columns."""

import math
from typing import ClassVar

import numpy as np

from ngauto.data.rows import Sample
from ngauto.features.arrays import rounded
from ngauto.features.feature_ranking import stretch_by_importance
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words, column_strengths
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.kernel_model import Embedding, KernelModel, cell_layout

CELL_SIZES = (1000, 1500, 2500, 4000, 6000)  # that a first trial chooses from
BESIDE_TEXT = 0.15  # the stretch of a column beside words or vectors: some forty columns count as much as those
ROWS_FOR_SPREAD = 2000
MANY_ROWS = 2500  # with more, and many classes, each class has near neighbours enough for a narrow kernel


class KernelRidge(Family):
    """`width` is relative to the typical distance between two rows. `focus` stretches the important columns."""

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
        if shape.rows > 2 * CELL_SIZES[0]:
            knobs["cell_rows"] = span("length", CELL_SIZES[0], 12_000)
        return knobs

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        usual = {"cell_rows": self.cell_rows(shape, seconds), "scaling": "soft"}
        columns_are_alike = shape.problem.image_shape or shape.words or shape.vectors
        focus = 0.0 if columns_are_alike else 0.9
        many_classes = shape.problem.outputs > 1
        # Distances grow more alike with more columns, so a narrow kernel must widen to reach any neighbour.
        narrow_width = rounded(np.clip(0.15 * shape.width**0.33, 0.3, 0.7))
        rough = usual | {"kernel": "laplace", "width": 1.5, "lambda": 0.03, "focus": focus}
        narrow = usual | {"kernel": "gaussian", "width": narrow_width, "lambda": 0.03, "focus": 0.0}
        wide = usual | {"kernel": "gaussian", "width": 1.5, "lambda": 0.01 if many_classes else 0.3, "focus": focus}
        return [narrow, rough, wide] if many_classes and shape.rows > MANY_ROWS else [rough, wide, narrow]

    def cell_rows(self, shape: Shape, seconds: float) -> int:
        """The largest cells that are solved in half of this time."""
        affordable = (size for size in CELL_SIZES if _solving_seconds(size, shape) < seconds / 2)
        return max(affordable, default=CELL_SIZES[0])

    def seconds(self, params: Settings, shape: Shape) -> float:
        return _solving_seconds(params["cell_rows"], shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        _, size = cell_layout(shape.rows, params["cell_rows"])
        kernel_matrix, points = 6.0 * size**2, 20.0 * shape.rows * shape.width
        return kernel_matrix + points

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return KernelModel(_embedding(params, train), params, train, fitting)


def _solving_seconds(cell_rows: int, shape: Shape) -> float:
    cells, size = cell_layout(shape.rows, cell_rows)
    scaling = 1e-8 * shape.rows * shape.width
    choosing_members = cells * shape.rows * (1e-8 + 3e-10 * shape.width)
    kernel_matrices = cells * size**2 * (1.95e-9 + 7.5e-12 * shape.width + 7.5e-10 * shape.words)
    cholesky = cells * 2e-12 * size**3
    return 0.01 + scaling + choosing_members + kernel_matrices + cholesky


def _embedding(params: Settings, train: Sample) -> Embedding:
    scaler, words = Scaler(train.rows, params["scaling"]), Words(train.rows)
    stretch = column_strengths(scaler, train.rows, BESIDE_TEXT)
    stretch *= stretch_by_importance(train, scaler.sources, params["focus"])
    variance = (scaler(train.at_most(ROWS_FOR_SPREAD).rows) * stretch).var(axis=0, dtype=np.float64).sum() + len(
        words.kept
    )
    typical_distance = math.sqrt(2 * variance) or 1.0
    factor = 1 / (params["width"] * typical_distance)
    return Embedding(scaler, (stretch * factor).astype(np.float32), None, words if words.kept else None, factor)
