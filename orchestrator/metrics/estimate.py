"""A measured loss with its sampling noise.

Rows are dealt into blocks that are independent of each other: whole groups, stretches of time, or rows at random.
An estimate keeps each block's influence on its value, from a jackknife. Subtracting two estimates block by block then
pairs them wherever they share rows, and a bootstrap over blocks is one small matrix product.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, stdtrit

from ngauto.utils.arrays import Array, Index

BLOCKS = 128  # enough for a variance within about an eighth
RESAMPLES = 400  # of a bootstrap; ten fall in each tail of a 95% interval
TRAINING_NOISE = 1.2  # one run cannot measure it; this brings coverage near 95% in studies/benchmark/simulate.py
TAIL, Z = 0.025, 1.96  # of a 95% interval
BLOCKS_OF_AN_EXACT_VALUE = 10**6  # so many that it never limits a difference's degrees of freedom
ROUNDING = 1e-9  # a relative standard error below this is none


@dataclass(frozen=True)
class Truth:
    """What predictions are scored against."""

    y: Array
    weight: Array
    block: Index  # each row's resampling block, from 0 to BLOCKS - 1
    table: pd.DataFrame | None = None  # the rows' columns, where the user's metric reads them

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> Truth:
        table = None if self.table is None else self.table.iloc[rows]
        return Truth(self.y[rows], self.weight[rows], self.block[rows], table)


@dataclass(frozen=True)
class Estimate:
    """A loss, or a difference of losses."""

    value: float
    influence: Array  # one per block; they sum to 0, and their squares to the variance
    blocks: int  # how many of them hold rows
    resolution: float = 0.0  # the least step of a metric that counts misses; its standard error is never smaller
    one_miss: float = 0.0  # what one more badly predicted row would add to the loss, whether or not any was seen

    @classmethod
    def exact(cls, value: float) -> Estimate:
        return cls(value, np.zeros(BLOCKS), BLOCKS_OF_AN_EXACT_VALUE)

    def __sub__(self, other: Estimate) -> Estimate:
        blocks, resolution = min(self.blocks, other.blocks), max(self.resolution, other.resolution)
        return Estimate(self.value - other.value, self.influence - other.influence, blocks, resolution)

    @property
    def for_the_recipe(self) -> Estimate:
        """Wider, as a claim about the recipe: other training rows would have given another model."""
        return replace(self, influence=self.influence * TRAINING_NOISE)

    def with_error_of_at_least(self, error: float) -> Estimate:
        own = float(np.linalg.norm(self.influence))
        return replace(self, influence=self.influence * error / own) if 0 < own < error else self

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.influence @ self.influence + self.resolution**2))

    @property
    def _t(self) -> float:
        """Student's t for a 95% interval."""
        return float(stdtrit(max(self.blocks - 1, 1), 1 - TAIL))

    def interval(self) -> tuple[float, float]:
        """95%, longer on the side that the blocks are skewed to, by the first term of an Edgeworth expansion."""
        if self.error == 0:
            return self.value, self.value
        skewness = float(np.sum((self.influence / self.error) ** 3))
        shift = skewness * (2 * Z**2 + 1) / 6
        below, above = self._t - min(shift, 0.0), self._t + max(shift, 0.0)
        return self.value - below * self.error, self.value + above * self.error

    def interval_above_zero(self) -> tuple[float, float]:
        """95% for a loss that cannot be negative, from gamma distributions with its mean and variance.

        A sample that happens to lack the rare large losses has both too low a mean and too low a variance. So the
        upper limit allows for half of one more: a bad miss, or the worst block again if that is larger. For a plain
        count of misses, that is Jeffreys' limit.
        """
        variance = float(self.influence @ self.influence) * (self._t / Z) ** 2
        unseen = max(self.one_miss, float(self.influence.max()))
        low = _gamma_quantile(self.value, variance + self.one_miss**2 / 2, TAIL)
        high = _gamma_quantile(self.value + unseen / 2, variance + unseen**2 / 2, 1 - TAIL)
        return low, high if self.resolution else max(high, self.interval()[1])


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean > 0 and variance > (ROUNDING * mean) ** 2:
        return float(gammaincinv(mean**2 / variance, level) * variance / mean)
    return mean


def jackknife(value: float, without_each: Array, filled: Array) -> Estimate:
    """From the loss with each block left out in turn. `filled` marks the blocks that hold rows."""
    usable = filled & np.isfinite(without_each)
    count = int(usable.sum())
    influence = np.zeros(BLOCKS)
    if count > 1:
        kept = without_each[usable]
        influence[np.flatnonzero(usable)] = (kept.mean() - kept) * np.sqrt((count - 1) / count)
    return Estimate(value, influence, count)
