"""Turns recipes into trials: a task per fold, a look after the first folds, and a record at the end."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from ngauto.budget.clock import Budget
from ngauto.budget.costs import CostModel
from ngauto.data.split import Fold
from ngauto.evaluation.fold_results import FoldResults
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.recipe import Recipe
from ngauto.record.events import Event, Trial
from ngauto.workers.pool import SECONDS_TO_STOP, Failure, Limits, Pool
from ngauto.workers.tasks import FitTask

WORTH_A_LOOK = 0.02  # seconds per fit, under which dropping a trial saves less than the wait costs
BETWEEN_TRIALS = 0.04  # seconds, for recording a trial and asking for the next
BETWEEN_ROUNDS = 0.12  # seconds, for judging a round and choosing the next
MAX_AHEAD = 8  # trials for each worker, that no round has asked for yet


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
        self,
        evidence: OutOfFoldPredictions,
        costs: CostModel,
        pool: Pool,
        budget: Budget,
        record: Callable[[Event], None],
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
            self._ahead = dict(list(self._ahead.items())[-MAX_AHEAD * self.costs.workers :])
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
            as_deployment = (fold.slots >= split.slots["dev"].start) | (not split.parts.two_distributions)
            task = FitTask(
                running.recipe, fold, split.scored[fold.slots], as_deployment, None, seconds, running.keep_models
            )
            running.futures.append(self.pool.submit(task, running.limits))

    def _advance(self, running: _Running) -> None:
        results = [future.result() for future in running.futures if future.done() and not future.cancelled()]
        if failure := next((result for result in results if isinstance(result, Failure)), None):
            for future in running.futures:
                future.cancel()
            for future in running.futures if failure.timed_out else ():  # the other folds would hang as long
                self.pool.cancel(future)
            self._end(running, status="failed", cause=failure.cause, seconds=running.limits.seconds * failure.timed_out)
        elif len(results) == len(running.futures):
            tally = FoldResults(
                self.evidence, self.costs, running.recipe, list(zip(running.folds, results, strict=False))
            )
            effort, rival = tally.effort(counted=self.budget.counted), running.rival
            if len(results) == len(running.folds):
                self._complete(running, tally, effort)
            elif rival and (behind := tally.behind(rival)):
                self._end(running, status="dropped", loss=(rival.loss or 0) + behind, **effort)
            else:
                self._submit(running)

    def _complete(self, running: _Running, tally: FoldResults, effort: dict[str, Any]) -> None:
        findings = tally.findings()
        if math.isfinite(findings["loss"]):
            self._end(running, tally, status="done", **findings, **effort)
        else:
            self._end(running, status="failed", cause=f"its {self.evidence.metric.name} is not a number")

    def _end(self, running: _Running, kept: FoldResults | None = None, **fields: Any) -> None:
        running.trial = Trial(recipe=running.recipe, version=self.evidence.version, round=running.number, **fields)
        if kept:
            self.evidence.store.put(running.trial, kept.scores, [fit.model for _, fit in kept.fits if fit.model])
        self._record(running.trial)
        self.costs.learn(running.trial)
