"""Kernel ridge regression whose distance and noise level are learnt from the training rows."""

import numpy as np

from ngauto.data.rows import Sample
from ngauto.features.scaling import Scaler
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Fitting, Predictor, Shape
from ngauto.models.distance import BATCH_ROWS, MAX_MIXED_COLUMNS, MAX_ROWS, REMAP_EVERY, learn_distance
from ngauto.models.kernel import KernelRidge
from ngauto.models.kernel_model import Embedding, KernelModel

MAX_WARPED_COLUMNS = 150  # each has a parameter for every bin, and a batch cannot fix more
MAX_COLUMNS = 1000  # that are worth trying unasked
MIN_STEPS, STEPS_PER_SECOND = 40, 20  # in a first trial
ROWS_PER_STEP = 300  # about a batch, so that the steps make one pass over the rows where time allows


class GaussianProcess(KernelRidge):
    """`width` and `lambda` are factors on what was learnt. `restraint` holds the distance near the Euclidean one."""

    name = "gaussian_process"
    varies_by_seed = True
    overfits_with_length = True
    helpful_steps = ("target.log", "features.rotated", "features.target_encode", "features.derived")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = super().knobs(shape) | {
            "width": span("capacity", 0.3, 3.0, inverse=True),
            "lambda": span("lambda", 0.2, 20.0),
            "restraint": span("lambda", 0.2, 50.0),
            "steps": span("length", 15, 400),
        }
        del knobs["focus"]
        if _can_warp(shape):
            knobs["bins"] = one_of("capacity", 0, 12, 24)
        return knobs

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        one_pass, affordable = round(shape.rows / ROWS_PER_STEP, -1), MIN_STEPS + STEPS_PER_SECOND * int(seconds)
        usual = {"width": 1.0, "lambda": 2.0, "restraint": 2.5, "scaling": "soft", "bins": 0}
        usual |= {"steps": int(np.clip(one_pass, MIN_STEPS, affordable)), "cell_rows": self.cell_rows(shape, seconds)}
        unwarped = usual | {"kernel": "matern"}
        if not _can_warp(shape):
            return [unwarped, usual | {"kernel": "laplace"}]
        rough, smooth = (usual | {"kernel": kernel, "bins": 12} for kernel in ("laplace", "matern"))
        return [unwarped, smooth] if shape.problem.outputs > 1 else [rough, smooth]

    def seconds(self, params: Settings, shape: Shape) -> float:
        batch = min(shape.rows, BATCH_ROWS)
        mixing = 2e-11 * shape.width * min(shape.width, MAX_MIXED_COLUMNS)
        warping = 2e-11 * shape.width * params["bins"] * (shape.numeric + 60)
        likelihood = 3e-4 + batch**2 * (2e-8 + 4e-11 * shape.width)
        mapped_per_step = 4 * batch + min(shape.rows, MAX_ROWS / REMAP_EVERY)
        mapping = (mixing + warping) * (params["steps"] * mapped_per_step + shape.rows)
        return super().seconds(params, shape) + float(params["steps"] * likelihood + mapping)

    def worth_trying(self, shape: Shape) -> bool:
        """Words and pixels are too many, and too alike, for each to earn a scale of its own."""
        return not shape.words and not shape.problem.image_shape and shape.width <= MAX_COLUMNS

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        scaler = Scaler(train.rows, params["scaling"])
        distance, noise = learn_distance(scaler, params, train, fitting)
        embedding = Embedding(scaler, 1 / params["width"], distance)
        return KernelModel(embedding, params | {"lambda": params["lambda"] * noise}, train, fitting)


def _can_warp(shape: Shape) -> bool:
    return 0 < shape.numeric <= MAX_WARPED_COLUMNS
