"""One number for each value of a column, or each pair of values of two, so that tables can be looked up by it."""

from dataclasses import dataclass

import numpy as np

from ngauto.features.arrays import filled, positions_in
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Index

Columns = tuple[int, ...]  # one column, or a pair


@dataclass
class ValueTable(Storable, kind="target_means"):
    """Means for each value of a column, or of a pair."""

    columns: Columns
    units: tuple[float, ...]  # see `_keys`
    keys: Array  # sorted
    means: Array  # a row for each key, and a last row for keys that training lacked

    def __call__(self, x: Array) -> Array:
        return self.means[self.places(x)]

    def places(self, x: Array) -> Index:
        return positions_in(self.keys, _keys(x, self.columns, self.units))


@dataclass(frozen=True)
class Grouping:
    """The rows of `x`, grouped by their values in some columns."""

    columns: Columns
    units: tuple[float, ...]
    keys: Array
    code: Index  # for each row, the place of its key

    @classmethod
    def of(cls, x: Array, columns: Columns) -> Grouping:
        units = tuple(2 * float(np.abs(filled(x[:, column])).max()) or 1.0 for column in columns)
        return cls(columns, units, *np.unique(_keys(x, columns, units), return_inverse=True))

    def table(self, means: Array) -> ValueTable:
        return ValueTable(self.columns, self.units, self.keys, means.astype(np.float32))


def _keys(x: Array, columns: Columns, units: tuple[float, ...]) -> Array:
    """Divided by its unit, a training value lies within ±0.5, which leaves -1 free for a missing one.

    The factor on the second of a pair is irrational, so that no two pairs share a key.
    """
    parts = [filled(x[:, column].astype(np.float64) / unit, -1) for column, unit in zip(columns, units, strict=True)]
    return parts[0] if len(parts) == 1 else parts[0] + 1000 * np.pi * parts[1]
