"""The one look at the test rows: the delivered model's score, and each line of the ledger's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ngauto.diagnosis.errors import class_scores
from ngauto.diagnosis.findings import Interval
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate, Truth
from ngauto.metrics.scorer import Scorer
from ngauto.metrics.scores import labels
from ngauto.record.events import TestScore
from ngauto.record.history import History
from ngauto.record.ledger import NEW_SPLITS, REFIT, contributions
from ngauto.utils.arrays import Scores

UNSEEN = "(unseen)"
UNSEEN_LOG_ODDS = 14  # under the likeliest class: about one in a million
MAX_STANDARD_ERRORS_FROM_DEV = 4  # past this, the test rows are of another kind, and dev says nothing of their noise


@dataclass(frozen=True)
class TestRows:
    """The test labels, with the metric that scores predictions for them."""

    truth: Truth
    metric: Metric
    classes: tuple[str, ...]

    @classmethod
    def of(cls, truth: Truth, metric: Metric, classes: tuple[str, ...]) -> TestRows:
        """A class that only the test file has gets a column of its own, and is always missed."""
        if not classes or (truth.y >= 0).all():
            return cls(truth, metric, classes)
        if isinstance(metric, Scorer) and metric.names is not None:
            other = UNSEEN if metric.names.dtype == object else metric.names.max() + 1
            metric = replace(metric, names=np.append(metric.names, other))
        return cls(replace(truth, y=np.where(truth.y < 0, len(classes), truth.y)), metric, (*classes, UNSEEN))

    def loss(self, scores: Scores, threshold: float | None = None) -> Estimate:
        return self.metric.estimate(self.truth, self._for_each_class(scores), threshold)

    def score(
        self,
        delivered: Scores,
        threshold: float,
        constant: Scores,
        start: Estimate,
        gains: Mapping[str, Estimate],
        dev: Estimate,
        *,
        before_refit: bool,
    ) -> TestScore | None:
        """None where these rows cannot give the metric, as when they hold one class.

        `dev` is the dev loss, with the noise that it would have on as many rows or groups as these. A few test rows
        can lack the rare large losses, and a few groups hide how groups vary. Dev has more of both.
        """
        loss = measured = self.loss(delivered, threshold)
        if not math.isfinite(loss.value):
            return None
        if abs(loss.value - dev.value) < MAX_STANDARD_ERRORS_FROM_DEV * dev.error:
            loss = loss.with_error_of_at_least(dev.error)
        chosen = labels(self._for_each_class(delivered), threshold)
        return TestScore(
            **shown_interval(self.metric, loss).model_dump(),
            rows=len(self.truth),
            scored="recipe before its refit" if before_refit else "delivered model",
            start=shown_interval(self.metric, start),
            gain=_interval(start - measured),
            gains={name: _interval(gain) for name, gain in gains.items()},
            beats_constant=self._beats(measured, loss, self.loss(constant)),
            classes=class_scores(self.truth, chosen, self.classes) if self.classes else (),
        )

    def _beats(self, loss: Estimate, shown: Estimate, constant: Estimate) -> bool:
        """Where a constant's loss is certain, as an AUC of a half is, this agrees with the interval that is shown."""
        if np.allclose(constant.influence, 0, atol=1e-9 * loss.error):
            return self.metric.interval(shown)[1] < constant.value
        return (constant - loss).interval()[0] > 0

    def _for_each_class(self, scores: Scores) -> Scores:
        if self.classes[-1:] != (UNSEEN,):
            return scores
        return np.column_stack([scores, scores.max(axis=1) - UNSEEN_LOG_ODDS])


def gains_by_line(history: History, champions: Sequence[Estimate], delivered: Estimate) -> dict[str, Estimate]:
    """Splits the gain on the test rows as the ledger splits that on dev.

    `champions` has the test loss of the starting model, and of the champion after each accepted round.
    """
    gains: dict[str, Estimate] = {}
    for (past, makers), before, after in zip(contributions(history), champions, champions[1:], strict=False):
        only_measured_again = past.remeasured and not (past.gain and past.gain.value)
        for name, share in [(NEW_SPLITS, 1.0)] if only_measured_again else [(it.remedy, part) for it, part in makers]:
            gains[name] = _plus(gains.get(name), before - after, share)
    return gains | {REFIT: champions[-1] - delivered}


def _plus(total: Estimate | None, step: Estimate, share: float) -> Estimate:
    part = Estimate(share * step.value, share * step.influence, step.blocks, share * step.resolution)
    return part if total is None else total - (Estimate.exact(0.0) - part)


def shown_interval(metric: Metric, loss: Estimate) -> Interval:
    """A loss and its interval in the metric's own units."""
    low, high = sorted(map(metric.shown, metric.interval(loss)))
    return Interval(value=metric.shown(loss.value), low=low, high=high)


def _interval(estimate: Estimate) -> Interval:
    low, high = estimate.interval()
    return Interval(value=estimate.value, low=low, high=high)
