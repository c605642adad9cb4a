"""A proposal's hyperparameter space, as Optuna sees it."""

import math
from itertools import product
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ngauto.knobs import Knob, Settings
from ngauto.recipe import Recipe
from ngauto.remedy import Branch, Fit

MAX_ENUMERATED = 32
BRANCH = "branch"  # the parameter that picks one of several


class Space:
    def __init__(self, proposal: Fit) -> None:
        self.branches, self.starts = proposal.branches, proposal.starts
        families = [branch.base.family for branch in self.branches]
        self.labels = [
            name if families.count(name) == 1 else f"option {place + 1}" for place, name in enumerate(families)
        ]

    def everything(self) -> list[Recipe] | None:
        """The starts and then every other point, where the space is small."""
        choices = [[knob.choices for knob in branch.knobs.values()] for branch in self.branches]
        sizes = (math.prod(len(values) if values else math.inf for values in branch) for branch in choices)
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
        """The nearest: of the same family, and with the fewest differences that it cannot tune."""

        def distance(branch: Branch) -> tuple[bool, int]:
            fixed = recipe.differences(branch.base).keys() - branch.knobs.keys()
            return recipe.family != branch.base.family, len(fixed)

        return min(self.branches, key=distance)

    def settings_of(self, recipe: Recipe, subject: Recipe) -> Settings:
        """What the study chose, under the names that the user knows."""
        if recipe.family != subject.family:
            return {"family": recipe.family} | recipe.settings
        return {name: recipe.get(name) for name in self.branch_of(recipe).knobs} | recipe.differences(subject)

    def point(self, recipe: Recipe) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        """The recipe as an Optuna trial's parameters. A value outside its range, as `gamma="scale"` is, is left out."""
        branch = self.branch_of(recipe)
        params: dict[str, Any] = {}
        distributions: dict[str, BaseDistribution] = {}
        if len(self.branches) > 1:
            params[BRANCH], distributions[BRANCH] = self._label(branch), CategoricalDistribution(self.labels)
        for name, knob in branch.knobs.items():
            value, key = recipe.get(name), self._key(branch, name)
            if knob.holds(value) and (not knob.is_integer or value == int(value)):
                params[key], distributions[key] = _storable(value), _distribution(knob)
        return params, distributions

    def within_ranges(self, recipe: Recipe) -> Recipe:
        """The recipe with each value that lies outside its range moved to the nearest inside."""
        knobs = self.branch_of(recipe).knobs
        outside = {name: knob for name, knob in knobs.items() if not knob.holds(recipe.get(name))}
        return recipe.changed({name: knob.at(knob.position(recipe.get(name))) for name, knob in outside.items()})

    def suggest(self, trial: optuna.Trial) -> Recipe:
        label = trial.suggest_categorical(BRANCH, self.labels) if len(self.branches) > 1 else self.labels[0]
        branch, settings = self.branches[self.labels.index(label)], {}
        for name, knob in branch.knobs.items():
            key = self._key(branch, name)
            if knob.choices is not None:
                stored = [_storable(choice) for choice in knob.choices]
                settings[name] = knob.choices[stored.index(trial.suggest_categorical(key, stored))]
            elif knob.is_integer:
                settings[name] = trial.suggest_int(key, int(knob.bounds[0]), int(knob.bounds[1]), log=knob.log)
            else:
                settings[name] = trial.suggest_float(key, *knob.bounds, log=knob.log)
        return branch.base.changed(settings)

    def _label(self, branch: Branch) -> str:
        return self.labels[self.branches.index(branch)]

    def _key(self, branch: Branch, name: str) -> str:
        return f"{self._label(branch)}/{name}" if len(self.branches) > 1 else name


def _distribution(knob: Knob) -> BaseDistribution:
    if knob.choices is not None:
        return CategoricalDistribution([_storable(choice) for choice in knob.choices])
    low, high = knob.bounds
    return (
        IntDistribution(int(low), int(high), log=knob.log)
        if knob.is_integer
        else FloatDistribution(low, high, log=knob.log)
    )


def _storable(value: Any) -> Any:
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)
