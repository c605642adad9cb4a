"""Metrics built on the mean of each row's loss."""

import numpy as np

from ngauto.metrics.base import SummedMetric
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.utils.arrays import Array, Scores


def _block_sums(truth: Truth, *columns: Array | float) -> Array:
    """The weighted sum of each column over each block."""
    return np.column_stack([np.bincount(truth.block, truth.weight * column, BLOCKS) for column in columns])


class MeanLoss(SummedMetric):
    """The weighted mean of the objective's loss."""

    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        return _block_sums(truth, self.objective.losses(truth.y, scores), 1.0)

    def finish(self, sums: Array) -> Array:
        return sums[:, 0] / sums[:, 1]


class RootMeanLoss(MeanLoss):
    def finish(self, sums: Array) -> Array:
        root: Array = np.sqrt(np.maximum(super().finish(sums), 0))
        return root

    def one_miss(self, truth: Truth, loss: float) -> float:
        return float(np.sqrt(loss**2 + super().one_miss(truth, loss**2))) - loss


class UnexplainedShare(SummedMetric):
    """1 − R²."""

    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        centred = truth.y - (truth.y[0] if len(truth) else 0)  # so that a large mean does not swamp the variance
        return _block_sums(truth, self.objective.losses(truth.y, scores), centred, centred**2, 1.0)

    def finish(self, sums: Array) -> Array:
        spread = sums[:, 2] - sums[:, 1] ** 2 / sums[:, 3]
        losses: Array = np.where(spread > 0, sums[:, 0] / spread, np.nan)
        return losses
