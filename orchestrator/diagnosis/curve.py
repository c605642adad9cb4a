"""Learning curves: train and held-out loss against the number of training rows, and a forecast beyond them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ngauto.diagnosis.findings import CurvePoint, Forecast, Interval, LearningCurve, RowsEffect
from ngauto.diagnosis.reference import gain_from_rows
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate

FORECAST_TIMES = (2, 4, 8)


class Measured(NamedTuple):
    """The losses of a model that was fitted on this many rows."""

    rows: int
    train: Estimate
    held_out: Estimate


def rows_gains(effect: RowsEffect, loss: float, metric: Metric, human: float | None) -> dict[int, Interval]:
    """What 2, 4 and 8 times the rows would gain. No number of rows takes a loss under the human level."""
    most = math.inf if human is None else max(loss - human, 0.0)
    gains = {times: gain_from_rows(effect, loss, times, bounded=metric.is_bounded) for times in FORECAST_TIMES}
    return {
        times: Interval(value=min(gain.value, most), low=min(gain.low, most), high=min(gain.high, most))
        for times, gain in gains.items()
    }


def learning_curve(
    family: str, sizes: Sequence[Measured], effect: RowsEffect, metric: Metric, human: float | None
) -> LearningCurve:
    """`sizes` are two or more, each with twice the rows of the one before."""
    assert effect.doubling is not None
    rows, train, held_out = sizes[-1]
    best, worst = held_out.for_the_recipe.interval()
    forecasts = []
    for times, gain in rows_gains(effect, held_out.value, metric, human).items():
        middle = held_out.value - gain.value
        below = math.hypot(held_out.value - best, gain.high - gain.value)
        above = math.hypot(worst - held_out.value, gain.value - gain.low)
        lowest = max(middle - below, 0.0) if metric.is_bounded else middle - below
        low, high = sorted(map(metric.shown, (lowest, middle + above)))
        forecasts.append(Forecast(rows=rows * times, held_out=Interval(value=metric.shown(middle), low=low, high=high)))
    return LearningCurve(
        family=family,
        points=tuple(_point(size, metric) for size in sizes),
        last_doubling=effect.doubling,
        forecasts=tuple(forecasts),
        above_human=human is not None and train.interval()[0] > human,
    )


def _point(size: Measured, metric: Metric) -> CurvePoint:
    train = None if math.isnan(size.train.value) else metric.shown(size.train.value)
    return CurvePoint(rows=size.rows, train=train, held_out=metric.shown(size.held_out.value))
