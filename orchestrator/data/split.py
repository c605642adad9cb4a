"""Cross-validation folds: which rows each fit learns from, and which it is scored on. No test row is among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ngauto.data.blocks import equal_parts, resampling_blocks
from ngauto.data.dataset import DEV, RESERVE, Dataset
from ngauto.data.holdout import Holdout, before_dev, last_share, positions, shared_with
from ngauto.data.leaks import ranks
from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.metrics.estimate import Truth
from ngauto.utils.arrays import NO_ROWS, Array, Index

Rung = Literal["train", "train_dev", "dev"]
DEV_PERIOD = 2  # of time blocks; the training period is 0
# Where train cannot be scored on the dev rows, it takes this many for a heavy tail to show in both.
UNPAIRED_TRAIN_ROWS = 20_000
# Train-dev and the early-stopping rows each take 15% of a small table and 10% of a large one, up to a limit.
SMALL_SHARE, LARGE_SHARE, MAX_ROWS_SET_ASIDE = 0.15, 0.1, 20_000
SMALL_TABLE, LARGE_TABLE = 500, 5_000
MIN_TRAIN_DEV_ROWS = 500  # as far as SMALL_SHARE allows
MIN_ROWS_TO_STOP_ON = 12


@dataclass(frozen=True)
class Fold:
    train: Index  # in random order, so that any first part is a fair sample; those scored as the train rung lead
    stop: Index  # training rows too, unless a model sets them aside for early stopping
    deployment: Index  # those of the above that are like deployment
    slots: Index  # the positions in `Split.scored` that this fold's model fills


class _Drawn(NamedTuple):
    train: Index
    stop: Index
    train_scored: Index
    dev: Index


class Split:
    """`scored` lists the rows whose predictions are stored: the train rung's, then train-dev's, then dev's."""

    def __init__(
        self, dataset: Dataset, parts: Holdout, plan: SplitPlan, seed: int, deployment_batches: set[int]
    ) -> None:
        self.dataset, self.parts, self.plan = dataset, parts, plan
        self._seed = (seed, 1 + plan.shuffle)
        self._deployment_reserve = self._reserve(tuple(deployment_batches))
        grown = self._reserve(plan.dev_batches)
        if not plan.pooled:
            grown = grown[~shared_with(dataset, grown, parts.source)]
        self._dev_pool = np.concatenate([parts.dev, grown])
        extra = self._reserve(plan.train_batches)
        extra = extra[before_dev(dataset, parts, extra)]
        self._extra = extra if plan.pooled else extra[~shared_with(dataset, extra, self._dev_pool)]
        self._folds: dict[bool, list[Fold]] = {}
        train, train_dev, dev = self._draw_folds() if plan.pooled else self._keep_dev()
        self.scored: Index = np.concatenate([train, train_dev, dev])
        first_dev = len(train) + len(train_dev)
        self.slots: dict[Rung, slice] = {
            "train": slice(0, len(train)),
            "train_dev": slice(len(train), first_dev),
            "dev": slice(first_dev, len(self.scored)),
        }

    def folds(self, *, adapted: bool = False) -> list[Fold]:
        """An `adapted` model also trains on dev rows, so it is cross-fitted."""
        return self._folds[adapted and self.parts.two_distributions]

    def rows(self, rung: Rung) -> Index:
        return self.scored[self.slots[rung]]

    def truth(self, rung: Rung) -> Truth:
        return self._truths[rung]

    @cached_property
    def _truths(self) -> dict[Rung, Truth]:
        return {
            rung: truth_of(self.dataset, self.rows(rung), DEV_PERIOD if rung == "dev" else 0) for rung in self.slots
        }

    @cached_property
    def sizes(self) -> SplitSizes:
        first = self.folds()[0]
        return SplitSizes(
            train=len(first.train) + len(first.stop),
            train_dev=len(self.rows("train_dev")),
            dev=len(self.rows("dev")),
            test=len(self.parts.test),
            pool=len(self._dev_pool) + (0 if self.parts.two_distributions else len(self.parts.source)),
            everything=len(self._everything),
        )

    @cached_property
    def _everything(self) -> Index:
        parts = self.parts
        reserve = self._reserve(self.plan.train_batches + self.plan.dev_batches)
        late = np.setdiff1d(np.flatnonzero(self.dataset.origin >= RESERVE), reserve)
        late = late[~before_dev(self.dataset, parts, late)]  # no trial could use these, but the delivered model can
        reserve = np.concatenate([reserve, late])
        if self.dataset.time is not None and not parts.test_is_carved:
            reserve = reserve[self.dataset.time[reserve] < self.dataset.time[parts.test].min()]
        carved = parts.test if parts.test_is_carved else NO_ROWS
        return np.concatenate([parts.source, parts.dev, parts.spare, carved, reserve])

    @cached_property
    def final_fold(self) -> Fold:
        """All rows but the user's own test file, for the delivered model."""
        return self._fold_of(self._everything)

    @cached_property
    def final_fold_without_test(self) -> Fold:
        """For a model that is made as the delivered one is, but may be scored on the test rows."""
        rows, test, time = self._everything, self.parts.test, self.dataset.time
        if not self.parts.test_is_carved or not len(test):
            return self.final_fold
        rows = rows[~np.isin(rows, test)]
        rows = rows[~shared_with(self.dataset, rows, test)]
        if time is not None:
            is_early = (time[rows] < time[test].min()) & (time[rows] <= time[test].min() - self.parts.wait)
            # In a format 1 run, data.train may overlap data.dev in time, and the search trained on all of it.
            rows = rows[is_early | np.isin(rows, self.parts.source)]
        return self._fold_of(rows)

    def _fold_of(self, rows: Index) -> Fold:
        rows, deployment = self._shuffled(rows), NO_ROWS
        if self.parts.two_distributions:
            origin = self.dataset.origin
            if (origin == DEV).any():  # the user's file says which rows are like deployment
                is_source = origin[rows] != DEV
            else:
                is_source = np.isin(rows, self.parts.source) | (origin[rows] >= RESERVE)
            deployment = np.union1d(rows[~is_source], np.intersect1d(rows, self._deployment_reserve))
        return Fold(*self._set_aside(rows), deployment, NO_ROWS)

    def _draw_folds(self) -> tuple[Index, Index, Index]:
        """K-fold cross-validation, of which only the first `plan.folds` folds may be fitted."""
        pool = np.concatenate([self.parts.source, self._dev_pool])
        position = positions(self.dataset, pool, *self._seed)
        number = self._fold_numbers(position) if self.dataset.fold is None else self.dataset.fold[pool]
        fitted = np.unique(number[number >= 0])[: self.plan.folds]
        extra_position = positions(self.dataset, self._extra, *self._seed) if len(self._extra) else np.empty(0)
        drawn = []
        for fold, following in zip(fitted, np.roll(fitted, -1), strict=True):
            is_dev = number == fold
            # Our own folds keep units whole. The user's may not, and then a dev row's copies are not trained on.
            is_train = ~np.isin(self.dataset.sample.unit[pool], self.dataset.sample.unit[pool[is_dev]])
            is_free = ~shared_with(self.dataset, self._extra, pool[is_dev])
            rows = np.concatenate([pool[is_train], self._extra[is_free]])
            order = (np.concatenate([position[is_train], extra_position[is_free]]) - position[is_dev].max()) % 1
            # The following fold's dev rows lead, so that the train and dev rungs score the same rows and pair up.
            is_paired = self.plan.train_rows_scored is None and len(fitted) > 1
            paired = pool[number == following] if is_paired else NO_ROWS
            order[np.isin(rows, paired)] -= 1
            train, stop = self._set_aside(rows[np.argsort(order, kind="stable")])
            count = np.isin(train, paired).sum() or self._unpaired_train_rows(int(is_dev.sum()), self.plan.folds)
            drawn.append(_Drawn(train, stop, train[:count], pool[is_dev]))
        scored = [part.train_scored for part in drawn] + [part.dev for part in drawn]
        slots = np.split(np.arange(sum(map(len, scored))), np.cumsum([len(rows) for rows in scored])[:-1])
        self._folds[False] = [
            Fold(part.train, part.stop, NO_ROWS, np.concatenate([slots[fold], slots[len(drawn) + fold]]))
            for fold, part in enumerate(drawn)
        ]
        return np.concatenate(scored[: len(drawn)]), NO_ROWS, np.concatenate(scored[len(drawn) :])

    def _fold_numbers(self, position: Array) -> Index:
        """Evenly by rows; where a few large groups would leave a fold empty, evenly by group."""
        number: Index = ((ranks(position) - 0.5) / len(position) / self.plan.share).astype(np.int64)
        folds = round(1 / self.plan.share)
        if len(np.unique(number)) <= min(self.plan.folds, folds - 1):
            units, unit = np.unique(position, return_inverse=True)
            number = unit * min(folds, len(units)) // len(units)
        return number

    def _unpaired_train_rows(self, dev_rows: int, folds: int = 1) -> int:
        """How many of one fold's training rows are scored as the train rung."""
        total = self.plan.train_rows_scored or max(UNPAIRED_TRAIN_ROWS, dev_rows)
        return total if folds == 1 else min(total // folds, dev_rows)

    def _keep_dev(self) -> tuple[Index, Index, Index]:
        """One fit, scored on a dev set that is given: the user's file, or the latest period."""
        source, dev, train_dev = self.parts.source, self._dev_pool, NO_ROWS
        if self.parts.two_distributions:
            share = min(
                SMALL_SHARE, max(LARGE_SHARE, MIN_TRAIN_DEV_ROWS / len(source)), MAX_ROWS_SET_ASIDE / len(source)
            )
            held = last_share(positions(self.dataset, source, *self._seed, 1), share)
            source, train_dev = source[~held], source[held]
        rows = np.concatenate([source, self._extra[~shared_with(self.dataset, self._extra, train_dev)]])
        train, stop = self._set_aside(self._shuffled(rows))
        deployment = np.intersect1d(rows, self._deployment_reserve)
        train_scored = train[~np.isin(train, deployment)][: self._unpaired_train_rows(len(dev))]
        first_dev = len(train_scored) + len(train_dev)
        self._folds[False] = [Fold(train, stop, deployment, np.arange(first_dev + len(dev)))]
        if self.parts.two_distributions:
            self._folds[True] = self._cross_fit(self._folds[False][0], dev, first_dev)
        return train_scored, train_dev, dev

    def _cross_fit(self, plain: Fold, dev: Index, first_dev: int) -> list[Fold]:
        """Each part of dev is scored by a model that learnt from the other parts: under time, the earlier ones."""
        time, position = self.dataset.time, positions(self.dataset, dev, *self._seed)
        number = equal_parts(position if time is None else time[dev], self.plan.folds)
        present, folds = np.unique(number), []
        for turn, fold in enumerate(present):
            scored = number == fold
            usable = ~scored if time is None else time[dev] < time[dev[scored]].min() - self.parts.wait
            train, stop = self._set_aside(dev[usable][np.argsort(position[usable], kind="stable")])
            # The folds take turns at the train and train-dev rows, which are in random order or all held out.
            slots = np.concatenate([np.arange(turn, first_dev, len(present)), first_dev + np.flatnonzero(scored)])
            deployment = np.concatenate([plain.deployment, train, stop])
            folds.append(
                Fold(np.concatenate([plain.train, train]), np.concatenate([plain.stop, stop]), deployment, slots)
            )
        return folds

    def _shuffled(self, rows: Index) -> Index:
        return rows[np.argsort(positions(self.dataset, rows, *self._seed), kind="stable")]

    def _set_aside(self, rows: Index) -> tuple[Index, Index]:
        """Splits off the early-stopping rows: the last whole units, or under time the latest rows."""
        share = float(np.interp(len(rows), [SMALL_TABLE, LARGE_TABLE], [SMALL_SHARE, LARGE_SHARE]))
        share = min(share, MAX_ROWS_SET_ASIDE / max(len(rows), 1))
        if share * len(rows) < MIN_ROWS_TO_STOP_ON:
            return rows, NO_ROWS
        _, first, unit = np.unique(self.dataset.sample.unit[rows], return_index=True, return_inverse=True)
        stop = last_share(first[unit] if self.dataset.time is None else self.dataset.time[rows], share)
        return rows[~stop], rows[stop]

    def _reserve(self, batches: tuple[int, ...]) -> Index:
        rows = np.flatnonzero(np.isin(self.dataset.origin - RESERVE, batches))
        return rows[~shared_with(self.dataset, rows, self.parts.test)] if len(rows) else rows


def truth_of(dataset: Dataset, rows: Index, period: int) -> Truth:
    """Labels with their weights and bootstrap blocks. `period` keeps the time blocks of different periods apart."""
    sample, time = dataset.sample, None if dataset.time is None else dataset.time[rows]
    block = resampling_blocks(sample.unit[rows], dataset.group[rows], time, period, rows)
    return Truth(sample.y[rows], sample.weight[rows], block, dataset.cells(rows) if dataset.has_all_columns else None)
