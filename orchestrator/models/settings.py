"""Checks that the names in a recipe mean something."""

from collections.abc import Iterable

from ngauto.errors import InputError, did_you_mean
from ngauto.features.steps import step_names
from ngauto.models.base import Family, Shape
from ngauto.recipe import is_step


def check_settings(names: Iterable[str], family: Family, shape: Shape, where: str) -> None:
    """Refuse a name that is neither a step nor one of the family's hyperparameters. `where` begins the message."""
    steps = step_names(shape.problem)
    hyperparameters = family.hyperparameters(shape)
    for name in names:
        if name in steps or name in hyperparameters:
            continue
        if is_step(name) or "." in name:
            raise InputError(f"{where}: there is no step {name!r}. {did_you_mean(name, steps)}")
        suggestion = did_you_mean(name, sorted(hyperparameters))
        raise InputError(f"{where}: {family.name} has no parameter {name!r}. {suggestion}")
