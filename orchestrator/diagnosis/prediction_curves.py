"""The points of the report's calibration, ROC, precision-recall and residual plots, few enough to keep in the log."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import beta
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from ngauto.data.rows import random_rows
from ngauto.diagnosis.analyses import Bin, ClassScore, Point, PredictionCurves, RankingCurves
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scores import probabilities
from ngauto.utils.arrays import Array, Scores

BINS = 10
MIN_ROWS_IN_BIN = 5
CURVE_POINTS = 60  # a curve of this many segments looks smooth at the size of a chart
SCATTER_POINTS = 400
MAX_CLASSES_RANKED = 4  # more curves than this cannot be told apart
DECIMALS = 4


def classification_curves(truth: Truth, scores: Scores, classes: Sequence[ClassScore]) -> PredictionCurves:
    """Of the positive class. With more classes: calibration of the likeliest, and ranking of those of lowest F1."""
    chances = probabilities(scores)
    if len(classes) == 2:
        predicted, happened, ranked = chances[:, 1], truth.y == 1, [1]
    else:
        predicted, happened = chances.max(axis=1), chances.argmax(axis=1) == truth.y
        ranked = sorted(range(len(classes)), key=lambda number: classes[number].f1 or 0.0)
    rankable = [number for number in ranked if 0 < classes[number].rows < len(truth)]
    return PredictionCurves(
        calibration=tuple(_calibration(predicted, happened, truth.weight)),
        ranking=tuple(
            _ranking(classes[number].label, chances[:, number], truth.y == number, truth.weight)
            for number in rankable[:MAX_CLASSES_RANKED]
        ),
    )


def regression_curves(truth: Truth, scores: Scores) -> PredictionCurves:
    predicted = scores[:, 0].astype(np.float64)
    count = int(np.clip(len(truth) // (2 * MIN_ROWS_IN_BIN), 1, BINS))
    number = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    bins = []
    for inside in (number == one for one in np.unique(number)):
        residuals, weight = truth.y[inside] - predicted[inside], truth.weight[inside]
        low, median, high = np.quantile(residuals, [0.1, 0.5, 0.9], weights=weight, method="inverted_cdf")
        middle = np.median(predicted[inside])
        bins.append(Bin(rows=len(residuals), predicted=middle, observed=median, low=low, high=high))
    shown = random_rows(len(truth), SCATTER_POINTS)
    scatter = zip(predicted[shown].tolist(), truth.y[shown].tolist(), strict=True)
    return PredictionCurves(residuals=tuple(bins), scatter=tuple(scatter))


def _calibration(predicted: Array, happened: Array, weight: Array) -> Iterator[Bin]:
    number = np.minimum((predicted * BINS).astype(np.int64), BINS - 1)
    for one in np.flatnonzero(np.bincount(number) >= MIN_ROWS_IN_BIN):
        inside = number == one
        weights = weight[inside]
        observed = np.average(happened[inside], weights=weights)
        effective_rows = weights.sum() ** 2 / (weights @ weights)
        low, high = beta.interval(0.95, observed * effective_rows + 0.5, (1 - observed) * effective_rows + 0.5)
        yield Bin(
            rows=len(weights),
            predicted=np.average(predicted[inside], weights=weights),
            observed=observed,
            low=min(low, observed),  # Jeffreys' interval never quite reaches 0 or 1
            high=max(high, observed),
        )


def _ranking(label: str, chance: Array, positive: Array, weight: Array) -> RankingCurves:
    false_rate, true_rate, _ = roc_curve(positive, chance, sample_weight=weight)
    precision, recall, _ = precision_recall_curve(positive, chance, sample_weight=weight)
    return RankingCurves(
        label=label,
        share=np.average(positive, weights=weight),
        roc=_thinned(false_rate, true_rate),
        roc_auc=auc(false_rate, true_rate),
        precision_recall=_thinned(recall[:-1], precision[:-1]),  # the last point is a convention, not a threshold
        average_precision=-np.diff(recall) @ precision[:-1],
    )


def _thinned(xs: Array, ys: Array) -> tuple[Point, ...]:
    """Points at even distances along a curve, with both of its ends."""
    along = np.concatenate([[0], np.hypot(np.diff(xs), np.diff(ys)).cumsum()])
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], CURVE_POINTS)))
    return tuple(zip(xs[kept].round(DECIMALS).tolist(), ys[kept].round(DECIMALS).tolist(), strict=True))
