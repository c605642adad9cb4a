"""Small array operations that several steps and families share."""

from collections.abc import Iterator

import numpy as np

from ngauto.utils.arrays import Array, Index


def chunks(rows: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows.

    >>> list(chunks(5, 3))
    [slice(0, 3, None), slice(3, 6, None)]
    """
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, rows, size))


def positions_in(known: Array, values: Array) -> Index:
    """The position of each value in the sorted array `known`, or `len(known)` where it is absent.

    >>> positions_in(np.array([2, 5, 7]), np.array([5, 6, 9])).tolist()
    [1, 3, 3]
    """
    places = known.searchsorted(values)
    return np.where(known.take(places, mode="clip") == values, places, len(known))


def filled(values: Array, fill: float = 0) -> Array:
    """A copy with `fill` in place of NaN. It is much quicker than `np.nan_to_num` on a single row."""
    return np.where(np.isnan(values), fill, values)


def rounded(value: float, digits: int = 1) -> float:
    """To this many significant digits, so that a hyperparameter reads well in the audit.

    >>> rounded(0.0472), rounded(1840, digits=2)
    (0.05, 1800.0)
    """
    return float(f"{value:.{digits}g}")
