"""Knowledge distillation: trains a small model on a larger one's predictions.

The student learns from the training rows and from many made-up ones, each a row with some cells swapped for those of
a similar row (after Bucila, Caruana and Niculescu-Mizil's MUNGE). It reads no label.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from lightgbm.callback import CallbackEnv, EarlyStopException
from scipy.special import expit, softmax

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows, random_rows
from ngauto.delivery.attachments import Attachments
from ngauto.delivery.manifest import Manifest
from ngauto.delivery.model import Model
from ngauto.delivery.recombine import recombined
from ngauto.delivery.stored_trees import StoredTrees
from ngauto.delivery.student import LinearPart, Student
from ngauto.metrics.objective import MIN_MEAN
from ngauto.models import storage
from ngauto.utils.arrays import Array, Index, Scores

LABELLING_SHARE = 0.4  # of the time, for the teacher's predictions
BATCH_ROWS = 2000
TRANSFER_ROWS = (2000, 400_000)
MAX_TRANSFER_CELLS = 20_000_000
PLANNED_ROUNDS = 300  # the transfer set is sized so that this many fit in the time
ROUNDS = (30, 1000)
MAX_TREES = 5000  # a round has a tree for each class
SECONDS_PER_CELL = 1.5e-9  # of one round; a row's gradient and partitioning count as OVERHEAD_CELLS more
OVERHEAD_CELLS = 30
NEIGHBOUR_CANDIDATES = 100  # the nearest of this many is similar enough, yet differs enough to give a new row
WATCHED_SHARE = 0.05  # of the made-up rows, for early stopping
PATIENCE = 30
MIN_PROGRESS = 0.02  # of the student's remaining error, within that many rounds
SURE_LOG_ODDS = 12.0  # a student need not follow its teacher beyond this
RIDGE = 1e-3


def distilled(teacher: Model, rows: Rows, seconds: float, max_rounds: int | None = None) -> Model:
    """A model with the teacher's manifest that predicts through a student."""
    deadline = time.monotonic() + seconds
    return with_student(teacher, fit_student(teacher, rows, seconds, deadline=deadline, max_rounds=max_rounds))


def with_student(model: Model, student: Student) -> Model:
    stored = dict(model.attachments.stored)
    stored["student"] = storage.dumps(student)
    return Model(model.manifest, [[] for _ in model.fitted], Attachments(stored))


def fit_student(
    teacher: Model,
    rows: Rows,
    seconds: float,
    *,
    deadline: float = math.inf,
    max_rounds: int | None = None,
    without: Sequence[str] = (),
) -> Student:
    """`seconds` sizes the work, and `deadline` cuts it short. The student does not read the columns in `without`."""
    manifest = teacher.manifest
    x, scores = _transfer_set(teacher, rows, seconds)
    x[:, np.isin(manifest.layout.sources, list(without))] = np.nan
    link = _Link.of(manifest, scores)
    targets = link.raw(scores)
    # A linear term could slope against a monotone constraint, which only the trees can be made to keep.
    linear = _fit_linear(x, targets, (rows.levels == 0) & (not manifest.monotone))
    affordable = (1 - LABELLING_SHARE) * seconds / (len(x) * _seconds_per_row_and_round(scores.shape[1], x.shape[1]))
    rounds = min(int(np.clip(affordable, *ROUNDS)), max_rounds or ROUNDS[1], max(MAX_TREES // scores.shape[1], 1))
    options = _options(manifest, x) | {"num_class": scores.shape[1]}
    trees = _fit_trees(x, rows.levels, linear(x) / link.unit, targets / link.unit, link, options, rounds, deadline)
    return Student(linear, trees, link.unit, exponential=link.kind == "log")


def made_up_rows(rows: Rows, layout: Layout, bases: Index, random: np.random.Generator) -> Rows:
    """Each of the `bases`, with a random half of its columns taken from a similar row."""
    candidates = random.integers(len(rows), size=NEIGHBOUR_CANDIDATES)
    own, others = np.split(_comparable(rows.x[np.append(bases, candidates)]), [len(bases)])
    distances = (others**2).sum(axis=1) - 2 * own @ others.T
    distances[bases[:, None] == candidates] = np.inf
    neighbours = candidates[distances.argmin(axis=1)]
    swapped = random.random((len(bases), len(layout.inputs))) < 0.5
    return recombined(rows, layout, np.where(swapped, neighbours[:, None], bases[:, None]))


def _comparable(x: Array) -> Array:
    """Features on one scale, for distances."""
    filled = np.nan_to_num(x.astype(np.float64))
    squashed: Array = np.tanh((filled - filled.mean(axis=0)) / (2 * filled.std(axis=0) + 1e-30))
    return squashed


def _transfer_set(teacher: Model, rows: Rows, seconds: float) -> tuple[Array, Scores]:
    """Features and the teacher's scores, for as many rows as both the teacher and the student have time for."""
    target, columns = teacher.manifest.target, rows.x.shape[1]
    outputs = len(target.classes) if target.task == "multiclass" else 1
    seconds_per_row = PLANNED_ROUNDS * _seconds_per_row_and_round(outputs, columns)
    affordable = min((1 - LABELLING_SHARE) * seconds / seconds_per_row, MAX_TRANSFER_CELLS / (columns + outputs))
    wanted, stop_at = int(np.clip(affordable, *TRANSFER_ROWS)), time.monotonic() + LABELLING_SHARE * seconds
    features, scores, count = [], [], 0
    for batch in _real_then_made_up(rows, teacher.manifest.layout, wanted):
        features.append(batch.x)
        scores.append(teacher.scores(batch))
        count += len(batch)
        if count >= wanted or (time.monotonic() > stop_at and len(features) > 1):
            break
    return np.vstack(features), np.vstack(scores)


def _seconds_per_row_and_round(outputs: int, columns: int) -> float:
    return outputs * (columns + OVERHEAD_CELLS) * SECONDS_PER_CELL


def _real_then_made_up(rows: Rows, layout: Layout, wanted: int) -> Iterator[Rows]:
    random = np.random.default_rng(0)
    real = random.permutation(random_rows(len(rows), wanted))
    for start in range(0, len(real), BATCH_ROWS):
        yield rows.take(real[start : start + BATCH_ROWS])
    while True:
        yield made_up_rows(rows, layout, random.integers(len(rows), size=BATCH_ROWS), random)


@dataclass(frozen=True)
class _Link:
    """The student's loss, as in a generalised linear model whose targets are the teacher's predictions."""

    kind: str  # identity, log or logit
    unit: float = 1.0  # LightGBM works in float32, so values are brought near 1
    level: float = 1.0  # the same for the mean, under the log link

    @classmethod
    def of(cls, manifest: Manifest, scores: Scores) -> _Link:
        if manifest.target.classes:
            return cls("logit")
        if manifest.objective.kind == "tweedie":  # its deviance needs a positive prediction
            return cls("log", level=max(float(scores.mean()), MIN_MEAN))
        return cls("identity", unit=float(scores.std()) or 1.0)

    def raw(self, scores: Scores) -> Array:
        if self.kind == "log":
            logged: Array = np.log(np.maximum(scores, 1e-4 * self.level))
            return logged
        if self.kind == "logit" and scores.shape[1] > 1:  # only the differences between classes matter
            scores = scores - scores.max(axis=1, keepdims=True)
        return scores.clip(-SURE_LOG_ODDS, SURE_LOG_ODDS) if self.kind == "logit" else scores

    def mean_and_variance(self, raw: Array) -> tuple[Array, Array]:
        if self.kind == "identity":
            return raw, np.ones_like(raw)
        if self.kind == "log":
            mean = np.exp(raw) / self.level
            return mean, mean
        mean = expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)
        return mean, mean * (1 - mean)


def _fit_linear(x: Array, targets: Array, usable: Array) -> LinearPart:
    some = random_rows(len(x), max(MAX_TRANSFER_CELLS // 10 // max(x.shape[1], 1), TRANSFER_ROWS[0]))
    x, targets = x[some].astype(np.float64), targets[some]
    usable = usable & ~np.isnan(x).all(axis=0)
    values = np.where(usable, x, 0.0)
    low, high, fill = np.nanmin(values, axis=0), np.nanmax(values, axis=0), np.nanmean(values, axis=0)
    centred = np.nan_to_num(values - fill)
    spread = np.where(high > low, centred.std(axis=0), 1.0)
    scaled, intercept = centred / spread, targets.mean(axis=0)
    gram = scaled.T @ scaled + RIDGE * len(x) * np.eye(x.shape[1])
    coefficients = np.linalg.solve(gram, scaled.T @ (targets - intercept)) / spread[:, None]
    return LinearPart(low, high, fill, coefficients, intercept)


def _options(manifest: Manifest, x: Array) -> dict[str, Any]:
    """The teacher's scores hold no noise, so there is little to regularise against."""
    options: dict[str, Any] = {
        "learning_rate": 0.15,
        "num_leaves": int(np.clip(math.sqrt(len(x)) / 5, 8, 63)),
        "min_data_in_leaf": 10,
        "lambda_l2": 1.0,
        "max_bin": 255 if x.shape[1] < 100 else 63,
        "min_data_per_group": 10,
        "cat_smooth": 5.0,
        "cat_l2": 1.0,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    if manifest.monotone:
        options["monotone_constraints"] = [manifest.monotone.get(name, 0) for name in manifest.layout.names]
    return options


def _fit_trees(
    x: Array,
    levels: Array,
    start: Array,
    targets: Array,
    link: _Link,
    options: dict[str, Any],
    rounds: int,
    deadline: float,
) -> StoredTrees:
    """Boost from the linear part's `start`. Early stopping watches the last rows."""
    first_watched = len(x) - max(int(WATCHED_SHARE * len(x)), 1)
    fitted, watched = slice(first_watched), slice(first_watched, None)
    wanted = link.mean_and_variance(targets)[0]
    best_round, best_loss = 1, math.inf

    def gradient(output: Array, _: lightgbm.Dataset) -> tuple[Array, Array]:
        mean, variance = link.mean_and_variance(start[fitted] + output.reshape(first_watched, -1))
        return (mean - wanted[fitted]).reshape(output.shape), variance.reshape(output.shape)

    def squared_error(output: Array, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        mean = link.mean_and_variance(start[watched] + output.reshape(len(x) - first_watched, -1))[0]
        return "squared_error", float(np.mean((mean - wanted[watched]) ** 2)), False

    def stop_in_time(state: CallbackEnv) -> None:
        nonlocal best_round, best_loss
        done, loss = state.iteration + 1, (state.evaluation_result_list or [])[0][2]
        if loss < (1 - MIN_PROGRESS) * best_loss:
            best_round, best_loss = done, loss
        if done - best_round > PATIENCE or time.monotonic() > deadline:
            raise EarlyStopException(best_round - 1, [])

    no_labels = np.zeros(len(x))
    train = lightgbm.Dataset(x[fitted], no_labels[fitted], categorical_feature=np.flatnonzero(levels).tolist())
    booster = lightgbm.train(
        options | {"objective": gradient, "metric": "none", "feature_pre_filter": False},
        train,
        rounds,
        valid_sets=[train.create_valid(x[watched], no_labels[watched])],
        feval=squared_error,
        callbacks=[stop_in_time],
        keep_training_booster=True,
    )
    return StoredTrees(booster.model_to_string(num_iteration=best_round))
