"""Ways in which a table can flatter a score: copied rows, and columns that give the target away."""

import numpy as np
import pandas as pd

from ngauto.data.rows import Sample
from ngauto.utils.arrays import Array, Index

# A row that recurs this often, among rows that hardly do, is the table's default: all zeros, say.
MIN_COMMON_ROWS = 20
MIN_COMMON_SHARE = 0.02
SAME_TARGET = 0.2  # standard deviations within which copies' targets may differ, by rounding or correction
MIN_CHANCE_TWINS = 0.02  # the expected number of twins above which a repeat is put down to chance
FEW_LEVELS = 16  # a column with this few values is coarse, and so is one of up to:
FEW_WHOLE_LEVELS = 256  # whole numbers
MIN_ROWS_FOR_A_LEAK = 50
# A column gives the target away if ordering by it leaves this share of the disagreement between neighbours.
LEAK_OF_CLASSES = 0.05
LEAK_OF_RANKS = 0.01


def fingerprints(frame: pd.DataFrame) -> Array:
    """A 64-bit hash of each row."""
    hashes: Array = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return hashes


def with_labels(contents: Array, y: Array) -> Array:
    """A hash of each row's features and target together."""
    both: Array = contents + pd.util.hash_array(y.astype(np.float64))
    return both


def repeats_by_nature(x: Array, hashes: Array, y: Array, is_rich: bool) -> Array:
    """Whether each row's features would recur in fresh data too, as coarse ones do. Other repeats are copies.

    Rows that are `is_rich` hold more than `x` shows, such as a text, and never recur by chance.
    """
    _, first, which, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    natural = (counts > max(MIN_COMMON_ROWS, MIN_COMMON_SHARE * len(hashes))) & (np.median(counts) <= 2)
    # Rows that share their features and not their target were each observed.
    tolerance = SAME_TARGET * y.std() if y.dtype.kind == "f" else 0
    natural[which[np.abs(y - y[first][which]) > tolerance]] = True
    if not is_rich:
        repeated = np.flatnonzero(counts > 1)
        natural[repeated] |= _could_be_chance(x, first[repeated], counts[repeated])
    by_row: Array = natural[which]
    return by_row


def _could_be_chance(x: Array, rows: Index, repeats: Array) -> Array:
    """Whether each of these rows would have a twin by chance, were the columns independent."""
    log_twins, limit = np.full(len(rows), np.log(len(x))), np.log(MIN_CHANCE_TWINS)
    for column in x.T:
        if not (log_twins > limit).any():
            break
        values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        is_coarse = len(values) <= FEW_LEVELS or (len(values) <= FEW_WHOLE_LEVELS and np.nansum(values % 1) == 0)
        # A fine value counts only where other rows show it too.
        seen = counts[which[rows]] - (0 if is_coarse else repeats)
        log_twins += np.log(np.maximum(seen, 1e-9) / len(x))
    could_be: Array = log_twins > limit
    return could_be


def picture_hashes(paths: Array) -> Array:
    """A hash that copies of a picture share, or 0 for an empty cell and for a stand-in such as "no photo yet"."""
    from ngauto.io.images import picture_ids

    hashes = picture_ids(paths.tolist())
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    is_stand_in = (counts > max(MIN_COMMON_ROWS, MIN_COMMON_SHARE * len(hashes))) & (np.median(counts) <= 2)
    return np.where(is_stand_in[which], 0, hashes)


def join_units(*hashes: Array) -> Index:
    """Numbers the sets of rows that share any hash, directly or through other rows. A hash of 0 joins nothing."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A graph with a node for each row and for each hash, and an edge from a row to each of its hashes.
    keys = [np.where(part == 0, -1, pd.factorize(part)[0]) for part in hashes]
    count = len(keys[0])
    rows = np.concatenate([np.flatnonzero(key >= 0) for key in keys])
    hash_nodes = np.concatenate([key[key >= 0] + count * (place + 1) for place, key in enumerate(keys)])
    edges = coo_array((np.ones(len(rows), dtype=bool), (rows, hash_nodes)), shape=(count * (len(keys) + 1),) * 2)
    units: Index = pd.factorize(connected_components(edges, directed=False)[1][:count])[0]
    return units


def leaky_columns(sample: Sample, classes: bool) -> Index:
    """Columns by which a row's nearest neighbour all but tells its target. The rows must come in random order."""
    if len(sample) < MIN_ROWS_FOR_A_LEAK:
        return np.empty(0, dtype=np.int64)
    y = sample.y if classes else ranks(sample.y)

    def disagreement(ordered: Array) -> Array:
        steps = np.diff(ordered, axis=0)
        mean: Array = ((steps != 0) if classes else steps**2).mean(axis=0)
        return mean

    by_chance = disagreement(y)
    by_column = disagreement(y[np.argsort(sample.rows.x, axis=0, kind="stable")])
    return np.flatnonzero(by_column < (LEAK_OF_CLASSES if classes else LEAK_OF_RANKS) * by_chance)


def ranks(values: Array) -> Array:
    """From 1, with ties averaged. SciPy's would add its import to every prediction."""
    ranked: Array = pd.Series(values).rank().to_numpy()
    return ranked


def beyond(hashes: Array, known: Array) -> Array:
    """Which rows are not among the known ones. A row that is there more often than before is new from then on."""
    cells = pd.Series(hashes)
    times_known = cells.map(pd.Series(known).value_counts()).fillna(0)
    return np.array(cells.groupby(hashes).cumcount() >= times_known)
