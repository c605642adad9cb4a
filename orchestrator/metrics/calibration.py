"""Turns the scores of a family that gives no true probabilities into log-odds."""

import numpy as np
from scipy.optimize import minimize

from ngauto.metrics.estimate import Truth
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Array, Scores

MAX_CELLS = 60_000


def fit_calibration(truth: Truth, scores: Scores) -> tuple[float, float]:
    """A scale and, for two classes, a shift. Two numbers are too few to flatter the rows that they are fitted on."""
    step = -(-scores.size // MAX_CELLS)
    y, weight, scores = truth.y[::step], truth.weight[::step], scores[::step].astype(np.float64)
    binary = scores.shape[1] == 1
    centre = float(scores.mean()) if binary else 0.0
    spread = float((scores - (centre if binary else scores.mean(axis=1, keepdims=True))).std()) or 1.0
    unit, weight = (scores - centre) / spread, weight / weight.sum()
    caution = 0.02 / len(y)  # keeps the scale finite where the classes separate

    def loss(numbers: Array) -> tuple[float, Array]:
        losses, slopes = Objective(kind="log_loss").with_slopes(y, numbers[0] * unit + numbers[1])
        by_each = np.array([weight @ (slopes * unit).sum(axis=1), weight @ slopes[:, 0] if binary else 0.0])
        return weight @ losses + caution * numbers @ numbers, by_each + 2 * caution * numbers

    bounds = [(0.01, None), (None, None)]
    scale, shift = minimize(loss, [2.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x
    return float(scale / spread), float(shift - scale * centre / spread)


def calibrated(scores: Scores, calibration: tuple[float, float] | None) -> Scores:
    return scores if calibration is None else scores * calibration[0] + calibration[1]
