"""Each trial's out-of-fold predictions and fold models, on disk and bounded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ngauto.models import storage
from ngauto.record.events import Trial
from ngauto.record.folder import save_array
from ngauto.utils.arrays import Scores

# Beside what the champion needs. A blend chooses from no more of a family's models than these.
MODELS_PER_FAMILY, MODEL_BYTES = 4, 1e9
FINISHED_MODEL_BYTES = 5e7  # a run that is continued can fit the others again
# Predictions alone serve to estimate how much the search has flattered dev.
MAX_PREDICTIONS, PREDICTION_BYTES = 200, 1e8


class Store:
    def __init__(self, run: Path) -> None:
        self.predictions, self.models = run / "predictions", run / "models"
        self.predictions.mkdir(exist_ok=True)
        self.models.mkdir(exist_ok=True)
        self._loaded: dict[str, Scores] = {}
        self._scored = {path.stem for path in self.predictions.iterdir()}
        self._fold_models = Counter(map(_trial_key, self.models.iterdir()))

    def put(self, trial: Trial, scores: Scores, models: Sequence[bytes]) -> None:
        for path, model in zip(self.model_files(trial), models, strict=False):
            path.write_bytes(model)
        save_array(self.predictions / f"{trial.key}.npy", scores)
        self._scored.add(trial.key)
        self._loaded[trial.key], self._fold_models[trial.key] = scores, len(models)

    def has_scores(self, trial: Trial) -> bool:
        return trial.status == "done" and trial.key in self._scored

    def has_models(self, trial: Trial) -> bool:
        return self.has_scores(trial) and self._fold_models[trial.key] == trial.fits

    def scores(self, trial: Trial) -> Scores:
        if trial.key not in self._loaded:
            self._loaded[trial.key] = np.load(self.predictions / f"{trial.key}.npy")
        return self._loaded[trial.key]

    def model_files(self, trial: Trial) -> list[Path]:
        return [storage.path_of(self.models, f"{trial.key}-{fold}") for fold in range(trial.fits)]

    def drop_models(self, trial: Trial) -> None:
        self._fold_models.pop(trial.key, None)
        for path in self.model_files(trial):
            path.unlink(missing_ok=True)

    def clean(
        self, ranked: Sequence[Trial], needed: Iterable[Trial], published: set[str], *, finished: bool = False
    ) -> None:
        """Keeps what is needed, the best trials while there is room, and the files of the published model."""
        with_models, per_family = {trial.key for trial in needed}, Counter[str]()
        model_bytes = FINISHED_MODEL_BYTES if finished else MODEL_BYTES
        for trial in filter(self.has_models, ranked):
            if per_family[trial.recipe.family] < MODELS_PER_FAMILY and trial.model_bytes <= model_bytes:
                with_models.add(trial.key)
                per_family[trial.recipe.family] += 1
                model_bytes -= trial.model_bytes
        scored = list(filter(self.has_scores, ranked))
        count = min(MAX_PREDICTIONS, int(PREDICTION_BYTES / self.scores(scored[0]).nbytes)) if scored else 0
        with_scores = with_models | {trial.key for trial in scored[:count]}
        for key in self._scored - with_scores:
            (self.predictions / f"{key}.npy").unlink(missing_ok=True)
            self._loaded.pop(key, None)
        self._scored &= with_scores
        self._fold_models = Counter({key: count for key, count in self._fold_models.items() if key in with_models})
        for path in self.models.iterdir():
            if _trial_key(path) not in with_models and path.name not in published:
                path.unlink()


def _trial_key(model_file: Path) -> str:
    return model_file.stem.rpartition("-")[0]
