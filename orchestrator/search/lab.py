"""A run in progress: its record, its workers, its split, and what time allows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from uuid import uuid4

from ngauto.data.dataset import Dataset
from ngauto.data.split import Split
from ngauto.plan import SplitPlan
from ngauto.recipe import Recipe
from ngauto.record.events import Event, Trial
from ngauto.record.folder import RunFolder
from ngauto.record.history import History
from ngauto.search.budget import Budget
from ngauto.search.costs import Costs
from ngauto.search.evaluator import Evaluator
from ngauto.search.evidence import Evidence
from ngauto.search.setup import Setup
from ngauto.search.store import Store
from ngauto.workers.pool import Limits, Pool
from ngauto.workers.tasks import Job

Listener = Callable[[Event, History], None]
CLOSING_SECONDS = 0.55  # for the last analysis, the report and the interpreter's exit
MOST_TIME_TO_FINISH = 0.35  # of the budget


@dataclass(frozen=True)
class Bench:
    """Everything that belongs to one split."""

    split: Split
    evidence: Evidence
    costs: Costs
    evaluator: Evaluator


@dataclass
class Lab:
    setup: Setup
    folder: RunFolder
    history: History
    pool: Pool
    budget: Budget
    listener: Listener
    dataset: Dataset = field(init=False)  # the setup's, with the reserve rows read so far
    store: Store = field(init=False)
    _bench: Bench | None = None

    def __post_init__(self) -> None:
        self.store = Store(self.folder.path)
        self.share(self.setup.dataset)

    def share(self, dataset: Dataset) -> None:
        self.dataset, self._bench = dataset, None
        self.folder.scratch.mkdir(exist_ok=True)
        for old in self.folder.scratch.iterdir():
            old.unlink()
        path = self.folder.scratch / f"job-{uuid4().hex}"
        Job(dataset.sample, self.setup.shape.problem, self.setup.families, self.setup.config.run.seed).save(path)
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
        if self._bench is None or self._bench.split.plan != self.history.plan:
            self._bench = self.bench_for(self.history.plan)
        self._bench.costs.workers = self.workers  # a cluster's workers come and go
        return self._bench

    def bench_for(self, plan: SplitPlan) -> Bench:
        setup = self.setup
        like_deployment = {batch.batch for batch in self.history.reserve if batch.like_deployment}
        split = Split(self.dataset, setup.parts, plan, setup.config.run.seed, like_deployment)
        evidence = Evidence(split, setup.metric, self.store, self.history)
        costs = Costs(setup.families, setup.shape, split, self.workers, self.history.trials.values())
        return Bench(split, evidence, costs, Evaluator(evidence, costs, self.pool, self.budget, self.record))

    def searched(self) -> list[Trial]:
        """The trials on this split that competed to be champion, best first."""
        keys = {key for past in self.history.rounds for key in past.tried}
        keys |= {self.bench.evidence.trial(recipe).key for recipe in self.history.champion.recipes}
        return _ranked(trial for trial in self.history.settled_trials() if trial.key in keys)

    def leaders(self) -> list[Trial]:
        return _ranked(filter(self.store.has_models, self.history.settled_trials()))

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

    @property
    def closing_seconds(self) -> float:
        return CLOSING_SECONDS + min(0.005 * self.budget.seconds, 30) + 1e-6 * len(self.dataset.sample)

    @property
    def importance_seconds(self) -> float:
        return min(0.01 * self.budget.seconds, 10)

    def repeats(self, trial: Trial) -> int:
        """How many refits of this member are averaged."""
        if not self.setup.families[trial.recipe.family].varies_by_seed:
            return 1
        costs = self.bench.costs
        return min(
            max(
                int(
                    0.05
                    * self.budget.seconds
                    / (costs.work(trial.recipe) if self.budget.counted else costs.refit(trial))
                ),
                1,
            ),
            4,
        )

    def time_to_finish(self) -> float:
        """For scoring the test rows and refitting the champion, or the blend that may yet replace it."""
        needed = self._finishing([self.bench.evidence.trial(recipe) for recipe in self.history.champion.recipes])
        if self.setup.may_blend and len(self.history.champion.members) < 3:
            best = {trial.recipe.family: trial for trial in reversed(self.leaders())}
            needed = max(needed, 0.8 * self._finishing(_ranked(best.values())[:3]))
        return min(needed, MOST_TIME_TO_FINISH * self.budget.seconds) + self.closing_seconds

    def _finishing(self, trials: list[Trial]) -> float:
        refits = [self.bench.costs.refit(trial) * self.setup.config.run.refit for trial in trials]
        refitting = sum(seconds * self.repeats(trial) for seconds, trial in zip(refits, trials, strict=True))
        scoring = sum(
            trial.score_cost * trial.fits * self.history.sizes.test for trial in [*trials, self.history.start_trial]
        )
        return 1.1 * max(*refits, (refitting + scoring + self.importance_seconds) / self.workers)

    def search_deadline(self) -> float:
        return self.budget.seconds - self.time_to_finish()

    def prune(self, published: set[str]) -> None:
        history, rounds = self.history, len(self.history.rounds)
        needed = [self.history.start_trial, *map(self.bench.evidence.trial, history.champion.recipes)]
        needed += [trial for trial in history.trials.values() if trial.round > rounds]
        self.store.prune(_ranked(history.settled_trials()), needed, published)


def fit_allowance(budget: float, workers: int, folds: int) -> float:
    return min(0.05 * budget * workers / folds, 0.08 * budget)


def _ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: (math.inf if trial.loss is None else trial.loss, trial.key))
