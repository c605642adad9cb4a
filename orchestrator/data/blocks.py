"""Blocks for the bootstrap: rows that depend on each other are resampled together."""

import numpy as np

from ngauto.data.holdout import MIN_BLOCKS
from ngauto.data.leaks import ranks
from ngauto.metrics.base import COARSE_BLOCKS
from ngauto.metrics.estimate import BLOCKS
from ngauto.utils.arrays import Array, Index

MIN_GROUPS_TO_RESAMPLE = 8  # under data.time. With fewer, stretches of time are the blocks
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def resampling_blocks(
    unit: Index, group: Array, time: Array | None, period: int = 0, rows: Index | None = None
) -> Index:
    """Each row's block: by its unit, or under time by its group or its stretch of time.

    `group` has hashes, and 0 for none. `period` keeps the time blocks of different periods apart. Where that leaves too
    few blocks, the rows count as independent, and are told apart by their positions `rows`.
    """
    if time is None or not len(unit):
        block = _scattered(unit)
    elif len(np.unique(group)) >= MIN_GROUPS_TO_RESAMPLE:
        block = _scattered(np.where(group == 0, unit.astype(np.uint64), group))
    else:
        block = equal_parts(time, COARSE_BLOCKS) + period * COARSE_BLOCKS
    if len(np.unique(block)) < MIN_BLOCKS:
        return _scattered(np.arange(len(unit)) if rows is None else rows)
    return block


def equal_parts(order: Array, count: int) -> Index:
    """Numbers the rows by which of `count` equal parts they fall in, once sorted. Ties stay together."""
    part: Index = ((ranks(order) - 0.5) / len(order) * count).astype(np.int64)
    return part


def _scattered(keys: Array) -> Index:
    return ((keys.astype(np.uint64) * GOLDEN_RATIO) >> np.uint64(40)).astype(np.int64) % BLOCKS
