"""Permutation importance: which of the table's columns a model relies on."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows, Sample
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Array, Scores

MIN_ROWS = 60  # with fewer, the ranking is mostly noise
MAX_OVERRUN = 2  # times the seconds given, to reach MIN_ROWS
MAX_SHOWN = 30


def permutation_importance(
    predict: Callable[[Rows], Scores], sample: Sample, layout: Layout, objective: Objective, seconds: float
) -> dict[str, float]:
    """Each column's share of the loss that shuffling adds, on as many rows as the time allows. Empty if too few."""

    def loss(of: Sample, rows: Rows) -> float:
        return float(np.average(objective.losses(of.y, predict(rows)), weights=of.weight))

    names, few = layout.inputs, sample.at_most(MIN_ROWS)
    started = time.perf_counter()
    loss(few, few.rows)
    seconds_for_few = (time.perf_counter() - started) * (len(names) + 1)
    if seconds_for_few > MAX_OVERRUN * seconds:
        return {}
    sample = sample.at_most(max(int(len(few) * seconds / seconds_for_few), len(few)))
    shuffled = sample.rows.take(np.random.default_rng(0).permutation(len(sample)))
    intact, sources = loss(sample, sample.rows), np.array(layout.sources, dtype=object)
    added = {
        name: loss(sample, _with_column(sample.rows, shuffled, name, sources == name, layout)) - intact
        for name in names
    }
    harmful = {name: more for name, more in added.items() if more > 0}
    total = sum(harmful.values())
    return {name: harmful[name] / total for name in sorted(harmful, key=lambda name: -harmful[name])[:MAX_SHOWN]}


def _with_column(rows: Rows, other: Rows, name: str, features: Array, layout: Layout) -> Rows:
    """`rows`, with all that comes from one of the table's columns taken from `other`. `features` marks it in `x`."""

    def cells(own: Mapping[str, Array], others: Mapping[str, Array]) -> dict[str, Array]:
        return {column: others[column] if column == name else values for column, values in own.items()}

    def counts(own: Any, others: Any) -> Any:
        if own is None or name not in layout.texts:
            return own
        width = own.shape[1] // len(layout.texts)  # the text columns' counts stand side by side
        start = layout.texts.index(name) * width
        return sparse.hstack([own[:, :start], others[:, start : start + width], own[:, start + width :]], "csr")

    frame = rows.frame
    if frame is not None and other.frame is not None and name in layout.as_read:
        frame, position = frame.copy(deep=False), layout.as_read.index(name)
        frame.isetitem(position, other.frame.iloc[:, position])
    return replace(
        rows,
        x=np.where(features, other.x, rows.x),
        words=counts(rows.words, other.words),
        characters=counts(rows.characters, other.characters),
        frame=frame,
        texts=cells(rows.texts, other.texts),
        images=cells(rows.images, other.images),
    )
