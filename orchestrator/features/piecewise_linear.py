"""Piecewise linear encoding of numeric columns, which lets a smooth model turn sharply where a column calls for it."""

import numpy as np

from ngauto.data.rows import random_rows
from ngauto.features.problem import Shape
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Index

MAX_ROWS = 4000  # enough to place a few dozen quantiles
MAX_COLUMNS = 60  # with more, the encoding would make a network's first layer too slow


def can_bin(shape: Shape) -> bool:
    return 0 < shape.numeric <= MAX_COLUMNS and not shape.problem.image_shape


class PiecewiseLinear(Storable, kind="piecewise_linear"):
    """Gives a column for each quantile bin of each column, which rises from -0.5 to 0.5 across that bin.

    Half of the edges are quantiles of the values, and half of the distinct values, so that ties do not take them all.
    """

    columns: Index  # for each bin
    middles: Array
    widths: Array

    def __init__(self, scaled: Array, bins: int) -> None:
        columns, starts, widths = [], [], []
        shares = np.linspace(0, 1, bins // 2 + 1)
        for column, values in enumerate(scaled[random_rows(len(scaled), MAX_ROWS)].T if bins else ()):
            distinct = np.unique(values)
            if len(distinct) > 2:
                edges = np.unique([np.quantile(part, shares, method="nearest") for part in (values, distinct)])
                columns += [column] * (len(edges) - 1)
                starts += list(edges[:-1])
                widths += list(np.diff(edges))
        self.columns = np.array(columns, dtype=np.int64)
        self.widths = np.array(widths, dtype=np.float32)
        self.middles = np.array(starts, dtype=np.float32) + self.widths / 2

    def __len__(self) -> int:
        return len(self.columns)

    def __call__(self, scaled: Array) -> Array:
        encoded: Array = scaled.take(self.columns, axis=1)
        encoded -= self.middles
        encoded /= self.widths
        return encoded.clip(-0.5, 0.5, out=encoded)

    def beside(self, scaled: Array) -> Array:
        """The columns and their encoding. That can be many times their size, so give it a batch at a time."""
        return np.concatenate([scaled, self(scaled)], axis=1) if len(self) else scaled
