"""Each trial's predictions and fold models, on disk and bounded."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ngauto.models import storage
from ngauto.record.events import Trial
from ngauto.record.folder import replace_file
from ngauto.utils.arrays import Scores

MODELS_PER_FAMILY = 4
MODEL_BYTES = 2e9
MAX_PREDICTIONS = 200
PREDICTION_BYTES = 1e8


class Store:
    def __init__(self, run: Path) -> None:
        self.predictions, self.models = run / "predictions", run / "models"
        self.predictions.mkdir(exist_ok=True)
        self.models.mkdir(exist_ok=True)
        self._loaded: dict[str, Scores] = {}
        self._scored = {path.stem for path in self.predictions.iterdir()}
        self._fitted = Counter(path.stem.rpartition("-")[0] for path in self.models.iterdir())

    def put(self, trial: Trial, scores: Scores, models: Sequence[bytes]) -> None:
        for path, model in zip(self.model_files(trial), models, strict=False):
            path.write_bytes(model)
        content = io.BytesIO()
        np.save(content, scores)
        replace_file(self.predictions / f"{trial.key}.npy", content.getvalue())
        self._scored.add(trial.key)
        self._loaded[trial.key], self._fitted[trial.key] = scores, len(models)

    def has_scores(self, trial: Trial) -> bool:
        return trial.status == "done" and trial.key in self._scored

    def has_models(self, trial: Trial) -> bool:
        return self.has_scores(trial) and self._fitted[trial.key] == trial.fits

    def scores(self, trial: Trial) -> Scores:
        if trial.key not in self._loaded:
            self._loaded[trial.key] = np.load(self.predictions / f"{trial.key}.npy")
        return self._loaded[trial.key]

    def model_files(self, trial: Trial) -> list[Path]:
        return [self.models / f"{trial.key}-{fold}{storage.SUFFIX}" for fold in range(trial.fits)]

    def drop_models(self, trial: Trial) -> None:
        self._fitted.pop(trial.key, None)
        for path in self.model_files(trial):
            path.unlink(missing_ok=True)

    def clean(self, ranked: Sequence[Trial], needed: Iterable[Trial], published: set[str]) -> None:
        """Keeps what is needed, the best trials while there is room, and the files of the published model."""
        with_models = {trial.key for trial in needed}
        with_scores, families, room = set(with_models), Counter[str](), MODEL_BYTES
        for trial in filter(self.has_models, ranked):
            if families[trial.recipe.family] < MODELS_PER_FAMILY and trial.model_bytes <= room:
                with_models.add(trial.key)
                families[trial.recipe.family] += 1
                room -= trial.model_bytes
        scored = list(filter(self.has_scores, ranked))
        count = min(MAX_PREDICTIONS, int(PREDICTION_BYTES / self.scores(scored[0]).nbytes)) if scored else 0
        with_scores |= with_models | {trial.key for trial in scored[:count]}
        for key in self._scored - with_scores:
            (self.predictions / f"{key}.npy").unlink(missing_ok=True)
            self._loaded.pop(key, None)
        self._scored &= with_scores
        self._fitted = Counter({key: count for key, count in self._fitted.items() if key in with_models})
        for path in self.models.iterdir():
            if path.stem.rpartition("-")[0] not in with_models and path.name not in published:
                path.unlink()
