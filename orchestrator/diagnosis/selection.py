"""What picking the best of many on the same rows does to the winner's score (BBC-CV, Tsamardinos et al. 2018)."""

from collections.abc import Sequence

import numpy as np

from ngauto.arrays import Array
from ngauto.diagnosis.findings import Interval
from ngauto.metrics.estimate import BLOCKS, RESAMPLES, Estimate

# How many extra times each resample draws each block. They come in opposite pairs, so that they average to nothing.
_HALF = np.random.default_rng(0).standard_normal((RESAMPLES // 2, BLOCKS))
DRAWS = np.vstack([_HALF, -_HALF])


def _resampled(estimates: Sequence[Estimate]) -> tuple[Array, Array]:
    return np.array([each.value for each in estimates]), DRAWS @ np.array([each.pulls for each in estimates]).T


def optimism(losses: Sequence[Estimate]) -> Interval:
    """How far the lowest of these losses is likely to be below its model's true loss."""
    if len(losses) < 2:
        return Interval(value=0.0, low=0.0, high=0.0)
    values, luck = _resampled(losses)
    winners = (values + luck).argmin(axis=1)
    shared = luck[:, winners].mean(axis=1)  # luck that all contenders share decides nothing
    flattery = shared - luck[np.arange(len(luck)), winners]
    low, high = np.quantile(flattery, [0.025, 0.975])
    return Interval(value=max(float(flattery.mean()), 0.0), low=min(float(low), 0.0), high=max(float(high), 0.0))


def corrected_gain(gains: Sequence[Estimate], winner: int) -> tuple[float, Interval]:
    """The winner's expected gain on fresh rows, and its measured gain with an interval widened for its rivals."""
    gain = gains[winner]
    expected = gain.value - optimism([Estimate.exact(0.0) - each for each in gains]).value
    errors = np.array([each.error for each in gains])
    furthest = np.quantile((_resampled(gains)[1] / np.where(errors > 0, errors, 1)).max(axis=1), 0.975)
    low, high = gain.interval()
    return expected, Interval(value=gain.value, low=low - max(furthest - 1.96, 0) * gain.error, high=high)
