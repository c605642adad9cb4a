"""The smooth loss that models and blends are fitted on, for a given metric."""

from typing import Literal

import numpy as np

from ngauto.metrics.scores import log_probabilities
from ngauto.utils.arrays import Array, Scores
from ngauto.utils.frozen import Frozen

MIN_MEAN = 1e-9  # a deviance needs a positive prediction


class Objective(Frozen):
    kind: Literal["log_loss", "squared", "absolute", "quantile", "tweedie"]
    level: float = 0.5  # the quantile, or the Tweedie power (1 is Poisson)

    @property
    def fits_the_mean(self) -> bool:
        """Whether a model that minimises squared error is a fair candidate."""
        return self.kind in ("log_loss", "squared", "absolute")

    def losses(self, y: Array, scores: Scores) -> Array:
        return self.with_slopes(y, scores)[0]

    def with_slopes(self, y: Array, scores: Scores) -> tuple[Array, Scores]:
        """Each row's loss, and its derivative by each score."""
        if self.kind == "log_loss":
            return _log_loss(y, scores)
        predicted = scores[:, 0]
        if self.kind == "squared":
            losses, slopes = (predicted - y) ** 2, 2 * (predicted - y)
        elif self.kind == "tweedie":
            losses, slopes = _deviance(y, np.maximum(predicted, MIN_MEAN), self.level)
        else:
            slopes = np.sign(predicted - y) if self.kind == "absolute" else (predicted > y) - self.level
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


def _deviance(y: Array, mean: Array, power: float) -> tuple[Array, Array]:
    if power == 1:
        half = y * np.log(np.where(y > 0, y, 1) / mean) - y + mean
    else:
        lower, upper = 1 - power, 2 - power
        half = y**upper / (lower * upper) - y * mean**lower / lower + mean**upper / upper
    return 2 * half, 2 * (mean - y) / mean**power
