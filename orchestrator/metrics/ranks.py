"""Metrics of the order that scores put rows in. With more than two classes, the mean of each against the rest."""

from collections.abc import Iterator

import numpy as np

from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import BLOCKS, Estimate, Truth
from ngauto.metrics.scores import log_probabilities
from ngauto.utils.arrays import Array, Scores


def _against_the_rest(truth: Truth, scores: Scores) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Per class: which rows have it, each row's place among the distinct scores, and each side's weight by place."""
    ranked = {1: scores[:, 0]} if scores.shape[1] == 1 else dict(enumerate(log_probabilities(scores).T))
    for label, column in ranked.items():
        positive = truth.y == label
        if truth.weight[positive].any() and truth.weight[~positive].any():
            place = np.unique(column, return_inverse=True)[1]
            yield (
                positive,
                place,
                np.bincount(place, truth.weight * positive),
                np.bincount(place, truth.weight * ~positive),
            )


class RocAuc(Metric):
    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        return self.estimate(truth, scores).value

    def estimate(self, truth: Truth, scores: Scores, threshold: float | None = None) -> Estimate:
        """By DeLong's method: a row's influence is its share of the misordered pairs."""
        losses, influence = [], np.zeros(len(truth))
        for positive, place, positives, negatives in _against_the_rest(truth, scores):
            negatives_above = 1 - (negatives.cumsum() - negatives / 2) / negatives.sum()
            positives_below = (positives.cumsum() - positives / 2) / positives.sum()
            losses.append(positives @ negatives_above / positives.sum())
            as_positive = (negatives_above[place] - losses[-1]) / positives.sum()
            as_negative = (positives_below[place] - losses[-1]) / negatives.sum()
            influence += truth.weight * np.where(positive, as_positive, as_negative)
        if not losses:
            return Estimate.exact(np.nan)
        blocks = int(np.count_nonzero(np.bincount(truth.block)))
        by_block = np.bincount(truth.block, influence / len(losses), BLOCKS) * np.sqrt(blocks / max(blocks - 1, 1))
        return self.with_floors(Estimate(float(np.mean(losses)), by_block, blocks), truth)

    def resolution(self, truth: Truth) -> float:
        return 1 / (2 * len(truth))  # a row ranked at random misorders half of its pairs


class AveragePrecision(Metric):
    def loss(self, truth: Truth, scores: Scores, threshold: float | None = None) -> float:
        areas = []
        for _, _, positives, negatives in _against_the_rest(truth, scores):
            found, flagged = positives[::-1].cumsum(), (positives + negatives)[::-1].cumsum()
            areas.append(positives[::-1] @ (found / np.maximum(flagged, 1e-300)) / positives.sum())
        return 1 - float(np.mean(areas)) if areas else np.nan
