"""What more training rows would gain. With no human level, the reference level is the best loss less that gain.

The forecast rests on measurements that err differently: what the last doubling of the rows gained, what averaging two
models gains when each is fitted on its own half of the rows, and the gap from train to held-out loss.
studies/benchmark/fit_forecast.py fits the weight and the band on public tables.
"""

import math

from ngauto.diagnosis.findings import Interval, RowsEffect

REFERENCE_TIMES = 8  # the reference level is the loss at this many times the rows

# 8 times the rows lower the log of the loss by WEIGHT times a geometric mean: of what the halves showed, and to this
# power of the train gap. A product, since a forest's train gap is large even where no more rows would help.
WEIGHT, TRAIN_GAP_POWER = 0.85, 0.4
MIN_GAP_BY_HALVES = 0.25  # a train gap under this share of what the halves showed is taken for noise
BAND = 2.2  # beside sampling noise, the true gain is within this factor of the forecast
MIN_TRAIN_GAP = 0.02  # of the loss; it keeps the ratio of two small gaps from being noise
DECAY = 0.75  # each doubling gains this share of the one before

# Where time allows no fit on half the rows, only the gap from train to held-out loss is known. It says far less.
TRAIN_GAP_WEIGHT, TRAIN_GAP_BAND = 0.4, 4.0


def carried_over(effect: RowsEffect, loss: float, train_gap: float) -> RowsEffect:
    """What the halves of one model's rows say about a later model, which has this held-out loss and train gap.

    A model that overfits less has already gained some of what rows would give, so the gains shrink with that gap.
    """
    if effect.averaging is None or effect.doubling is None or math.isnan(train_gap):
        return effect
    floor = MIN_TRAIN_GAP * abs(effect.loss) or math.ulp(1.0)
    by_gap = (max(train_gap, 0.0) + floor) / (max(effect.train_gap, 0.0) + floor)
    share = min(by_gap, loss / effect.loss if min(loss, effect.loss) > 0 else 1.0)
    averaging, doubling = effect.averaging.times(share), effect.doubling.times(share)
    return RowsEffect(loss=loss, train_gap=train_gap, averaging=averaging, doubling=doubling)


def gain_from_rows(effect: RowsEffect, loss: float, times: float, *, bounded: bool) -> Interval:
    """What this many times the rows would gain, for a model with this held-out loss.

    Where the loss is `bounded` by zero, the gain is a share of it, and no number of rows can gain more than all.
    """
    reach = (1 - DECAY ** math.log2(times)) / (1 - DECAY ** math.log2(REFERENCE_TIMES))
    rate = _unbounded_gain(effect).times(reach)
    if not bounded:
        return rate
    value, low, high = (
        -loss * math.expm1(-gain / effect.loss) if effect.loss > 0 else 0.0
        for gain in (rate.value, rate.low, rate.high)
    )
    return Interval(value=value, low=low, high=high)


def _unbounded_gain(effect: RowsEffect) -> Interval:
    """At 8 times the rows, were the loss not to shrink on the way."""
    if effect.averaging is None or effect.doubling is None:
        value = TRAIN_GAP_WEIGHT * max(effect.train_gap, 0.0)
        return Interval(value=value, low=value / TRAIN_GAP_BAND, high=value * TRAIN_GAP_BAND)
    parts = (effect.averaging, effect.doubling)
    by_halves = sum(max(part.value, 0.0) for part in parts)
    value = forecast(by_halves, effect.train_gap)
    noise = WEIGHT * math.hypot(*((part.high - part.low) / 2 for part in parts))
    below, above = math.hypot(value - value / BAND, noise), math.hypot(value * BAND - value, noise)
    return Interval(value=value, low=max(value - below, 0.0), high=value + above)


def forecast(by_halves: float, train_gap: float) -> float:
    """`by_halves` is the sum of the gains from doubling and from averaging."""
    gap = max(train_gap, MIN_GAP_BY_HALVES * by_halves)
    return float(WEIGHT * by_halves ** (1 - TRAIN_GAP_POWER) * gap**TRAIN_GAP_POWER)
