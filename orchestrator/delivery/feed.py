"""The feed check: which columns of the rows to be predicted are unlike training's."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ngauto.data.encoder import Encoded
from ngauto.delivery.decoding import in_users_units
from ngauto.delivery.feed_profile import EMPTY, FIRST_CUT, OUTSIDE, FeedProfile
from ngauto.delivery.manifest import Manifest
from ngauto.utils.arrays import Array

FALSE_ALARM_RATE = 0.005  # for a whole batch: half of the 1% that is promised, as the test is approximate
# With enough rows any difference is significant. To be worth an alarm, it must also concern this share of them.
MIN_DIFFERENCE = 0.1
MIN_BROKEN_SHARE = 0.02  # for cells that are empty or out of range, where training had next to none
MAX_CHECKED_CELLS = 200_000  # a sample of this size takes a few milliseconds to check
CHECKED_ROWS = (200, 5000)


@dataclass(frozen=True)
class Alarm:
    column: str
    importance: float | None  # the column's share of the model's permutation importance, if that was measured
    finding: str

    def __str__(self) -> str:
        share = "" if self.importance is None else f" ({self.importance:.0%} of the model's importance)"
        return f"{self.column!r}{share}: {self.finding}"


class FeedCheck:
    """Keeps a uniform random sample of the batches that it is shown, and tests it against the profile."""

    def __init__(self, profile: FeedProfile, manifest: Manifest) -> None:
        self.profile, self.manifest = profile, manifest
        columns = len(profile.cuts)
        self._size = int(np.clip(MAX_CHECKED_CELLS // max(columns, 1), *CHECKED_ROWS))
        self._random = np.random.default_rng(0)
        self._x, self._lots = np.empty((0, columns), dtype=np.float32), np.empty(0)
        self._categories = np.flatnonzero(profile.is_category)
        # An empty cell and a new category are both NaN in `x`. Counts over all rows tell them apart.
        self._blank, self._unseen = np.zeros(len(self._categories)), Counter[str]()

    def add(self, batch: Encoded) -> None:
        """Each row draws a lot, and the rows with the lowest lots so far are kept."""
        x = batch.rows.x
        self._blank += np.isnan(x[:, self._categories]).sum(axis=0)
        self._unseen.update({name: values.total() for name, values in batch.unseen.items()})
        lots = self._random.random(len(x))
        entering = self._lowest(lots)
        x, lots = np.vstack([self._x, x[entering]]), np.append(self._lots, lots[entering])
        kept = self._lowest(lots)
        self._x, self._lots = x[kept], lots[kept]

    def _lowest(self, lots: Array) -> Array:
        return np.arange(len(lots)) if len(lots) <= self._size else np.argpartition(lots, self._size)[: self._size]

    def alarms(self) -> list[Alarm]:
        """One for each column that differs, starting with the one that the model relies on most."""
        if not self._x.size:
            return []
        shares = self._shares()
        differences, importance = self._significant_differences(shares), self.manifest.importance
        sources, found = self.manifest.layout.sources, dict[str, Alarm]()
        largest = differences.max(axis=1)
        for column in np.argsort(-largest, kind="stable")[: np.count_nonzero(largest)]:
            name = sources[column]
            if name not in found:
                finding = self._describe(column, shares[column], differences[column])
                found[name] = Alarm(name, importance.get(name, 0.0) if importance else None, finding)
        return sorted(found.values(), key=lambda alarm: -(alarm.importance or 0))

    def _shares(self) -> Array:
        shares, categories = self.profile.shares(self._x), self._categories
        sources = self.manifest.layout.sources
        unseen = np.array([self._unseen[sources[column]] for column in categories])
        shares[categories, OUTSIDE] = shares[categories, EMPTY] * np.minimum(unseen / np.maximum(self._blank, 1), 1)
        shares[categories, EMPTY] -= shares[categories, OUTSIDE]
        return shares

    def _significant_differences(self, shares: Array) -> Array:
        """How far each share is from the sound ones; 0 unless it differs clearly from every reference."""
        profile = self.profile
        nearest = np.clip(shares, profile.lowest, profile.highest)
        evidence = _log_likelihood_ratio(shares, len(self._x), nearest, profile.rows[:, None, None])
        # By chance the ratio passes t with a probability under exp(-t). Bonferroni's bound covers all conditions.
        significant = evidence > np.log(shares.size / FALSE_ALARM_RATE)
        needed = np.full(nearest.shape, MIN_DIFFERENCE)
        needed[..., :FIRST_CUT][profile.highest[..., :FIRST_CUT] < MIN_BROKEN_SHARE] = MIN_BROKEN_SHARE
        distance = np.abs(shares - nearest)
        differences: Array = np.where(significant & (distance >= needed), distance, 0).min(axis=0)
        return differences

    def _describe(self, column: int, shares: Array, differences: Array) -> str:
        profile, layout = self.profile, self.manifest.layout
        name, usual = layout.sources[column], profile.usual[0, column]

        def against_training(condition: int) -> str:
            return f"in {shares[condition]:.0%} of rows, against {usual[condition]:.0%} in training"

        if differences[EMPTY]:
            return f"empty {against_training(EMPTY)}"
        if name in layout.dates:
            return f"more than ten years from training's dates in {shares[OUTSIDE]:.0%} of rows"
        if profile.is_category[column] and differences[OUTSIDE]:
            return f"a category that training never met in {shares[OUTSIDE]:.0%} of rows"
        condition = int(differences.argmax())
        if profile.is_category[column]:
            category = layout.categories[name][int(profile.cuts[column, condition - FIRST_CUT])]
            return f"{category!r} {against_training(condition)}"

        def shown(value: np.floating) -> str:
            return _number(float(in_users_units(layout, name, np.array(value))))

        derived = layout.names[column].removeprefix(name).strip()
        part = f"{derived} " if derived else ""
        if differences[OUTSIDE]:
            low, median, high = map(shown, profile.seen[column])
            return (
                f"{part}outside training's range of {low} to {high} in {shares[OUTSIDE]:.0%} of rows; "
                f"the median is {shown(np.nanmedian(self._x[:, column]))}, against {median} in training"
            )
        return f"{part}at most {shown(profile.cuts[column, condition - FIRST_CUT])} {against_training(condition)}"


def _log_likelihood_ratio(share: Array, rows: int, other_share: Array, other_rows: Array) -> Array:
    """For two samples having shares of their own, against one in common: half the statistic of a G-test."""
    pooled = (rows * share + other_rows * other_share) / (rows + other_rows)
    ratio: Array = (rows + other_rows) * _entropy(pooled) - rows * _entropy(share) - other_rows * _entropy(other_share)
    return ratio


def _entropy(share: Array) -> Array:
    share = share.clip(1e-15, 1 - 1e-15)
    entropy: Array = -share * np.log(share) - (1 - share) * np.log1p(-share)
    return entropy


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
