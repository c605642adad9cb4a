"""Runs the error and shift analyses on rows of a dataset, and looks up what a person needs to recognise a row."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ngauto.data.dataset import RESERVE, Dataset
from ngauto.data.rows import Rows, random_rows
from ngauto.diagnosis.analyses import ErrorAnalysis, ErrorGroup, Shift
from ngauto.diagnosis.column_labels import column_labels
from ngauto.diagnosis.error_groups import error_groups, worst_rows
from ngauto.diagnosis.errors import DevPredictions, RowDetails, analyse_errors
from ngauto.diagnosis.shift import MAX_ROWS, explain_shift, moved_columns, shift_without_labels
from ngauto.io.images import thumbnail
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.pretrained.likeness import likeness_vectors
from ngauto.recipe import Recipe
from ngauto.report.words import shortened
from ngauto.utils.arrays import NO_ROWS, Index, Scores

LONGEST_TEXT = 300  # kept of a row's text
MAX_IDENTIFIERS = 3
USUAL_TEXTS = 1000  # that show how common each word is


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
    """Finds where a model goes wrong on the dev rows.

    `reserve_sources` names each batch of reserve rows. The encoder of the model's `recipes`, if they have one, says
    which texts or photos are alike.
    """
    order = _by_content(dataset, dev.rows)
    rows, truth, scores = dev.rows[order], dev.truth.take(order), dev.scores[order]
    details = cache(lambda position: _details(dataset, int(rows[position]), reserve_sources))
    predictions = DevPredictions(truth, scores, metric, threshold, dataset.target.classes, details)
    columns = [
        None if column < dataset.layout.pixels or label.is_photo else label
        for column, label in enumerate(column_labels(dataset.layout))
    ]
    found = analyse_errors(predictions, dataset.sample.rows.x[rows], columns)
    return found.but(groups=_groups(dataset.sample.rows, rows, predictions, recipes))


def labelled_shift(
    dataset: Dataset, source_rows: Index, train_dev: HeldOut, dev: HeldOut, time_column: str | None
) -> Shift:
    """Compares the dev rows, which stand for deployment, with the training rows. Time itself always moves."""
    source, deployment = _sampled(dataset, source_rows), _sampled(dataset, dev.rows)
    cluster, table = dataset.sample.unit if dataset.time is None else dataset.time, dataset.sample.rows
    labels, clusters = column_labels(dataset.layout), (cluster[source], cluster[deployment])
    columns = moved_columns(table.take(source), table.take(deployment), labels, time_column, clusters)
    before, after = (train_dev.truth, train_dev.scores), (dev.truth, dev.scores)
    return explain_shift(columns, before, after, dataset.target.classes, (cluster[train_dev.rows], cluster[dev.rows]))


def unlabelled_shift(
    dataset: Dataset, source_rows: Index, standard_error: float, dev_rows: int, threshold: float
) -> Shift | None:
    """Compares the rows of `data.unlabelled` with the training rows. `standard_error` is that of the dev loss."""
    if dataset.unlabelled is None or not len(dataset.unlabelled):
        return None
    deployment = dataset.unlabelled.take(random_rows(len(dataset.unlabelled), MAX_ROWS))
    source = dataset.sample.rows.take(_sampled(dataset, source_rows))
    columns = moved_columns(source, deployment, column_labels(dataset.layout), ignored=None)
    return shift_without_labels(columns, standard_error, dev_rows, threshold)


def _by_content(dataset: Dataset, rows: Index) -> Index:
    """An order of the rows that does not depend on their order in the file, so that no sample or tie does."""
    return np.lexsort((dataset.sample.y[rows], dataset.contents[rows]))


def _sampled(dataset: Dataset, rows: Index) -> Index:
    return rows[_by_content(dataset, rows)][random_rows(len(rows), MAX_ROWS)]


def _groups(table: Rows, rows: Index, dev: DevPredictions, recipes: Sequence[Recipe]) -> tuple[ErrorGroup, ...]:
    worst = worst_rows(dev) if table.texts or table.images else NO_ROWS
    if not len(worst) or (vectors := likeness_vectors(table.take(rows[worst]), recipes)) is None:
        return ()
    usual = _texts(table, rows[random_rows(len(rows), USUAL_TEXTS)])
    return error_groups(dev, worst, vectors, _texts(table, rows[worst]), usual)


def _texts(table: Rows, rows: Index) -> list[str]:
    """Each row's text cells as one text. Empty for a table without text."""
    return [" · ".join(filter(None, cells)) for cells in zip(*(one[rows] for one in table.texts.values()), strict=True)]


def _details(dataset: Dataset, row: int, reserve_sources: Sequence[str]) -> RowDetails:
    origin, table, just_it = int(dataset.origin[row]), dataset.sample.rows, np.array([row])
    source = reserve_sources[origin - RESERVE] if origin >= RESERVE else ("data.train", "data.dev")[origin]
    cells = dataset.cells(just_it)[list(dataset.identifiers[:MAX_IDENTIFIERS])]
    identifiers = [f"{name} = {column.iloc[0]}" for name, column in cells.items() if column.notna().all()]
    path = next((paths[row] for paths in table.images.values() if paths[row]), None)
    jpeg = thumbnail(path) if path else None
    return RowDetails(
        source=source,
        row=int(dataset.file_rows[row]) + 1,
        identifier=shortened(", ".join(identifiers) or (Path(path).name if path else ""), LONGEST_TEXT),
        text=shortened("".join(_texts(table, just_it)), LONGEST_TEXT),
        thumbnail=b64encode(jpeg).decode() if jpeg else "",
    )
