"""Frozen descriptions of models. A recipe holds all that it takes to fit one again."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

from pydantic import Field

from ngauto.knobs import Settings
from ngauto.utils.frozen import Frozen

# The settings that work around any family, each with the value that turns it off. A user's own step is off when false.
STEPS: Settings = {
    "rows.share": 1.0,
    "rows.from_end": False,
    "target.log": False,
    "features.text_encoder": "",
    "features.text_tokens": 0,
    "features.image_encoder": "",
    "features.image_size": 0,
    "features.words": True,
    "features.gradients": False,
    "features.characters": False,
    "features.keep": 1.0,
    "features.derived": 0,
    "features.target_encode": False,
    "features.crosses": 0,
    "features.aggregates": 0,
    "features.local_means": 0,
    "features.lags": 0,
    "features.clusters": 0,
    "features.rotated": 0,
    "features.degree": 1,
    "features.pca": 0.0,
    "augment.copies": 0,
    "augment.noise": 0.0,
    "augment.mix": 0.0,
    "augment.oversample": 1.0,
    "augment.shift": 0.0,
    "augment.turn": 0.0,
    "augment.photos": "",
    "augment.resemble": False,
    "adapt.way": "none",
    "adapt.weight": 1.0,
}
_STEP_PREFIXES = ("rows.", "target.", "features.", "augment.", "adapt.")


def is_step(name: str) -> bool:
    """Whether a setting belongs to a step, known or not, and so is no hyperparameter of the family."""
    return name.startswith(_STEP_PREFIXES)


def _is_off(name: str, value: Any) -> bool:
    return bool(value == STEPS[name]) if name in STEPS else is_step(name) and not value


class Recipe(Frozen):
    """A model family with its hyperparameters and steps."""

    family: str
    settings: Settings = Field(default_factory=dict)  # the family's hyperparameters, and steps under dotted names

    @cached_property
    def key(self) -> str:
        return sha256(json.dumps([self.family, self.settings], sort_keys=True).encode()).hexdigest()[:12]

    @property
    def params(self) -> Settings:
        return {name: value for name, value in self.settings.items() if not is_step(name)}

    @property
    def steps(self) -> Settings:
        return {name: value for name, value in self.settings.items() if is_step(name) and not _is_off(name, value)}

    @property
    def adapted(self) -> bool:
        """Whether it learns from deployment rows, which must then be cross-fitted."""
        return "adapt.way" in self.settings or "augment.resemble" in self.settings

    def get(self, name: str) -> Any:
        """A setting's value. That of a step which is not set is the value that turns it off."""
        return self.settings.get(name, STEPS.get(name, False) if is_step(name) else None)

    def changed(self, changes: Mapping[str, Any]) -> Recipe:
        """A copy with these settings. Steps that are off are left out, so that equal models have equal keys."""
        merged = self.settings | dict(changes)
        settings = {name: value for name, value in merged.items() if not _is_off(name, value)}
        return Recipe(family=self.family, settings=settings)

    def differences(self, earlier: Recipe) -> Settings:
        """The settings that changed since the earlier recipe, with their present values."""
        if self.family != earlier.family:
            return {"family": self.family}
        names = self.settings | earlier.settings
        return {name: self.get(name) for name in names if self.get(name) != earlier.get(name)}


class Member(Frozen):
    recipe: Recipe
    weight: float = 1.0


class Champion(Frozen):
    """A weighted sum of its members' scores: values for regression, and log-odds for classes."""

    members: tuple[Member, ...]
    threshold: float | None = None  # the log-odds above which a row is positive, once tuned
    optimism: float = 0.0  # how much the weights and the threshold, being fitted on dev, flatter dev error

    @classmethod
    def of(cls, recipe: Recipe) -> Champion:
        return cls(members=(Member(recipe=recipe),))

    @property
    def recipes(self) -> list[Recipe]:
        return [member.recipe for member in self.members]

    @property
    def lead(self) -> Recipe:
        """The recipe of the heaviest member."""
        return max(self.members, key=lambda member: member.weight).recipe

    def share(self, recipe: Recipe) -> float:
        total = sum(member.weight for member in self.members)
        return sum(member.weight for member in self.members if member.recipe.key == recipe.key) / total

    def family_share(self, family: str) -> float:
        total = sum(member.weight for member in self.members)
        return sum(member.weight for member in self.members if member.recipe.family == family) / total

    def swapped(self, old: Recipe, new: Recipe) -> Champion:
        members = (member.but(recipe=new) if member.recipe.key == old.key else member for member in self.members)
        return self.but(members=tuple(members))


def describe_settings(settings: Mapping[str, Any]) -> str:
    """The settings on one line, without the commit hash that pins a pretrained encoder."""
    line = ", ".join(
        f"{name} = {value:g}" if type(value) is float else f"{name} = {value}" for name, value in settings.items()
    )
    return re.sub(r"@[0-9a-f]{40}\b", "", line)


def describe_champion(champion: Champion) -> str:
    if len(champion.members) == 1:
        weight = champion.members[0].weight
        return champion.lead.family + (f", log-odds × {weight:.2f}" if weight != 1 else "")
    counts = Counter(recipe.family for recipe in champion.recipes)
    return " + ".join(
        f"{champion.family_share(family):.0%} {family}" + (f" ({counts[family]} models)" if counts[family] > 1 else "")
        for family in sorted(counts, key=champion.family_share, reverse=True)
    )
