"""Metrics of predicted labels. Each is a function of three weighted counts per class."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ngauto.metrics.base import SummedMetric
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.metrics.scores import labels
from ngauto.utils.arrays import Array, Scores

NO_WEIGHT = 1e-9  # what rounding may leave of a sum of weights, once all of them are taken away
TIE = 1e-12  # losses that differ by less are equal but for rounding


class LabelMetric(SummedMetric):
    @abstractmethod
    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        """The loss, from the weights of the true positives, the true labels and the predicted labels by class."""

    def sums(self, truth: Truth, scores: Scores, threshold: float) -> Array:
        classes, chosen = max(scores.shape[1], 2), labels(scores, threshold)

        def counts(of: Array, weight: Array) -> Array:
            return np.bincount(truth.block * classes + of, weight, BLOCKS * classes).reshape(BLOCKS, classes)

        hits = counts(chosen, truth.weight * (chosen == truth.y))
        return np.stack([hits, counts(truth.y, truth.weight), counts(chosen, truth.weight)], axis=1)

    def finish(self, sums: Array) -> Array:
        return self.from_counts(sums[:, 0], sums[:, 1], sums[:, 2])

    def at_each_threshold(self, hits: Array, true: Array, predicted: Array) -> Array:
        """What `best_threshold` minimises."""
        return self.from_counts(hits, true, predicted)

    def best_threshold(self, truth: Truth, scores: Scores) -> float:
        """Tries every threshold midway between two rows' scores. Of equal ones, gives that nearest the default."""
        distinct, place = np.unique(scores[:, 0], return_inverse=True)
        thresholds = np.concatenate([distinct[:1] - 1, (distinct[1:] + distinct[:-1]) / 2, distinct[-1:] + 1])
        by_class = [np.bincount(place, truth.weight * (truth.y == label), len(distinct)) for label in (0, 1)]
        below = np.vstack([[0, 0], np.column_stack(by_class).cumsum(axis=0)])
        above = below[-1] - below
        hits, true = np.column_stack([below[:, 0], above[:, 1]]), np.broadcast_to(below[-1], below.shape)
        with np.errstate(all="ignore"):
            losses = self.at_each_threshold(hits, true, np.column_stack([below.sum(axis=1), above.sum(axis=1)]))
        losses = np.nan_to_num(losses, nan=np.inf)
        tied = thresholds[losses <= losses.min() + TIE]
        return float(tied[np.abs(tied - self.default_threshold).argmin()])


def _mean_over_present(per_class: Array, present: Array) -> Array:
    mean: Array = np.where(present, per_class, 0).sum(axis=1) / present.sum(axis=1)
    return mean


class Error(LabelMetric):
    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        missed: Array = (true - hits).sum(axis=1) / true.sum(axis=1)
        return missed

    def one_miss(self, truth: Truth, loss: float) -> float:
        return 1 / len(truth)


class BalancedError(LabelMetric):
    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        return 1 - _mean_over_present(hits / true, true > NO_WEIGHT)


@dataclass(frozen=True, kw_only=True)
class ClassScore(LabelMetric):
    """F1, precision, recall or the Jaccard index, with scikit-learn's ways to average over classes.

    With no `average` it is the positive class's where there are two classes, and else the macro average.
    """

    kind: str
    average: str | None = None

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        if self.average == "micro":
            hits, true, predicted = (counts.sum(axis=1, keepdims=True) for counts in (hits, true, predicted))
        out_of = {"f1": (true + predicted) / 2, "precision": predicted, "recall": true}.get(
            self.kind, true + predicted - hits
        )
        per_class = np.where(out_of > NO_WEIGHT, hits / out_of, 0)
        if self.average is None and true.shape[1] == 2:
            losses: Array = np.where(true[:, 1] > NO_WEIGHT, 1 - per_class[:, 1], np.nan)
            return losses
        if self.average == "weighted":
            weighted: Array = (per_class * true).sum(axis=1) / true.sum(axis=1)
            return 1 - weighted
        return 1 - _mean_over_present(per_class, true + predicted > NO_WEIGHT)


class Matthews(LabelMetric):
    """One minus Matthews' correlation coefficient."""

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        total = true.sum(axis=1, keepdims=True)
        hits, true, predicted = hits / total, true / total, predicted / total
        covariance = hits.sum(axis=1) - (true * predicted).sum(axis=1)
        variances = (1 - (true**2).sum(axis=1)) * (1 - (predicted**2).sum(axis=1))
        losses: Array = 1 - np.where(variances > NO_WEIGHT**2, covariance / np.sqrt(variances), 0)
        return losses

    def one_miss(self, truth: Truth, loss: float) -> float:
        return 2 * super().one_miss(truth, loss)  # it runs from -1 to 1


@dataclass(frozen=True, kw_only=True)
class Cost(LabelMetric):
    """The mean cost per row."""

    false_positive: float
    false_negative: float

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        cost: Array = (true - hits) @ [self.false_positive, self.false_negative] / true.sum(axis=1)
        return cost

    def resolution(self, truth: Truth) -> float:
        return min(self.false_positive, self.false_negative) / len(truth)

    def one_miss(self, truth: Truth, loss: float) -> float:
        return max(self.false_positive, self.false_negative) / len(truth)


@dataclass(frozen=True, kw_only=True)
class Recall(LabelMetric):
    """Recall at the lowest threshold whose precision is at least `min_precision`."""

    min_precision: float

    def from_counts(self, hits: Array, true: Array, predicted: Array) -> Array:
        return 1 - hits[:, 1] / true[:, 1]

    def one_miss(self, truth: Truth, loss: float) -> float:
        return 1 / max(int(np.count_nonzero(truth.y)), 1)

    def at_each_threshold(self, hits: Array, true: Array, predicted: Array) -> Array:
        precise = hits[:, 1] >= self.min_precision * predicted[:, 1] - NO_WEIGHT
        tie_break = 1e-6 * predicted[:, 1] / true.sum(axis=1)  # of equal recalls, prefer fewer predicted positives
        losses: Array = np.where(precise, self.from_counts(hits, true, predicted) + tie_break, np.inf)
        return losses
