"""The distribution of each column in training, as the shares of rows that meet a few conditions.

The conditions on a column are: it is empty, it is outside training's range or categories, and then, for each of some
cut points, it is at most that number or it is that category. The profile keeps the lowest and highest share that a
sound feed has.
"""

from dataclasses import dataclass

import numpy as np

from ngauto.data.dataset import DEV, TEST, Dataset
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Index

EMPTY, OUTSIDE, FIRST_CUT = range(3)
CUTS = 9  # the deciles, or the commonest categories
BLOCK_ROWS = 24  # neighbours in time, or in a group, that stand for one day's or one customer's batch
MIN_BLOCKS = 8
# Blocks of independent rows vary this many standard errors more than expected about once in a thousand conditions.
CLUSTERING_ERRORS = 4
MAX_FIXED_CATEGORIES = 50  # with more, as of products or customers, another period or group may bring only new ones
DATE_MARGIN_DAYS = 3650  # dates move on, so only those a decade off are strange


@dataclass(frozen=True)
class FeedProfile(Storable, kind="feed_profile"):
    is_category: Array  # for each column of `Rows.x`
    seen: Array  # (columns, 3): the lowest, median and highest value in training
    limits: Array  # (columns, 2): values beyond these are outside
    cuts: Array  # (columns, CUTS); NaN where a column has fewer
    # The remaining fields have an entry for each reference: the training file, and the dev file if there is one.
    rows: Array
    usual: Array  # (references, columns, conditions): the share of rows that meet the condition
    lowest: Array
    highest: Array

    @classmethod
    def of(cls, dataset: Dataset, rows: Index) -> FeedProfile:
        x, is_category = dataset.sample.rows.x[rows], dataset.sample.rows.levels > 0
        is_date = np.isin(dataset.layout.sources, list(dataset.layout.dates))
        seen, cuts = _quantiles(x, [0, 0.5, 1]), _quantiles(x, np.arange(1, CUTS + 1) / (CUTS + 1))
        for column in np.flatnonzero(is_category):
            cuts[column] = _commonest(x[:, column])
        cuts[is_date] = np.nan  # a sound batch may hold a single day

        # A column may trend, so with data.time it gets room of its own range on each side.
        margin = np.zeros(len(seen)) if dataset.time is None else seen[:, 2].astype(np.float64) - seen[:, 0]
        margin[is_date], margin[is_category] = DATE_MARGIN_DAYS, np.inf
        limits = np.column_stack([seen[:, 0] - margin, seen[:, 2] + margin])

        met, from_dev = _conditions_met(x, is_category, limits, cuts), dataset.origin[rows] == DEV
        met[:, is_category, OUTSIDE] = _only_of_their_category(dataset, rows)
        orderings = [keys[rows] for keys in (dataset.time, dataset.group) if keys is not None and keys.any()]
        references = [part for part in (~from_dev, from_dev) if part.any()]
        shares = [_sound_shares(met[part], [keys[part] for keys in orderings]) for part in references]
        usual, lowest, highest = np.stack(shares, axis=1)
        if orderings:
            highest[:, dataset.sample.rows.levels > MAX_FIXED_CATEGORIES, OUTSIDE] = 1
        # The parts of a cell such as "103 bhp" are checked. As a category, it is as often new as not.
        unchecked = is_category & np.isin(dataset.layout.sources, list(dataset.layout.patterns))
        lowest[:, unchecked], highest[:, unchecked] = 0, 1
        counts = np.array([part.sum() for part in references])
        return cls(is_category, seen, limits, cuts, counts, usual, lowest, highest)

    def shares(self, x: Array) -> Array:
        """For each column and condition, the share of these rows that meet it."""
        return _share(_conditions_met(x, self.is_category, self.limits, self.cuts))


def _conditions_met(x: Array, is_category: Array, limits: Array, cuts: Array) -> Array:
    """Booleans of shape (rows, columns, conditions). Rows vary fastest in memory, which makes counting quick."""
    values = np.ascontiguousarray(x.T)
    met = np.empty((len(values), FIRST_CUT + CUTS, len(x)), dtype=bool)
    met[:, EMPTY] = np.isnan(values)
    met[:, OUTSIDE] = (values < limits[:, :1]) | (values > limits[:, 1:])
    np.less_equal(values[:, None], cuts[:, :, None], out=met[:, FIRST_CUT:])
    met[is_category, FIRST_CUT:] = values[is_category, None] == cuts[is_category, :, None]
    return met.transpose(2, 0, 1)


def _only_of_their_category(dataset: Dataset, rows: Index) -> Array:
    """Which rows' categories would be new, were that row left out. Their share is Good and Turing's estimate."""
    x, levels = dataset.sample.rows.x, dataset.sample.rows.levels
    known = dataset.origin != TEST
    alone = np.empty((len(rows), np.count_nonzero(levels)), dtype=bool)
    for place, column in enumerate(np.flatnonzero(levels)):
        codes = np.nan_to_num(x[:, column], nan=levels[column]).astype(np.int64)
        counts = np.bincount(codes[known], minlength=levels[column] + 1)
        alone[:, place] = (counts[codes[rows]] == 1) & (codes[rows] < levels[column])
    return alone


def _share(met: Array) -> Array:
    shares: Array = met.sum(axis=0, dtype=np.int32) / len(met)
    return shares


def _sound_shares(met: Array, orderings: list[Array]) -> Array:
    """The usual, lowest and highest share. They differ only where a condition comes in runs of time or of a group."""
    usual = lowest = highest = _share(met)
    blocks = len(met) // BLOCK_ROWS
    for keys in orderings if blocks >= MIN_BLOCKS else ():
        in_order = met[np.argsort(keys, kind="stable")[: blocks * BLOCK_ROWS]]
        by_block = in_order.reshape(blocks, BLOCK_ROWS, *usual.shape).sum(axis=1, dtype=np.uint8) / BLOCK_ROWS
        if_independent = usual * (1 - usual) / BLOCK_ROWS
        clustered = by_block.var(axis=0) > if_independent * (1 + CLUSTERING_ERRORS * np.sqrt(2 / blocks))
        lowest = np.where(clustered, np.minimum(lowest, by_block.min(axis=0)), lowest)
        highest = np.where(clustered, np.maximum(highest, by_block.max(axis=0)), highest)
    return np.stack([usual, lowest, highest])


def _quantiles(x: Array, levels: list[float] | Array) -> Array:
    """Of each column's filled cells, or NaN if it has none. `np.nanquantile` is ten times slower."""
    ordered = np.sort(np.ascontiguousarray(x.T), axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
    return np.take_along_axis(ordered, (last * np.asarray(levels)).astype(np.int64), axis=1)


def _commonest(codes: Array) -> Array:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    leading = np.argsort(-counts, kind="stable")[:CUTS].astype(np.float32)
    return np.pad(leading, (0, CUTS - len(leading)), constant_values=np.nan)
