"""`ngauto evaluate`: scores models on labelled rows, as a whole and by segment, and compares them on the same rows."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data import leaks
from ngauto.data.target import Target
from ngauto.delivery.labelled_rows import LabelledRows, read_labelled
from ngauto.delivery.manifest import MODELS, Manifest
from ngauto.delivery.model import Model
from ngauto.delivery.segments import segments_of
from ngauto.errors import InputError
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate, Truth
from ngauto.metrics.scorer import Scorer
from ngauto.metrics.scores import for_all_classes
from ngauto.utils.arrays import Index, Scores
from ngauto.utils.frozen import Frozen

log = logging.getLogger(__name__)

MetricMaker = Callable[[Manifest, Truth], Metric]
MIN_SEEN_SHARE = 0.02  # a few rows equal training rows by chance


class Measured(Frozen):
    """A value with its 95% interval. All three are None where the rows cannot tell, as for an AUC on one class."""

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


def evaluate_models(folders: Sequence[Path], source: Any, by: str | None, make_metric: MetricMaker) -> Evaluation:
    models = [Model.load(folder) for folder in folders]
    first = models[0].manifest
    for folder, model in zip(folders, models, strict=True):
        _check_comparable(first.target, model.manifest.target, folders[0], folder)
    labelled = read_labelled(models[0], source, () if by is None else (by,))
    all_read = [labelled, *(read_labelled(model, source, (), like=labelled) for model in models[1:])]
    predictions = [_predict(*each, first.target) for each in zip(folders, models, all_read, strict=True)]
    metric, truth = (
        make_metric(first, labelled.truth.take(labelled.truth.y >= 0) if first.target.classes else labelled.truth),
        labelled.truth,
    )
    if first.target.classes and (truth.y < 0).any():
        metric, truth, predictions = _with_unknown_class(metric, truth, predictions, len(first.target.classes))

    everything = np.arange(len(truth))
    segments = {} if by is None else segments_of(labelled.kept[by], by, first)
    parts: dict[str | None, Index] = {None: everything} | segments  # type: ignore[operator]
    truths = {name: replace(truth.take(rows), block=labelled.blocks(rows)) for name, rows in parts.items()}
    losses = [
        {name: metric.estimate(truths[name], one.scores[rows], one.threshold) for name, rows in parts.items()}
        for one in predictions
    ]
    runs, differences = [], []
    for place, (folder, own) in enumerate(zip(folders, losses, strict=True)):
        shown = {name: shown_score(metric, own[name], len(rows)) for name, rows in segments.items()}
        score = shown_score(metric, own[None], len(truth))
        runs.append(Scored(run=str(folder), score=score, segments=shown, seen_rows=predictions[place].seen_rows))
        if place:
            gains = {name: shown_gain(losses[0][name] - own[name], len(rows)) for name, rows in segments.items()}
            overall = shown_gain(losses[0][None] - own[None], len(truth)).model_dump()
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
    low, high = sorted(map(metric.shown, metric.interval(loss))) if loss.blocks > 1 else (None, None)
    return Measured(value=metric.shown(loss.value), low=low, high=high, rows=rows)


def shown_gain(gain: Estimate, rows: int) -> Measured:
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


def _predict(folder: Path, model: Model, labelled: LabelledRows, first: Target) -> _Predictions:
    manifest = model.manifest
    scores, threshold = model.scores(labelled.rows), manifest.threshold
    if manifest.target.classes != first.classes and first.task == "binary":  # its positive class is the other one
        scores, threshold = -scores, -threshold
    elif first.task == "multiclass":
        scores = scores[:, [manifest.target.classes.index(name) for name in first.classes]]
    seen = int(np.count_nonzero(~leaks.beyond(labelled.hashes, np.load(folder / MODELS / manifest.rows_file))))
    if seen >= MIN_SEEN_SHARE * len(scores):
        log.warning(
            "Warning: %s of the %s rows equal rows that %s was trained on. If they are those rows, they flatter it.",
            f"{seen:,}",
            f"{len(scores):,}",
            folder,
        )
    return _Predictions(scores, threshold, seen)


def _with_unknown_class(
    metric: Metric, truth: Truth, predictions: list[_Predictions], classes: int
) -> tuple[Metric, Truth, list[_Predictions]]:
    """Labels that training never met become one more class, which every model misses."""
    log.warning("Note: %s rows have a label that training never met, and count as misses.", f"{(truth.y < 0).sum():,}")
    if isinstance(metric, Scorer) and metric.names is not None:
        other = "(unseen)" if metric.names.dtype == object else metric.names.max() + 1
        metric = replace(metric, names=np.append(metric.names, other))
    widened = [replace(one, scores=for_all_classes(one.scores, np.arange(classes), classes + 1)) for one in predictions]
    return metric, replace(truth, y=np.where(truth.y < 0, classes, truth.y)), widened
