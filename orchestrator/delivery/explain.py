"""Each column's part in a prediction: Shapley values, sampled by permutation, of the blend as a whole.

A walk starts at a background row and takes over the explained row's cells one column at a time. Each column is
credited with the change in the model's output at its step, so the parts add up exactly. Every walk is also made in the
reverse order, which shares the interaction of two columns equally between them. The walks are the same for all rows,
so a row's explanation does not depend on the batch that it comes in.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngauto.data.layout import Layout
from ngauto.data.rows import CHUNK_CELLS, Rows, stack_rows
from ngauto.delivery.recombine import feature_sources, recombined
from ngauto.delivery.stored_rows import StoredRows
from ngauto.features.storable import Storable
from ngauto.metrics.scores import MIN_PROBABILITY, log_probabilities
from ngauto.utils.arrays import Array, Index, Scores

Predict = Callable[[Rows], Scores]

PREDICTIONS_PER_ROW = 200  # the cost to aim for; a wide table needs more
BACKGROUND_ROWS = (4, 8)  # with fewer, strong interactions are shared out badly
MAX_CHUNK_ROWS = 50_000  # of recombined rows, for one call of the model
MIN_CENTRING_ROWS = 32
MAX_CENTRING_PREDICTIONS = 40_000


@dataclass(frozen=True)
class Explainer(Storable, kind="explainer"):
    stored_background: StoredRows  # each column's cells are drawn on their own, so these are no real rows
    # A few background rows put each column's zero in a noisy place. Subtracting its mean part over many training rows
    # moves the baseline to the mean prediction, and makes the parts of an additive model exact.
    offsets: Array  # (columns, outputs)

    @classmethod
    def fit(cls, predict: Predict, layout: Layout, reference: Rows) -> Explainer:
        columns = len(layout.inputs)
        count = int(np.clip(PREDICTIONS_PER_ROW // (2 * columns), *BACKGROUND_ROWS))
        background = recombined(reference, layout, _evenly_spread(reference, layout, count))
        affordable = max(MAX_CENTRING_PREDICTIONS // (2 * count * columns), MIN_CENTRING_ROWS)
        rows = reference.take(np.arange(min(affordable, len(reference))))
        chunks = _parts_in_chunks(predict, layout, background, rows, None)
        return cls(StoredRows.of(background), np.concatenate(chunks).mean(axis=0))

    @cached_property
    def background(self) -> Rows:
        return self.stored_background.rows()

    def explain(self, predict: Predict, layout: Layout, rows: Rows, scores: Scores) -> tuple[Array, Array]:
        """Each row's baseline, and its parts in the order of `layout.inputs`."""
        output = scores.argmax(axis=1)
        chunks = _parts_in_chunks(predict, layout, self.background, rows, output)
        parts = np.concatenate(chunks)[:, :, 0] if chunks else np.empty((0, len(self.offsets)))
        baselines = _additive(predict(self.background)).mean(axis=0) + self.offsets.sum(axis=0)
        return baselines[output], parts - self.offsets.T[output]


def _additive(scores: Scores) -> Array:
    """What the parts add up to: a value, the positive class's log-odds, or each class's log-odds against the rest."""
    if scores.shape[1] == 1:
        return scores
    logged = log_probabilities(scores)
    odds: Array = logged - np.log(np.maximum(-np.expm1(logged), MIN_PROBABILITY))
    return odds


def _evenly_spread(reference: Rows, layout: Layout, count: int) -> Index:
    """Donors for a Latin hypercube: in each column, the rows at evenly spaced ranks, in an order of its own."""
    random, first_feature = np.random.default_rng(0), dict(reversed([*zip(layout.sources, reference.x.T, strict=True)]))
    ranks = ((np.arange(count) + 0.5) / count * len(reference)).astype(np.int64)
    unordered = np.zeros(len(reference))
    by_rank = (np.argsort(first_feature.get(name, unordered), kind="stable") for name in layout.inputs)
    return np.column_stack([random.permutation(order[ranks]) for order in by_rank])


def _parts_in_chunks(
    predict: Predict, layout: Layout, background: Rows, rows: Rows, output: Index | None
) -> list[Array]:
    """Arrays of shape (rows, columns, outputs), for all outputs or for the one that `output` names in each row."""
    columns, random = len(layout.inputs), np.random.default_rng(0)
    forward = np.array([random.permutation(columns) for _ in range(len(background))])
    steps = np.vstack([forward, columns - 1 - forward])  # for each walk and column, the step that takes it over
    affordable = min(CHUNK_CELLS // max(rows.x.shape[1], columns), MAX_CHUNK_ROWS)
    size, chunks = max(affordable // steps.size, 1), []
    at_start = np.tile(_additive(predict(background)), (2, 1))
    for start in range(0, len(rows), size):
        chunk = np.arange(start, min(start + size, len(rows)))
        values = _along_walks(predict, layout, background, rows.take(chunk), steps, at_start)
        if output is not None:
            values = np.take_along_axis(values, output[chunk, None, None, None], axis=3)
        by_column = np.take_along_axis(np.diff(values, axis=2), steps[None, :, :, None], axis=2)
        chunks.append(by_column.mean(axis=1))
    return chunks


def _along_walks(
    predict: Predict, layout: Layout, background: Rows, rows: Rows, steps: Index, at_start: Array
) -> Array:
    """The model's output before and after every step: an array of shape (rows, walks, columns + 1, outputs)."""
    walks, columns = steps.shape
    values = np.empty((len(rows), walks, columns + 1, at_start.shape[1]))
    values[:, :, 0], values[:, :, -1] = at_start, _additive(predict(rows))[:, None]
    if columns > 1:
        taken_over = steps[:, None, :] < np.arange(1, columns)[:, None]
        started_from = np.arange(walks) % len(background)
        between = _additive(predict(_part_way(layout, rows, background.take(started_from), taken_over)))
        values[:, :, 1:-1] = between.reshape(len(rows), walks, columns - 1, -1)
    return values


def _part_way(layout: Layout, rows: Rows, starts: Rows, taken_over: Array) -> Rows:
    """A row for each row, walk and step: its own cells in the columns that are taken over, else the walk's start's."""
    if rows.frame is None and not rows.texts and not rows.images:  # only `x` is mixed, which needs no look-ups
        x = np.where(taken_over[:, :, feature_sources(layout)], rows.x[:, None, None], starts.x[:, None])
        return replace(rows, x=x.reshape(-1, rows.x.shape[1]))
    own, start = np.arange(len(rows))[:, None, None, None], len(rows) + np.arange(len(starts))[:, None, None]
    donors = np.where(taken_over, own, start).reshape(-1, taken_over.shape[2])
    return recombined(stack_rows([rows, starts]), layout, donors)
