"""Runs the error and shift analyses on a dataset's rows. Everything that they read is passed in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngauto.data.dataset import RESERVE, Dataset
from ngauto.data.rows import Rows
from ngauto.diagnosis.analyses import ErrorAnalysis, Shift
from ngauto.diagnosis.errors import analyse_errors
from ngauto.diagnosis.shift import MAX_ROWS, explain_shift, moved_columns
from ngauto.diagnosis.shift import unlabelled_shift as shift_without_labels
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Index, Scores


class HeldOut(NamedTuple):
    """Rows of the dataset, with their labels and the scores of a model that was not trained on them."""

    rows: Index
    truth: Truth
    scores: Scores


def dev_errors(
    dataset: Dataset,
    dev: HeldOut,
    metric: Metric,
    threshold: float,
    reserve_sources: Sequence[str],
    recipes: Sequence[Recipe],
) -> ErrorAnalysis:
    """Finds where a model goes wrong on the dev rows. `reserve_sources` names each batch of reserve rows."""

    def place(position: int) -> tuple[str, int]:
        origin = int(dataset.origin[dev.rows[position]])
        source = reserve_sources[origin - RESERVE] if origin >= RESERVE else ("data.train", "data.dev")[origin]
        return source, int(dev.rows[position] - np.searchsorted(dataset.origin, origin)) + 1

    x = dataset.sample.rows.x[dev.rows]
    return analyse_errors(x, dataset.layout, dev.truth, dev.scores, metric, threshold, dataset.target.classes, place)


def labelled_shift(
    dataset: Dataset, source_rows: Index, train_dev: HeldOut, dev: HeldOut, time_column: str | None
) -> Shift:
    """Compares the dev rows, which stand for deployment, with the training rows."""
    columns = moved_columns(_sampled(dataset, source_rows), _sampled(dataset, dev.rows), dataset.layout, time_column)
    return explain_shift(columns, (train_dev.truth, train_dev.scores), (dev.truth, dev.scores), dataset.target.classes)


def unlabelled_shift(
    dataset: Dataset, source_rows: Index, standard_error: float, dev_rows: int, threshold: float
) -> Shift | None:
    """Compares the rows of `data.unlabelled` with the training rows. `standard_error` is that of the dev loss."""
    if dataset.unlabelled is None or not len(dataset.unlabelled):
        return None
    columns = moved_columns(_sampled(dataset, source_rows), dataset.unlabelled, dataset.layout, None)
    return shift_without_labels(columns, standard_error, dev_rows, threshold)


def _sampled(dataset: Dataset, rows: Index) -> Rows:
    return dataset.sample.rows.take(np.random.default_rng(0).permutation(rows)[:MAX_ROWS])
