"""Rows as models see them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ngauto.utils.arrays import Array, Index

CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Rows:
    x: Array  # float32: numbers, and the codes of categories; NaN where missing or unseen
    levels: Array  # for each column of x, its number of categories, or 0 for a number
    joint: int = 0  # this many leading columns share one scale, as pixels do
    words: Any = None  # sparse counts of hashed words and word pairs, where there is text
    characters: Any = None  # the same for runs of characters
    frame: pd.DataFrame | None = None  # the table as read, for an estimator that wants it

    def __len__(self) -> int:
        return len(self.x)

    @property
    def numeric(self) -> Index:
        return np.flatnonzero(self.levels == 0)

    def take(self, rows: Index) -> "Rows":
        return replace(
            self,
            x=self.x[rows],
            words=None if self.words is None else self.words[rows],
            characters=None if self.characters is None else self.characters[rows],
            frame=None if self.frame is None else self.frame.iloc[rows].reset_index(drop=True),
        )

    def mapped(self, step: Callable[["Rows"], "Rows"]) -> "Rows":
        """With `x` as the step makes it. A chunk at a time, so that a large table is spared the step's copies."""
        size = max(CHUNK_CELLS // max(self.x.shape[1], 1), 1)
        first = step(replace(self, x=self.x[:size]))
        if len(self) <= size:
            return first
        x = np.empty((len(self), first.x.shape[1]), dtype=np.float32)
        for start in range(0, len(self), size):
            x[start : start + size] = step(replace(self, x=self.x[start : start + size])).x if start else first.x
        return replace(first, x=x)

    def plus(self, columns: Array) -> "Rows":
        """With more numeric columns at the end."""
        finite = np.where(np.abs(columns) < 1e18, columns, np.nan).astype(np.float32)
        levels = np.concatenate([self.levels, np.zeros(finite.shape[1], dtype=np.int64)])
        return replace(self, x=np.hstack([self.x, finite]), levels=levels)

    def only(self, columns: Index) -> "Rows":
        """With just these columns, given in rising order."""
        return replace(self, x=self.x[:, columns], levels=self.levels[columns], joint=int((columns < self.joint).sum()))


@dataclass(frozen=True)
class Sample:
    """Labelled rows."""

    rows: Rows
    y: Array  # float64 values, or the numbers of classes
    weight: Array  # the mean is about 1
    unit: Index  # copies of a row, and the rows of a group, share a unit: it stays on one side of every split

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Index) -> "Sample":
        return Sample(self.rows.take(rows), self.y[rows], self.weight[rows], self.unit[rows])

    def at_most(self, count: int) -> "Sample":
        return self if len(self) <= count else self.take(np.linspace(0, len(self) - 1, count).astype(np.int64))

    @property
    def uneven_weight(self) -> Array | None:
        return self.weight if np.ptp(self.weight) else None
