"""One round's hyperparameter search, as an Optuna study. The coordinator alone asks, tells and writes."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from ngauto.budget.rounds import RoundBudget
from ngauto.evaluation.cross_validation import CrossValidation
from ngauto.evaluation.fold_results import FoldResults
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Chosen, Trial
from ngauto.record.history import ranked
from ngauto.remedy import Fit
from ngauto.tuning.inert import inert_knobs
from ngauto.tuning.pruner import PairedPruner
from ngauto.tuning.sampler import RECIPE, NeighbourSampler, RoundedTPESampler
from ngauto.tuning.space import Space

TRIALS, MAX_TRIALS = 10, 80  # in a round: before any doubling, and at most
TRIALS_PER_WORKER = 3  # at least, so that a cluster is kept busy
MAX_QUEUED = 3  # starts, after which the sampler does better by what they showed; the rest wait for a later round
PATIENCE = 6  # trials with no gain, that end a round
MAX_REMEMBERED = 24  # earlier trials that a study starts from
TRIALS_BEFORE_TPE, TPE_EVERY = 10, 3
MUST_FIT_IN_ROUND = 0.6  # of a trial's time: one that would mostly run past the round's end is not started
MODELS_KEPT, MODELS_PER_FAMILY = 8, 2  # of a round in progress: the best of all, and of each family


class Search:
    """`earlier` are the trials that competed on this split before. Recipes in `tried` are not asked for again.

    `blend` is the champion, where a trial may join it.
    """

    def __init__(
        self,
        study: optuna.Study,
        chosen: Chosen,
        proposal: Fit,
        cv: CrossValidation,
        budget: RoundBudget,
        earlier: Sequence[Trial],
        tried: Collection[str],
        seed: int,
        blend: Champion | None = None,
    ) -> None:
        self.study, self.chosen, self.cv, self.budget = study, chosen, cv, budget
        self.earlier, self.seed, self.blend = earlier, seed, blend
        self.space, self.alternates = Space(proposal), proposal.alternates
        self.asked = {*tried, *(trial.recipe.key for trial in earlier)}
        self.remembered = [trial for trial in earlier if self.space.holds(trial.recipe)][:MAX_REMEMBERED]
        self.told: list[Trial] = []
        self.optuna_trials: dict[str, optuna.Trial] = {}  # by recipe key

        everything = self.space.everything()
        starts = {it.key: it for it in everything or proposal.starts if it.key not in self.asked}
        self.enumerated = everything is not None
        is_a_remainder = len(starts) <= MAX_QUEUED < len(proposal.starts) - len(starts)  # too few for a round
        self.only_queued = self.enumerated or (proposal.brief and bool(starts) and not is_a_remainder)
        allowed = [it for it in starts.values() if not budget.objection(it, chosen.subject)]
        queued = MAX_QUEUED if len(self.remembered) < MAX_QUEUED else 1  # earlier trials show the direction as well
        self.queue = deque(allowed if self.only_queued else allowed[:queued])
        usual = max(min(TRIALS * 2**chosen.effort, MAX_TRIALS), TRIALS_PER_WORKER * cv.costs.workers)
        self.max_trials = min(len(starts) if self.only_queued else usual, budget.trials_for_a_study)
        self.queue.extendleft(filter(self.space.holds, reversed(cv.runner.interrupted_trials(chosen.number))))
        self.ends = budget.round_deadline(proposal.time_share, chosen.subject)

    def run(self, next_up: Iterable[Recipe]) -> list[Trial]:
        """`next_up` is what later rounds are likely to ask for, which workers begin when this one leaves them idle."""
        runner, spare_work = self.cv.runner, deque(next_up)
        runner.keep_ahead([*self.queue, *spare_work])
        self.study.add_trials(map(self._as_frozen, self.remembered))
        while True:
            while runner.has_room and self._wants_more and (recipe := self._ask()):
                self._start(recipe)
            self._run_ahead(spare_work)
            if runner.idle:
                break
            for trial in runner.finished(self.budget.deadline + self.budget.slack):
                self._tell(trial)
        for key in self.optuna_trials.keys() - {trial.recipe.key for trial in self.told}:
            self.study.tell(self.optuna_trials[key], state=TrialState.FAIL)
        return self.told

    @property
    def _wants_more(self) -> bool:
        if len(self.optuna_trials) >= self.max_trials:
            return False
        return not self._all_knobs_are_inert and (self.only_queued or not self._has_stalled)

    @property
    def _has_stalled(self) -> bool:
        """Whether the last several trials have all failed to improve on the best before them."""
        patience = max(PATIENCE * 2**self.chosen.effort, 2 * self.cv.costs.workers)
        losses = [_value(trial) for trial in (*self.remembered, *self.told)]
        return len(self.told) >= patience and min(losses[-patience:]) >= min(losses[:-patience], default=math.inf)

    @property
    def _all_knobs_are_inert(self) -> bool:
        knobs, subject = self.space.branches[0].knobs, self.cv.oof.trial(self.chosen.subject)
        return len(self.space.branches) == 1 and 0 < len(knobs) == len(inert_knobs(subject, self.told, knobs))

    def _ask(self) -> Recipe | None:
        queued = next(filter(self._may_start, self.queue), None)
        if (queued is None or self._is_the_samplers_turn(queued)) and (sampled := self._ask_a_sampler()):
            return sampled
        if queued is None:
            return None
        self.queue.remove(queued)
        params, distributions = self.space.point(queued)
        self.study.enqueue_trial(params)
        return self._take(queued, self.study.ask(distributions))

    def _is_the_samplers_turn(self, queued: Recipe) -> bool:
        has_run = any(trial.recipe.family == queued.family for trial in (*self.earlier, *self.told))
        return self.alternates and has_run and len(self.optuna_trials) % 2 == 1

    def _ask_a_sampler(self) -> Recipe | None:
        if self.enumerated or not (self.budget.allows(0) and self._in_round(0)):
            return None
        # A fresh sampler for each trial, since a sampler's state would not survive a resume.
        count = len(self.optuna_trials)
        random = np.random.default_rng([self.seed, self.chosen.number, count])
        if len(self.remembered) + len(self.told) >= TRIALS_BEFORE_TPE and (count + 1) % TPE_EVERY == 0:
            self.study.sampler = RoundedTPESampler(int(random.integers(2**31)))
            if recipe := self._sample():
                return recipe
        self.study.sampler = neighbours = NeighbourSampler(self.space, self._may_start, random)
        return self._sample() if neighbours.find_next(self.study) else None

    def _sample(self) -> Recipe | None:
        asked = self.study.ask()
        if self._may_start(recipe := self.space.suggest(asked)):
            return self._take(recipe, asked)
        self.study.tell(asked, state=TrialState.PRUNED)  # a repeat, or too slow
        return None

    def _may_start(self, recipe: Recipe) -> bool:
        if recipe.key in self.asked or self.budget.objection(recipe, self.chosen.subject):
            return False
        return self._in_round(self.cv.costs.wall(recipe)) and self.budget.allows_trial(recipe)

    def _in_round(self, seconds: float) -> bool:
        """A round's first trial always runs. Later ones must end about when the round should."""
        return not self.optuna_trials or self.budget.clock.spent + MUST_FIT_IN_ROUND * seconds < self.ends

    def _take(self, recipe: Recipe, asked: optuna.Trial) -> Recipe:
        asked.set_user_attr(RECIPE, recipe.model_dump())
        if not self.optuna_trials:  # while a long first trial holds the round open, short ones may fill the workers
            self.ends = max(self.ends, self.budget.clock.spent + self.cv.costs.wall(recipe))
        self.asked.add(recipe.key)
        self.optuna_trials[recipe.key] = asked
        return recipe

    def _start(self, recipe: Recipe) -> None:
        rival, began = self._rival(recipe), self.budget.clock.spent

        def prune(folds: FoldResults) -> float | None:
            assert rival is not None
            asked, behind = self.optuna_trials[recipe.key], folds.behind(rival)
            in_blend = folds.gain_in_blend(self.blend) if self.blend else None
            PairedPruner.report(asked, len(folds.fits), _value(rival), behind, in_blend)
            return _value(rival) + behind.value if asked.should_prune() else None

        limits = PairedPruner.epoch_limits(self._at_the_same_pace(recipe))
        self.cv.runner.start(recipe, self.chosen.number, self.budget.deadline, prune if rival else None, limits)
        self.ends += self.budget.clock.spent - began  # starting waits for any text or photos to be encoded

    def _rival(self, recipe: Recipe) -> Trial | None:
        """The best trial of the same family. A family's first trial has none, as it may earn a place in a blend."""
        peers = (trial for trial in (*self.earlier, *self.told) if trial.recipe.family == recipe.family)
        return min(filter(self.cv.oof.store.has_scores, peers), key=_value, default=None)

    def _at_the_same_pace(self, recipe: Recipe) -> list[Trial]:
        """Longer or gentler training is meant to lag by epoch, so it is not held to the others' curves."""
        peers = [it for it in (*self.earlier, *self.told) if it.epochs and it.recipe.family == recipe.family]
        if not peers:
            return []
        knobs = self.cv.costs.families[recipe.family].knobs(self.cv.costs.shape)
        lengths = [name for name, knob in knobs.items() if knob.role == "length"]
        return [trial for trial in peers if all(trial.recipe.get(name) == recipe.get(name) for name in lengths)]

    def _run_ahead(self, recipes: deque[Recipe]) -> None:
        runner, budget = self.cv.runner, self.budget
        while recipes and runner.has_room and runner.would_idle:
            recipe = recipes[0]
            wanted = recipe.key not in self.asked and not budget.encoding([recipe]) and budget.allows_trial(recipe)
            if not (wanted and runner.run_ahead(recipe, budget.deadline, prunable=self._rival(recipe) is not None)):
                recipes.popleft()

    def _tell(self, trial: Trial) -> None:
        asked = self.optuna_trials[trial.recipe.key]
        if trial.status == "pruned":
            self.study.tell(asked, state=TrialState.PRUNED)
        else:
            self.study.tell(asked, _value(trial))
        self.told.append(trial)
        done = [trial for trial in ranked(self.told) if trial.status == "done"]
        for place, worse in enumerate(done[MODELS_KEPT:], start=MODELS_KEPT):
            better_of_its_family = sum(better.recipe.family == worse.recipe.family for better in done[:place])
            if worse.round == self.chosen.number and better_of_its_family >= MODELS_PER_FAMILY:
                self.cv.oof.store.drop_models(worse)

    def _as_frozen(self, trial: Trial) -> FrozenTrial:
        params, distributions = self.space.point(trial.recipe)
        attrs = {"from_round": trial.round, RECIPE: trial.recipe.model_dump()}
        return optuna.trial.create_trial(
            params=params, distributions=distributions, value=_value(trial), user_attrs=attrs
        )


def _value(trial: Trial) -> float:
    """TPE ignores failed trials, so a failure is told as the worst value there is."""
    return math.inf if trial.loss is None else trial.loss
