"""A run in progress. The loop's steps in this folder read it, and hand the other folders only what those need."""

import logging
import math
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from uuid import uuid4

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.budget.ending import Ending
from ngauto.budget.rounds import RoundBudget
from ngauto.data.dataset import Dataset
from ngauto.data.split import Rung, Split
from ngauto.data.split_plan import SplitPlan
from ngauto.evaluation.cross_validation import CrossValidation
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.evaluation.sealed import SealedPredictions
from ngauto.evaluation.store import Store
from ngauto.evaluation.trial_runner import OrderedTrialRunner, TrialRunner
from ngauto.pretrained.encoding import Encoding
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Event, Trial
from ngauto.record.folder import RunFolder
from ngauto.record.history import History, ranked
from ngauto.record.ledger import BLEND
from ngauto.report.words import duration
from ngauto.session.analyses import HeldOut
from ngauto.session.setup import Setup
from ngauto.workers.pool import Limits, Pool
from ngauto.workers.tasks import Job

log = logging.getLogger(__name__)

LONG_ENCODING = 10.0  # seconds of silence, that the user is told about

Listener = Callable[[Event, History], None]


@dataclass
class RunState:
    setup: Setup
    folder: RunFolder
    history: History
    pool: Pool
    clock: Clock
    listener: Listener
    store: Store = field(init=False)
    sealed: SealedPredictions = field(init=False)
    encoding: Encoding = field(init=False)
    _cvs: dict[SplitPlan, CrossValidation] = field(init=False)  # the one in use, and at most one other

    def __post_init__(self) -> None:
        self.store = Store(self.folder.path)
        self.sealed = SealedPredictions(self.folder.test_predictions, self.setup.parts.test, self.store, self.pool)
        self.share(self.setup.dataset)

    @property
    def dataset(self) -> Dataset:
        """With the reserve rows that have been read so far."""
        return self.setup.dataset

    @property
    def workers(self) -> int:
        return max(self.pool.size, 1)

    def share(self, dataset: Dataset) -> None:
        """Hands these rows to the workers. The coordinator then maps the same file, and needs no copy of its own."""
        setup, scratch = self.setup, self.folder.scratch
        scratch.mkdir(exist_ok=True)
        earlier, path = list(scratch.iterdir()), scratch / f"job-{uuid4().hex}"
        sample = replace(dataset.sample, rows=replace(dataset.sample.rows, cache=str(self.folder.vectors)))
        sample = Job(sample, setup.shape.problem, setup.families, setup.config.run.seed).save(path)
        self.setup, self._cvs = replace(setup, dataset=replace(dataset, sample=sample)), {}
        self.encoding = self.setup.encoding(counted=self.clock.reproducible)
        self.pool.share(path)
        for old in earlier:
            with suppress(PermissionError):  # Windows keeps a file while a worker maps it; `close` removes it then
                old.unlink()

    def close(self) -> None:
        """Removes the workers' copy of the rows, once nothing maps it. The state is of no use afterwards."""
        self.pool.release()
        del self.setup, self.encoding, self._cvs
        shutil.rmtree(self.folder.scratch, ignore_errors=True)

    def record(self, event: Event) -> None:
        event = event.but(at=round(self.clock.spent, 3))
        self.folder.append(event)
        self.history.apply(event)
        self.listener(event, self.history)

    # Cross-validation

    @property
    def cv(self) -> CrossValidation:
        """On the split that is in use."""
        return self.cv_for(self.history.plan)

    def cv_for(self, plan: SplitPlan) -> CrossValidation:
        if plan not in self._cvs:
            in_use = self.history.plan if self.history.planned else None
            self._cvs = {old: cv for old, cv in self._cvs.items() if old == in_use} | {plan: self._new_cv(plan)}
        self._cvs[plan].costs.workers = self.workers  # a cluster's workers come and go
        return self._cvs[plan]

    def _new_cv(self, plan: SplitPlan) -> CrossValidation:
        setup, history = self.setup, self.history
        like_deployment = {batch.batch for batch in history.reserve if batch.like_deployment}
        split = Split(self.dataset, setup.parts, plan, setup.config.run.seed, like_deployment)
        oof = OutOfFoldPredictions(
            split, history.version_of(plan), setup.metric, setup.bounds, self.store, history.trials
        )
        costs = CostModel(setup.families, setup.shape, split, self.workers, history.trials.values())
        kind = OrderedTrialRunner if self.clock.reproducible else TrialRunner
        runner = kind(oof, costs, self.pool, self.clock, self.limits, self._encode, self.record)
        return CrossValidation(split, oof, costs, runner)

    @property
    def will_transfer(self) -> bool:
        return self.setup.has_remedy("transfer") and self.encoding.options().unavailable is None

    def _encode(self, recipe: Recipe, deadline: float) -> str | None:
        """Has the workers cache the pretrained vectors that the recipe needs. Gives the cause if that fails."""
        if not (tasks := self.encoding.tasks(recipe)):
            return None
        if (expected := self._encoding_seconds([recipe])) > LONG_ENCODING:
            log.warning("Encoding every row with a pretrained encoder, which takes about %s.", duration(expected))
        seconds = max(deadline - self.clock.spent, 0)
        futures = [self.pool.submit(task, Limits(seconds, self.setup.memory)) for task in tasks]
        for late in wait(futures, seconds).not_done:
            self.pool.cancel(late)
        results = [future.result() if future.done() and not future.cancelled() else None for future in futures]
        return self.encoding.learn(recipe, results) or (None if all(results) else "encoding did not end in time")

    def held_out(self, champion: Champion, rung: Rung) -> HeldOut:
        predictions = self.cv.oof.predictions(rung)
        return HeldOut(self.cv.split.rows(rung), predictions.truth, predictions.scores(champion))

    # The budget

    def limits(self, recipe: Recipe) -> Limits:
        """Of one fit. The starting model may use the whole budget."""
        seconds = self.setup.config.run.trial_timeout
        if seconds is None:
            seconds = self.clock.fit_timeout(self.cv.costs.fit(recipe)) if self.history.began else math.inf
        return Limits(seconds, self.setup.memory)

    @property
    def spent_its_trials(self) -> bool:
        return self.clock.trials_left(self.history.trials_used) <= 0

    @property
    def ending(self) -> Ending:
        config = self.setup.config
        has_latency_limit = config.goal.max_latency is not None
        members = len(self.history.champion.members) if self.history.began else 1
        return Ending(self.clock, self.cv.costs, config.run.refit, has_latency_limit, members)

    def round_budget(self, *, whole: bool = False) -> RoundBudget:
        """Unless `whole`, rounds are sized for the near future, so that a long run gains as early as a short one."""
        history, setup, ending, costs = self.history, self.setup, self.ending, self.cv.costs
        if setup.named and not history.rounds and history.diagnosis.dominant:
            ending = replace(ending, refit=False)  # mending the user's model gains more than refitting it as it is
        effort = history.rounds[-1].effort if history.rounds else 0
        horizon = self.clock.horizon(costs.wall(history.start.champion.lead), effort)
        return RoundBudget(
            self.clock,
            costs,
            ending,
            horizon=self.clock.budget if whole else horizon,
            search_deadline=ending.search_deadline(self.member_trials(), self._could_blend()),
            trials_left=self.clock.trials_left(history.trials_used),
            memory=setup.memory,
            lead=history.champion.lead,
            blends=setup.may_blend and setup.has_remedy("blend"),
            backlog=self.cv.runner.backlog,
            encoding=self._encoding_seconds,
        )

    def _could_blend(self) -> list[Trial]:
        """The best trial of each family, best first. No time is kept for one that a blend has passed over."""
        if not self.setup.may_blend:
            return []
        history = self.history
        last_blend = max((past.number for past in history.rounds if past.remedy == BLEND), default=0)
        best_by_family = {trial.recipe.family: trial for trial in reversed(self.leaders())}
        return ranked(
            trial
            for family, trial in best_by_family.items()
            if trial.round >= last_blend or history.champion.family_share(family)
        )

    def _encoding_seconds(self, recipes: Sequence[Recipe]) -> float:
        return self.encoding.seconds(recipes) / self.workers

    # The stored trials

    def member_trials(self) -> list[Trial]:
        return [self.cv.oof.trial(recipe) for recipe in self.history.champion.recipes]

    def leaders(self) -> list[Trial]:
        """The trials on this split that could be delivered, best first."""
        stored = filter(self.store.has_models, self.history.settled_trials())
        return ranked(trial for trial in stored if trial.recipe.family in self.setup.candidate_families)

    @property
    def uses_baselines(self) -> bool:
        """Whether built-in models are fitted as a yardstick: for the reference level, or to compare dev with test."""
        setup = self.setup
        is_restricted = setup.named is not None or setup.config.model.families is not None
        return is_restricted and (setup.human is None or not setup.parts.test_is_carved)

    def untuned_trials(self, version: str) -> list[Trial]:
        """The starting model and the baselines, on this split. Probes on fewer rows keep no models."""
        outside_rounds = (it for it in self.history.trials.values() if it.round == 0 and it.version == version)
        return ranked(filter(self.store.has_models, outside_rounds))

    def baseline_trial(self) -> Trial:
        """The best model that no search has chosen."""
        assert self.history.planned is not None
        return self.untuned_trials(self.history.planned.version)[0]

    def _for_the_test_rows(self) -> list[Trial]:
        return [self.baseline_trial(), *(trial for _, trials in self.history.champions for trial in trials)]

    def predict_sealed_rows(self) -> None:
        self.sealed.request(self._for_the_test_rows(), Limits(self.clock.budget, self.setup.memory))

    def free_disk(self, published: set[str], *, finished: bool = False) -> None:
        """Deletes the trials' files that are no longer needed."""
        history = self.history
        needed = [*history.champions[0][1], self.baseline_trial(), *self.untuned_trials(history.version)]
        needed += [*self.member_trials(), *self.sealed.missing(self._for_the_test_rows())]
        needed += [trial for trial in history.trials.values() if trial.round > len(history.rounds)]
        self.store.clean(ranked(history.settled_trials()), needed, published, finished=finished)
