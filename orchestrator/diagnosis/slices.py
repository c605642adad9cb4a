"""Finds conditions on single columns, such as `age > 60`, under which rows have clearly more loss than the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from ngauto.data.rows import random_rows
from ngauto.diagnosis.column_labels import ColumnLabel
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.utils.arrays import Array

FALSE_ALARMS = 0.02  # the chance of reporting any slice when the loss is even
MAX_SLICES = 6
MIN_ROWS = 20  # in a slice: the t-test needs about that many
MAX_SHARE = 0.6  # of the rows: a larger slice points nowhere
MAX_OVERLAP = 0.8  # intersection over union; past it, two conditions describe the same rows
CAP_QUANTILE = 0.97  # losses are capped for the test, or one wild row would make any slice that holds it special
EDGE_QUANTILES = (0.1, 0.3, 0.7, 0.9)
MAX_CATEGORIES = 3  # of a column, those with most excess loss
# The search runs as the budget ends. These keep it to about a tenth of a second.
MAX_ROWS_TESTED = 10_000
MAX_CELLS_TESTED = 400_000
MAX_CELLS_SCREENED = 5_000_000  # of a table too wide to test whole


class Condition(NamedTuple):
    text: str
    holds: Callable[[Array], Array]  # from a column's values to a mask


class _Candidate(NamedTuple):
    excess: float  # summed over its rows
    p_value: float
    column: int
    condition: Condition


def high_loss_slices(
    x: Array, labels: Sequence[ColumnLabel | None], truth: Truth, losses: Array
) -> list[tuple[str, Array]]:
    """Each slice's condition and mask, by falling excess loss. Columns with no label are not searched."""
    tested = random_rows(len(x), MAX_ROWS_TESTED)
    weight, block = truth.weight[tested], truth.block[tested]
    capped = _capped(losses)[tested]
    excess = (capped - np.average(capped, weights=weight)) * weight
    columns = [(column, label) for column, label in enumerate(labels) if label]
    searched = columns
    if len(columns) > (affordable := MAX_CELLS_TESTED // len(tested)):
        screened = random_rows(len(tested), MAX_CELLS_SCREENED // x.shape[1])
        link = _link_to_loss(x[tested[screened]], excess[screened])
        searched = sorted(columns, key=lambda one: -link[one[0]])[:affordable]

    candidates, tests = [], 0.0
    for column, label in searched:
        values, in_column = x[tested, column], []
        for condition in _conditions(values, label, excess):
            inside = condition.holds(values)
            if MIN_ROWS <= inside.sum() <= MAX_SHARE * len(inside):
                in_column.append(_Candidate(*_test(inside, excess, block), column, condition))
        # Categories that were passed over for their low excess count as tested.
        tests += max(len(in_column), min(len(label.categories or ()), len(tested) // MIN_ROWS))
        candidates += sorted(in_column, key=lambda one: -one.excess)[:1]
    tests *= len(columns) / max(len(searched), 1)  # columns that were screened out count as tested too

    found: list[tuple[str, Array]] = []
    significant = (one for one in candidates if one.p_value * tests < FALSE_ALARMS)
    for candidate in sorted(significant, key=lambda one: -one.excess):
        inside = candidate.condition.holds(x[:, candidate.column])
        # The cap can hide that the largest losses lie outside the slice.
        worse = mean_loss(losses, truth, inside) > mean_loss(losses, truth, ~inside)
        is_new = all((inside & other).sum() <= MAX_OVERLAP * (inside | other).sum() for _, other in found)
        if worse and is_new:
            found.append((candidate.condition.text, inside))
    return found[:MAX_SLICES]


def _link_to_loss(x: Array, excess: Array) -> Array:
    """For each column, how strongly the loss goes with its value, its distance from the mean, or its being empty."""
    empty = ~np.isfinite(x)
    centred = np.where(empty, 0, x - np.where(empty, 0, x).sum(axis=0) / np.maximum((~empty).sum(axis=0), 1))
    excess = (excess - excess.mean()).astype(x.dtype)
    links = [np.abs(excess @ it) / (it.std(axis=0) + 1e-30) for it in (centred, np.abs(centred), empty.astype(x.dtype))]
    strongest: Array = np.max(links, axis=0)
    return strongest


def mean_loss(losses: Array, truth: Truth, mask: Array) -> float:
    return float(np.average(losses[mask], weights=truth.weight[mask]))


def _capped(losses: Array) -> Array:
    if np.isin(losses, (0, 1)).all():  # misses, of which none is wild
        return losses
    capped: Array = np.minimum(losses, max(np.quantile(losses, CAP_QUANTILE), losses.mean()))
    return capped


def _test(inside: Array, excess: Array, block: Array) -> tuple[float, float]:
    """The slice's total excess loss, and a one-sided p-value that allows for rows of one block being alike."""
    share, blocks = inside.mean(), np.count_nonzero(np.bincount(block))
    by_block = np.bincount(block, excess * (inside - share), BLOCKS)
    total = float(by_block.sum())
    if total <= 0:
        return total, 1.0
    variance_of_blocks = by_block @ by_block - total**2 / blocks
    variance_of_rows = excess.var() * len(inside) * share * (1 - share)
    return total, float(stdtr(max(blocks - 1, 1), -total / np.sqrt(max(variance_of_blocks, variance_of_rows))))


def _conditions(values: Array, label: ColumnLabel, excess: Array) -> Iterator[Condition]:
    yield Condition(f"{label.name} is empty", np.isnan)
    is_known = ~np.isnan(values)
    known = values[is_known]
    distinct, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
    is_flag = len(distinct) <= 2
    if label.categories is not None or is_flag:
        totals = np.where(counts >= MIN_ROWS, np.bincount(codes, excess[is_known]), -np.inf)
        for value in distinct[np.argsort(-totals, kind="stable")[:MAX_CATEGORIES]]:
            yield Condition(f"{label.name} is {label.format(value)}", value.__eq__)
    else:
        for edge in np.unique(np.quantile(known, EDGE_QUANTILES, method="higher")):
            yield Condition(f"{label.name} ≤ {label.format(edge)}", edge.__ge__)
            yield Condition(f"{label.name} > {label.format(edge)}", edge.__lt__)
