"""The smooth loss that models and blends are fitted on, for a given metric."""

from typing import Literal

import numpy as np

from ngauto.metrics.scores import log_probabilities
from ngauto.utils.arrays import Array, Scores
from ngauto.utils.frozen import Frozen

MIN_MEAN = 1e-9  # a deviance needs a positive prediction
MAX_LOG = 80.0  # its exponential is still a finite float32


class Objective(Frozen):
    """A loss per row, with its derivative."""

    kind: Literal["log_loss", "squared", "absolute", "quantile", "tweedie"]
    level: float = 0.5  # the quantile, or the Tweedie power (1 is Poisson)
    relative: bool = False  # squared error is taken between logarithms (RMSLE), absolute error over the target (MAPE)

    @property
    def fits_the_mean(self) -> bool:
        """Whether a model that minimises squared error is a fair candidate."""
        return self.kind in ("log_loss", "squared", "absolute")

    def for_fitting(self, y: Array, weight: Array) -> tuple[Objective, Array, Array]:
        """The plain objective, target and weights on which a model minimises this objective. See also `restored`."""
        if not self.relative:
            return self, y, weight
        if self.kind == "squared":
            return self.but(relative=False), np.log1p(y), weight
        weight = weight / np.abs(y)
        return self.but(relative=False), y, weight / weight.mean()

    def restored(self, scores: Scores) -> Scores:
        """The predictions of a model that was fitted as `for_fitting` says, in the target's own units."""
        return np.expm1(scores.clip(0, MAX_LOG)) if self.relative and self.kind == "squared" else scores

    def losses(self, y: Array, scores: Scores) -> Array:
        return self.with_slopes(y, scores)[0]

    def with_slopes(self, y: Array, scores: Scores) -> tuple[Array, Scores]:
        """Each row's loss, and its derivative by each score."""
        if self.kind == "log_loss":
            return _log_loss(y, scores)
        predicted = scores[:, 0]
        if self.relative:
            losses, slopes = _squared_log(y, predicted) if self.kind == "squared" else _percentage(y, predicted)
        elif self.kind == "squared":
            losses, slopes = (predicted - y) ** 2, 2 * (predicted - y)
        elif self.kind == "tweedie":
            losses, slopes = _deviance(y, np.maximum(predicted, MIN_MEAN), self.level)
        else:
            slopes = np.sign(predicted - y) if self.kind == "absolute" else np.where(predicted > y, 1, 0) - self.level
            losses = slopes * (predicted - y)
        return losses, slopes[:, None]


def _log_loss(y: Array, scores: Scores) -> tuple[Array, Scores]:
    if scores.shape[1] == 1:
        odds = scores[:, 0]
        losses = np.log1p(np.exp(-np.abs(odds))) + np.maximum(odds, 0) - y * odds
        return losses, (0.5 + 0.5 * np.tanh(odds / 2) - y)[:, None]
    logged, rows = log_probabilities(scores), np.arange(len(y))
    slopes = np.exp(logged)
    slopes[rows, y] -= 1
    return -logged[rows, y], slopes


def _squared_log(y: Array, predicted: Array) -> tuple[Array, Array]:
    predicted = np.maximum(predicted, 0)
    error = np.log1p(predicted) - np.log1p(y)
    return error**2, 2 * error / (1 + predicted)


def _percentage(y: Array, predicted: Array) -> tuple[Array, Array]:
    return np.abs((predicted - y) / y), np.sign(predicted - y) / np.abs(y)


def _deviance(y: Array, mean: Array, power: float) -> tuple[Array, Array]:
    if power == 1:
        half = y * np.log(np.where(y > 0, y, 1) / mean) - y + mean
    else:
        lower, upper = 1 - power, 2 - power
        half = y**upper / (lower * upper) - y * mean**lower / lower + mean**upper / upper
    return 2 * half, 2 * (mean - y) / mean**power
