"""What a worker is asked to do. Tasks are plain data; the rows and the families travel once, as the job."""

import math
import pickle
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from ngauto.data.rows import Rows, Sample
from ngauto.data.split import Fold
from ngauto.models import storage
from ngauto.models.base import Family, Fitting, Problem
from ngauto.models.fitted import TWO_STAGES, FittedRecipe
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index, Scores
from ngauto.workers.imports import ImportTimer

CELLS_FOR_THREADS = 200_000  # on fewer, threads spend longer synchronising than working
Epoch = tuple[float | None, float | None]  # train and dev loss, as a training function reported them


@dataclass(frozen=True)
class Job:
    """What all of a run's fits share."""

    sample: Sample
    problem: Problem
    families: dict[str, Family]
    seed: int

    def save(self, path: Path) -> Sample:
        """Gives the sample back with its numbers mapped from the file, so that the coordinator needs no copy."""
        joblib.dump((self.sample, sys.path, cloudpickle.dumps((self.problem, self.families, self.seed))), path)
        mapped = np.asarray(joblib.load(path, mmap_mode="r")[0].rows.x)
        return replace(self.sample, rows=replace(self.sample.rows, x=mapped))

    @classmethod
    def load(cls, path: str) -> Job:
        sample, import_path, code = joblib.load(path, mmap_mode="r")  # mapped, so that workers share one copy
        sys.path.extend(folder for folder in import_path if folder not in sys.path)
        return cls(sample, *pickle.loads(code))


@dataclass(frozen=True)
class FitResult:
    scores: Scores | None  # for the task's scored rows, if it has any
    model: bytes  # as stored, or empty if it was not asked for
    length: int | None  # the rounds or epochs that early stopping settled on
    fit_seconds: float  # without imports, which only a worker's first fit pays for
    score_seconds: float
    used_gpu: bool
    epochs: tuple[Epoch, ...] = ()
    pruned: bool = False  # it was stopped at its last epoch, so there are no scores and no model


class Pruned(BaseException):
    """No Exception, so that it passes through a training function's own error handling."""


@dataclass
class _EpochLog:
    """Records the losses that a fit reports, and prunes it as Optuna's pruners do: by its best dev loss so far."""

    prune_above: tuple[float, ...]
    epochs: list[Epoch] = field(default_factory=list)
    best: float = math.inf

    def __call__(self, epoch: int, train: float | None, dev: float | None) -> None:
        if epoch == 0:  # a recipe with two stages trains twice, and the last one counts
            self.epochs, self.best = [], math.inf
        self.epochs.append((_if_finite(train), _if_finite(dev)))
        if dev is not None:
            self.best = min(self.best, dev) if math.isfinite(dev) else self.best
            if epoch < len(self.prune_above) and self.best > self.prune_above[epoch]:
                raise Pruned


def _if_finite(loss: float | None) -> float | None:
    return loss if loss is not None and math.isfinite(loss) else None


@dataclass(frozen=True)
class FitTask:
    """Fits a recipe on one fold's training rows, and predicts the `scored` rows."""

    recipe: Recipe
    fold: Fold
    scored: Index
    scored_as_deployment: Array
    final: Recipe | None = None  # other hyperparameters for the last stage, as when a refit fixes the length
    seconds: float = math.inf  # a model that trains in rounds or epochs stops after this long
    keep_model: bool = True
    repeat: int = 0  # added to the seed
    prune_above: tuple[float, ...] = ()  # for each epoch, the dev loss above which the fit is pruned

    @property
    def kind(self) -> str:
        return self.recipe.family

    def run(self, job: Job, threads: int) -> FitResult:
        if threads > 1 and not _gains_from_threads(job.sample.rows, job.families[self.recipe.family]):
            with threadpool_limits(1):
                return self.run(job, 1)
        started, seed, family = time.monotonic(), job.seed + self.repeat, job.families[self.recipe.family]
        log = _EpochLog(() if self.recipe.get("adapt.way") in TWO_STAGES else self.prune_above)
        fitting = Fitting(job.problem, seed, threads, deadline=started + self.seconds, on_epoch=log)
        with ImportTimer(_seed_everything(seed)) as imports:
            try:
                fitted = FittedRecipe(self.recipe, family, job.sample, self.fold, fitting, self.final or self.recipe)
            except Pruned:
                seconds = time.monotonic() - started - imports.seconds
                return FitResult(None, b"", None, seconds, 0.0, _used_gpu(), tuple(log.epochs), pruned=True)
            model = storage.dumps(fitted) if self.keep_model else b""
            fit_seconds = time.monotonic() - started - imports.seconds
            scores = self._scores(fitted, job)
            score_seconds = time.monotonic() - started - imports.seconds - fit_seconds
        return FitResult(scores, model, fitted.last.length, fit_seconds, score_seconds, _used_gpu(), tuple(log.epochs))

    def _scores(self, fitted: FittedRecipe, job: Job) -> Scores | None:
        if not len(self.scored):
            return None
        scores = fitted.scores(job.sample.rows.take(self.scored), self.scored_as_deployment)
        if not np.isfinite(scores).all():
            raise ValueError("the model predicts NaN or infinity")
        return scores


def _gains_from_threads(rows: Rows, family: Family) -> bool:
    """Text in a small table may stand for far more work than its cells: documents, or the paths of images."""
    dtypes = rows.frame.dtypes if family.reads_table and rows.frame is not None else ()
    has_text = any(dtype.kind == "O" and dtype.name != "category" for dtype in dtypes)
    return rows.x.size >= CELLS_FOR_THREADS or (has_text and family.length_knob is None)  # not to a booster, though


def _seed_everything(seed: int) -> Callable[[], None]:
    """Seeds the global generators. Gives a function that seeds PyTorch's too, once a fit has imported it."""
    random.seed(seed)
    np.random.seed(seed)
    torch_is_seeded = False

    def seed_torch() -> None:
        nonlocal torch_is_seeded
        if not torch_is_seeded and hasattr(sys.modules.get("torch"), "manual_seed"):
            torch_is_seeded = True
            sys.modules["torch"].manual_seed(seed)

    seed_torch()
    return seed_torch


def _used_gpu() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_initialized())
