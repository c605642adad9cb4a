"""The end of a run: refit the champion, open the test rows once, and record what the user needs to know."""

import cloudpickle
import numpy as np

from ngauto.data.dataset import RESERVE
from ngauto.delivery.advice import data_needed, final_outcome, next_steps
from ngauto.delivery.fold_models import column_importance, test_scores
from ngauto.delivery.last_fits import collect_refits, start_refits
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.delivery.publish import publish_champion
from ngauto.delivery.testing import open_test
from ngauto.diagnosis.analyses import ErrorAnalysis
from ngauto.diagnosis.errors import analyse_errors
from ngauto.evaluation.ladder import diagnose_champion
from ngauto.metrics.calibration import calibrated
from ngauto.metrics.estimate import Estimate
from ngauto.metrics.scores import threshold_probability
from ngauto.models.user.estimator import Estimator
from ngauto.models.user.fitted_estimator import FittedEstimator
from ngauto.policy.choice import Stop
from ngauto.record.events import Delivered, Finished, TestScore
from ngauto.record.folder import replace_file
from ngauto.session.state import RunState
from ngauto.utils.arrays import Scores
from ngauto.workers.tasks import FitResult

PLAIN_FILE = "estimator.pkl"


def finish(state: RunState, stop: Stop) -> Finished:
    history, champion, setup = state.history, state.history.champion, state.setup
    shares_a_gpu = bool(history.planned and history.planned.one_at_a_time)
    refits = [] if shares_a_gpu else start_refits(state)
    trials = {trial.key: trial for trial in (*map(state.cv.oof.trial, champion.recipes), history.start_trial)}
    by_folds = {key: test_scores(state, trial) for key, trial in trials.items() if len(setup.parts.test)}
    errors, importance = _error_analysis(state), column_importance(state)
    refitted = collect_refits(state, start_refits(state) if shares_a_gpu else refits)

    manifest = publish_champion(state, {key: [result.model for result in results] for key, results in refitted.items()})
    family = setup.families[champion.lead.family]
    own = family if isinstance(family, Estimator) and len(champion.members) == 1 else None
    directions = setup.config.model.monotone
    verified = verify_monotone(Model.load(state.folder.path), state.dataset.sample, directions) if directions else ()

    test, loss = _open_test(state, by_folds, refitted) or (None, None)
    diagnosis = diagnose_champion(state, test=loss)
    satisfied = stop.outcome == "closed" and diagnosis.gaps["dev_overfit"].verdict != "open"
    need = None if satisfied else data_needed(history, diagnosis)
    outcome, reason = final_outcome(stop.outcome, stop.reason, diagnosis, need)
    return Finished(
        outcome=outcome,
        reason=reason,
        declined=stop.declined,
        diagnosis=diagnosis,
        test=test,
        need=need,
        members=tuple(
            Delivered(recipe=part.settled, share=champion.share(part.recipe), refitted=part.recipe.key in refitted)
            for part in manifest.parts
        ),
        refit_seconds=sum(result.fit_seconds for results in refitted.values() for result in results),
        threshold=threshold_probability(manifest.threshold) if manifest.threshold else None,
        paste=own.changes(manifest.parts[0].settled.params) if own else None,
        plain_file=_write_plain_file(state) if own and own.reads_table else None,
        monotone_verified=verified,
        errors=errors,
        importance=importance,
        advice=next_steps(history, outcome, diagnosis, test, need, named=setup.named is not None),
    )


def _open_test(
    state: RunState, by_folds: dict[str, Scores], refitted: dict[str, list[FitResult]]
) -> tuple[TestScore, Estimate] | None:
    """A refit has test scores only where it has not learnt those rows."""
    if not by_folds:
        return None
    weighted = []
    for member in state.history.champion.members:
        trial = state.cv.oof.trial(member.recipe)
        final = [result.scores for result in refitted.get(member.recipe.key, []) if result.scores is not None]
        weighted.append(
            member.weight * (calibrated(np.mean(final, axis=0), trial.calibration) if final else by_folds[trial.key])
        )
    before_refit = bool(refitted) and state.setup.parts.test_is_carved
    return open_test(
        state, np.sum(weighted, axis=0), by_folds[state.history.start_trial.key], before_refit=before_refit
    )


def _error_analysis(state: RunState) -> ErrorAnalysis:
    dataset, champion, metric = state.dataset, state.history.champion, state.setup.metric
    rows, stored = state.cv.split.rows("dev"), state.cv.oof.stored()

    def place(position: int) -> tuple[str, int]:
        origin = int(dataset.origin[rows[position]])
        source = (
            state.history.reserve[origin - RESERVE].source if origin >= RESERVE else ("data.train", "data.dev")[origin]
        )
        return source, int(rows[position] - np.searchsorted(dataset.origin, origin)) + 1

    threshold = metric.threshold_in_use(champion.threshold)
    x = dataset.sample.rows.x[rows]
    return analyse_errors(
        x, dataset.layout, stored.truth, stored.scores(champion), metric, threshold, dataset.target.classes, place
    )


def _write_plain_file(state: RunState) -> str | None:
    predictor = Model.load(state.folder.path).fitted[0][0].last.predictor
    if not isinstance(predictor, FittedEstimator):  # its rows held one class
        return None
    replace_file(state.folder.path / PLAIN_FILE, cloudpickle.dumps(predictor.estimator))
    return PLAIN_FILE
