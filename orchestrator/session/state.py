"""A run in progress: its record, its workers, its split, and what time allows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from uuid import uuid4

from ngauto.budget.clock import Budget
from ngauto.budget.costs import CostModel
from ngauto.data.dataset import Dataset
from ngauto.data.split import Split
from ngauto.data.split_plan import SplitPlan
from ngauto.evaluation.cross_validation import Evaluator
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.evaluation.store import Store
from ngauto.recipe import Recipe
from ngauto.record.events import Event, Trial
from ngauto.record.folder import RunFolder
from ngauto.record.history import History
from ngauto.session.setup import Setup
from ngauto.workers.pool import Limits, Pool
from ngauto.workers.tasks import Job

Listener = Callable[[Event, History], None]


@dataclass(frozen=True)
class Bench:
    """Everything that belongs to one split."""

    split: Split
    evidence: OutOfFoldPredictions
    costs: CostModel
    evaluator: Evaluator


@dataclass
class RunState:
    setup: Setup
    folder: RunFolder
    history: History
    pool: Pool
    budget: Budget
    listener: Listener
    dataset: Dataset = field(init=False)  # the setup's, with the reserve rows read so far
    store: Store = field(init=False)
    _benches: dict[SplitPlan, Bench] = field(init=False)  # the one in use, and at most one on trial

    def __post_init__(self) -> None:
        self.store = Store(self.folder.path)
        self.share(self.setup.dataset)
        self.setup = replace(self.setup, dataset=self.dataset)

    def share(self, dataset: Dataset) -> None:
        self.folder.scratch.mkdir(exist_ok=True)
        for old in self.folder.scratch.iterdir():
            old.unlink()
        path = self.folder.scratch / f"job-{uuid4().hex}"
        job = Job(dataset.sample, self.setup.shape.problem, self.setup.families, self.setup.config.run.seed)
        self.dataset, self._benches = replace(dataset, sample=job.save(path)), {}
        self.pool.share(path)

    def record(self, event: Event) -> None:
        event = event.but(at=round(self.budget.spent, 3))
        self.folder.append(event)
        self.history.apply(event)
        self.listener(event, self.history)

    @property
    def workers(self) -> int:
        return max(self.pool.size, 1)

    @property
    def worker_memory(self) -> float:
        return self.setup.memory / self.pool.per_machine

    @property
    def bench(self) -> Bench:
        return self.bench_for(self.history.plan)

    def bench_for(self, plan: SplitPlan) -> Bench:
        if plan not in self._benches:
            in_use = self.history.plan if self.history.planned else None
            self._benches = {old: bench for old, bench in self._benches.items() if old == in_use}
            self._benches[plan] = self._new_bench(plan)
        self._benches[plan].costs.workers = self.workers  # a cluster's workers come and go
        return self._benches[plan]

    def _new_bench(self, plan: SplitPlan) -> Bench:
        setup = self.setup
        like_deployment = {batch.batch for batch in self.history.reserve if batch.like_deployment}
        split = Split(self.dataset, setup.parts, plan, setup.config.run.seed, like_deployment)
        evidence = OutOfFoldPredictions(split, setup.metric, self.store, self.history)
        costs = CostModel(setup.families, setup.shape, split, self.workers, self.history.trials.values())
        return Bench(split, evidence, costs, Evaluator(evidence, costs, self.pool, self.budget, self.record))

    def searched(self) -> list[Trial]:
        """The trials on this split that competed to be champion, best first."""
        keys = {key for past in self.history.rounds for key in past.tried}
        keys |= {self.bench.evidence.trial(recipe).key for recipe in self.history.champion.recipes}
        return ranked(trial for trial in self.history.settled_trials() if trial.key in keys)

    def leaders(self) -> list[Trial]:
        return ranked(filter(self.store.has_models, self.history.settled_trials()))

    def measure(
        self,
        bench: Bench,
        recipes: Iterable[Recipe],
        number: int,
        deadline: float,
        keep: Callable[[Recipe], bool] = bool,
    ) -> None:
        """Runs these trials to their end, or to the deadline. `keep` says whose models are stored."""
        waiting, evaluator = list(recipes), bench.evaluator
        while (waiting and self.budget.spent < deadline) or not evaluator.idle:
            while waiting and evaluator.has_room and self.budget.spent < deadline:
                recipe = waiting.pop(0)
                evaluator.start(recipe, number, self.limits(recipe), deadline, keep_models=keep(recipe))
            evaluator.finished(deadline)

    @property
    def fit_seconds(self) -> float:
        """What one fit should take, so that the budget buys a few dozen trials and their refit."""
        return fit_allowance(self.budget.seconds, self.workers, self.history.plan.folds)

    def limits(self, recipe: Recipe) -> Limits:
        seconds = self.setup.config.run.trial_timeout
        if seconds is None and self.history.began:
            # Far past any honest misjudgement of its cost, yet a hang cannot eat the night.
            expected = self.bench.costs.fit(recipe)
            seconds = max(min(30 * expected + 10, self.budget.seconds / 5), 4 * expected, 2.0)
            seconds = max(seconds, self.budget.seconds / 5) if self.budget.counted else seconds
        return Limits(seconds or math.inf, self.worker_memory)

    def prune(self, published: set[str]) -> None:
        history, rounds = self.history, len(self.history.rounds)
        needed = [self.history.start_trial, *map(self.bench.evidence.trial, history.champion.recipes)]
        needed += [trial for trial in history.trials.values() if trial.round > rounds]
        self.store.prune(ranked(history.settled_trials()), needed, published)


def fit_allowance(budget: float, workers: int, folds: int) -> float:
    return min(0.05 * budget * workers / folds, 0.08 * budget)


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: (math.inf if trial.loss is None else trial.loss, trial.key))
