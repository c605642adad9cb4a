"""What every metric offers. Inside ngauto a metric is always a loss: lower is better."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ngauto.metrics.estimate import BLOCKS, Estimate, Truth, jackknife
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Array, Scores

COARSE_BLOCKS = 24


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    objective: Objective
    perfect: float | None = None  # set where higher is better: the loss is then this minus the metric
    is_rate: bool = False  # runs from 0 to 1, so that one point is a meaningful step
    is_bounded: bool = True  # the loss cannot be negative
    reads_labels: bool = False  # the decision threshold matters
    needs_threshold: bool = False  # ...so much that two-class models are compared at their best threshold
    default_threshold: float = 0.0

    @property
    def is_stepped(self) -> bool:
        """Whether it counts misses or misordered pairs."""
        return self.objective.kind == "log_loss" and self.is_bounded and (self.is_rate or self.reads_labels)

    @abstractmethod
    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        """NaN where the rows cannot tell, as for an AUC on one class."""

    def estimate(self, truth: Truth, scores: Scores, threshold: float | None = None) -> Estimate:
        coarse = truth.block % COARSE_BLOCKS
        filled = np.bincount(coarse, minlength=COARSE_BLOCKS) > 0
        without_each = np.full(COARSE_BLOCKS, np.nan)
        for block in np.flatnonzero(filled) if filled.sum() > 1 else ():
            others = coarse != block
            without_each[block] = self.loss(truth.take(others), scores[others], threshold)
        return jackknife(self.loss(truth, scores, threshold), without_each, filled, self.grain(truth))

    def threshold_in_use(self, tuned: float | None) -> float:
        return self.default_threshold if tuned is None else tuned

    def best_threshold(self, truth: Truth, scores: Scores) -> float:
        thresholds = [self.default_threshold, *np.quantile(scores, 1 - np.geomspace(0.001, 0.99, 24))]
        return float(
            min(thresholds, key=lambda threshold: np.nan_to_num(self.loss(truth, scores, threshold), nan=np.inf))
        )

    def grain(self, truth: Truth) -> float:
        return 1 / max(len(truth), 1) if self.is_rate and self.objective.kind == "log_loss" else 0.0

    def shown(self, loss: float) -> float:
        """A loss in the metric's own units. It is its own inverse."""
        return loss if self.perfect is None else self.perfect - loss

    def interval(self, estimate: Estimate) -> tuple[float, float]:
        low, high = estimate.interval_above_zero() if self.is_bounded else estimate.interval()
        return low, min(high, max(1.0, estimate.value)) if self.is_rate else high


class SummedMetric(Metric):
    """A function of sums over rows, so that leaving out every block in turn costs no more than one pass."""

    @abstractmethod
    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        """A row per block."""

    @abstractmethod
    def finish(self, sums: Array) -> Array:
        """The loss for each row of sums."""

    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        return self.estimate(truth, scores, threshold).value

    def estimate(self, truth: Truth, scores: Scores, threshold: float | None = None) -> Estimate:
        sums = self.sums(truth, scores, self.threshold_in_use(threshold))
        total = sums.sum(axis=0, keepdims=True)
        with np.errstate(all="ignore"):
            losses = self.finish(np.concatenate([total, total - sums]))
        return jackknife(
            float(losses[0]), losses[1:], np.abs(sums).reshape(BLOCKS, -1).sum(axis=1) > 0, self.grain(truth)
        )
