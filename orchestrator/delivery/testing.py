"""The one look at the test rows."""

import math
from dataclasses import replace

import numpy as np

from ngauto.data.split import truth_of
from ngauto.diagnosis.errors import class_scores
from ngauto.diagnosis.findings import Interval
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate, Truth
from ngauto.metrics.scorer import Scorer
from ngauto.metrics.scores import labels
from ngauto.record.events import TestScore
from ngauto.session.state import RunState
from ngauto.utils.arrays import Scores

TEST_PERIOD = 4


def open_test(
    state: RunState, delivered: Scores, start: Scores, *, before_refit: bool
) -> tuple[TestScore, Estimate] | None:
    """None where the test rows cannot give the metric, as when they hold one class."""
    metric, history, classes = state.setup.metric, state.history, state.dataset.target.classes
    truth = truth_of(state.dataset, state.setup.parts.test, TEST_PERIOD)
    constant = state.cv.oof.constant(truth)
    if classes and (truth.y < 0).any():  # a class that only the test file has is always missed
        truth, classes = (
            Truth(np.where(truth.y < 0, len(classes), truth.y), truth.weight, truth.block),
            (*classes, "(unseen)"),
        )
        delivered, constant, start = _widened(delivered), _widened(constant), _widened(start)
        if isinstance(metric, Scorer) and metric.names is not None:
            other = "(unseen)" if metric.names.dtype == object else metric.names.max() + 1
            metric = replace(metric, names=np.append(metric.names, other))
    threshold = metric.threshold_in_use(history.champion.threshold)
    loss = metric.estimate(truth, delivered, threshold)
    if not math.isfinite(loss.value):
        return None
    first = metric.estimate(truth, start, history.start.champion.threshold)
    score = TestScore(
        **shown_interval(metric, loss).model_dump(),
        rows=len(truth),
        scored="recipe before its refit" if before_refit else "delivered model",
        start=shown_interval(metric, first),
        gain=_interval(first - loss),
        beats_constant=_beats(metric, loss, metric.estimate(truth, constant)),
        classes=class_scores(truth, labels(delivered, threshold), classes) if classes else (),
    )
    return score, loss


def shown_interval(metric: Metric, loss: Estimate) -> Interval:
    low, high = sorted(map(metric.shown, metric.interval(loss)))
    return Interval(value=metric.shown(loss.value), low=low, high=high)


def _beats(metric: Metric, loss: Estimate, constant: Estimate) -> bool:
    """Where a constant's loss is certain, as an AUC of a half is, this agrees with the interval that is shown."""
    if np.allclose(constant.influence, 0, atol=1e-9 * loss.error):
        return metric.interval(loss)[1] < constant.value
    return (constant - loss).interval()[0] > 0


def _interval(estimate: Estimate) -> Interval:
    low, high = estimate.interval()
    return Interval(value=estimate.value, low=low, high=high)


def _widened(scores: Scores) -> Scores:
    return np.column_stack([scores, scores.max(axis=1) - 14])
