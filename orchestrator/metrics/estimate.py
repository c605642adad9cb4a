"""A measured loss with its sampling noise.

Rows are dealt into blocks that are independent of each other: whole groups, stretches of time, or rows at random.
An estimate keeps how far each block pulled its value. Subtracting two estimates block by block then pairs them
wherever they share rows, and a bootstrap over blocks is one small matrix product.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, stdtrit

from ngauto.utils.arrays import Array, Index

BLOCKS = 128
RESAMPLES = 400
TRAINING_LUCK = 1.2  # one run cannot measure it; this brings coverage near 95% in studies/benchmark/simulate.py


@dataclass(frozen=True)
class Truth:
    """What predictions are scored against."""

    y: Array
    weight: Array
    block: Index  # each row's resampling block, from 0 to BLOCKS - 1
    table: pd.DataFrame | None = None  # the rows' columns, where the user's metric reads them

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "Truth":
        table = None if self.table is None else self.table.iloc[rows]
        return Truth(self.y[rows], self.weight[rows], self.block[rows], table)


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Array  # one per block; they sum to 0, and their squares to the variance
    blocks: int  # how many hold rows
    grain: float = 0.0  # what one more miss would add: no miss among a few rows is still no certainty

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, np.zeros(BLOCKS), 10**6)

    def __sub__(self, other: "Estimate") -> "Estimate":
        blocks = min(self.blocks, other.blocks)
        return Estimate(
            self.value - other.value, self.influence - other.influence, blocks, max(self.grain, other.grain)
        )

    @property
    def for_the_recipe(self) -> "Estimate":
        """Wider, as a claim about the recipe: other training rows would have given another model."""
        return replace(self, influence=self.influence * TRAINING_LUCK)

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.influence @ self.influence + self.grain**2))

    @property
    def _t(self) -> float:
        return float(stdtrit(max(self.blocks - 1, 1), 0.975))

    def interval(self) -> tuple[float, float]:
        """95%, leaning the way that the blocks are skewed: a few large losses mean that more may be unseen."""
        if self.error == 0:
            return self.value, self.value
        lean = float(np.sum((self.influence / self.error) ** 3)) * (2 * 1.96**2 + 1) / 6
        below, above = self._t - min(lean, 0.0), self._t + max(lean, 0.0)
        return self.value - below * self.error, self.value + above * self.error

    def interval_above_zero(self) -> tuple[float, float]:
        """95% for a loss that cannot be negative. For a count of misses this is Jeffreys' interval."""
        variance = float(self.influence @ self.influence) * (self._t / 1.96) ** 2
        if self.value <= 0 or variance <= 1e-18 * self.value**2:
            return self.value, self.value + 2.5 * self.grain
        low, high = gammaincinv(self.value**2 / variance + 0.5, [0.025, 0.975]) * variance / self.value
        return min(float(low), self.value), float(high if self.grain else max(high, self.interval()[1]))


def jackknife(value: float, without_each: Array, filled: Array, grain: float = 0.0) -> Estimate:
    """From the loss with each block left out in turn."""
    usable = filled & np.isfinite(without_each)
    count = int(usable.sum())
    influence = np.zeros(BLOCKS)
    if count > 1:
        kept = without_each[usable]
        influence[np.flatnonzero(usable)] = (kept.mean() - kept) * np.sqrt((count - 1) / count)
    return Estimate(value, influence, count, grain)
