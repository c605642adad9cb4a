"""Metrics of predicted labels. Each is a function of three weighted counts per class."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ngauto.metrics.base import SummedMetric
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.metrics.scores import labels
from ngauto.utils.arrays import Array, Scores


class LabelMetric(SummedMetric):
    @abstractmethod
    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        """Each argument has a column per class."""

    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        classes, chosen = max(scores.shape[1], 2), labels(scores, threshold)

        def counts(of: Array, weight: Array) -> Array:
            return np.bincount(truth.block * classes + of, weight, BLOCKS * classes).reshape(BLOCKS, classes)

        hits = counts(chosen, truth.weight * (chosen == truth.y))
        return np.stack([hits, counts(truth.y, truth.weight), counts(chosen, truth.weight)], axis=1)

    def finish(self, sums: Array) -> Array:
        return self.from_counts(sums[:, 0], sums[:, 1], sums[:, 2])

    def at_each_threshold(self, hits: Array, true: Array, predicted: Array) -> Array:
        return self.from_counts(hits, true, predicted)

    def best_threshold(self, truth: Truth, scores: Scores) -> float:
        """Tries every cut that lies midway between two rows' scores."""
        distinct, place = np.unique(scores[:, 0], return_inverse=True)
        thresholds = np.concatenate([distinct[:1] - 1, (distinct[1:] + distinct[:-1]) / 2, distinct[-1:] + 1])
        by_class = [np.bincount(place, truth.weight * (truth.y == label), len(distinct)) for label in (0, 1)]
        below = np.vstack([[0, 0], np.column_stack(by_class).cumsum(axis=0)])
        above = below[-1] - below
        hits, true = np.column_stack([below[:, 0], above[:, 1]]), np.broadcast_to(below[-1], below.shape)
        with np.errstate(all="ignore"):
            losses = self.at_each_threshold(hits, true, np.column_stack([below.sum(axis=1), above.sum(axis=1)]))
        losses = np.nan_to_num(losses, nan=np.inf)
        tied = thresholds[losses <= losses.min() + 1e-12]
        return float(tied[np.abs(tied - self.default_threshold).argmin()])


def _mean_over_present(per_class: Array, present: Array) -> Array:
    mean: Array = np.where(present, per_class, 0).sum(axis=1) / present.sum(axis=1)
    return mean


class Error(LabelMetric):
    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        missed: Array = (true - hits).sum(axis=1) / true.sum(axis=1)
        return missed


class BalancedError(LabelMetric):
    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        return 1 - _mean_over_present(hits / true, true > 1e-9)


class F1(LabelMetric):
    """Of the positive class where there are two, and else the mean over classes."""

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        per_class = 2 * hits / (true + predicted)
        if true.shape[1] == 2:
            return np.where(true[:, 1] > 1e-9, 1 - per_class[:, 1], np.nan)
        return 1 - _mean_over_present(per_class, true + predicted > 1e-9)


@dataclass(frozen=True, kw_only=True)
class Cost(LabelMetric):
    """The mean cost per row."""

    false_positive: float
    false_negative: float

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        cost: Array = (true - hits) @ [self.false_positive, self.false_negative] / true.sum(axis=1)
        return cost

    def grain(self, truth: Truth) -> float:
        return min(self.false_positive, self.false_negative) / max(len(truth), 1)


@dataclass(frozen=True, kw_only=True)
class Recall(LabelMetric):
    """Recall at the cut that finds most while it keeps the least precision."""

    min_precision: float

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        return 1 - hits[:, 1] / true[:, 1]

    def at_each_threshold(self, hits: Array, true: Array, predicted: Array) -> Array:
        precise = hits[:, 1] >= self.min_precision * predicted[:, 1] - 1e-9
        # Between cuts of equal recall, the one with fewer alarms.
        return np.where(precise, self.from_counts(hits, true, predicted) + 1e-6 * predicted[:, 1] / true.sum(axis=1), 2)
