"""Turns recipes into trials: a task per fold, a look after the first folds, and a record at the end."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from ngauto.arrays import Scores
from ngauto.data.split import Fold
from ngauto.metrics.calibration import calibrated, fit_calibration
from ngauto.models.fitted import rows_used
from ngauto.recipe import Recipe
from ngauto.record.events import Calibration, Event, Trial
from ngauto.search.budget import Budget
from ngauto.search.costs import Costs
from ngauto.search.evidence import Evidence
from ngauto.workers.pool import SECONDS_TO_STOP, Failure, Limits, Pool
from ngauto.workers.tasks import Fit, FitResult

WORTH_A_LOOK = 0.02  # seconds per fit, under which dropping a trial saves less than the wait costs
BETWEEN_TRIALS = 0.04  # seconds, for recording a trial and asking for the next
BETWEEN_ROUNDS = 0.12  # seconds, for judging a round and choosing the next
MOST_AHEAD = 8  # trials for each worker, that no round has asked for yet


@dataclass(eq=False)
class _Running:
    recipe: Recipe
    rival: Trial | None
    limits: Limits
    soft_deadline: float
    folds: list[Fold]
    number: int = 0
    keep_models: bool = True
    futures: list["Future[Any]"] = field(default_factory=list)
    trial: Trial | None = None

    @property
    def pending(self) -> list["Future[Any]"]:
        return [future for future in self.futures if not future.done()]

    @property
    def intact(self) -> bool:
        ended = [future for future in self.futures if future.done()]
        return not any(future.cancelled() or isinstance(future.result(), Failure) for future in ended)


class Evaluator:
    """Under `max_trials`, trials are handed back one at a time in the order that they started."""

    def __init__(
        self, evidence: Evidence, costs: Costs, pool: Pool, budget: Budget, record: Callable[[Event], None]
    ) -> None:
        self.evidence, self.costs, self.pool, self.budget, self._record = evidence, costs, pool, budget, record
        self._running: list[_Running] = []
        self._ahead: dict[str, _Running] = {}

    @property
    def idle(self) -> bool:
        return not self._running

    @property
    def has_room(self) -> bool:
        workers = self.costs.workers
        if self.budget.counted:
            return len(self._running) < workers + (workers > 1)
        # While fits are short, more wait, so that no worker idles while the coordinator writes.
        brief = all(self.costs.fit(running.recipe) < 0.015 * self.budget.seconds for running in self._running)
        return len(self._pending()) < workers + brief or not self._enough(self._running, BETWEEN_TRIALS)

    @property
    def would_idle(self) -> bool:
        """Whether a worker would run out of work before it is given more. Under `max_trials` it is let to."""
        seconds = BETWEEN_ROUNDS if self.idle else BETWEEN_TRIALS
        return not self.budget.counted and not self._enough([*self._running, *self._ahead.values()], seconds)

    def _enough(self, trials: list[_Running], seconds: float) -> bool:
        """Whether their fits would keep every worker busy for this long."""
        fits = (self.costs.fit(running.recipe) for running in trials for _ in running.pending)
        return sum(min(fit / seconds, 1) for fit in fits) >= self.costs.workers

    @property
    def backlog(self) -> float:
        """Seconds by which the trials in flight would hold a new one up."""
        fits = [
            self.costs.fit(running.recipe)
            for running in self._running
            if not running.trial
            for _ in range(len(running.folds) - sum(future.done() for future in running.futures))
        ]
        fits += [self.costs.fit(ahead.recipe) / 2 for ahead in self._ahead.values() for _ in ahead.pending]
        return sum(sorted(fits, reverse=True)[self.costs.workers - 1 :]) / self.costs.workers

    def start(
        self,
        recipe: Recipe,
        number: int,
        limits: Limits,
        soft_deadline: float,
        rival: Trial | None = None,
        keep_models: bool = True,
    ) -> None:
        running, ahead = self._planned(recipe, limits, soft_deadline, rival), self._ahead.pop(recipe.key, None)
        running.number, running.keep_models = number, keep_models
        running.futures = ahead.futures if ahead and ahead.intact else []
        self._running.append(running)
        known, store = self.evidence.find(recipe), self.evidence.store
        # A resumed round or probe does not fit again what it had finished, even if the models were let go since.
        needs_models = keep_models and not (known and known.round == number)
        if known and (known.status != "done" or (store.has_models if needs_models else store.has_scores)(known)):
            running.trial = known
        elif not running.futures or not running.rival:
            self._submit(running)

    def run_ahead(self, recipe: Recipe, limits: Limits, soft_deadline: float, rival: Trial | None) -> bool:
        """Fits one more fold of a trial that a later round is likely to ask for. Nothing is recorded until one does.

        False where no fold is left that the trial is sure to need.
        """
        if self.evidence.find(recipe):
            return False
        if recipe.key not in self._ahead:
            self._ahead = dict(list(self._ahead.items())[-MOST_AHEAD * self.costs.workers :])
        ahead = self._ahead.setdefault(recipe.key, self._planned(recipe, limits, soft_deadline, rival))
        if more := len(ahead.futures) < (1 if ahead.rival else len(ahead.folds)):
            self._submit(ahead, most=1)
        return more

    def keep_ahead(self, wanted: Iterable[Recipe]) -> None:
        """Frees the workers of long fits for trials that no round is likely to ask for any more."""
        for key in self._ahead.keys() - {recipe.key for recipe in wanted}:
            if self._ahead[key].pending and self.costs.fit(self._ahead[key].recipe) > SECONDS_TO_STOP:
                for future in reversed(self._ahead.pop(key).pending):
                    self.pool.cancel(future)

    def give_up(self) -> None:
        self.pool.abandon(patience=SECONDS_TO_STOP)
        self._running, self._ahead = [], {}

    def _planned(self, recipe: Recipe, limits: Limits, soft_deadline: float, rival: Trial | None) -> _Running:
        folds = self.evidence.split.folds(adapted=recipe.adapted)
        worth_racing = self.costs.fit(recipe) > WORTH_A_LOOK and self.costs.workers <= 2 * len(folds)
        return _Running(recipe, rival if worth_racing else None, limits, soft_deadline, folds)

    def finished(self, deadline: float) -> list[Trial]:
        """Waits a little for a fit to end, and gives the trials that have. At the deadline, the rest are given up."""
        if not self._collectable() and (pending := self._pending()):
            pending += [future for running in self._ahead.values() for future in running.pending]
            wait(pending, max(min(deadline - self.budget.spent, 0.5), 0), FIRST_COMPLETED)
        done = self._collectable()
        self._running = [running for running in self._running if running not in done]
        if not done and self.budget.spent >= deadline:
            self.give_up()
        return [running.trial for running in done if running.trial]

    def _collectable(self) -> list[_Running]:
        for running in self._running:
            if not running.trial:
                self._advance(running)
        return [running for running in self._running[: 1 if self.budget.counted else None] if running.trial]

    def _pending(self) -> list["Future[Any]"]:
        return [future for running in self._running for future in running.pending]

    def _submit(self, running: _Running, most: int | None = None) -> None:
        """A trial with a rival gets its first folds one at a time, so that it can be dropped."""
        split, done = self.evidence.split, len(running.futures)
        if running.rival and done < len(running.folds) // 2:
            most = 1
        seconds = min(running.soft_deadline - self.budget.spent, 0.8 * running.limits.seconds)
        for fold in running.folds[done:][:most]:
            as_field = (fold.slots >= split.slots["dev"].start) | (not split.parts.two_distributions)
            task = Fit(running.recipe, fold, split.scored[fold.slots], as_field, None, seconds, running.keep_models)
            running.futures.append(self.pool.submit(task, running.limits))

    def _advance(self, running: _Running) -> None:
        results = [future.result() for future in running.futures if future.done() and not future.cancelled()]
        if failure := next((result for result in results if isinstance(result, Failure)), None):
            for future in running.futures:
                future.cancel()
            for future in running.futures if failure.timed_out else ():  # the other folds would hang as long
                self.pool.cancel(future)
            self._end(running, status="failed", cause=failure.cause, seconds=running.limits.seconds * failure.timed_out)
        elif len(results) == len(running.folds):
            self._complete(running, results)
        elif len(results) == len(running.futures):
            rival = running.rival
            if rival and (behind := self._behind(self._assemble(running, results)[0], rival)):
                self._end(running, status="dropped", loss=(rival.loss or 0) + behind, **self._effort(running, results))
            else:
                self._submit(running)

    def _behind(self, scores: Scores, rival: Trial) -> float | None:
        """By how much these first folds trail the rival's on the same rows, if that is clear."""
        evidence, dev = self.evidence, self.evidence.split.slots["dev"]
        ours, theirs = scores[dev], np.where(np.isnan(scores[dev]), np.nan, evidence.store.scores(rival)[dev])
        ours_loss, their_loss = (evidence.measure(part, "dev", evidence.own_cut(part)) for part in (ours, theirs))
        behind = ours_loss - their_loss
        return behind.value if behind.value > behind.error + 0.005 * abs(their_loss.value) else None

    def _assemble(self, running: _Running, results: list[FitResult]) -> tuple[Scores, Calibration | None]:
        split, recipe = self.evidence.split, running.recipe
        outputs = self.costs.shape.problem.outputs
        scores = np.full((len(split.scored), outputs), np.nan, dtype=np.float64 if outputs == 1 else np.float32)
        for fold, result in zip(running.folds, results, strict=False):
            scores[fold.slots] = result.scores
            if recipe.get("rows.share") < 1:
                train = fold.slots[fold.slots < split.slots["train"].stop]
                scores[train[~np.isin(split.scored[train], rows_used(recipe, fold)[0])]] = np.nan
        if not self.costs.shape.problem.classes or self.costs.families[recipe.family].calibrated:
            return scores, None
        found = {}
        for rung in ("dev", "train_dev"):
            part = scores[split.slots[rung]]
            known = ~np.isnan(part[:, 0])
            if len(np.unique(split.truth(rung).y[known])) > 1:
                found[rung] = fit_calibration(split.truth(rung).take(known), part[known])
        # Only a recipe that adapts may take its calibration from deployment rows.
        for_source = found.get("train_dev") or found.get("dev")
        for_dev = found.get("dev") if recipe.adapted else for_source
        dev = split.slots["dev"].start
        scores[:dev], scores[dev:] = calibrated(scores[:dev], for_source), calibrated(scores[dev:], for_dev)
        return scores, for_dev

    def _complete(self, running: _Running, results: list[FitResult]) -> None:
        evidence, slots = self.evidence, self.evidence.split.slots
        scores, calibration = self._assemble(running, results)
        cut = evidence.own_cut(scores[slots["dev"]])
        train, dev = (evidence.measure(scores[slots[rung]], rung, cut).value for rung in ("train", "dev"))
        if not math.isfinite(dev):
            self._end(running, status="failed", cause=f"its {evidence.metric.name} is not a number")
            return
        lengths = [result.length for result in results if result.length]
        self._end(
            running,
            (scores, [result.model for result in results if result.model]),
            status="done",
            loss=dev,
            train=evidence.metric.shown(train) if math.isfinite(train) else None,
            dev=evidence.metric.shown(dev),
            length=round(median(lengths)) if lengths else None,
            calibration=calibration,
            model_bytes=sum(len(result.model) for result in results) // 10**6 * 10**6,
            **self._effort(running, results),
        )

    def _effort(self, running: _Running, results: list[FitResult]) -> dict[str, Any]:
        scoring, rows = (
            sum(result.score_seconds for result in results),
            sum(len(fold.slots) for fold in running.folds[: len(results)]),
        )
        fitting = [result.fit_seconds for result in results]
        spent = {"fits": len(results), "seconds": sum(fitting) + scoring}
        if self.budget.counted:
            return spent | {"fit_cost": self.costs.work(running.recipe)}
        return spent | {"fit_cost": max(fitting), "score_cost": scoring / rows}

    def _end(self, running: _Running, stored: tuple[Scores, list[bytes]] | None = None, **fields: Any) -> None:
        running.trial = Trial(recipe=running.recipe, version=self.evidence.version, round=running.number, **fields)
        if stored:
            self.evidence.store.put(running.trial, *stored)
        self._record(running.trial)
        self.costs.learn(running.trial)
