"""A run in progress. The loop's steps in this folder read it, and hand the other folders only what those need."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from uuid import uuid4

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.budget.ending import Ending
from ngauto.budget.rounds import RoundBudget
from ngauto.data.dataset import Dataset
from ngauto.data.split import Split
from ngauto.data.split_plan import SplitPlan
from ngauto.evaluation.cross_validation import CrossValidation
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.evaluation.store import Store
from ngauto.evaluation.trial_runner import OrderedTrialRunner, TrialRunner
from ngauto.recipe import Recipe
from ngauto.record.events import Event, Trial
from ngauto.record.folder import RunFolder
from ngauto.record.history import History, ranked
from ngauto.session.setup import Setup
from ngauto.workers.pool import Limits, Pool
from ngauto.workers.tasks import Job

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
    _cvs: dict[SplitPlan, CrossValidation] = field(init=False)  # the one in use, and at most one that is being tried

    def __post_init__(self) -> None:
        self.store = Store(self.folder.path)
        self.share(self.setup.dataset)

    @property
    def dataset(self) -> Dataset:
        """With the reserve rows that have been read so far."""
        return self.setup.dataset

    @property
    def workers(self) -> int:
        return max(self.pool.size, 1)

    @property
    def worker_memory(self) -> float:
        return self.setup.memory / self.pool.per_machine

    def share(self, dataset: Dataset) -> None:
        """Hands these rows to the workers. The coordinator then maps the same file, and needs no copy of its own."""
        self.folder.scratch.mkdir(exist_ok=True)
        for old in self.folder.scratch.iterdir():
            old.unlink()
        path = self.folder.scratch / f"job-{uuid4().hex}"
        job = Job(dataset.sample, self.setup.shape.problem, self.setup.families, self.setup.config.run.seed)
        self.setup, self._cvs = replace(self.setup, dataset=replace(dataset, sample=job.save(path))), {}
        self.pool.share(path)

    def record(self, event: Event) -> None:
        event = event.but(at=round(self.clock.spent, 3))
        self.folder.append(event)
        self.history.apply(event)
        self.listener(event, self.history)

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
        setup, trials = self.setup, self.history.trials
        like_deployment = {batch.batch for batch in self.history.reserve if batch.like_deployment}
        split = Split(self.dataset, setup.parts, plan, setup.config.run.seed, like_deployment)
        oof = OutOfFoldPredictions(split, setup.metric, self.store, trials)
        costs = CostModel(setup.families, setup.shape, split, self.workers, trials.values())
        runner = OrderedTrialRunner if self.clock.reproducible else TrialRunner
        return CrossValidation(split, oof, costs, runner(oof, costs, self.pool, self.clock, self.limits, self.record))

    def limits(self, recipe: Recipe) -> Limits:
        """Of one fit. The starting model may use the whole budget."""
        seconds = self.setup.config.run.trial_timeout
        if seconds is None:
            seconds = self.clock.fit_timeout(self.cv.costs.fit(recipe)) if self.history.began else math.inf
        return Limits(seconds, self.worker_memory)

    @property
    def ending(self) -> Ending:
        return Ending(self.clock, self.cv.costs, self.setup.config.run.refit, len(self.dataset.sample))

    def round_budget(self) -> RoundBudget:
        history, setup, ending = self.history, self.setup, self.ending
        best_by_family = {trial.recipe.family: trial for trial in reversed(self.leaders())}
        could_blend = ranked(best_by_family.values()) if setup.may_blend else []
        return RoundBudget(
            self.clock,
            self.cv.costs,
            ending,
            search_deadline=ending.search_deadline(self.member_trials(), history.start_trial, could_blend),
            trials_left=self.clock.trials_left(history.trials_used),
            memory=self.worker_memory,
            lead=history.champion.lead,
            blends=setup.may_blend and any(remedy.name == "blend" for remedy in setup.remedies),
            backlog=self.cv.runner.backlog,
        )

    def member_trials(self) -> list[Trial]:
        return [self.cv.oof.trial(recipe) for recipe in self.history.champion.recipes]

    def leaders(self) -> list[Trial]:
        """The finished trials on this split whose fold models are stored, best first."""
        return ranked(filter(self.store.has_models, self.history.settled_trials()))

    def free_disk(self, published: set[str]) -> None:
        """Deletes the trials' files that are no longer needed."""
        history = self.history
        unfinished = [trial for trial in history.trials.values() if trial.round > len(history.rounds)]
        needed = [history.start_trial, *self.member_trials(), *unfinished]
        self.store.clean(ranked(history.settled_trials()), needed, published)
