"""The end of a run: the final fit, the one look at the test rows, and what the user needs to know."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ngauto.data.split import truth_of
from ngauto.delivery.held_out import write_held_out
from ngauto.delivery.latency import row_seconds
from ngauto.delivery.manifest import Manifest
from ngauto.delivery.model import Model
from ngauto.delivery.plain_file import write_plain_file
from ngauto.delivery.samples import Predicted
from ngauto.diagnosis.analyses import ErrorAnalysis
from ngauto.diagnosis.importance import permutation_importance
from ngauto.diagnosis.ladder import TestRung
from ngauto.evaluation.test_score import TestRows, gains_by_line
from ngauto.metrics.calibration import calibrated
from ngauto.metrics.estimate import Estimate
from ngauto.metrics.scores import threshold_probability
from ngauto.models import storage
from ngauto.models.user.family import UserModel
from ngauto.policy.choice import Stop
from ngauto.recipe import Champion
from ngauto.record.events import Delivered, Finished, TestScore, Trial
from ngauto.report.page import warm_up
from ngauto.session.advice import data_needed, final_outcome, next_steps, outlook_of
from ngauto.session.analyses import dev_errors
from ngauto.session.diagnose import diagnose_champion
from ngauto.session.final_model import FinalModel
from ngauto.session.publish import out_of_fold, predicting, publish
from ngauto.session.state import RunState
from ngauto.utils.arrays import Scores

MAX_IMPORTANCE_ROWS = 3000
TEST_PERIOD = 4  # keeps the test rows' stretches of time apart from dev's, as blocks for resampling


def finish(state: RunState, stop: Stop) -> Finished:
    history, champion, setup, folder = state.history, state.history.champion, state.setup, state.folder.path
    state.predict_sealed_rows()
    shares_a_gpu = bool(history.planned and history.planned.one_at_a_time)
    importance = _importance(state) if shares_a_gpu else None
    final = FinalModel(state)
    errors = _errors(state)
    importance = _importance(state) if importance is None else importance
    if state.ending.has_time_for_charts:
        warm_up()

    tested = final.tested()
    with predicting(setup):
        predicted = Predicted(setup.parts.test, tested.scores(state.dataset.sample.rows.take(setup.parts.test)))
    state.sealed.collect(state.ending.seconds_for_last_fits)
    manifest = final.delivered(tested).but(importance=importance)
    manifest = publish(state, manifest, champion, predicted if len(predicted.rows) else None)
    write_held_out(folder, manifest, state.dataset, out_of_fold(state, champion), predicted)

    test, rung = _open_test(state, predicted.scores, manifest)
    diagnosis = diagnose_champion(state, test=rung)
    members = delivered_members(manifest, [final.is_refitted(part) for part in manifest.parts])
    outlook = outlook_of(state, diagnosis, test, members, cut_short=stop.outcome == "out_of_budget")
    need = data_needed(history, diagnosis, outlook)
    outcome, reason = final_outcome(stop, diagnosis, need, state.spent_its_trials)
    own = setup.families[manifest.parts[0].recipe.family] if len(manifest.parts) == 1 else None
    own = own if isinstance(own, UserModel) else None
    with predicting(setup):
        needs_loading = setup.config.goal.max_latency or isinstance(setup.named, UserModel)
        model = Model.of(manifest, folder) if needs_loading else None
        plain_file = (
            write_plain_file(folder, model, state.dataset.sample.rows.take(setup.parts.source)) if model else None
        )
        latency = row_seconds(model, state.dataset) if model and setup.config.goal.max_latency else None
    state.free_disk(manifest.files, finished=True)
    finished = Finished(
        outcome=outcome,
        reason=reason,
        declined=stop.declined,
        diagnosis=diagnosis,
        test=test,
        need=need,
        outlook=outlook,
        members=members,
        refit_seconds=final.fit_seconds,
        threshold=threshold_probability(manifest.threshold) if manifest.threshold else None,
        paste=own.changes(manifest.parts[0].settled.params) if own else None,
        steps=manifest.parts[0].settled.steps if own else {},
        plain_file=plain_file,
        monotone_verified=tuple(manifest.monotone),
        errors=errors,
        importance=importance,
        row_seconds=latency,
        distilled=manifest.student is not None,
        advice=(),
    )
    return finished.but(advice=next_steps(state, finished, files_differ=bool(rung and rung.files_differ)))


def delivered_members(manifest: Manifest, refitted: Sequence[bool]) -> tuple[Delivered, ...]:
    total = sum(part.weight for part in manifest.parts)
    return tuple(
        Delivered(recipe=part.settled, share=part.weight / total, refitted=was_refitted, rows=part.rows)
        for part, was_refitted in zip(manifest.parts, refitted, strict=True)
    )


def _open_test(state: RunState, scores: Scores, manifest: Manifest) -> tuple[TestScore | None, TestRung | None]:
    history, parts = state.history, state.setup.parts
    if not len(parts.test):
        return None, None
    rows = TestRows.of(
        truth_of(state.dataset, parts.test, TEST_PERIOD), state.setup.metric, state.dataset.target.classes
    )

    def loss_of(champion: Champion, trials: Sequence[Trial]) -> Estimate | None:
        sealed = state.sealed.blended(champion, trials)
        return None if sealed is None else rows.loss(manifest.clipped(sealed), champion.threshold)

    delivered = rows.loss(scores, manifest.threshold)
    # A format 1 run kept no test predictions of its earlier champions, so its ledger goes without their check.
    champions = [loss_of(*step) for step in history.champions]
    known = [loss for loss in champions if loss]
    start = champions[0] or _predicted_now(state, rows, manifest)
    gains = gains_by_line(history, known, delivered) if len(known) == len(champions) else {}
    before_refit = any(part.tested_files for part in manifest.parts)
    constant = state.cv.oof.constant(rows.truth)
    score = rows.score(scores, manifest.threshold, constant, start, gains, _dev_loss(state), before_refit=before_refit)
    if score is None:
        return None, None

    assert history.planned is not None
    first_split, baseline = state.cv_for(history.planned.plan).oof, state.baseline_trial()
    untuned = Champion.of(baseline.recipe).but(threshold=history.start.champion.threshold)
    untuned_drop = (loss_of(untuned, [baseline]) or start) - first_split.estimate(untuned)
    champion_drop = (champions[-1] or delivered) - state.cv.oof.estimate(history.champion)
    return score, TestRung(delivered, champion_drop, untuned_drop)


def _dev_loss(state: RunState) -> Estimate:
    """With the noise that it would have on as many independent units as the test rows hold."""
    dev, unit = state.cv.oof.estimate(state.history.champion), state.dataset.sample.unit
    in_dev, in_test = (len(pd.unique(unit[rows])) for rows in (state.cv.split.rows("dev"), state.setup.parts.test))
    return replace(dev, influence=dev.influence * (in_dev / in_test) ** 0.5)


def _predicted_now(state: RunState, rows: TestRows, manifest: Manifest) -> Estimate:
    """The starting model's test loss, where no worker got to it in time."""
    start, trials = state.history.champions[0]
    test = state.dataset.sample.rows.take(state.setup.parts.test)
    with predicting(state.setup):
        scores = [
            member.weight
            * calibrated(storage.loads(state.store.model_files(it)[0].read_bytes()).scores(test), it.calibration)
            for member, it in zip(start.members, trials, strict=True)
        ]
    return rows.loss(manifest.clipped(np.sum(scores, axis=0)), start.threshold)


def _errors(state: RunState) -> ErrorAnalysis:
    champion, metric = state.history.champion, state.setup.metric
    threshold, sources = metric.threshold_in_use(champion.threshold), [batch.source for batch in state.history.reserve]
    return dev_errors(state.dataset, state.held_out(champion, "dev"), metric, threshold, sources, champion.recipes)


def _importance(state: RunState) -> dict[str, float]:
    """For the heaviest member's first fold model, on that fold's dev rows."""
    if not state.ending.has_time_for_importance:
        return {}
    trial, split = state.cv.oof.trial(state.history.champion.lead), state.cv.split
    slots = split.folds(adapted=trial.recipe.adapted)[0].slots
    sample = state.dataset.sample.take(split.scored[slots[slots >= split.slots["dev"].start]])
    with predicting(state.setup):
        model = storage.loads(state.store.model_files(trial)[0].read_bytes())
        return permutation_importance(
            lambda rows: calibrated(model.scores(rows), trial.calibration),
            sample.at_most(MAX_IMPORTANCE_ROWS),
            state.dataset.layout,
            state.setup.metric.objective,
            state.ending.importance_seconds,
        )
