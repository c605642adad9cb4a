"""What the stored fold models say of the test rows and of the columns. It is worked out while the workers refit."""

import pickle
from collections.abc import Iterator
from contextlib import chdir, contextmanager

import numpy as np

from ngauto.arrays import Scores
from ngauto.diagnosis.importance import permutation_importance
from ngauto.errors import RunError
from ngauto.metrics.calibration import calibrated
from ngauto.record.events import Trial
from ngauto.search.ending import Ending
from ngauto.search.lab import Lab
from ngauto.usercode import describe

MOST_IMPORTANCE_ROWS = 3000


def test_scores(lab: Lab, trial: Trial) -> Scores:
    """The mean of the trial's fold models. It reads no label."""
    rows = lab.dataset.sample.rows.take(lab.setup.parts.test)
    with _as_a_worker(lab):
        folds = [pickle.loads(path.read_bytes()).scores(rows) for path in lab.store.model_files(trial)]
    return calibrated(np.mean(folds, axis=0), trial.calibration)


def column_importance(lab: Lab) -> dict[str, float]:
    """For the heaviest member's first fold, on that fold's dev rows."""
    ending = Ending(lab)
    if lab.budget.left < ending.importance_seconds + 0.8 * ending.closing_seconds:
        return {}
    trial, split = lab.bench.evidence.trial(lab.history.champion.lead), lab.bench.split
    slots = split.folds(adapted=trial.recipe.adapted)[0].slots
    sample = lab.dataset.sample.take(split.scored[slots[slots >= split.slots["dev"].start]][:MOST_IMPORTANCE_ROWS])
    with _as_a_worker(lab):
        model = pickle.loads(lab.store.model_files(trial)[0].read_bytes())
        return permutation_importance(
            lambda rows: calibrated(model.scores(rows), trial.calibration),
            sample,
            lab.dataset.layout,
            lab.setup.metric.objective,
            ending.importance_seconds,
        )


@contextmanager
def _as_a_worker(lab: Lab) -> Iterator[None]:
    """An estimator that reads the table may open paths that are relative to the config."""
    try:
        with chdir(lab.setup.config.base if lab.dataset.layout.as_read else "."):
            yield
    except Exception as error:
        raise RunError(f"The model is stored, but it fails to predict held-out rows: {describe(error)}") from error
