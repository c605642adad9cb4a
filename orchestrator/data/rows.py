"""Rows as models see them: a float32 matrix, with word counts and raw cells beside it where a model needs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ngauto.io.frames import stack_frames
from ngauto.io.sampling import random_rows
from ngauto.utils.arrays import Array, Index

__all__ = ["CHUNK_CELLS", "LARGEST", "Rows", "Sample", "random_rows", "stack_rows"]

CHUNK_CELLS = 2_000_000  # worked on at a time, so that temporary copies stay near 16 MB
LARGEST = 1e18  # no value of `Rows.x` is larger, so that its square is still a finite float32


@dataclass(frozen=True)
class Rows:
    x: Array  # float32: numbers, and the codes of categories; NaN where missing or unseen
    levels: Array  # for each column of x, its number of categories, or 0 for a number
    joint: int = 0  # this many leading columns share one scale, as pixels do
    words: Any = None  # sparse counts of hashed words and word pairs, where there is text
    characters: Any = None  # the same for character n-grams
    frame: pd.DataFrame | None = None  # the table in the user's own dtypes, for a model that takes a DataFrame
    texts: Mapping[str, Array] = field(default_factory=dict)  # by column: an object array of str, "" if missing
    images: Mapping[str, Array] = field(default_factory=dict)  # the same, of absolute paths
    image_summaries: range = range(0)  # the columns of x, as the layout made it, that summarise the images
    cache: str | None = None  # a folder where feature steps may keep what they compute from texts and images

    def __len__(self) -> int:
        return len(self.x)

    @property
    def numeric(self) -> Index:
        """The columns of `x` that hold numbers."""
        return np.flatnonzero(self.levels == 0)

    def take(self, rows: Index) -> Rows:
        return replace(
            self,
            x=self.x[rows],
            words=None if self.words is None else self.words[rows],
            characters=None if self.characters is None else self.characters[rows],
            frame=None if self.frame is None else self.frame.iloc[rows].reset_index(drop=True),
            texts={name: cells[rows] for name, cells in self.texts.items()},
            images={name: cells[rows] for name, cells in self.images.items()},
        )

    def mapped(self, step: Callable[[Rows], Rows]) -> Rows:
        """Applies a step that changes only `x`, in chunks, so that a large table is spared the step's copies."""
        size = max(CHUNK_CELLS // max(self.x.shape[1], 1), 1)
        first = step(replace(self, x=self.x[:size]))
        if len(self) <= size:
            return first
        x = np.empty((len(self), first.x.shape[1]), dtype=np.float32)
        x[:size] = first.x
        for start in range(size, len(self), size):
            x[start : start + size] = step(replace(self, x=self.x[start : start + size])).x
        return replace(first, x=x)

    def plus(self, columns: Array) -> Rows:
        """Appends numeric columns. Values that overflowed, as a ratio's may, become missing."""
        finite = np.where(np.abs(columns) < LARGEST, columns, np.nan).astype(np.float32)
        levels = np.concatenate([self.levels, np.zeros(finite.shape[1], dtype=np.int64)])
        return replace(self, x=np.hstack([self.x, finite]), levels=levels)

    def only(self, columns: Index) -> Rows:
        """Keeps just these columns of `x`, given in rising order."""
        return replace(self, x=self.x[:, columns], levels=self.levels[columns], joint=int((columns < self.joint).sum()))


def stack_rows(parts: Sequence[Rows]) -> Rows:
    """Rows of one layout, one part below the other."""
    first = parts[0]
    if len(parts) == 1:
        return first

    def stack_counts(counts: list[Any]) -> Any:
        if counts[0] is None:
            return None
        from scipy import sparse

        return sparse.vstack(counts, format="csr")

    return replace(
        first,
        x=np.vstack([part.x for part in parts]),
        words=stack_counts([part.words for part in parts]),
        characters=stack_counts([part.characters for part in parts]),
        frame=None if first.frame is None else stack_frames([part.frame for part in parts]),
        texts={name: np.concatenate([part.texts[name] for part in parts]) for name in first.texts},
        images={name: np.concatenate([part.images[name] for part in parts]) for name in first.images},
    )


@dataclass(frozen=True)
class Sample:
    """Labelled rows."""

    rows: Rows
    y: Array  # float64 values, or the indices of classes
    weight: Array  # the mean is about 1
    unit: Index  # copies of a row, and the rows of a group, share a unit: it stays on one side of every split

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Index) -> Sample:
        return Sample(self.rows.take(rows), self.y[rows], self.weight[rows], self.unit[rows])

    def at_most(self, count: int) -> Sample:
        """A seeded random sample of the rows, in their order."""
        return self if len(self) <= count else self.take(random_rows(len(self), count))

    @property
    def uneven_weight(self) -> Array | None:
        """The weights, or None if they are all equal."""
        return self.weight if np.ptp(self.weight) else None
