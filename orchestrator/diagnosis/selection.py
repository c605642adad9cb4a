"""What picking the best of many on the same rows does to the winner's score (BBC-CV, Tsamardinos et al. 2018)."""

from collections.abc import Sequence

import numpy as np

from ngauto.diagnosis.findings import Interval
from ngauto.metrics.estimate import BLOCKS, RESAMPLES, Estimate
from ngauto.utils.arrays import Array

# How many extra times each resample draws each block. They come in opposite pairs, so that they average to nothing.
_HALF = np.random.default_rng(0).standard_normal((RESAMPLES // 2, BLOCKS))
DRAWS = np.vstack([_HALF, -_HALF])
MAX_HIDDEN = 2**0.5  # reached where all contenders are truly alike


def _resampled(estimates: Sequence[Estimate]) -> tuple[Array, Array]:
    return np.array([each.value for each in estimates]), DRAWS @ np.array([each.influence for each in estimates]).T


def optimism(losses: Sequence[Estimate]) -> Interval:
    """How far the lowest of these losses is likely to be below its model's true loss."""
    if len(losses) < 2:
        return Interval(value=0.0, low=0.0, high=0.0)
    values, luck = _resampled(losses)
    flattery = _flattery(values, luck)
    # Measured losses lie further apart than true ones, so their winner looks surer than it was. Adding the luck
    # once more shows how much flattery that hides (a double bootstrap).
    once, twice = max(float(flattery.mean()), 0.0), float(_flattery(values + np.roll(luck, 1, axis=0), luck).mean())
    hidden = float(np.clip(once / twice, 1, MAX_HIDDEN)) if twice > 0 else 1.0
    low, high = np.quantile(flattery, [0.025, 0.975])
    return Interval(value=once * hidden, low=min(float(low), 0.0), high=max(float(high), once * hidden))


def _flattery(values: Array, luck: Array) -> Array:
    """In each resample, how much luckier the winner is than winners usually are."""
    winners = (values + luck).argmin(axis=1)
    shared = luck @ np.bincount(winners, minlength=luck.shape[1]) / len(winners)  # it decides nothing
    flattery: Array = shared - luck[np.arange(len(luck)), winners]
    return flattery


def corrected_gain(gains: Sequence[Estimate], winner: int) -> tuple[float, Interval]:
    """The winner's expected gain on fresh rows, and its measured gain with an interval widened for its rivals."""
    gain = gains[winner]
    expected = gain.value - optimism([Estimate.exact(0.0) - each for each in gains]).value
    errors = np.array([each.error for each in gains])
    furthest = np.quantile((_resampled(gains)[1] / np.where(errors > 0, errors, 1)).max(axis=1), 0.975)
    low, high = gain.interval()
    return expected, Interval(value=gain.value, low=low - max(furthest - 1.96, 0) * gain.error, high=high)
