"""The one cut that never changes during a run: which rows are sealed as test, and which stand for deployment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data.dataset import DEV, TEST, TRAIN, Dataset
from ngauto.errors import InputError
from ngauto.utils.arrays import NO_ROWS, Array, Index

HELD_SHARE = 0.15
MIN_BLOCKS = 4  # that an interval can be drawn from
MAX_HELD_ROWS = 50_000


@dataclass(frozen=True)
class Holdout:
    source: Index  # the training distribution
    dev: Index  # empty where dev is drawn from the source rows
    test: Index
    spare: Index  # fit for the delivered model, but for no choice or score
    two_distributions: bool
    test_is_carved: bool
    wait: float
    notes: tuple[str, ...]


def positions(dataset: Dataset, rows: Index, *seed: int) -> Array:
    """A random place from 0 to 1 for each row. A unit has one place, and each class is spread evenly."""
    random = np.random.default_rng(seed)
    code = pd.factorize(dataset.sample.unit[rows])[0]
    sizes = np.bincount(code)
    stratum = np.zeros(len(sizes), dtype=np.int64)
    if dataset.target.classes and len(sizes) >= 4 * len(dataset.target.classes):
        np.maximum.at(stratum, code, dataset.sample.y[rows])
    order = np.lexsort((random.random(len(sizes)), stratum))
    totals = np.bincount(stratum, sizes)
    before = sizes[order].cumsum() - sizes[order] - (totals.cumsum() - totals)[stratum[order]]
    place = np.empty(len(sizes))
    place[order] = (before + sizes[order] * random.uniform(0.4, 0.6, len(sizes))) / totals[stratum[order]]
    by_row: Array = place[code]
    return by_row


def last_share(order: Array, share: float) -> Array:
    """Marks about this share of the rows, from the end. Ties stay together, and neither side is left empty."""
    distinct, counts = np.unique(order, return_counts=True)
    if share == 0 or len(distinct) < 2:
        return np.zeros(len(order), dtype=bool)
    from_here = len(order) - counts.cumsum()[:-1]
    marked: Array = order >= distinct[1:][np.abs(from_here - share * len(order)).argmin()]
    return marked


def hold_out(dataset: Dataset, data: DataConfig, seed: int) -> Holdout:
    source, dev, test = (dataset.rows_from(origin) for origin in (TRAIN, DEV, TEST))
    notes: list[str] = []
    dev, spare = _apart(dataset, dev, source, "data.dev", notes)
    test = _apart(dataset, test, np.concatenate([source, dev, spare]), "data.test", notes)[0]
    usual = min(HELD_SHARE, MAX_HELD_ROWS / len(source))
    _, dev_share, test_share = data.split or (0, usual, usual)
    if data.test is not None:
        test_share = 0

    def split_off(rows: Index, share: float) -> tuple[Index, Index]:
        nonlocal spare
        later = last_share(positions(dataset, rows, seed) if dataset.time is None else dataset.time[rows], share)
        waiting = np.zeros(len(rows), dtype=bool)
        if dataset.time is not None and data.wait and later.any():
            waiting = ~later & (dataset.time[rows] > dataset.time[rows[later]].min() - data.wait)
        spare = np.concatenate([spare, rows[waiting]])
        return rows[~later & ~waiting], rows[later]

    if data.dev is not None:
        dev, carved = split_off(dev, test_share / (dev_share + test_share))
        if dataset.time is not None and len(dev):
            late = dataset.time[source] > dataset.time[dev].min() - (data.wait or 0)
            if data.wait:
                source, spare = source[~late], np.concatenate([spare, source[late]])
            elif late.any():
                notes.append(f"{late.sum():,} rows of data.train are later than the start of data.dev.")
    else:
        source, carved = split_off(source, test_share)
        if dataset.time is not None:
            source, dev = split_off(source, dev_share / (1 - test_share))
    needs_dev = data.dev is not None or dataset.time is not None
    if len(pd.unique(dataset.sample.unit[source])) < 3 or (needs_dev and len(dev) < 2):
        keys = [f"data.{key}" for key in ("train", "dev", "group", "time", "wait") if getattr(data, key) is not None]
        raise InputError(f"There are too few distinct rows, groups or dates to split. Check {', '.join(keys)}.")
    two_distributions = needs_dev and not data.same_distribution
    test = np.concatenate([test, carved])
    if test_share and not len(test):
        notes.append("There are too few distinct groups or dates to seal any as test, so there will be no test score.")
    periods = dataset.sample.unit if dataset.time is None else dataset.time
    if any(0 < len(pd.unique(periods[rows])) < min(MIN_BLOCKS, len(rows)) for rows in (dev, test)):
        notes.append(
            "Dev or test spans very few groups or dates. Its intervals take rows as independent, and may be narrow."
        )
    return Holdout(source, dev, test, spare, two_distributions, data.test is None, data.wait or 0.0, tuple(notes))


def before_dev(dataset: Dataset, parts: Holdout, rows: Index) -> Array:
    """Which rows a model may learn from and still be scored on dev."""
    if dataset.time is None or not len(parts.dev):
        return np.ones(len(rows), dtype=bool)
    early: Array = dataset.time[rows] < dataset.time[parts.dev].min() - parts.wait
    return early


def shared_with(dataset: Dataset, rows: Index, others: Index) -> Array:
    """Which rows have a copy among the others or, unless time makes the splits, a group in common with them."""
    shared = np.zeros(len(rows), dtype=bool)
    if len(rows):
        shared |= (dataset.prints[rows] != 0) & pd.Index(dataset.prints[rows]).isin(dataset.contents[others])
        if dataset.time is None:
            shared |= (dataset.group[rows] != 0) & pd.Index(dataset.group[rows]).isin(dataset.group[others])
    return shared


def _apart(dataset: Dataset, rows: Index, earlier: Index, key: str, notes: list[str]) -> tuple[Index, Index]:
    if not len(rows):
        return rows, NO_ROWS
    shared = shared_with(dataset, rows, earlier)
    what = "a copy or a data.group" if dataset.group.any() and dataset.time is None else "a copy"
    if shared.all():
        raise InputError(f"Every row of {key} has {what} among the rows that are trained on, so none can be scored.")
    if shared.any():
        notes.append(f"{shared.sum():,} rows of {key} have {what} among the rows trained on, and are not scored.")
    return rows[~shared], rows[shared]
