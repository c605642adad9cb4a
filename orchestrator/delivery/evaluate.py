"""`ngauto evaluate`: scores models on labelled rows, as a whole and by segment, and compares them on the same rows."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data import leaks
from ngauto.data.target import Target
from ngauto.delivery.labelled_rows import Encoded, read_again, read_labelled
from ngauto.delivery.manifest import MODELS, Manifest
from ngauto.delivery.model import Model
from ngauto.delivery.segments import segments_of
from ngauto.errors import InputError
from ngauto.evaluation.test_score import TestRows, shown_interval
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate, Truth
from ngauto.utils.arrays import Scores
from ngauto.utils.frozen import Frozen

log = logging.getLogger(__name__)

MetricMaker = Callable[[Manifest, Truth], Metric]
MIN_SEEN_SHARE = 0.02  # a few rows equal training rows by chance


class Measured(Frozen):
    """A value with its 95% interval. One row gives no interval, and an AUC on one class no value."""

    value: float | None
    low: float | None
    high: float | None
    rows: int


class Scored(Frozen):
    run: str
    score: Measured
    segments: dict[str, Measured]
    seen_rows: int  # rows that equal one that the model has learnt from, label included


class Difference(Measured):
    """How much better `run` is than `against`, on the same rows. It is positive where `run` is better."""

    run: str
    against: str
    segments: dict[str, Measured]


class Evaluation(Frozen):
    metric: str
    higher_is_better: bool
    by: str | None
    score: Measured  # of the first run
    segments: dict[str, Measured]
    runs: tuple[Scored, ...]
    differences: tuple[Difference, ...]  # of each later run from the first

    def to_frame(self) -> pd.DataFrame:
        """A row for each run and segment. The segment is None for all rows together."""
        return pd.DataFrame(
            {"run": one.run, "segment": segment, **measured.model_dump()}
            for one in self.runs
            for segment, measured in [(None, one.score), *one.segments.items()]
        )


@dataclass(frozen=True)
class _Predictions:
    """One model's scores, with the classes numbered as the first model numbers them."""

    scores: Scores
    threshold: float
    seen_rows: int


@dataclass(frozen=True)
class _Losses:
    overall: Estimate
    by_segment: dict[str, Estimate]


def evaluate_models(
    folders: Sequence[Path], source: Any, by: str | None, make_metric: MetricMaker, *, metric_reads_rows: bool
) -> Evaluation:
    models = [Model.load(folder) for folder in folders]
    first = models[0].manifest
    for folder, model in zip(folders, models, strict=True):
        _check_comparable(first.target, model.manifest.target, folders[0], folder)
    labels, encoded = read_labelled(models[0], source, [] if by is None else [by], with_table=metric_reads_rows)
    encodings = chain([encoded], (read_again(model, source, labels) for model in models[1:]))
    predictions = [_predict(*each, first.target) for each in zip(folders, models, encodings, strict=True)]
    is_unknown = (labels.truth.y < 0) & bool(first.target.classes)
    metric = make_metric(first, labels.truth.take(~is_unknown))
    segments = {} if by is None else segments_of(labels.kept[by], by, first)
    everything = TestRows.of(labels.truth, metric, first.target.classes)
    scorers = {
        name: TestRows.of(labels.truth_of(rows), metric, first.target.classes) for name, rows in segments.items()
    }

    def losses(one: _Predictions) -> _Losses:
        by_segment = {name: scorers[name].loss(one.scores[rows], one.threshold) for name, rows in segments.items()}
        return _Losses(everything.loss(one.scores, one.threshold), by_segment)

    all_losses, count = [losses(one) for one in predictions], len(labels.truth)
    runs, differences, base = [], [], all_losses[0]
    for folder, own, predicted in zip(folders, all_losses, predictions, strict=True):
        scores = {name: shown_score(metric, own.by_segment[name], len(rows)) for name, rows in segments.items()}
        score = shown_score(metric, own.overall, count)
        runs.append(Scored(run=str(folder), score=score, segments=scores, seen_rows=predicted.seen_rows))
        if own is not base:
            gains = {
                name: _shown_gain(base.by_segment[name] - own.by_segment[name], len(rows))
                for name, rows in segments.items()
            }
            overall = _shown_gain(base.overall - own.overall, count).model_dump()
            differences.append(Difference(run=str(folder), against=str(folders[0]), segments=gains, **overall))
    return Evaluation(
        metric=metric.name,
        higher_is_better=metric.perfect is not None,
        by=by,
        score=runs[0].score,
        segments=runs[0].segments,
        runs=tuple(runs),
        differences=tuple(differences),
    )


def shown_score(metric: Metric, loss: Estimate, rows: int) -> Measured:
    """A loss in the metric's own units."""
    if not math.isfinite(loss.value):
        return Measured(value=None, low=None, high=None, rows=rows)
    if loss.blocks < 2:
        return Measured(value=metric.shown(loss.value), low=None, high=None, rows=rows)
    return Measured(**shown_interval(metric, loss).model_dump(), rows=rows)


def _shown_gain(gain: Estimate, rows: int) -> Measured:
    if not math.isfinite(gain.value):
        return Measured(value=None, low=None, high=None, rows=rows)
    low, high = gain.interval() if gain.blocks > 1 else (None, None)
    return Measured(value=gain.value, low=low, high=high, rows=rows)


def _check_comparable(first: Target, other: Target, first_folder: Path, folder: Path) -> None:
    if (first.name, first.task, set(first.classes)) != (other.name, other.task, set(other.classes)):
        raise InputError(
            f"{first_folder} and {folder} cannot be compared, as they differ in their target or its classes. "
            "Evaluate each on its own."
        )


def _predict(folder: Path, model: Model, encoded: Encoded, first: Target) -> _Predictions:
    manifest = model.manifest
    scores, threshold = model.scores(encoded.rows), manifest.threshold
    if manifest.target.classes != first.classes and first.task == "binary":  # its positive class is the other one
        scores, threshold = -scores, -threshold
    elif first.task == "multiclass":
        scores = scores[:, [manifest.target.classes.index(name) for name in first.classes]]
    seen = int(np.count_nonzero(~leaks.beyond(encoded.hashes, np.load(folder / MODELS / manifest.rows_file))))
    if seen >= MIN_SEEN_SHARE * len(scores):
        log.warning(
            "Warning: %s of the %s rows equal rows that %s was trained on. If they are those rows, they flatter it.",
            f"{seen:,}",
            f"{len(scores):,}",
            folder,
        )
    return _Predictions(scores, threshold, seen)
