"""What a worker is asked to do. Tasks are plain data; the rows and the families travel once, as the job."""

import math
import pickle
import random
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from ngauto.data.rows import Sample
from ngauto.data.split import Fold
from ngauto.models import storage
from ngauto.models.base import Family, Fitting, Problem
from ngauto.models.fitted import FittedRecipe
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index, Scores

CELLS_FOR_THREADS = 200_000  # on less, threads spend longer meeting than working


@dataclass(frozen=True)
class Job:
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
    def load(cls, path: str) -> "Job":
        sample, import_path, code = joblib.load(path, mmap_mode="r")  # mapped, so that workers share one copy
        sys.path.extend(folder for folder in import_path if folder not in sys.path)
        return cls(sample, *pickle.loads(code))


@dataclass(frozen=True)
class FitResult:
    scores: Scores | None
    model: bytes
    length: int | None
    fit_seconds: float
    score_seconds: float
    used_gpu: bool
    epochs: tuple[tuple[float | None, float | None], ...] = ()  # train and dev loss, as a training function reported
    pruned: bool = False  # it was stopped at its last epoch, so there are no scores and no model


@dataclass(frozen=True)
class FitTask:
    recipe: Recipe
    fold: Fold
    scored: Index
    scored_as_deployment: Array
    final: Recipe | None = None
    seconds: float = math.inf  # a model that trains in steps stops after this long
    keep_model: bool = True
    repeat: int = 0  # added to the seed
    prune_above: tuple[float, ...] = ()  # for each epoch, the dev loss above which the fit is pruned

    def run(self, job: Job, threads: int) -> FitResult:
        if threads > 1 and job.sample.rows.x.size < CELLS_FOR_THREADS and job.sample.rows.frame is None:
            with threadpool_limits(1):
                return self.run(job, 1)
        started = time.monotonic()
        torch: Any = sys.modules.get("torch")
        seeders: list[Any] = [random.seed, np.random.seed, *([torch.manual_seed] if torch else [])]
        for seed in seeders:
            seed(job.seed + self.repeat)
        fitting = Fitting(job.problem, job.seed + self.repeat, threads, deadline=started + self.seconds)
        family = job.families[self.recipe.family]
        fitted = FittedRecipe(self.recipe, family, job.sample, self.fold, fitting, self.final or self.recipe)
        model = storage.dumps(fitted) if self.keep_model else b""
        ended = time.monotonic()
        scores = (
            fitted.scores(job.sample.rows.take(self.scored), self.scored_as_deployment) if len(self.scored) else None
        )
        if scores is not None and not np.isfinite(scores).all():
            raise ValueError("the model predicts NaN or infinity")
        used_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
        return FitResult(scores, model, fitted.last.length, ended - started, time.monotonic() - ended, used_gpu)
