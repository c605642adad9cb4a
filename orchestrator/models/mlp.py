"""A multilayer perceptron: its hyperparameters and costs. network.py holds the network itself."""

import math

import numpy as np

from ngauto.data.rows import Sample
from ngauto.features.arrays import rounded
from ngauto.features.piecewise_linear import can_bin
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.network import MAX_WORDS, Network
from ngauto.models.network_training import batch_rows

FIRST_WIDTHS = (128, 192, 256, 384)  # that a first trial chooses from
WEIGHTS_PER_ROW = 20  # a hidden layer with more is slower and no better
SMALL_TABLE = 1500  # rows


class MLP(Family):
    name = "mlp"
    length_knob = "epochs"
    calibrated = False
    varies_by_seed = True
    nonlinear = True
    helpful_steps = ("target.log", "features.rotated", "features.target_encode", "features.pca")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = {
            "units": span("capacity", 16, 768),
            "layers": span("capacity", 1, 4),
            "weight_decay": span("lambda", 0.001, 3.0),
            "dropout": span("lambda", 0.0, 0.5, log=False),
            "epochs": span("length", 3, 1000),
            "learning_rate": span("other", 5e-4, 0.02),
            "scaling": one_of("other", "standard", "soft", "rank"),
        }
        if can_bin(shape):
            knobs["bins"] = one_of("capacity", 0, 6, 16, 40)
        return knobs

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        # Adam moves each weight by about the rate, so with more inputs the same rate moves a unit further.
        rate = rounded(0.005 * min(math.sqrt(30 / shape.width), 1))
        usual = {"layers": 2, "weight_decay": 0.05, "dropout": 0.1, "learning_rate": rate, "bins": 0, "scaling": "soft"}
        binned = usual | {"bins": 16, "weight_decay": 0.2, "learning_rate": min(rate, 0.003)}
        cautious = usual | {"dropout": 0.3, "weight_decay": 0.5, "learning_rate": rate / 2}
        if not can_bin(shape):
            variants = [usual, cautious]
        else:
            variants = [usual, binned, cautious] if shape.problem.classes else [binned, usual, cautious]
        return [_sized(params | {"stop": True}, shape, seconds) for params in variants]

    def seconds(self, params: Settings, shape: Shape) -> float:
        epochs = params["epochs"]
        if params["stop"]:  # it trains on for a while past its best epoch
            epochs = min(epochs, 1.5 * _typical_epochs(shape))
        return 0.005 + float(epochs) * _epoch_seconds(params, shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        return 8.0 * shape.rows * _inputs(shape, bins=0)  # bins are made a batch at a time

    def unsuitable(self, shape: Shape) -> str | None:
        return "it cannot keep monotone constraints" if shape.problem.monotone else None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Network(params, train, fitting)


def _sized(params: Settings, shape: Shape, seconds: float) -> Settings:
    """With layers as wide as the time allows while it leaves enough epochs, and a cap on the epochs."""
    typical = _typical_epochs(shape)
    affordable = [
        units
        for units in FIRST_WIDTHS
        if units**2 < WEIGHTS_PER_ROW * shape.rows
        and typical * _epoch_seconds(params | {"units": units}, shape) < seconds
    ]
    params = params | {"units": max(affordable, default=64 if shape.rows < SMALL_TABLE else 96)}
    # Early stopping usually ends a fit first, so the cap may be half again what the time allows.
    epochs = np.clip(1.5 * seconds / _epoch_seconds(params, shape), 3, 3 * typical)
    return params | {"epochs": int(rounded(epochs))}


def _typical_epochs(shape: Shape) -> float:
    """Where early stopping tends to end: about 40 epochs at 10,000 rows, and fewer with more."""
    return float(np.clip(4000 / math.sqrt(shape.rows), 5, 120))


def _inputs(shape: Shape, bins: int) -> int:
    return shape.width + bins * shape.numeric + (MAX_WORDS if shape.words else 0)


def _epoch_seconds(params: Settings, shape: Shape) -> float:
    units, layers, batches = params["units"], params["layers"], shape.rows / batch_rows(shape.rows)
    weights = units * (_inputs(shape, params["bins"]) + (layers - 1) * units + shape.problem.outputs)
    products, activations = 3e-11 * shape.rows * weights, 1.5e-9 * shape.rows * units * layers
    updates, overhead = 7e-10 * batches * weights, 1.5e-5 * batches * (layers + 1)
    return float(products + activations + updates + overhead)
