"""Gradient-boosted trees by LightGBM: hyperparameters and costs. booster.py fits them."""

import math

import numpy as np

from ngauto.data.rows import Sample
from ngauto.features.arrays import rounded
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.booster import Booster, rows_for_bins

MAX_FIRST_ROUNDS = 600  # a lower learning rate is for `train_longer` to earn, since it slows predictions too
MAX_FIRST_RATE = 0.25
SMALL_TABLE = 5000  # rows: under this, random rows and random splits tend to help more than shallow trees
WIDE_TABLE = 100  # columns, from which coarse bins save much of the time
MIN_ROWS_FOR_FINE_BINS = 9000  # about nine for each of 1,023 bins
# Early stopping tends to end where the learning rate times the rounds reaches about this, and later for weak trees.
TYPICAL_SHRUNK_ROUNDS = {"regression": 35, "binary": 15, "multiclass": 25}
WEAK_TREE_FACTOR, WEAK_TREE_LEAVES = 1.6, 8
MAX_SHRUNK_ROUNDS = 150
LARGE_TABLE, MAX_FOR_THE_ROWS = 30_000, 2.5  # from these rows on, all of those grow, by at most this factor


class LightGBM(Family):
    name = "lightgbm"
    length_knob = "rounds"
    length_growth = 0.5
    nonlinear = True
    helpful_steps = ("features.derived",)

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "leaves": span("capacity", 3, int(np.clip(shape.rows // 8, 8, 1024))),
            "bins": one_of("capacity", 31, 63, 255, 1023),
            "min_leaf_rows": span("lambda", 1, int(np.clip(shape.rows // 10, 4, 500))),
            "l2": span("lambda", 0.01, 100.0),
            "column_share": span("lambda", 0.08, 1.0, inverse=True),
            "row_share": span("lambda", 0.4, 1.0, inverse=True),
            "random_splits": one_of("other", False, True),
            "learning_rate": span("length", 0.004, 0.4, inverse=True),
            "rounds": span("length", 10, 20_000),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        """Sizes follow the square root of the rows, which gives about LightGBM's own defaults at 10,000."""
        outputs, is_small = shape.problem.outputs, shape.rows < SMALL_TABLE
        leaves = int(np.clip(math.sqrt(shape.rows / math.sqrt(outputs)) / 3, 8, 127))
        usual = {
            "leaves": leaves,
            "bins": 255 if shape.columns < WIDE_TABLE else 31,
            "min_leaf_rows": int(np.clip(math.sqrt(shape.rows) / 6, 2, 50)),
            "l2": 1.0 if outputs == 1 else 0.1,  # the hessians of many classes are small
            "column_share": float(np.clip(round(3 / math.sqrt(shape.columns or 1), 2), 0.12, 0.8)),
            "row_share": 0.8 if is_small else 1.0,
            "random_splits": False,
            "stop": True,
        }
        fine_bins = 1023 if shape.rows > MIN_ROWS_FOR_FINE_BINS else 63
        shallow = usual | {"leaves": max(leaves // 3, 4), "min_leaf_rows": 4, "bins": fine_bins}
        randomised = usual | {
            "random_splits": True,
            "leaves": leaves * 3 // 2,
            "min_leaf_rows": 3,
            "row_share": 1.0,
        }
        variants = [usual, randomised, shallow] if is_small else [usual, shallow, randomised]
        return [_with_learning_rate(params, shape, seconds) for params in variants]

    def seconds(self, params: Settings, shape: Shape) -> float:
        rounds = params["rounds"]
        if params["stop"]:
            rounds = min(rounds, _shrunk_rounds(params, shape) / params["learning_rate"])
        return _setup_seconds(shape) + float(rounds) * _round_seconds(params, shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        histograms = min(16.0 * params["leaves"] * min(params["bins"], shape.rows) * shape.columns, 3e8)
        return float(shape.rows * (7.0 * shape.columns + 30 * shape.problem.outputs) + histograms)

    def unsuitable(self, shape: Shape) -> str | None:
        if shape.problem.monotone and shape.problem.objective.kind in ("absolute", "quantile"):
            return "it cannot keep monotone constraints under a quantile or absolute loss"
        return None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Booster(params, train, fitting)


def _with_learning_rate(params: Settings, shape: Shape, seconds: float) -> Settings:
    """With the lowest learning rate that the time allows, and a cap on the rounds."""
    affordable = max(seconds - _setup_seconds(shape), seconds / 4) / _round_seconds(params, shape)
    needed = _shrunk_rounds(params, shape)
    rate = rounded(np.clip(needed / affordable, needed / MAX_FIRST_ROUNDS, MAX_FIRST_RATE), digits=2)
    # Early stopping usually ends a fit first, unless even the highest rate is too low for the time.
    headroom = 2 if rate < MAX_FIRST_RATE else 1.3
    rounds = rounded(min(headroom * affordable, MAX_SHRUNK_ROUNDS * _for_the_rows(shape) / rate))
    return params | {"learning_rate": rate, "rounds": max(int(rounds), 20)}


def _shrunk_rounds(params: Settings, shape: Shape) -> float:
    """The learning rate times the rounds, where early stopping tends to end."""
    classes = shape.problem.classes
    typical = TYPICAL_SHRUNK_ROUNDS["multiclass" if classes > 2 else "binary" if classes else "regression"]
    trees_are_weak = params["random_splits"] or params["leaves"] < WEAK_TREE_LEAVES
    return typical * _for_the_rows(shape) * (WEAK_TREE_FACTOR if trees_are_weak else 1)


def _for_the_rows(shape: Shape) -> float:
    """A large table bears more boosting before it overfits."""
    return float(np.clip(math.sqrt(shape.rows / LARGE_TABLE), 1, MAX_FOR_THE_ROWS))


def _setup_seconds(shape: Shape) -> float:
    finding_bins = 5e-8 * min(shape.rows, rows_for_bins(shape.columns)) * shape.columns
    binning = 3e-8 * shape.rows * (shape.columns + shape.words)
    return 0.004 + finding_bins + binning


def _round_seconds(params: Settings, shape: Shape) -> float:
    columns = (shape.columns + 3 * shape.words) * params["column_share"]
    leaves = min(params["leaves"], shape.rows / params["min_leaf_rows"] + 1)
    gradients = shape.rows * (1.8e-8 if shape.problem.outputs > 1 else 1e-8)
    histograms = shape.rows * math.log2(leaves + 1) * (3e-9 + 2.5e-10 * columns)
    finding_splits = leaves * (2e-6 + 4e-9 * columns * min(params["bins"], 100))
    return float(3e-5 + shape.problem.outputs * (gradients + histograms + finding_splits))
