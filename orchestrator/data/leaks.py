"""Ways in which a table can flatter a score: identifiers, copied rows, and columns that give the target away."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from ngauto.data.rows import Sample
from ngauto.io.schema import Column
from ngauto.utils.arrays import Array, Index

NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|idx|index|key|row|rowid|unnamed: \d+)$|^id[\W_]|^column\d+$)|[a-z]I[dD]$")
COARSE_LEVELS = 256


def identifiers(frame: pd.DataFrame, columns: list[Column]) -> list[str]:
    """Row numbers and per-row labels. They say where a row stood in the file, which new rows will not repeat."""
    if len(frame) < 20:
        return []
    numbers = [column.name for column in columns if column.kind == "number"]
    head = np.sort(frame[numbers].head(200).to_numpy(np.float64), axis=0)
    plausible = ((head == np.round(head)) | np.isnan(head)).all(axis=0) & ((head[1:] > head[:-1]).mean(axis=0) > 0.6)
    found = [name for name, whole in zip(numbers, plausible, strict=True) if whole and _numbers_rows(frame[name])]
    return found + [
        c.name
        for c in columns
        if c.kind == "category" and frame[c.name].nunique() > max(0.95 * frame[c.name].count(), 0.6 * len(frame))
    ]


def _numbers_rows(cells: pd.Series) -> bool:
    distinct = np.unique(cells.dropna().to_numpy())
    if len(distinct) < max(0.95 * cells.count(), 0.6 * len(cells)) or (distinct != np.round(distinct)).any():
        return False
    # Measurements that filled their range this densely would collide, and a quarter of them would repeat.
    counts_up = np.median(np.diff(distinct)) <= 2 or np.ptp(np.diff(distinct)) == 0
    return bool(counts_up or NAMED_AS_ID.search(str(cells.name)))


def fingerprints(frame: pd.DataFrame) -> Array:
    hashes: Array = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return hashes


def repeats_by_nature(x: Array, prints: Array, y: Array, has_text: bool) -> Array:
    """Whether each row's features would recur in fresh data too, as coarse ones do. Other repeats are copies."""
    _, first, kind, counts = np.unique(prints, return_index=True, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts > 1)
    natural = (counts > 20) & (counts > 0.02 * len(prints)) & (np.median(counts) <= 2)  # one common row among rare ones
    # Rows that share their features and not their target were each observed.
    natural[kind[np.abs(y - y[first][kind]) > (0.2 * y.std() if y.dtype.kind == "f" else 0)]] = True
    log_expected = np.full(len(repeated), np.log(len(prints)))  # of chance twins, were the columns independent
    limit = np.log(0.02)
    for column in () if has_text else x.T:
        if not (log_expected > limit).any():
            break
        values, code, frequency = np.unique(column, return_inverse=True, return_counts=True)
        own = code[first[repeated]]
        coarse = len(values) <= COARSE_LEVELS and (len(values) <= 16 or np.nansum(values % 1) == 0)
        # A fine value counts only where other rows show it too.
        seen = frequency[own] - (0 if coarse else counts[repeated])
        log_expected += np.log(np.maximum(seen, 1e-9) / len(prints))
    natural[repeated] |= (log_expected > limit) & (not has_text)
    by_row: Array = natural[kind]
    return by_row


def with_labels(contents: Array, y: Array) -> Array:
    both: Array = contents + pd.util.hash_array(y.astype(np.float64))
    return both


def join_units(*hashes: Array) -> Index:
    """Numbers the sets of rows that share any hash, directly or through other rows. A hash of 0 joins nothing."""
    keys = [np.where(part == 0, -1, pd.factorize(part)[0]) for part in hashes]
    count = len(keys[0])
    rows = np.concatenate([np.flatnonzero(key >= 0) for key in keys])
    hubs = np.concatenate([key[key >= 0] + count * (place + 1) for place, key in enumerate(keys)])
    links = coo_array((np.ones(len(rows), dtype=bool), (rows, hubs)), shape=(count * (len(keys) + 1),) * 2)
    units: Index = pd.factorize(connected_components(links, directed=False)[1][:count])[0]
    return units


def leaky_columns(sample: Sample, classes: bool) -> Index:
    """Columns by which a row's neighbour all but tells its target. The rows must come in random order."""
    if len(sample) < 50:
        return np.empty(0, dtype=np.int64)
    y = sample.y if classes else rankdata(sample.y)

    def disagreement(ordered: Array) -> Array:
        steps = np.diff(ordered, axis=0)
        mean: Array = ((steps != 0) if classes else steps**2).mean(axis=0)
        return mean

    by_chance = disagreement(y)
    by_column = disagreement(y[np.argsort(sample.rows.x, axis=0, kind="stable")])
    return np.flatnonzero(by_column < (0.05 if classes else 0.01) * by_chance)


def beyond(hashes: Array, known: Array) -> Array:
    """Which rows are not among the known ones. A row that is there more often than before is new from then on."""
    cells = pd.Series(hashes)
    new: Array = (
        (cells.groupby(hashes).cumcount() >= cells.map(pd.Series(known).value_counts()).fillna(0)).to_numpy().copy()
    )
    return new
