"""Nearest neighbours on a learnt distance: hyperparameters and costs. nca_model.py fits them."""

import math

import numpy as np

from ngauto.data.rows import Sample
from ngauto.features.arrays import rounded
from ngauto.features.piecewise_linear import can_bin
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.nca_model import DIMENSIONS, MAX_POINTS, NeighbourModel, batch_rows

MAX_COLUMNS, MAX_ROWS = 500, 4 * MAX_POINTS  # that are worth trying unasked
BATCH_SIZES = (384, 512, 768, 1024)  # that a first trial chooses from
MIN_STEPS = 100
STEPS_PER_ROOT_ROW = 5  # where early stopping tends to end


class NCA(Family):
    """Named after neighbourhood components analysis, of which it is a nonlinear kind. It reads no words."""

    name = "nca"
    length_knob = "steps"
    length_growth = 0.5
    calibrated = False
    varies_by_seed = True
    nonlinear = True
    helpful_steps = ("target.log", "features.rotated", "features.target_encode")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = {
            "units": span("capacity", 16, 512),
            "layers": span("capacity", 0, 3, log=False),
            "focus": span("capacity", 0.0, 1.5, log=False),
            "weight_decay": span("lambda", 0.001, 3.0),
            "dropout": span("lambda", 0.0, 0.5, log=False),
            "steps": span("length", 25, 10_000),
            "batch_rows": span("length", 128, 4096),
            "learning_rate": span("other", 1e-3, 0.05),
            "scaling": one_of("other", "standard", "soft", "rank"),
        }
        if can_bin(shape):
            knobs["bins"] = one_of("capacity", 0, 6, 16, 40)
        return knobs

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        rate = rounded(0.012 * min(math.sqrt(30 / shape.width), 1))
        deep = {"units": 128, "layers": 2, "weight_decay": 0.02, "dropout": 0.05, "learning_rate": rate, "bins": 0}
        shallow = deep | {"layers": 1, "dropout": 0.15, "bins": 16 if can_bin(shape) else 0}
        variants = [deep, shallow] if shape.problem.outputs > 1 else [shallow, deep]
        return [_sized(params | {"focus": 0.6, "scaling": "soft", "stop": True}, shape, seconds) for params in variants]

    def seconds(self, params: Settings, shape: Shape) -> float:
        steps = min(params["steps"], 1.5 * _typical_steps(shape)) if params["stop"] else params["steps"]
        # Unlike other families', its predictions for a fold can take as long as its fit.
        predicting = 2.5e-9 * min(shape.rows, MAX_POINTS) ** 2
        return 0.01 + predicting + float(steps) * _step_seconds(params, shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        return 8.0 * shape.rows * (shape.width + 2 * shape.problem.outputs)

    def worth_trying(self, shape: Shape) -> bool:
        return (
            not shape.words and not shape.problem.image_shape and shape.width <= MAX_COLUMNS and shape.rows <= MAX_ROWS
        )

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return NeighbourModel(params, train, fitting)


def _sized(params: Settings, shape: Shape, seconds: float) -> Settings:
    """With batches as large as the time allows while it leaves enough steps, and a cap on the steps."""
    typical = _typical_steps(shape)
    affordable = [it for it in BATCH_SIZES if typical * _step_seconds(params | {"batch_rows": it}, shape) < seconds]
    params = params | {"batch_rows": max(affordable, default=BATCH_SIZES[0])}
    steps = np.clip(seconds / _step_seconds(params, shape), MIN_STEPS, max(3 * typical, MIN_STEPS))
    return params | {"steps": int(rounded(steps))}


def _typical_steps(shape: Shape) -> float:
    return STEPS_PER_ROOT_ROW * math.sqrt(shape.rows)


def _step_seconds(params: Settings, shape: Shape) -> float:
    batch = batch_rows(shape.rows, params["batch_rows"])
    sizes = [shape.width + params["bins"] * shape.numeric, *[params["units"]] * params["layers"], DIMENSIONS]
    network = batch * (6e-11 * np.dot(sizes[:-1], sizes[1:]) + 3e-9 * sum(sizes))
    return float(5e-4 + network + batch**2 * (4e-9 + 1e-10 * shape.problem.outputs))
