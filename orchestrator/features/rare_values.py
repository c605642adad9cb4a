"""Finds what a random sample of the rows would miss: rare flags, rare missing values and rare categories."""

from collections.abc import Iterator

import numpy as np

from ngauto.data.rows import CHUNK_CELLS, Rows
from ngauto.features.arrays import chunks
from ngauto.utils.arrays import Array, Index

MIN_SEEN = 30  # a value that the sample holds fewer times is too rare for a tree to split off


def rare_cells(rows: Rows, sampled: Index) -> Iterator[tuple[slice, Array]]:
    """For each chunk of all the rows, a mask of the cells that hold something rare among the sampled rows."""
    sample = rows.x[sampled]
    missing = np.count_nonzero(np.isnan(sample), axis=0)
    # In a nearly constant column, the median of any few dozen rows is its usual value.
    usual = np.sort(sample[: 2 * MIN_SEEN + 1], axis=0)[min(MIN_SEEN, len(sample) // 2)]
    unusual = np.count_nonzero(sample != usual, axis=0) - missing
    nearly_constant, rarely_missing = unusual < MIN_SEEN, missing < MIN_SEEN
    rare_levels = {
        column: np.flatnonzero(_level_counts(sample[:, column], rows.levels[column]) < MIN_SEEN)
        for column in np.flatnonzero(rows.levels)
        if rows.levels[column] * MIN_SEEN <= 2 * len(sample)  # with more levels, most rows would count as rare
    }
    for chunk in chunks(len(rows), CHUNK_CELLS // max(rows.x.shape[1], 1)):
        x = rows.x[chunk]
        is_missing = np.isnan(x)
        is_rare = (is_missing & rarely_missing) | (~is_missing & nearly_constant & (x != usual))
        for column, levels in rare_levels.items():
            if len(levels):
                is_rare[:, column] |= np.isin(x[:, column], levels)
        yield chunk, is_rare


def with_rare_rows(rows: Rows, sampled: Index) -> Index:
    """The sampled rows, and every other row that holds something rare among them."""
    is_kept = np.concatenate([is_rare.any(axis=1) for _, is_rare in rare_cells(rows, sampled)])
    is_kept[sampled] = True
    return np.flatnonzero(is_kept)


def _level_counts(codes: Array, levels: int) -> Array:
    return np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=levels)
