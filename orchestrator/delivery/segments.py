"""Divides rows into the segments of `evaluate --by`."""

import numpy as np
import pandas as pd

from ngauto.delivery.manifest import Manifest
from ngauto.errors import InputError
from ngauto.utils.arrays import Index

EMPTY = "(empty)"
MAX_DISTINCT_NUMBERS = 20  # a quantity with more values is cut into ranges
RANGES = 5
MAX_SEGMENTS = 1000


def segments_of(cells: pd.Series, name: str, manifest: Manifest) -> dict[str, Index]:
    """The rows of each value of a column, or of each range of a quantity, in rising order."""
    codes, distinct = pd.factorize(cells)
    written = np.array([str(value).strip() for value in distinct], dtype=object)
    numbers = pd.to_numeric(written, errors="coerce").astype(np.float64)
    all_numbers = not np.isnan(numbers[written != ""]).any()
    if all_numbers and _is_quantity(numbers[written != ""], name, manifest):
        return _ranges(np.append(numbers, np.nan)[codes])
    if len(written) > MAX_SEGMENTS:
        raise InputError(f"--by: {name!r} has {len(written):,} different values, and the limit is {MAX_SEGMENTS:,}.")
    labels = np.append(np.where(written == "", EMPTY, written), EMPTY)
    rows_of = pd.Series(codes).groupby(labels[codes]).indices
    in_order = [*written[np.argsort(numbers if all_numbers else written)], EMPTY]
    return {label: rows_of[label] for label in in_order if label in rows_of}


def _is_quantity(numbers: np.ndarray, name: str, manifest: Manifest) -> bool:
    """Whole numbers in a column that the model does not read as a number may be codes, such as those of stores."""
    if len(numbers) <= MAX_DISTINCT_NUMBERS or name in manifest.layout.categories:
        return False
    is_a_number = name in (*manifest.layout.numbers, manifest.target.name, manifest.weight)
    return is_a_number or bool((numbers % 1).any()) or len(numbers) > MAX_SEGMENTS


def _ranges(values: np.ndarray) -> dict[str, Index]:
    edges = np.unique(np.nanquantile(values, np.arange(1, RANGES) / RANGES, method="lower"))
    which = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    ranges = (np.flatnonzero(which == number) for number in range(len(edges) + 1))
    segments = {f"{values[rows].min():.10g} to {values[rows].max():.10g}": rows for rows in ranges if len(rows)}
    return segments | ({EMPTY: np.flatnonzero(which < 0)} if (which < 0).any() else {})
