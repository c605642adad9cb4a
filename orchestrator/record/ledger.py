"""The ledger: the run's gain as a table of remedies by gaps, which adds up.

A round is too small a unit to show a gain, so the rounds of each remedy are pooled.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ngauto.diagnosis.findings import ZERO, Interval
from ngauto.diagnosis.gaps import GapName
from ngauto.diagnosis.progress import gain_by_gap
from ngauto.record.events import Round, TestScore
from ngauto.record.history import History
from ngauto.utils.frozen import Frozen

# The two lines that are no remedies.
NEW_SPLITS = "new_splits"  # the move in dev loss that came only from measuring on other rows
REFIT = "refit"  # the final fit on all rows, which only the test rows can judge

BLEND = "blend"
BLENDS_OWN_SHARE = 0.5  # of its gain: it takes both the members and the blending, so neither side has a better claim
NO_GAIN: dict[GapName, float] = {"bias": 0.0, "variance": 0.0, "mismatch": 0.0}


class LedgerLine(Frozen):
    """Gains are in the metric's units, and positive where the model got better."""

    remedy: str
    credited: bool  # its gain is shown to be real
    gain: Interval  # on dev
    by_gap: dict[GapName, float]  # these add up to the gain
    test_gain: Interval | None  # on the sealed test rows, which no selection has flattered
    rounds: int
    trials: int
    seconds: float


@dataclass(frozen=True)
class _Entry:
    """One round's part in a line."""

    gain: Interval
    optimism: float  # how much of that gain is expected to come from picking the best of many
    by_gap: dict[GapName, float]


def contributions(history: History) -> Iterator[tuple[Round, list[tuple[Round, float]]]]:
    """Each accepted round, with the rounds that earned its gain and the share of each.

    A model that joins the champion earns for the round that first fitted it, even if that round was rejected.
    """
    made_by: dict[str, Round] = {}
    members = {recipe.key for recipe in history.start.champion.recipes}
    for past in history.rounds:
        for recipe in history.tried_in(past):
            made_by.setdefault(recipe.key, past)
        if not past.accepted:
            continue
        joined = [member for member in past.champion.members if member.recipe.key not in members]
        members = {recipe.key for recipe in past.champion.recipes}
        total = sum(member.weight for member in joined)
        own = 1.0 if not total or past.remeasured else BLENDS_OWN_SHARE if past.remedy == BLEND else 0.0
        makers = [(made_by.get(it.recipe.key, past), (1 - own) * it.weight / total) for it in joined if total]
        yield past, [(maker, share) for maker, share in [(past, own), *makers] if share]


def ledger(history: History, sign: int) -> list[LedgerLine]:
    """A line for each remedy that ran, in the order that they first did. `sign` is -1 where higher is better."""
    entries: dict[str, list[_Entry]] = defaultdict(list, {past.remedy: [] for past in history.rounds})
    for past, makers in contributions(history):
        gain = past.gain or ZERO
        by_gap = gain_by_gap(past.before.errors, past.after.errors, history.diagnosis.reference, sign)
        if past.remeasured:  # the rungs moved with the split; what the round itself gained is a better choice of model
            moved = Interval(value=past.remeasured, low=past.remeasured, high=past.remeasured)
            entries[NEW_SPLITS].append(_Entry(moved, 0.0, by_gap | {"variance": by_gap["variance"] - gain.value}))
            by_gap = NO_GAIN | {"variance": gain.value}
        optimism = max(gain.value - (past.expected_gain or 0.0), 0.0)
        for maker, share in makers:
            parts = {name: share * part for name, part in by_gap.items()}
            entries[maker.remedy].append(_Entry(gain.times(share), share * optimism, parts))
    test = history.finished.test if history.finished else None
    names = dict.fromkeys([*entries, *(test.gains if test else ())])
    return [
        _line(name, entries[name], [past for past in history.rounds if past.remedy == name], test) for name in names
    ]


def _line(name: str, entries: Sequence[_Entry], rounds: Sequence[Round], test: TestScore | None) -> LedgerLine:
    gain = _pooled(entries)
    test_gain = test.gains.get(name, ZERO) if test and test.gains else None
    by_gap = {gap: sum(entry.by_gap[gap] for entry in entries) for gap in NO_GAIN}
    by_gap["variance"] = gain.value - by_gap["bias"] - by_gap["mismatch"]  # so that rounding leaves no remainder
    optimism = sum(entry.optimism for entry in entries)
    learnt_something = test is None or test.beats_constant or test.gain.low > 0
    return LedgerLine(
        remedy=name,
        credited=name != NEW_SPLITS and learnt_something and _is_shown(gain, optimism, test_gain),
        gain=gain,
        by_gap=by_gap,
        test_gain=test_gain,
        rounds=len(rounds),
        trials=sum(past.trials for past in rounds),
        seconds=round(sum(past.seconds for past in rounds), 2),
    )


def _pooled(entries: Sequence[_Entry]) -> Interval:
    """Noise adds in quadrature. Optimism adds up in full, so many lucky rounds cannot pass for a gain."""
    value = sum(entry.gain.value for entry in entries)
    above = math.hypot(*(entry.gain.high - entry.gain.value for entry in entries))
    below = math.hypot(*(entry.gain.value - entry.gain.low for entry in entries))
    if len(entries) > 1:
        below = max(below, above + sum(entry.optimism for entry in entries))
    return Interval(value=value, low=value - below, high=value + above)


def _is_shown(dev: Interval, optimism: float, test: Interval | None) -> bool:
    """By dev alone unless the test rows contradict it, or by the two together: their rows are independent."""
    if test is None or test.high == test.low:
        return dev.low > 0
    if dev.high == dev.low:
        return test.low > 0
    dev_width, test_width = (dev.high - dev.low) / 2, (test.high - test.low) / 2
    precision = dev_width**-2 + test_width**-2
    together = ((dev.value - optimism) / dev_width**2 + test.value / test_width**2) / precision
    return test.high > 0 and (dev.low > 0 or together > precision**-0.5)
