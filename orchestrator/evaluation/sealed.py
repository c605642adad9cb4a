"""What each champion predicts for the sealed test rows. No label is read here, and no choice reads these.

At the end of the run they give each remedy a gain that no selection has flattered.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ngauto.evaluation.store import Store
from ngauto.metrics.calibration import calibrated
from ngauto.models import storage
from ngauto.recipe import Champion
from ngauto.record.events import Trial
from ngauto.record.folder import save_array
from ngauto.utils.arrays import Index, Scores
from ngauto.workers.pool import Failure, Limits, Pool
from ngauto.workers.tasks import Job


@dataclass(frozen=True)
class PredictTask:
    """Predicts each row by one of a trial's fold models, as its out-of-fold predictions do for dev."""

    models: tuple[bytes, ...]
    rows: Index

    def run(self, job: Job, threads: int) -> Scores:
        scores = np.empty((len(self.rows), job.problem.outputs))
        shares = np.array_split(np.random.default_rng(0).permutation(len(self.rows)), len(self.models))
        for model, share in zip(self.models, shares, strict=True):
            if len(share):
                scores[share] = storage.loads(model).scores(job.sample.rows.take(self.rows[share]))
        return scores


class SealedPredictions:
    def __init__(self, folder: Path, rows: Index, store: Store, pool: Pool) -> None:
        self.folder, self.rows, self.store, self.pool = folder, rows, store, pool
        self._pending: dict[str, tuple[Trial, Future[Any]]] = {}

    def missing(self, trials: Iterable[Trial]) -> list[Trial]:
        """Those that are still to be predicted, and whose fold models must be kept until then."""
        return [trial for trial in trials if len(self.rows) and not self._file(trial).exists()]

    def request(self, trials: Iterable[Trial], limits: Limits) -> None:
        """Saves what the workers have finished, and asks for what is missing. It does not wait."""
        self.collect(0)
        for trial in self.missing(trials):
            if trial.key not in self._pending and self.store.has_models(trial):
                models = self.store.model_files(trial)
                task = PredictTask(tuple(path.read_bytes() for path in models), self.rows)
                self._pending[trial.key] = trial, self.pool.submit(task, limits)

    def collect(self, seconds: float) -> None:
        wait([future for _, future in self._pending.values() if not future.cancelled()], max(seconds, 0))
        for key, (trial, future) in list(self._pending.items()):
            if future.done():
                del self._pending[key]
                if not future.cancelled() and not isinstance(scores := future.result(), Failure):
                    save_array(self._file(trial), calibrated(scores, trial.calibration))

    def blended(self, champion: Champion, trials: Sequence[Trial]) -> Scores | None:
        """None unless every member has predicted the rows."""
        if self.missing(trials):
            return None
        members = zip(champion.members, trials, strict=True)
        scores: Scores = np.sum([member.weight * np.load(self._file(trial)) for member, trial in members], axis=0)
        return scores

    def _file(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.npy"
