"""Metrics built on the mean of each row's loss."""

import numpy as np

from ngauto.metrics.base import SummedMetric
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.utils.arrays import Array, Scores


def _block_sums(truth: Truth, *columns: Array | float) -> Array:
    return np.column_stack([np.bincount(truth.block, truth.weight * column, BLOCKS) for column in columns])


class MeanLoss(SummedMetric):
    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        return _block_sums(truth, self.objective.losses(truth.y, scores), 1.0)

    def finish(self, sums: Array) -> Array:
        return sums[:, 0] / sums[:, 1]


class RootMeanLoss(MeanLoss):
    def finish(self, sums: Array) -> Array:
        root: Array = np.sqrt(np.maximum(super().finish(sums), 0))
        return root


class UnexplainedShare(SummedMetric):
    """1 − R²."""

    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        centred = truth.y - truth.y[:1].sum()
        return _block_sums(truth, self.objective.losses(truth.y, scores), centred, centred**2, 1.0)

    def finish(self, sums: Array) -> Array:
        spread = sums[:, 2] - sums[:, 1] ** 2 / sums[:, 3]
        return np.where(spread > 0, sums[:, 0] / spread, np.nan)
