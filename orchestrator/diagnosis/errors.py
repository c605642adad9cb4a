"""Error analysis: where on the dev rows a model goes wrong, and what fixing that could gain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ngauto.diagnosis.analyses import ClassScore, ErrorAnalysis, Example, Slice
from ngauto.diagnosis.column_labels import ColumnLabel
from ngauto.diagnosis.prediction_curves import classification_curves, regression_curves
from ngauto.diagnosis.slices import high_loss_slices, mean_loss
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scores import labels, probabilities
from ngauto.utils.arrays import Array, Index, Scores

CERTAIN = 30.0  # log-odds at which a prediction has no loss left
MAX_CLASSES_IN_MATRIX = 30
MAX_SUSPECTS = 15
SUSPECT_MARGIN = 0.8  # by which another class is likelier than the label: odds of 9 to 1 for two classes
SUSPECT_MISS = 8  # times the median miss: over 5 standard deviations, were the noise normal
ROW_LOSSES = {
    "log_loss": "log loss",
    "squared": "mean squared error",
    "absolute": "mean absolute error",
    "quantile": "pinball loss",
    "tweedie": "deviance",
}


class RowDetails(NamedTuple):
    """The fields of an `Example` that come from the user's table."""

    source: str
    row: int
    identifier: str = ""
    text: str = ""
    thumbnail: str = ""


@dataclass(frozen=True)
class DevPredictions:
    """A model's predictions for dev rows that it was not trained on."""

    truth: Truth
    scores: Scores
    metric: Metric
    threshold: float
    classes: tuple[str, ...]
    details: Callable[[int], RowDetails]  # of the row at a position

    @cached_property
    def chosen(self) -> Array:
        """The number of each row's predicted class."""
        return labels(self.scores, self.threshold)

    @cached_property
    def losses(self) -> Array:
        """Each row's loss under the objective that models are trained on."""
        return self.metric.objective.losses(self.truth.y, self.scores)

    @cached_property
    def _loss(self) -> float:
        return self.metric.loss(self.truth, self.scores, self.threshold)

    def gain_if_perfect(self, rows: Array) -> float:
        """How much the metric would improve, were these rows predicted perfectly."""
        y, mended = self.truth.y[rows, None], self.scores.astype(np.float64)
        if not self.classes:
            mended[rows] = y
        elif self.scores.shape[1] == 1:
            mended[rows] = np.where(y == 1, CERTAIN, -CERTAIN)
        else:
            mended[rows] = np.where(y == np.arange(len(self.classes)), CERTAIN, 0.0)
        return self._loss - self.metric.loss(self.truth, mended, self.threshold)

    def example(self, position: int, predicted_class: int | None = None) -> Example:
        """The row at a position, beside the model's prediction or another class."""
        y, confidence = self.truth.y[position], None
        if self.classes:
            chosen = self.chosen[position] if predicted_class is None else predicted_class
            label, predicted = self.classes[y], self.classes[chosen]
            confidence = float(probabilities(self.scores[[position]])[0, chosen])
        else:
            label, predicted = f"{y:,.7g}", f"{self.scores[position, 0]:,.7g}"
        return Example(**self.details(position)._asdict(), label=label, predicted=predicted, confidence=confidence)


def analyse_errors(dev: DevPredictions, x: Array, columns: Sequence[ColumnLabel | None]) -> ErrorAnalysis:
    """`x` holds the dev rows' features, and `columns` names those that a slice may be made of."""
    if dev.metric.reads_labels:
        row_loss, losses = "error rate", (dev.chosen != dev.truth.y).astype(np.float64)
    else:
        row_loss, losses = ROW_LOSSES[dev.metric.objective.kind], dev.losses
    slices = tuple(
        Slice(
            where=where,
            rows=int(inside.sum()),
            error=mean_loss(losses, dev.truth, inside),
            error_elsewhere=mean_loss(losses, dev.truth, ~inside),
            most_gain=dev.gain_if_perfect(inside),
        )
        for where, inside in high_loss_slices(x, columns, dev.truth, losses)
    )
    found = ErrorAnalysis(row_loss=row_loss, slices=slices, suspects=_suspects(dev))
    if not dev.classes:
        return found.but(curves=regression_curves(dev.truth, dev.scores))
    classes = class_scores(dev.truth, dev.chosen, dev.classes)
    curves = classification_curves(dev.truth, dev.scores, classes)
    return found.but(classes=classes, confusion=_confusion(dev), curves=curves)


def class_scores(truth: Truth, chosen: Array, classes: tuple[str, ...]) -> tuple[ClassScore, ...]:
    """Precision, recall and F1 of each class. Each is None where no row defines it."""

    def share(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    right = chosen == truth.y
    hits = np.bincount(chosen[right], truth.weight[right], len(classes))
    true, predicted = (np.bincount(side, truth.weight, len(classes)) for side in (truth.y, chosen))
    rows = np.bincount(truth.y, minlength=len(classes))
    return tuple(
        ClassScore(
            label=label,
            rows=int(rows[number]),
            precision=share(hits[number], predicted[number]),
            recall=share(hits[number], true[number]),
            f1=share(2 * hits[number], true[number] + predicted[number]),
        )
        for number, label in enumerate(classes)
    )


def _confusion(dev: DevPredictions) -> tuple[tuple[int, ...], ...]:
    size = len(dev.classes)
    if size > MAX_CLASSES_IN_MATRIX:
        return ()
    counts = np.bincount(dev.truth.y * size + dev.chosen, minlength=size**2).reshape(size, size)
    return tuple(map(tuple, counts.tolist()))


def _suspects(dev: DevPredictions) -> tuple[Example, ...]:
    """The rows whose labels the model contradicts most firmly."""

    def firmest(doubt: Array, least: float) -> Index:
        leading = np.argsort(-doubt, kind="stable")[:MAX_SUSPECTS]
        return leading[doubt[leading] > least]

    if not dev.classes:
        missed = np.abs(dev.scores[:, 0] - dev.truth.y)
        return tuple(dev.example(position) for position in firmest(missed, SUSPECT_MISS * float(np.median(missed))))
    chances = probabilities(dev.scores)
    margin = chances.max(axis=1) - chances[np.arange(len(dev.truth)), dev.truth.y]
    return tuple(dev.example(position, chances[position].argmax()) for position in firmest(margin, SUSPECT_MARGIN))
