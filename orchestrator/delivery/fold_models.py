"""What the stored fold models say of the test rows and of the columns. It is worked out while the workers refit."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager

import numpy as np

from ngauto.diagnosis.importance import permutation_importance
from ngauto.errors import RunError
from ngauto.metrics.calibration import calibrated
from ngauto.models import storage
from ngauto.record.events import Trial
from ngauto.session.state import RunState
from ngauto.utils.arrays import Scores
from ngauto.utils.usercode import describe

MAX_IMPORTANCE_ROWS = 3000


def test_scores(state: RunState, trial: Trial) -> Scores:
    """The mean of the trial's fold models. It reads no label."""
    rows = state.dataset.sample.rows.take(state.setup.parts.test)
    with _as_a_worker(state):
        folds = [storage.loads(path.read_bytes()).scores(rows) for path in state.store.model_files(trial)]
    return calibrated(np.mean(folds, axis=0), trial.calibration)


def column_importance(state: RunState) -> dict[str, float]:
    """For the heaviest member's first fold, on that fold's dev rows."""
    ending = state.ending
    if state.clock.left < ending.importance_seconds + 0.8 * ending.closing_seconds:
        return {}
    trial, split = state.cv.oof.trial(state.history.champion.lead), state.cv.split
    slots = split.folds(adapted=trial.recipe.adapted)[0].slots
    sample = state.dataset.sample.take(split.scored[slots[slots >= split.slots["dev"].start]][:MAX_IMPORTANCE_ROWS])
    with _as_a_worker(state):
        model = storage.loads(state.store.model_files(trial)[0].read_bytes())
        return permutation_importance(
            lambda rows: calibrated(model.scores(rows), trial.calibration),
            sample,
            state.dataset.layout,
            state.setup.metric.objective,
            ending.importance_seconds,
        )


@contextmanager
def _as_a_worker(state: RunState) -> Iterator[None]:
    """An estimator that reads the table may open paths that are relative to the config."""
    try:
        with chdir(state.setup.config.base if state.dataset.layout.as_read else "."):
            yield
    except Exception as error:
        raise RunError(f"The model is stored, but it fails to predict held-out rows: {describe(error)}") from error
