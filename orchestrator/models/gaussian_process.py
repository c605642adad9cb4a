"""Kernel ridge on a distance, and with a noise level, that are learnt from the training rows."""

import numpy as np

from ngauto.data.rows import Sample
from ngauto.features.scaling import Scaler
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Fitting, Predictor, Shape
from ngauto.models.distance import BATCH_ROWS, MAX_CELLS, MAX_MIXED_COLUMNS, Distance
from ngauto.models.kernel import KernelModel, KernelRidge, Placement

MAX_BENT_COLUMNS = 150
MAX_COLUMNS = 1000  # that are worth trying unasked


class GaussianProcess(KernelRidge):
    """`width` and `lambda` are factors on what was learnt."""

    name = "gaussian_process"
    varies_by_seed = True
    helpful_steps = ("target.log", "features.rotated", "features.target_encode")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = super().knobs(shape) | {
            "width": span("capacity", 0.3, 3.0, inverse=True),
            "lambda": span("lambda", 0.2, 20.0),
            "restraint": span("lambda", 0.2, 50.0),
            "steps": span("length", 15, 400),
        }
        del knobs["focus"]
        return knobs | ({"bins": one_of("capacity", 0, 12, 24)} if _can_bend(shape) else {})

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        usual = {"width": 1.0, "lambda": 2.0, "restraint": 2.5, "scaling": "soft", "bins": 0}
        usual |= {"steps": int(np.clip(round(shape.rows / 300, -1), 40, 40 + 20 * int(seconds)))}
        usual |= {"cell_rows": self.cell_rows(shape, seconds)}
        straight = usual | {"kernel": "matern"}
        if not _can_bend(shape):
            return [straight, usual | {"kernel": "laplace"}]
        rough, smooth = (usual | {"kernel": kernel, "bins": 12} for kernel in ("laplace", "matern"))
        return [straight, smooth] if shape.problem.outputs > 1 else [rough, smooth]

    def seconds(self, params: Settings, shape: Shape) -> float:
        rows = min(shape.rows, BATCH_ROWS)
        mapping = 2e-11 * shape.width * (min(shape.width, MAX_MIXED_COLUMNS) + params["bins"] * (shape.numeric + 60))
        step = 3e-4 + rows**2 * (2e-8 + 4e-11 * shape.width) + mapping * (4 * rows + min(shape.rows, MAX_CELLS / 300))
        return super().seconds(params, shape) + float(params["steps"] * step + shape.rows * mapping)

    def worth_trying(self, shape: Shape) -> bool:
        """Words and pixels are too many, and too alike, for each to earn a scale of its own."""
        return not shape.words and not shape.problem.image_shape and shape.width <= MAX_COLUMNS

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        scaler = Scaler(train.rows, params["scaling"])
        distance = Distance(scaler, params, train, fitting)
        placement = Placement(scaler, 1 / params["width"], distance)
        return KernelModel(placement, params | {"lambda": params["lambda"] * distance.noise}, train, fitting)


def _can_bend(shape: Shape) -> bool:
    return 0 < shape.numeric <= MAX_BENT_COLUMNS
