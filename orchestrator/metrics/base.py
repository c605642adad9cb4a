"""What every metric offers. Inside ngauto a metric is always a loss: lower is better."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ngauto.metrics.estimate import BLOCKS, Estimate, Truth, jackknife
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Array, Scores

COARSE_BLOCKS = 24  # for a metric that has to be computed afresh with each block left out
CONFIDENT_MISS = 4.0  # the log loss of a row whose class was given a probability of 2%
BAD_ERROR = 5.0  # times the typical error; the residuals of real tables hold such rows, though few samples show one
THRESHOLDS_TO_TRY = 24  # where each costs a call of the metric


@dataclass(frozen=True)
class Metric(ABC):
    """A way to score predictions, with an interval. `objective` is the nearest loss that models can be fitted on."""

    name: str
    objective: Objective
    perfect: float | None = None  # set where higher is better: the loss is then this minus the metric
    is_rate: bool = False  # runs from 0 to 1, so that one point is a meaningful step
    is_bounded: bool = True  # the loss cannot be negative
    reads_labels: bool = False  # the decision threshold matters
    needs_threshold: bool = False  # ...so much that two-class models are compared at their best threshold
    default_threshold: float = 0.0  # in log-odds, as every threshold is

    @property
    def is_stepped(self) -> bool:
        """Whether it counts misses or misordered pairs."""
        return self.objective.kind == "log_loss" and self.is_bounded and (self.is_rate or self.reads_labels)

    @abstractmethod
    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        """NaN where the rows cannot tell, as for an AUC on one class."""

    def estimate(self, truth: Truth, scores: Scores, threshold: float | None = None) -> Estimate:
        """The loss with its sampling noise."""
        coarse = truth.block % COARSE_BLOCKS
        filled = np.bincount(coarse, minlength=COARSE_BLOCKS) > 0
        without_each = np.full(COARSE_BLOCKS, np.nan)
        for block in np.flatnonzero(filled) if filled.sum() > 1 else ():
            others = coarse != block
            without_each[block] = self.loss(truth.take(others), scores[others], threshold)
        return self.with_floors(jackknife(self.loss(truth, scores, threshold), without_each, filled), truth)

    def threshold_in_use(self, tuned: float | None) -> float:
        return self.default_threshold if tuned is None else tuned

    def best_threshold(self, truth: Truth, scores: Scores) -> float:
        """The best of some thresholds, spaced most finely where few rows are predicted positive."""
        shares_positive = np.geomspace(0.001, 0.99, THRESHOLDS_TO_TRY)
        thresholds = [self.default_threshold, *np.quantile(scores, 1 - shares_positive)]
        losses = [self.loss(truth, scores, threshold) for threshold in thresholds]
        return float(thresholds[np.nan_to_num(losses, nan=np.inf).argmin()])

    def with_floors(self, estimate: Estimate, truth: Truth) -> Estimate:
        """Adds the uncertainty that resampling cannot see: no miss among a few rows is still no certainty."""
        if not len(truth):
            return estimate
        return replace(estimate, resolution=self.resolution(truth), one_miss=self.one_miss(truth, estimate.value))

    def resolution(self, truth: Truth) -> float:
        """The least step of a metric that counts misses."""
        return 1 / len(truth) if self.is_rate and self.objective.kind == "log_loss" else 0.0

    def one_miss(self, truth: Truth, loss: float) -> float:
        """What one more badly predicted row can add to this loss."""
        if self.objective.kind in ("squared", "tweedie"):
            return BAD_ERROR**2 * loss / len(truth)
        if self.objective.kind != "log_loss":
            return BAD_ERROR * loss / len(truth)
        if not self.is_rate:
            return CONFIDENT_MISS / len(truth)
        counts = np.bincount(truth.y)  # most rates give each class an equal say, so a row of the rarest counts most
        return float(1 / (counts[counts > 0].min() * np.count_nonzero(counts)))

    def shown(self, loss: float) -> float:
        """A loss in the metric's own units. It is its own inverse."""
        return loss if self.perfect is None else self.perfect - loss

    def interval(self, estimate: Estimate) -> tuple[float, float]:
        """95% for a loss, within the values that it can take."""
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
        filled = np.asarray(sums.reshape(BLOCKS, -1).any(axis=1))
        return self.with_floors(jackknife(float(losses[0]), losses[1:], filled), truth)
