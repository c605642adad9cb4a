"""What picking the best of many on the same rows does to the winner's score (BBC-CV, Tsamardinos et al. 2018)."""

from collections.abc import Sequence

import numpy as np

from ngauto.diagnosis.findings import ZERO, Interval
from ngauto.metrics.estimate import BLOCKS, RESAMPLES, Estimate
from ngauto.utils.arrays import Array

# How many extra times each resample draws each block. They come in opposite pairs, so that they average to nothing.
_HALF = np.random.default_rng(0).standard_normal((RESAMPLES // 2, BLOCKS))
DRAWS = np.vstack([_HALF, -_HALF])
MAX_HIDDEN = 2**0.5  # reached where all contenders are truly alike
Z_95 = 1.96


def optimism(losses: Sequence[Estimate]) -> Interval:
    """How far the lowest of these losses is likely to be below its model's true loss."""
    if len(losses) < 2:
        return ZERO
    values, noise = _bootstrap(losses)
    per_resample = _winners_luck(values, noise)
    once = max(float(per_resample.mean()), 0.0)
    # Measured losses lie further apart than true ones, so their winner looks surer than it was. Adding the noise
    # once more shows how much optimism that hides (a double bootstrap).
    twice = float(_winners_luck(values + np.roll(noise, 1, axis=0), noise).mean())
    value = once * (float(np.clip(once / twice, 1, MAX_HIDDEN)) if twice > 0 else 1.0)
    low, high = np.quantile(per_resample, [0.025, 0.975])
    return Interval(value=value, low=min(float(low), 0.0), high=max(float(high), value))


def corrected_gain(gains: Sequence[Estimate], winner: int) -> tuple[float, Interval]:
    """The winner's expected gain on fresh rows, and its measured gain with an interval widened for its rivals."""
    gain = gains[winner]
    expected = gain.value - optimism([Estimate.exact(0.0) - each for each in gains]).value
    errors = np.array([each.error for each in gains])
    z_scores = _bootstrap(gains)[1] / np.where(errors > 0, errors, 1)
    widening = max(np.quantile(z_scores.max(axis=1), 0.975) - Z_95, 0) * gain.error
    low, high = gain.interval()
    return expected, Interval(value=gain.value, low=low - widening, high=high)


def _bootstrap(estimates: Sequence[Estimate]) -> tuple[Array, Array]:
    """The measured values, and what each resample of the blocks adds to each."""
    return np.array([each.value for each in estimates]), DRAWS @ np.array([each.influence for each in estimates]).T


def _winners_luck(values: Array, noise: Array) -> Array:
    """In each resample, how much luckier the winner is than winners usually are."""
    winners = (values + noise).argmin(axis=1)
    shared = noise @ np.bincount(winners, minlength=noise.shape[1]) / len(winners)  # it decides nothing
    luck: Array = shared - noise[np.arange(len(noise)), winners]
    return luck
