"""Folds: which rows each fit learns from, and which it is scored on. No test row is among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from ngauto.data.dataset import RESERVE, Dataset
from ngauto.data.holdout import MIN_BLOCKS, Holdout, before_dev, last_share, positions, shared_with
from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.metrics.base import COARSE_BLOCKS
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.utils.arrays import NO_ROWS, Array, Index

Rung = Literal["train", "train_dev", "dev"]
MAX_TRAIN_ROWS_SCORED = 5000
MIN_ROWS_TO_STOP_ON = 12
MIN_GROUPS_TO_RESAMPLE = 8


@dataclass(frozen=True)
class Fold:
    train: Index  # in random order, so that any first part is a fair sample; those scored as the train rung lead
    stop: Index  # training rows too, unless a model sets them aside to find where to stop
    deployment: Index  # those of the above that are like deployment
    slots: Index  # the places in `Split.scored` that this fold's model fills


class Split:
    def __init__(
        self, dataset: Dataset, parts: Holdout, plan: SplitPlan, seed: int, deployment_batches: set[int]
    ) -> None:
        self.dataset, self.parts, self.plan = dataset, parts, plan
        self._seed = (seed, 1 + plan.shuffle)
        self._deployment_reserve = self._reserve(tuple(deployment_batches))
        self._extra = self._reserve(plan.train_batches)
        self._extra = self._extra[before_dev(dataset, parts, self._extra)]
        grown = self._reserve(plan.dev_batches)
        if not plan.pooled:
            grown = grown[~shared_with(dataset, grown, parts.source)]
        self._dev_pool = np.concatenate([parts.dev, grown])
        self._extra = self._extra[~shared_with(dataset, self._extra, self._dev_pool[: 0 if plan.pooled else None])]
        self._folds: dict[bool, list[Fold]] = {}
        train, train_dev, dev = self._draw_folds() if plan.pooled else self._keep_dev()
        self.scored: Index = np.concatenate([train, train_dev, dev])
        middle = len(train) + len(train_dev)
        self.slots: dict[Rung, slice] = {
            "train": slice(0, len(train)),
            "train_dev": slice(len(train), middle),
            "dev": slice(middle, len(self.scored)),
        }

    def folds(self, *, adapted: bool = False) -> list[Fold]:
        return self._folds[adapted and self.parts.two_distributions]

    def rows(self, rung: Rung) -> Index:
        return self.scored[self.slots[rung]]

    def truth(self, rung: Rung) -> Truth:
        return self._truths[rung]

    @cached_property
    def _truths(self) -> dict[Rung, Truth]:
        return {rung: truth_of(self.dataset, self.rows(rung), 2 * (rung == "dev")) for rung in self.slots}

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
        rows = self._everything[np.argsort(positions(self.dataset, self._everything, *self._seed), kind="stable")]
        source = np.concatenate([self.parts.source, rows[self.dataset.origin[rows] >= RESERVE]])
        deployment = (
            np.union1d(np.setdiff1d(rows, source), self._deployment_reserve)
            if self.parts.two_distributions
            else NO_ROWS
        )
        return Fold(*self._set_aside(rows), deployment, NO_ROWS)

    def _draw_folds(self) -> tuple[Index, Index, Index]:
        pool, count = np.concatenate([self.parts.source, self._dev_pool]), self.plan.folds
        place = positions(self.dataset, pool, *self._seed)
        code = np.unique(place, return_inverse=True)[1]
        # Evenly by rows; where a few large groups would leave a fold empty, evenly by group.
        number = ((rankdata(place) - 0.5) / len(place) / self.plan.share).astype(np.int64)
        if len(np.unique(number)) <= min(count, round(1 / self.plan.share) - 1):
            number = code * min(round(1 / self.plan.share), code.max() + 1) // (code.max() + 1)
        extra_place = positions(self.dataset, self._extra, *self._seed) if len(self._extra) else np.empty(0)
        drawn = []
        for fold in np.unique(number)[:count]:
            dev = number == fold
            free = ~shared_with(self.dataset, self._extra, pool[dev])
            rows = np.concatenate([pool[~dev], self._extra[free]])
            # The next fold's dev rows lead, so that the train and dev rungs score the same rows and pair up.
            onward = (np.concatenate([place[~dev], extra_place[free]]) - place[dev].max()) % 1
            train, stop = self._set_aside(rows[np.argsort(onward, kind="stable")])
            most = min(MAX_TRAIN_ROWS_SCORED // count, dev.sum() if count > 1 else len(train))
            drawn.append((train, stop, train[:most], pool[dev]))
        scored = [part[2] for part in drawn] + [part[3] for part in drawn]
        slots = np.split(np.arange(sum(map(len, scored))), np.cumsum([len(rows) for rows in scored])[:-1])
        self._folds[False] = [
            Fold(train, stop, NO_ROWS, np.concatenate([slots[fold], slots[len(drawn) + fold]]))
            for fold, (train, stop, _, _) in enumerate(drawn)
        ]
        return np.concatenate(scored[: len(drawn)]), NO_ROWS, np.concatenate(scored[len(drawn) :])

    def _keep_dev(self) -> tuple[Index, Index, Index]:
        source, dev, train_dev = self.parts.source, self._dev_pool, NO_ROWS
        if self.parts.two_distributions:
            share = min(0.15, max(0.1, 500 / len(source)), 20_000 / len(source))
            held = last_share(positions(self.dataset, source, *self._seed, 1), share)
            source, train_dev = source[~held], source[held]
        rows = np.concatenate([source, self._extra[~shared_with(self.dataset, self._extra, train_dev)]])
        train, stop = self._set_aside(rows[np.argsort(positions(self.dataset, rows, *self._seed), kind="stable")])
        deployment = np.intersect1d(rows, self._deployment_reserve)
        sample = train[~np.isin(train, deployment)][:MAX_TRAIN_ROWS_SCORED]
        first_dev = len(sample) + len(train_dev)
        self._folds[False] = [Fold(train, stop, deployment, np.arange(first_dev + len(dev)))]
        if self.parts.two_distributions:
            self._folds[True] = self._cross_fit(self._folds[False][0], dev, first_dev)
        return sample, train_dev, dev

    def _cross_fit(self, plain: Fold, dev: Index, first_dev: int) -> list[Fold]:
        """Each part of dev is scored by a model that learnt from the other parts: under time, the earlier ones."""
        time, place = self.dataset.time, positions(self.dataset, dev, *self._seed)
        number = ((rankdata(place if time is None else time[dev]) - 0.5) / len(dev) * self.plan.folds).astype(np.int64)
        present, folds = np.unique(number), []
        for turn, fold in enumerate(present):
            scored = number == fold
            usable = ~scored if time is None else time[dev] < time[dev[scored]].min() - self.parts.wait
            train, stop = self._set_aside(dev[usable][np.argsort(place[usable], kind="stable")])
            slots = np.concatenate([np.arange(turn, first_dev, len(present)), first_dev + np.flatnonzero(scored)])
            deployment = np.concatenate([plain.deployment, train, stop])
            folds.append(
                Fold(np.concatenate([plain.train, train]), np.concatenate([plain.stop, stop]), deployment, slots)
            )
        return folds

    def _set_aside(self, rows: Index) -> tuple[Index, Index]:
        """Splits off the rows to stop on: the last whole units, or under time the latest rows."""
        share = min(float(np.interp(len(rows), [500, 5000], [0.15, 0.1])), 20_000 / max(len(rows), 1))
        if share * len(rows) < MIN_ROWS_TO_STOP_ON:
            return rows, NO_ROWS
        _, first, code = np.unique(self.dataset.sample.unit[rows], return_index=True, return_inverse=True)
        stop = last_share(first[code] if self.dataset.time is None else self.dataset.time[rows], share)
        return rows[~stop], rows[stop]

    def _reserve(self, batches: tuple[int, ...]) -> Index:
        rows = np.flatnonzero(np.isin(self.dataset.origin - RESERVE, batches))
        return rows[~shared_with(self.dataset, rows, self.parts.test)] if len(rows) else rows


def truth_of(dataset: Dataset, rows: Index, period: int) -> Truth:
    """Labels with their resampling blocks. `period` keeps the time blocks of different periods apart."""
    group = dataset.group[rows]
    keys: Array = dataset.sample.unit[rows].astype(np.uint64)
    if dataset.time is not None and len(np.unique(group)) >= MIN_GROUPS_TO_RESAMPLE:
        keys = np.where(group == 0, keys, group)
    block = _scattered(keys)
    if dataset.time is not None and len(np.unique(group)) < MIN_GROUPS_TO_RESAMPLE and len(rows):
        stretch = ((rankdata(dataset.time[rows]) - 0.5) / len(rows) * COARSE_BLOCKS).astype(np.int64)
        block = stretch + period * COARSE_BLOCKS
    if len(np.unique(block)) < MIN_BLOCKS:
        block = _scattered(rows.astype(np.uint64))
    return Truth(dataset.sample.y[rows], dataset.sample.weight[rows], block)


def _scattered(keys: Array) -> Index:
    return ((keys * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)).astype(np.int64) % BLOCKS
