"""A proposal's search space, as Optuna sees it."""

import math
from itertools import product
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ngauto.knobs import Knob, Settings
from ngauto.recipe import Recipe
from ngauto.remedy import Branch, Fit

MAX_ENUMERATED = 32


class Space:
    def __init__(self, proposal: Fit) -> None:
        self.branches, self.starts = proposal.branches, proposal.starts
        families = [branch.base.family for branch in self.branches]
        self.labels = [
            name if families.count(name) == 1 else f"option {place + 1}" for place, name in enumerate(families)
        ]

    def everything(self) -> list[Recipe] | None:
        """The starts and then every other point, where the space is small."""
        sizes = [
            math.prod(len(knob.choices or range(999)) for knob in branch.knobs.values()) for branch in self.branches
        ]
        if sum(sizes) > MAX_ENUMERATED:
            return None
        points = [
            branch.base.changed(dict(zip(branch.knobs, values, strict=True)))
            for branch in self.branches
            for values in product(*(knob.choices or () for knob in branch.knobs.values()))
        ]
        return [*self.starts, *points]

    def holds(self, recipe: Recipe) -> bool:
        return any(recipe.differences(branch.base).keys() <= branch.knobs.keys() for branch in self.branches)

    def branch_of(self, recipe: Recipe) -> Branch:
        def distance(branch: Branch) -> float:
            return len(recipe.differences(branch.base).keys() - branch.knobs.keys()) + 99 * (
                recipe.family != branch.base.family
            )

        return min(self.branches, key=distance)

    def settings_of(self, recipe: Recipe, subject: Recipe) -> Settings:
        """What the study chose, under the names that the user knows."""
        if recipe.family != subject.family:
            return {"family": recipe.family} | recipe.settings
        return {name: recipe.get(name) for name in self.branch_of(recipe).knobs} | recipe.differences(subject)

    def point(self, recipe: Recipe) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        branch = self.branch_of(recipe)
        params: dict[str, Any] = {}
        distributions = self._choice_of_branch() | self._distributions(branch)
        if "branch" in distributions:
            params["branch"] = self._label(branch)
        for name, knob in branch.knobs.items():
            value = recipe.get(name)
            params[self._prefix(branch) + name] = _storable(
                value if knob.holds(value) else knob.at(knob.position(value))
            )
        return params, distributions

    def suggest(self, trial: optuna.Trial) -> Recipe:
        label = trial.suggest_categorical("branch", self.labels) if len(self.branches) > 1 else self.labels[0]
        branch, settings = self.branches[self.labels.index(label)], {}
        for name, knob in branch.knobs.items():
            key = self._prefix(branch) + name
            if knob.choices is not None:
                stored = [_storable(choice) for choice in knob.choices]
                settings[name] = knob.choices[stored.index(trial.suggest_categorical(key, stored))]
            elif knob.whole:
                settings[name] = trial.suggest_int(key, int(knob.bounds[0]), int(knob.bounds[1]), log=knob.log)
            else:
                settings[name] = knob.at(knob.position(trial.suggest_float(key, *knob.bounds, log=knob.log)))
        return branch.base.changed(settings)

    def step_from(self, recipe: Recipe, random: np.random.Generator) -> Recipe:
        """A near neighbour: a few knobs, each turned a little."""
        knobs = self.branch_of(recipe).knobs
        names = [str(name) for name in random.permutation(list(knobs))[: 1 + random.binomial(3, 0.35)]]
        sizes = random.choice([-1, 1], len(names)) * (0.06 + np.abs(random.normal(0, 0.15, len(names))))
        return recipe.changed(
            {name: knobs[name].turned(recipe.get(name), float(by)) for name, by in zip(names, sizes, strict=True)}
        )

    def _label(self, branch: Branch) -> str:
        return self.labels[self.branches.index(branch)]

    def _prefix(self, branch: Branch) -> str:
        return f"{self._label(branch)}/" if len(self.branches) > 1 else ""

    def _choice_of_branch(self) -> dict[str, BaseDistribution]:
        return {"branch": CategoricalDistribution(self.labels)} if len(self.branches) > 1 else {}

    def _distributions(self, branch: Branch) -> dict[str, BaseDistribution]:
        return {self._prefix(branch) + name: _distribution(knob) for name, knob in branch.knobs.items()}


def _distribution(knob: Knob) -> BaseDistribution:
    if knob.choices is not None:
        return CategoricalDistribution([_storable(choice) for choice in knob.choices])
    low, high = knob.bounds
    return IntDistribution(int(low), int(high), knob.log) if knob.whole else FloatDistribution(low, high, knob.log)


def _storable(value: Any) -> Any:
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)
