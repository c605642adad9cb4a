"""Turns the scores of a family that gives no true probabilities into log-odds."""

import numpy as np
from scipy.optimize import minimize

from ngauto.metrics.estimate import Truth
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Array, Scores

MAX_CELLS = 60_000  # ample for two numbers
PENALTY = 0.02  # on the squares of the two numbers, per row; it keeps the scale finite where the classes separate
FIRST_SCALE, MIN_SCALE = 2.0, 0.01  # of standardised scores; a positive scale keeps their order


def fit_calibration(truth: Truth, scores: Scores) -> tuple[float, float]:
    """Platt scaling for two classes, and temperature scaling for more: a scale, and a shift.

    Two numbers are too few to overfit the rows that they are fitted on.
    """
    most = max(MAX_CELLS // scores.shape[1], 1)
    rows = np.random.default_rng(0).choice(len(scores), most, replace=False) if len(scores) > most else slice(None)
    y, weight, scores = truth.y[rows], truth.weight[rows], scores[rows].astype(np.float64)
    binary = scores.shape[1] == 1
    centre = float(scores.mean()) if binary else 0.0
    spread = float((scores - (centre if binary else scores.mean(axis=1, keepdims=True))).std()) or 1.0
    unit, weight = (scores - centre) / spread, weight / weight.sum()
    penalty = PENALTY / len(y)

    def loss(numbers: Array) -> tuple[float, Array]:
        losses, slopes = Objective(kind="log_loss").with_slopes(y, numbers[0] * unit + numbers[1])
        by_each = np.array([weight @ (slopes * unit).sum(axis=1), weight @ slopes[:, 0] if binary else 0.0])
        return weight @ losses + penalty * numbers @ numbers, by_each + 2 * penalty * numbers

    bounds = [(MIN_SCALE, None), (None, None)]
    scale, shift = minimize(loss, [FIRST_SCALE, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x
    return float(scale / spread), float(shift - scale * centre / spread)


def calibrated(scores: Scores, calibration: tuple[float, float] | None) -> Scores:
    """The scores under a scale and shift from `fit_calibration`, if there is one."""
    return scores if calibration is None else scores * calibration[0] + calibration[1]
