"""One round's search, as a named Optuna study. The coordinator alone asks, tells and writes."""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np
import optuna
from optuna.trial import TrialState

from ngauto.evaluation.trial_runner import Prune
from ngauto.recipe import Recipe
from ngauto.record.events import Chosen, Trial
from ngauto.remedy import Fit
from ngauto.session.state import RunState
from ngauto.tuning.space import Space

TRIALS = 8  # in a round, before any doubling
PATIENCE = 5
MAX_TRIALS = 64
MAX_REMEMBERED = 24  # earlier trials that a study starts from
TRIALS_BEFORE_TPE = 10  # with fewer to model, small steps from the leaders do better
MODELS_KEPT = 8  # of a round in progress, beside the best of each family
ATTEMPTS = 30


class Search:
    def __init__(self, state: RunState, study: optuna.Study, chosen: Chosen, proposal: Fit) -> None:
        self.state, self.study, self.chosen, self.space, self.room = (
            state,
            study,
            chosen,
            Space(proposal),
            state.round_budget(),
        )
        self.earlier = state.history.searched()
        self.asked = {trial.recipe.key for trial in self.earlier}
        self.known = [trial for trial in self.earlier if self.space.holds(trial.recipe)][:MAX_REMEMBERED]
        self.told: list[Trial] = []
        self.tickets: dict[str, optuna.Trial] = {}
        everything = self.space.everything()
        self.enumerated = everything is not None
        self.queue = deque(recipe for recipe in everything or proposal.starts if recipe.key not in self.asked)
        self.runs_all_starts = self.enumerated or (proposal.brief and bool(self.queue))
        usual = max(min(TRIALS * 2**chosen.effort, MAX_TRIALS), 3 * state.workers)
        self.most = min(len(self.queue) if self.runs_all_starts else usual, self.room.trials_for_a_study)
        self.queue.extendleft(filter(self.space.holds, reversed(state.cv.runner.interrupted_trials(chosen.number))))
        self.ends = self.room.round_deadline(proposal.time_share, chosen.subject)

    def run(self, next_up: Iterable[Recipe]) -> list[Trial]:
        runner, spare_work = self.state.cv.runner, deque(next_up)
        runner.keep_ahead([*self.queue, *spare_work])
        self.study.add_trials(self._as_frozen(trial) for trial in self.known)
        while True:
            while runner.has_room and self._wants_more and (recipe := self._ask()):
                runner.start(recipe, self.chosen.number, self.room.deadline, self._pruner(recipe))
            self._run_ahead(spare_work)
            if runner.idle:
                break
            for trial in runner.finished(self.room.deadline + self.room.slack):
                self._tell(trial)
        for key in self.tickets.keys() - {trial.recipe.key for trial in self.told}:
            self.study.tell(self.tickets[key], state=TrialState.FAIL)
        return self.told

    @property
    def _wants_more(self) -> bool:
        """Not past its number of trials, nor once the last several have all failed to improve on the best before."""
        patience = max(PATIENCE * 2**self.chosen.effort, 2 * self.state.workers)
        losses = [math.inf if trial.loss is None else trial.loss for trial in (*self.known, *self.told)]
        stalled = len(self.told) >= patience and min(losses[-patience:]) >= min(losses[:-patience], default=math.inf)
        return len(self.tickets) < self.most and (self.runs_all_starts or not stalled)

    def _run_ahead(self, recipes: deque[Recipe]) -> None:
        """Once this round has nothing more to start, the workers that it leaves idle begin on the next."""
        room, runner = self.room, self.state.cv.runner
        while recipes and runner.has_room and runner.would_idle:
            recipe = recipes[0]
            wanted = recipe.key not in self.asked and room.allows_trial(recipe)
            if not (wanted and runner.run_ahead(recipe, room.deadline, self._pruner(recipe))):
                recipes.popleft()

    def _ask(self) -> Recipe | None:
        random = np.random.default_rng([self.state.setup.config.run.seed, self.chosen.number, len(self.tickets)])
        for recipe in list(self.queue):
            if self._may_start(recipe):
                self.queue.remove(recipe)
                return self._take(recipe, None)
        if self.enumerated or not self._in_time(None):
            return None
        if len(self.known) + len(self.told) >= TRIALS_BEFORE_TPE and len(self.tickets) % 3 == 2:
            # A fresh sampler for each trial, since a sampler's state would not survive a resume.
            self.study.sampler = optuna.samplers.TPESampler(
                seed=int(random.integers(2**31)), n_startup_trials=0, multivariate=False
            )
            ticket = self.study.ask()
            if self._may_start(recipe := self.space.suggest(ticket)):
                return self._take(recipe, ticket)
            self.study.tell(ticket, state=TrialState.PRUNED)
        for _ in range(ATTEMPTS):
            if self._may_start(recipe := self.space.step_from(self._leader(random), random)):
                return self._take(recipe, None)
        return None

    def _leader(self, random: np.random.Generator) -> Recipe:
        """The best recipe of a branch, with the better branches the likelier."""
        best: dict[int, Recipe] = {}
        for trial in sorted(
            (t for t in (*self.known, *self.told) if t.status == "done"), key=lambda trial: trial.loss or 0.0
        ):
            best.setdefault(id(self.space.branch_of(trial.recipe)), trial.recipe)
        leaders = list(best.values()) or [branch.base for branch in self.space.branches]
        return leaders[(random.geometric(0.4) - 1) % len(leaders)]

    def _may_start(self, recipe: Recipe) -> bool:
        return (
            recipe.key not in self.asked
            and not self.room.objection(recipe, self.chosen.subject)
            and self._in_time(recipe)
        )

    def _in_time(self, recipe: Recipe | None) -> bool:
        """A round's first trials always run. Later ones must end about when the round should."""
        wall = self.state.cv.costs.wall(recipe) if recipe else 0.0
        in_round = not self.tickets or self.state.clock.spent + 0.6 * wall < self.ends
        return in_round and (self.room.allows_trial(recipe) if recipe else self.room.allows(0))

    def _take(self, recipe: Recipe, ticket: optuna.Trial | None) -> Recipe:
        if ticket is None:
            params, distributions = self.space.point(recipe)
            self.study.enqueue_trial(params)
            ticket = self.study.ask(distributions)
        self.asked.add(recipe.key)
        self.tickets[recipe.key] = ticket
        wall = self.state.cv.costs.wall(recipe)
        # While a long first trial holds the round open, short ones may fill the other workers.
        if len(self.tickets) == 1:
            self.ends = max(self.ends, self.state.clock.spent + wall)
        return recipe

    def _pruner(self, recipe: Recipe) -> Prune | None:
        rival = self._rival(recipe)
        return rival and (lambda folds: (rival.loss or 0) + behind if (behind := folds.behind(rival)) else None)

    def _rival(self, recipe: Recipe) -> Trial | None:
        peers = [
            t
            for t in (*self.earlier, *self.told)
            if t.recipe.family == recipe.family and self.state.store.has_scores(t)
        ]
        return min(peers, key=lambda trial: trial.loss or 0.0, default=None)

    def _tell(self, trial: Trial) -> None:
        ticket = self.tickets[trial.recipe.key]
        if trial.status == "pruned":
            ticket.report(trial.loss or 0.0, 0)
            self.study.tell(ticket, state=TrialState.PRUNED)
        else:  # TPE ignores failed trials, so a failure is told as the worst value there is
            self.study.tell(ticket, math.inf if trial.loss is None else trial.loss)
        self.told.append(trial)
        done = sorted((t for t in self.told if t.status == "done"), key=lambda trial: trial.loss or 0.0)
        for place, other in enumerate(done[MODELS_KEPT:], start=MODELS_KEPT):
            if other.round and sum(better.recipe.family == other.recipe.family for better in done[:place]) >= 2:
                self.state.store.drop_models(other)

    def _as_frozen(self, trial: Trial) -> optuna.trial.FrozenTrial:
        params, distributions = self.space.point(trial.recipe)
        value = math.inf if trial.loss is None else trial.loss
        return optuna.trial.create_trial(
            params=params, distributions=distributions, value=value, user_attrs={"from_round": trial.round}
        )
