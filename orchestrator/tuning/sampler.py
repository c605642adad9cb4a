"""The Optuna samplers of a study: small steps from its best trials, and TPE once there is enough to model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from ngauto.recipe import Recipe
from ngauto.tuning.space import Space

RECIPE = "recipe"  # the user attribute that holds a trial's whole recipe, with values outside the space too
ATTEMPTS = 30  # to find a neighbour that is new and affordable

# A step turns one knob, and each of 3 more with this chance, by a share of its range.
MORE_KNOBS, CHANCE_OF_EACH = 3, 0.35
MIN_TURN, TURN_SPREAD = 0.06, 0.15  # a smaller turn is lost in the noise of cross-validation
BEST_BRANCH_CHANCE = 0.4  # and so on down the branches: a runner-up family may still earn a place in the blend


class NeighbourSampler(RandomSampler):
    """Samples a near neighbour of a leading trial. In a study of a few trials, that gains more than TPE does."""

    def __init__(self, space: Space, allowed: Callable[[Recipe], bool], random: np.random.Generator) -> None:
        super().__init__(seed=int(random.integers(2**31)))
        self._space, self._allowed, self._random = space, allowed, random
        self._next: dict[str, Any] = {}

    def find_next(self, study: optuna.Study) -> bool:
        """Picks the point that the next trial gets. False where no allowed neighbour turns up."""
        leaders = self._leaders(study)
        for _ in range(ATTEMPTS):
            leader = leaders[(self._random.geometric(BEST_BRANCH_CHANCE) - 1) % len(leaders)]
            if self._allowed(neighbour := self.step_from(leader)):
                self._next = self._space.point(neighbour)[0]
                return True
        return False

    def step_from(self, recipe: Recipe) -> Recipe:
        random, branch = self._random, self._space.branch_of(recipe)
        names = [str(it) for it in random.permutation(list(branch.knobs))]
        names = names[: 1 + random.binomial(MORE_KNOBS, CHANCE_OF_EACH)]
        turns = random.choice([-1, 1], len(names)) * (MIN_TURN + np.abs(random.normal(0, TURN_SPREAD, len(names))))
        values = {name: recipe.get(name) for name in branch.knobs}
        values |= {
            name: branch.knobs[name].turned(values[name], float(by)) for name, by in zip(names, turns, strict=True)
        }
        return self._space.within_ranges(branch.base.changed(values))

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if param_name in self._next:
            return self._next[param_name]
        return super().sample_independent(study, trial, param_name, param_distribution)

    def _leaders(self, study: optuna.Study) -> list[Recipe]:
        """The best recipe of each branch, best first."""
        best: dict[Any, Recipe] = {}
        finished = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))
        for trial in sorted(finished, key=lambda trial: trial.values[0]):
            if np.isfinite(trial.values[0]) and (branch := trial.params.get("branch")) not in best:
                best[branch] = Recipe(**trial.user_attrs[RECIPE])
        return list(best.values()) or [branch.base for branch in self._space.branches]


class RoundedTPESampler(TPESampler):
    """TPE to three significant digits, so that the parameters are ones that a person would write."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed, n_startup_trials=0, multivariate=False)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        value = super().sample_independent(study, trial, param_name, param_distribution)
        if not isinstance(param_distribution, FloatDistribution):
            return value
        return min(max(float(f"{value:.3g}"), param_distribution.low), param_distribution.high)
