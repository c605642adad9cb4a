"""Runs cross-validation trials on the workers: a task for each fold, a chance to prune, and a record at the end."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.data.split import Fold
from ngauto.evaluation.fold_results import FoldResults
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.recipe import Recipe
from ngauto.record.events import Event, Trial
from ngauto.workers.pool import SECONDS_TO_STOP, Failure, Limits, Pool
from ngauto.workers.tasks import FitTask

MIN_SECONDS_TO_PRUNE = 0.02  # of one fit: under this, pruning saves less than waiting for its verdict costs
SECONDS_BETWEEN_TRIALS = 0.04  # for recording a trial and asking for the next
SECONDS_BETWEEN_ROUNDS = 0.12  # for judging a round and choosing the next
SHORT_FIT_SHARE = 0.015  # of the budget: one more such fit may wait in line without holding a deadline up
MAX_AHEAD = 8  # trials for each worker that no round has asked for yet
GRACEFUL_STOP = 0.8  # of a fit's time limit, by when a model that trains in steps should stop by itself
POLL_SECONDS = 0.5

# Given a trial's first folds: the loss to record for it if it is to be pruned, and otherwise None.
Prune = Callable[[FoldResults], float | None]


@dataclass(eq=False)
class _Running:
    recipe: Recipe
    folds: list[Fold]
    limits: Limits
    deadline: float
    prunable: bool = False
    prune: Prune | None = None
    epoch_limits: tuple[float, ...] = ()  # for its first fold
    round_number: int = 0
    keep_models: bool = True
    futures: list[Future[Any]] = field(default_factory=list)  # of the first folds
    trial: Trial | None = None  # once it has ended

    @property
    def pending(self) -> list[Future[Any]]:
        return [future for future in self.futures if not future.done()]

    @property
    def folds_to_do(self) -> int:
        return 0 if self.trial else len(self.folds) - len(self.futures) + len(self.pending)

    @property
    def intact(self) -> bool:
        ended = [future for future in self.futures if future.done()]
        return not any(future.cancelled() or isinstance(future.result(), Failure) for future in ended)


@dataclass
class TrialRunner:
    """Keeps every worker busy, and hands trials back as they end."""

    oof: OutOfFoldPredictions
    costs: CostModel
    pool: Pool
    clock: Clock
    limits: Callable[[Recipe], Limits]
    prepare: Callable[[Recipe, float], str | None]  # any one-off work before a recipe's fits; gives a failure's cause
    record: Callable[[Event], None]
    _running: list[_Running] = field(default_factory=list)
    _ahead: dict[str, _Running] = field(default_factory=dict)  # by recipe key: begun, but not yet asked for

    @property
    def idle(self) -> bool:
        return not self._running

    @property
    def has_room(self) -> bool:
        """Whether another trial should be started now."""
        short = SHORT_FIT_SHARE * self.clock.budget
        spare = 1 if all(self.costs.fit(running.recipe) < short for running in self._running) else 0
        if len(self._pending()) < self.costs.workers + spare:
            return True
        return not self._keeps_busy(self._running, SECONDS_BETWEEN_TRIALS)

    @property
    def would_idle(self) -> bool:
        """Whether a worker would run out of work before it is given more."""
        seconds = SECONDS_BETWEEN_ROUNDS if self.idle else SECONDS_BETWEEN_TRIALS
        return not self._keeps_busy([*self._running, *self._ahead.values()], seconds)

    def backlog(self) -> float:
        """Seconds by which the trials in flight would hold a new one up."""
        fits = [self.costs.fit(running.recipe) for running in self._running for _ in range(running.folds_to_do)]
        half_done = (self.costs.fit(ahead.recipe) / 2 for ahead in self._ahead.values() for _ in ahead.pending)
        longest_first = sorted([*fits, *half_done], reverse=True)
        return sum(longest_first[self.costs.workers - 1 :]) / self.costs.workers

    def interrupted_trials(self, round_number: int) -> list[Recipe]:
        """What an earlier session had finished of this round. A resumed study asks for those first."""
        return [trial.recipe for trial in self.oof.trials.values() if trial.round == round_number]

    def start(
        self,
        recipe: Recipe,
        round_number: int,
        deadline: float,
        prune: Prune | None = None,
        epoch_limits: tuple[float, ...] = (),
        *,
        keep_models: bool = True,
    ) -> None:
        running, ahead = self._planned(recipe, deadline, prune is not None), self._ahead.pop(recipe.key, None)
        running.round_number, running.keep_models = round_number, keep_models
        running.prune, running.epoch_limits = prune if running.prunable else None, epoch_limits
        running.futures = ahead.futures if ahead and ahead.intact else []
        self._running.append(running)
        if known := self._reusable(running):
            running.trial = known
        elif cause := self.prepare(recipe, deadline):
            self._end(running, status="failed", cause=cause)
        elif not running.futures or not running.prune:
            self._submit(running)

    def run_ahead(self, recipe: Recipe, deadline: float, *, prunable: bool) -> bool:
        """Fits one more fold of a trial that a later round is likely to ask for. Nothing is recorded until one does.

        False where no fold is left that the trial is sure to need.
        """
        if self.oof.find(recipe):
            return False
        if recipe.key not in self._ahead:
            self._ahead = dict(list(self._ahead.items())[-MAX_AHEAD * self.costs.workers :])
        ahead = self._ahead.setdefault(recipe.key, self._planned(recipe, deadline, prunable))
        if more := len(ahead.futures) < (1 if ahead.prunable else len(ahead.folds)):
            self._submit(ahead, one_fold=True)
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

    def finished(self, deadline: float) -> list[Trial]:
        """Waits a little for a fit to end, and gives the trials that have. At the deadline, the rest are given up."""
        if not self._collectable() and (pending := self._pending()):
            pending += [future for running in self._ahead.values() for future in running.pending]
            wait(pending, max(min(deadline - self.clock.spent, POLL_SECONDS), 0), FIRST_COMPLETED)
        done = self._collectable()
        self._running = [running for running in self._running if running not in done]
        if not done and self.clock.spent >= deadline:
            self.give_up()
        return [running.trial for running in done if running.trial]

    def _collectable(self) -> list[_Running]:
        for running in self._running:
            if not running.trial:
                self._advance(running)
        return [running for running in self._running if running.trial]

    def _pending(self) -> list[Future[Any]]:
        return [future for running in self._running for future in running.pending]

    def _keeps_busy(self, trials: list[_Running], seconds: float) -> bool:
        """Whether their fits would keep every worker busy for this long."""
        fits = (self.costs.fit(running.recipe) for running in trials for _ in running.pending)
        return sum(min(fit / seconds, 1) for fit in fits) >= self.costs.workers

    def _planned(self, recipe: Recipe, deadline: float, prunable: bool) -> _Running:
        folds = self.oof.split.folds(adapted=recipe.adapted)
        # Pruning runs the first folds one after another, which would leave the workers of a large cluster idle.
        pruning_pays = self.costs.fit(recipe) > MIN_SECONDS_TO_PRUNE and self.costs.workers <= 2 * len(folds)
        return _Running(recipe, folds, self.limits(recipe), deadline, prunable and pruning_pays)

    def _reusable(self, running: _Running) -> Trial | None:
        """The recorded trial of this recipe, if what is needed of it is still stored."""
        known, store = self.oof.find(running.recipe), self.oof.store
        if known is None or known.status != "done":
            return known
        # A resumed round or probe does not fit again what it had finished, even if the models were let go since.
        needs_models = running.keep_models and known.round != running.round_number
        return known if (store.has_models(known) if needs_models else store.has_scores(known)) else None

    def _submit(self, running: _Running, *, one_fold: bool = False) -> None:
        """A trial that may be pruned gets the first half of its folds one at a time."""
        split, done = self.oof.split, len(running.futures)
        one_fold = one_fold or (running.prune is not None and done < len(running.folds) // 2)
        seconds = min(running.deadline - self.clock.spent, GRACEFUL_STOP * running.limits.seconds)
        for fold in running.folds[done : done + 1 if one_fold else None]:
            as_deployment = (fold.slots >= split.slots["dev"].start) | (not split.parts.two_distributions)
            rows = split.scored[fold.slots]
            task = FitTask(running.recipe, fold, rows, as_deployment, seconds=seconds, keep_model=running.keep_models)
            if fold is running.folds[0]:  # the curves that the limits come from are of first folds
                task = replace(task, prune_above=running.epoch_limits)
            running.futures.append(self.pool.submit(task, running.limits))

    def _advance(self, running: _Running) -> None:
        """Ends the trial or submits its next folds, once those that were submitted are done."""
        results = [future.result() for future in running.futures if future.done() and not future.cancelled()]
        if failure := next((result for result in results if isinstance(result, Failure)), None):
            self._fail(running, failure)
        elif len(results) == len(running.futures):
            folds = FoldResults(self.oof, self.costs, running.recipe, list(zip(running.folds, results, strict=False)))
            if any(result.pruned for result in results):
                self._end(running, status="pruned", **folds.costs_by(self.clock))
            elif len(results) == len(running.folds):
                self._complete(running, folds)
            elif running.prune and (loss := running.prune(folds)) is not None:
                self._end(running, status="pruned", loss=loss, **folds.costs_by(self.clock))
            else:
                self._submit(running)

    def _fail(self, running: _Running, failure: Failure) -> None:
        for future in running.futures:
            future.cancel()
        if failure.timed_out:  # the other folds would hang as long
            for future in running.futures:
                self.pool.cancel(future)
        seconds = running.limits.seconds if failure.timed_out else 0.0
        self._end(running, status="failed", cause=failure.cause, seconds=seconds)

    def _complete(self, running: _Running, folds: FoldResults) -> None:
        findings = folds.findings()
        if math.isfinite(findings["loss"]):
            self._end(running, folds, status="done", **findings, **folds.costs_by(self.clock))
        else:
            self._end(running, status="failed", cause=f"its {self.oof.metric.name} is not a number")

    def _end(self, running: _Running, kept: FoldResults | None = None, **fields: Any) -> None:
        running.trial = Trial(recipe=running.recipe, version=self.oof.version, round=running.round_number, **fields)
        if kept:
            self.oof.store.put(running.trial, kept.scores, [fit.model for _, fit in kept.fits if fit.model])
        self.record(running.trial)
        self.costs.learn(running.trial)


class OrderedTrialRunner(TrialRunner):
    """For a reproducible run. Trials are handed back in the order that they started, even if a worker idles for it."""

    @property
    def has_room(self) -> bool:
        workers = self.costs.workers
        return len(self._running) < (workers + 1 if workers > 1 else 1)

    @property
    def would_idle(self) -> bool:
        return False

    def interrupted_trials(self, round_number: int) -> list[Recipe]:
        return []  # the study asks for the very same trials again

    def _collectable(self) -> list[_Running]:
        return [running for running in super()._collectable() if running is self._running[0]]
