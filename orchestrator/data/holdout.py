"""The split that never changes during a run: which rows are sealed as test, and which stand for deployment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data.dataset import DEV, TEST, TRAIN, Dataset
from ngauto.data.leaks import beyond, with_labels
from ngauto.errors import InputError
from ngauto.utils.arrays import NO_ROWS, Array, Index

HELD_SHARE = 0.15  # of the rows, for test and again for dev
MAX_HELD_ROWS = 50_000  # more would narrow no interval that matters
MIN_BLOCKS = 4  # that a bootstrap interval can be drawn from
MIN_UNITS_TO_TRAIN_ON = 3
MIN_UNITS_PER_CLASS = 4  # on average, for a stratified split
MIN_FOLDS_TO_SEAL_ONE = 3  # of the user's own, so that two are left for cross-validation


@dataclass(frozen=True)
class Holdout:
    source: Index  # the training distribution
    dev: Index  # empty where dev is drawn from the source rows
    test: Index
    spare: Index  # for the delivered model to train on, but for no choice or score
    two_distributions: bool
    test_is_carved: bool  # out of the training or dev rows, and not the user's own file
    wait: float
    notes: tuple[str, ...]
    user_folds: int = 0  # how many folds the user's fold column makes of the source rows


def positions(dataset: Dataset, rows: Index, *seed: int) -> Array:
    """A random position from 0 to 1 for each row. A unit has one position, and each class is spread evenly.

    So any range of positions is a stratified group split.
    """
    random = np.random.default_rng(seed)
    unit = pd.factorize(dataset.sample.unit[rows])[0]
    sizes = np.bincount(unit)
    stratum = np.zeros(len(sizes), dtype=np.int64)
    if dataset.target.classes and len(sizes) >= MIN_UNITS_PER_CLASS * len(dataset.target.classes):
        np.maximum.at(stratum, unit, dataset.sample.y[rows])
    order = np.lexsort((random.random(len(sizes)), stratum))
    totals = np.bincount(stratum, sizes)
    rows_before = sizes[order].cumsum() - sizes[order] - (totals.cumsum() - totals)[stratum[order]]
    # Near the middle of the unit's own range. The jitter keeps units of different classes from tying.
    middle = sizes[order] * random.uniform(0.4, 0.6, len(sizes))
    position = np.empty(len(sizes))
    position[order] = (rows_before + middle) / totals[stratum[order]]
    by_row: Array = position[unit]
    return by_row


def last_share(order: Array, share: float) -> Array:
    """Marks about this share of the rows, from the end. Ties stay together, and neither side is left empty."""
    distinct, counts = np.unique(order, return_counts=True)
    if share == 0 or len(distinct) < 2:
        return np.zeros(len(order), dtype=bool)
    from_here = len(order) - counts.cumsum()[:-1]
    marked: Array = order >= distinct[1:][np.abs(from_here - share * len(order)).argmin()]
    return marked


def hold_out(
    dataset: Dataset, data: DataConfig, seed: int, chosen_by: Array | None = None, *, format_1: bool = False
) -> Holdout:
    """`chosen_by` has the hashes (`with_labels`) of rows that guided an earlier run. None of them is scored as test.

    The stored trials of a `format_1` run learnt from all of data.train, even where it overlaps data.dev in time.
    """
    source, dev, test = (dataset.rows_from(origin) for origin in (TRAIN, DEV, TEST))
    notes: list[str] = []
    is_used = _used_before(dataset, chosen_by)
    dev, spare = _apart(dataset, dev, source, "data.dev", notes)
    trained_on = np.concatenate([source, dev, spare, np.flatnonzero(is_used)])
    test = _apart(dataset, test, trained_on, "data.test", notes)[0]
    usual = min(HELD_SHARE, MAX_HELD_ROWS / len(source))
    _, dev_share, test_share = data.split or (0, usual, usual)
    if data.test is not None:
        test_share = 0

    if data.dev is not None:
        dev, early = (dev, NO_ROWS) if format_1 else _after_most_of_train(dataset, dev, source, notes)
        dev, carved, waiting = _split_off(dataset, dev, test_share / (dev_share + test_share), data, seed, is_used)
        source, late = (source, NO_ROWS) if format_1 and not data.wait else _before(dataset, source, dev, data, notes)
        spare = np.concatenate([spare, early])
    else:
        if test_share and _seals_a_user_fold(dataset, data):
            source, carved, waiting = _last_user_fold(dataset, source, is_used, notes)
        else:
            source, carved, waiting = _split_off(dataset, source, test_share, data, seed, is_used)
        late = NO_ROWS
        if dataset.time is not None:
            source, dev, late = _split_off(dataset, source, dev_share / (1 - test_share), data, seed, None)
    test = np.concatenate([test, carved])

    needs_dev = data.dev is not None or dataset.time is not None
    if len(pd.unique(dataset.sample.unit[source])) < MIN_UNITS_TO_TRAIN_ON or (needs_dev and len(dev) < 2):
        keys = [f"data.{key}" for key in ("train", "dev", "group", "time", "wait") if getattr(data, key) is not None]
        raise InputError(f"There are too few distinct rows, groups or dates to split. Check {', '.join(keys)}.")
    if test_share and not len(test):
        what = "rows that the earlier run did not use" if is_used.any() else "distinct groups or dates"
        notes.append(f"There are too few {what} to seal any as test, so there will be no test score.")
    periods = dataset.sample.unit if dataset.time is None else dataset.time
    chosen_on = dev if len(dev) else source
    if (count := len(pd.unique(periods[chosen_on]))) < min(MIN_BLOCKS, len(chosen_on)):
        what = "groups" if dataset.time is None else "dates"
        notes.append(f"Dev spans too few {what} ({count}) to show how others vary: intervals are for rows of these.")
    return Holdout(
        source,
        dev,
        test,
        spare=np.concatenate([spare, waiting, late]),
        two_distributions=needs_dev and not data.same_distribution,
        test_is_carved=data.test is None,
        wait=data.wait or 0.0,
        notes=tuple(notes),
        user_folds=0 if dataset.fold is None else len(np.setdiff1d(dataset.fold[source], [-1])),
    )


def _used_before(dataset: Dataset, chosen_by: Array | None) -> Array:
    """Marks the rows that an earlier run chose by, with their copies and groups."""
    if chosen_by is None:
        return np.zeros(len(dataset.sample), dtype=bool)
    is_used = np.isin(with_labels(dataset.contents, dataset.sample.y), chosen_by)
    # Coarse rows recur by nature, so a fresh row may look like an old one: only as many count as there were.
    is_coarse = is_used & (dataset.prints == 0)
    is_used[is_coarse] = ~beyond(with_labels(dataset.contents, dataset.sample.y)[is_coarse], chosen_by)
    return np.isin(dataset.sample.unit, dataset.sample.unit[is_used])


def _split_off(
    dataset: Dataset, rows: Index, share: float, data: DataConfig, seed: int, is_used: Array | None
) -> tuple[Index, Index, Index]:
    """The rows that stay; a share of them, at random or the latest, none of which `is_used`; and those in the wait."""
    order = positions(dataset, rows, seed) if dataset.time is None else dataset.time[rows]
    if is_used is None or not is_used[rows].any():
        held = last_share(order, share)
    elif dataset.time is None:
        held = last_share(np.where(is_used[rows], order - 1, order), share) & ~is_used[rows]
    else:
        held = last_share(order, share) & (order > order[is_used[rows]].max())
    waiting = np.zeros(len(rows), dtype=bool)
    if data.wait and held.any():
        waiting = ~held & (order > order[held].min() - data.wait)
    return rows[~held & ~waiting], rows[held], rows[waiting]


def _after_most_of_train(dataset: Dataset, dev: Index, source: Index, notes: list[str]) -> tuple[Index, Index]:
    """The rows of data.dev that leave at least half of data.train before them, and the earlier ones."""
    if dataset.time is None:
        return dev, NO_ROWS
    early = dataset.time[dev] < np.median(dataset.time[source])
    if early.all():
        raise InputError(
            "data.dev is earlier than most of data.train, but under data.time later rows validate earlier ones. "
            "Give later rows as data.dev, or remove data.time."
        )
    if early.any():
        notes.append(f"{early.sum():,} rows of data.dev are earlier than most of data.train, and are not scored.")
    return dev[~early], dev[early]


def _before(dataset: Dataset, source: Index, dev: Index, data: DataConfig, notes: list[str]) -> tuple[Index, Index]:
    """The source rows that precede the user's dev file by `data.wait`, and the others."""
    if dataset.time is None or not len(dev):
        return source, NO_ROWS
    start = dataset.time[dev].min()
    if overlap := int((dataset.time[source] > start).sum()):
        notes.append(f"{overlap:,} rows of data.train are later than the start of dev, and wait for the final fit.")
    late = dataset.time[source] > start - (data.wait or 0)
    return source[~late], source[late]


def _seals_a_user_fold(dataset: Dataset, data: DataConfig) -> bool:
    """The user's folds may keep rows apart for a reason that they have not named, and a random test set would not."""
    return dataset.fold is not None and data.group is None and dataset.fold.max() + 1 >= MIN_FOLDS_TO_SEAL_ONE


def _last_user_fold(dataset: Dataset, rows: Index, is_used: Array, notes: list[str]) -> tuple[Index, Index, Index]:
    """The rows of the other folds, those of the last that can be scored as test, and the rest of it."""
    assert dataset.fold is not None
    is_last = dataset.fold[rows] == dataset.fold.max()
    others, last = rows[~is_last], rows[is_last]
    is_unfit = shared_with(dataset, last, others) | is_used[last]
    notes.append("The last fold of data.folds is sealed as test. Give data.test or data.group to validate on it too.")
    return others, last[~is_unfit], last[is_unfit]


def before_dev(dataset: Dataset, parts: Holdout, rows: Index) -> Array:
    """Which rows a model may learn from and still be scored on dev."""
    if dataset.time is None or not len(parts.dev):
        return np.ones(len(rows), dtype=bool)
    early: Array = dataset.time[rows] < dataset.time[parts.dev].min() - parts.wait
    return early


def shared_with(dataset: Dataset, rows: Index, others: Index) -> Array:
    """Which rows have a copy among the others or, unless time makes the splits, a group in common with them."""
    marks = [(dataset.prints, dataset.contents), *((hashes, hashes) for hashes in dataset.pictures)]
    marks += [(dataset.group, dataset.group)] if dataset.time is None else []
    shared = np.zeros(len(rows), dtype=bool)
    for own, theirs in marks if len(rows) else ():
        shared |= (own[rows] != 0) & pd.Index(own[rows]).isin(theirs[others])
    return shared


def _apart(dataset: Dataset, rows: Index, earlier: Index, key: str, notes: list[str]) -> tuple[Index, Index]:
    """The rows of a user's dev or test file that can be scored, and those that leak from the earlier rows."""
    if not len(rows):
        return rows, NO_ROWS
    shared = shared_with(dataset, rows, earlier)
    what = "a copy or a data.group" if dataset.group.any() and dataset.time is None else "a copy"
    if shared.all():
        raise InputError(f"Every row of {key} has {what} among the rows that are trained on, so none can be scored.")
    if shared.any():
        notes.append(f"{shared.sum():,} rows of {key} have {what} among the rows trained on, and are not scored.")
    return rows[~shared], rows[shared]
