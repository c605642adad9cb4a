"""The end of a run: refit the champion, open the test rows once, and record what the user needs to know."""

import math
from concurrent.futures import Future, wait
from typing import Any

import cloudpickle
import numpy as np

from ngauto.arrays import NO_ROWS, Scores
from ngauto.data.dataset import RESERVE
from ngauto.delivery.advice import data_needed, final_outcome, next_steps
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.delivery.publish import publish_champion
from ngauto.delivery.testing import open_test
from ngauto.diagnosis.errors import analyse_errors
from ngauto.diagnosis.findings import ErrorAnalysis
from ngauto.metrics.calibration import calibrated
from ngauto.metrics.scores import probability_of_cut
from ngauto.models.estimator import Estimator, FittedEstimator
from ngauto.record.events import Delivered, Finished, Trial
from ngauto.record.folder import replace_file
from ngauto.search.diagnose import diagnose_champion
from ngauto.search.lab import Lab
from ngauto.search.policy import Stop
from ngauto.workers.pool import Failure, Limits
from ngauto.workers.tasks import Fit, FitResult, Importance, Score

PLAIN_FILE = "estimator.pkl"


def finish(lab: Lab, stop: Stop) -> Finished:
    history, champion, model_config = lab.history, lab.history.champion, lab.setup.config.model
    work = _LastFits(lab)
    errors = _error_analysis(lab)  # while the workers are busy
    refitted = work.refitted()
    manifest = publish_champion(lab, {key: [result.model for result in results] for key, results in refitted.items()})
    estimator = lab.setup.families[champion.lead.family] if len(champion.members) == 1 else None
    own = estimator if isinstance(estimator, Estimator) else None
    model = Model.load(lab.folder.path) if model_config.monotone or (own and own.reads_table) else None
    verified = (
        verify_monotone(model, lab.dataset.sample, model_config.monotone) if model and model_config.monotone else ()
    )

    scores, before_refit = work.test_scores(refitted), bool(refitted) and lab.setup.parts.test_is_carved
    opened = None if scores is None else open_test(lab, scores, work.start_scores(), before_refit=before_refit)
    test, loss = opened or (None, None)
    diagnosis = diagnose_champion(lab, test=loss)
    need = (
        None
        if stop.outcome == "closed" and diagnosis.gaps["dev_overfit"].verdict != "open"
        else data_needed(history, diagnosis)
    )
    outcome, reason = final_outcome(stop.outcome, stop.reason, diagnosis, need)
    return Finished(
        outcome=outcome,
        reason=reason,
        declined=stop.declined,
        diagnosis=diagnosis,
        test=test,
        need=need,
        members=tuple(
            Delivered(recipe=p.settled, share=champion.share(p.recipe), refitted=p.recipe.key in refitted)
            for p in manifest.parts
        ),
        threshold=probability_of_cut(manifest.cut) if manifest.cut else None,
        paste=own.changes(manifest.parts[0].settled.params) if own else None,
        plain_file=_write_plain_file(lab, model) if model and own else None,
        monotone_verified=verified,
        errors=errors,
        importance=work.importance(),
        advice=next_steps(history, outcome, diagnosis, test, need, named=lab.setup.named is not None),
    )


class _LastFits:
    """Sends the workers all that is left: test predictions, which must end, and refits, which may run out of time."""

    def __init__(self, lab: Lab) -> None:
        self.lab, champion = lab, lab.history.champion
        self.trials = [lab.bench.evidence.trial(recipe) for recipe in champion.recipes]
        self.deadline = lab.budget.seconds - 0.7 * lab.closing_seconds
        self.limits = Limits(math.inf, lab.worker_memory)
        chosen = self._affordable_refits() if lab.setup.config.run.refit else []
        # The longest refit starts first where another worker can do the scoring.
        early = chosen[: lab.workers > 1]
        self._refits = [(trial, self._refit(trial, 0)) for trial in early]
        self._scores = {
            trial.key: self._score(trial)
            for trial in {t.key: t for t in (*self.trials, lab.history.start_trial)}.values()
        }
        self._refits += [(trial, self._refit(trial, 0)) for trial in chosen[len(early) :]]
        self._refits += [(trial, self._refit(trial, more)) for trial in chosen for more in range(1, lab.repeats(trial))]
        lead, split = lab.bench.evidence.trial(champion.lead), lab.bench.split
        slots = split.folds(adapted=lead.recipe.adapted)[0].slots
        rows = split.scored[slots[slots >= split.slots["dev"].start]][:3000]
        task = Importance(
            lab.store.model_files(lead)[0].read_bytes(),
            rows,
            lab.dataset.layout.sources,
            lead.calibration,
            lab.importance_seconds,
        )
        self._importance = lab.pool.submit(task, self.limits)

    def _affordable_refits(self) -> list[Trial]:
        """The heaviest members that fit in the time left, longest first."""
        costs, champion, chosen = self.lab.bench.costs, self.lab.history.champion, list[Trial]()
        left = self.deadline - self.lab.budget.spent
        for trial in sorted(self.trials, key=lambda trial: -champion.share(trial.recipe)):
            if (
                costs.refit(trial) < 1.3 * left
                and sum(map(costs.refit, [*chosen, trial])) < 1.15 * left * self.lab.workers
            ):
                chosen.append(trial)
        return sorted(chosen, key=costs.refit, reverse=True)

    def _refit(self, trial: Trial, repeat: int) -> "Future[Any]":
        parts, bench = self.lab.setup.parts, self.lab.bench
        scored = NO_ROWS if parts.test_is_carved else parts.test
        task = Fit(
            trial.recipe,
            bench.split.final_fold,
            scored,
            np.ones(len(scored), dtype=bool),
            bench.costs.settled(trial),
            repeat=repeat,
        )
        return self.lab.pool.submit(task, self.limits)

    def _score(self, trial: Trial) -> list["Future[Any]"]:
        test = self.lab.setup.parts.test
        files = self.lab.store.model_files(trial) if len(test) else []
        limits = Limits(max(self.lab.limits(trial.recipe).seconds, 30), self.limits.memory)
        return [self.lab.pool.submit(Score(path.read_bytes(), test), limits) for path in files]

    def refitted(self) -> dict[str, list[FitResult]]:
        """By recipe key. A member whose refit failed or came too late keeps its fold models."""
        wait([future for futures in self._scores.values() for future in futures])
        wait([*(future for _, future in self._refits), self._importance], max(self.deadline - self.lab.budget.spent, 0))
        results: dict[str, list[FitResult]] = {}
        for trial, future in self._refits:
            if result := _result(future):
                results.setdefault(trial.recipe.key, []).append(result)
        self.lab.pool.abandon()
        return results

    def _bagged(self, trial: Trial) -> Scores | None:
        folds = [scores for scores in map(_result, self._scores[trial.key]) if scores is not None]
        return calibrated(np.mean(folds, axis=0), trial.calibration) if folds else None

    def start_scores(self) -> Scores | None:
        return self._bagged(self.lab.history.start_trial)

    def test_scores(self, refitted: dict[str, list[FitResult]]) -> Scores | None:
        weighted = []
        for member, trial in zip(self.lab.history.champion.members, self.trials, strict=True):
            final = [result.scores for result in refitted.get(member.recipe.key, []) if result.scores is not None]
            scores = calibrated(np.mean(final, axis=0), trial.calibration) if final else self._bagged(trial)
            if scores is None:
                return None
            weighted.append(member.weight * scores)
        total: Scores = np.sum(weighted, axis=0)
        return total

    def importance(self) -> dict[str, float]:
        return _result(self._importance) or {}


def _result(future: "Future[Any]") -> Any:
    result = future.result() if future.done() and not future.cancelled() else None
    return None if isinstance(result, Failure) else result


def _error_analysis(lab: Lab) -> ErrorAnalysis:
    dataset, champion, metric = lab.dataset, lab.history.champion, lab.setup.metric
    rows, stored = lab.bench.split.rows("dev"), lab.bench.evidence.stored()

    def place(position: int) -> tuple[str, int]:
        origin = int(dataset.origin[rows[position]])
        source = (
            lab.history.reserve[origin - RESERVE].source if origin >= RESERVE else ("data.train", "data.dev")[origin]
        )
        return source, int(rows[position] - np.searchsorted(dataset.origin, origin)) + 1

    cut = metric.default_cut if champion.cut is None else champion.cut
    x = dataset.sample.rows.x[rows]
    return analyse_errors(
        x, dataset.layout, stored.truth, stored.scores(champion), metric, cut, dataset.target.classes, place
    )


def _write_plain_file(lab: Lab, model: Model) -> str:
    predictor = model.fitted[0][0].last.predictor
    assert isinstance(predictor, FittedEstimator)
    replace_file(lab.folder.path / PLAIN_FILE, cloudpickle.dumps(predictor.estimator))
    return PLAIN_FILE
