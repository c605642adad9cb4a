"""The registry of feature steps."""

from collections.abc import Iterable

from ngauto.errors import InputError, did_you_mean
from ngauto.features.aggregates import Aggregates
from ngauto.features.augment import Copies
from ngauto.features.base import Step
from ngauto.features.clusters import Clusters
from ngauto.features.components import PrincipalComponents, Rotation
from ngauto.features.derived import Derived
from ngauto.features.image_gradients import ImageGradients
from ngauto.features.lags import Lags
from ngauto.features.local_means import LocalMeans
from ngauto.features.polynomial import PolynomialDegree
from ngauto.features.problem import Problem
from ngauto.features.selection import Selection
from ngauto.features.target_encoding import Crosses, TargetEncoding
from ngauto.pretrained.step import PretrainedVectors
from ngauto.recipe import STEPS, Recipe

# In the order that they run.
BUILT_IN_STEPS: tuple[Step, ...] = (
    PretrainedVectors(),
    Lags(),
    Copies(),
    ImageGradients(),
    Selection(),
    Aggregates(),
    TargetEncoding(),
    Crosses(),
    Derived(),
    LocalMeans(),
    Rotation(),
    PolynomialDegree(),
    Clusters(),
    PrincipalComponents(),
)
USER_PREFIX = "features."


def steps_of(recipe: Recipe, problem: Problem) -> list[Step]:
    """The steps that a recipe turns on. The user's run first, while the columns are still the table's own."""
    known = step_names(problem)
    for name in recipe.steps:
        if name not in known:
            raise InputError(f"There is no step {name!r}, and no remedy brings one. {did_you_mean(name, known)}")
    return [step for step in (*problem.user_steps, *BUILT_IN_STEPS) if step.is_on(recipe)]


def step_names(problem: Problem) -> list[str]:
    """Every setting that a recipe may hold beside its family's hyperparameters."""
    return [*STEPS, *(name for step in problem.user_steps for name in (step.name, *step.options))]


def checked_steps(steps: Iterable[Step | type[Step]]) -> tuple[Step, ...]:
    """Validate the steps that the user's remedies bring. Several remedies may bring the same one."""
    by_name: dict[str, Step] = {}
    for step in map(_instance, steps):
        label = type(step).__name__
        for name in (getattr(step, "name", ""), *step.options):
            if not name.startswith(USER_PREFIX):
                raise InputError(f'The step {label} needs a name such as "{USER_PREFIX}mine", not {name!r}.')
            if name in STEPS or type(by_name.setdefault(name, step)) is not type(step):
                raise InputError(f"The step {label} is named {name!r}, as another step is. Rename it.")
    return tuple(step for name, step in by_name.items() if name == step.name)


def _instance(step: Step | type[Step]) -> Step:
    if isinstance(step, Step):
        return step
    if not (isinstance(step, type) and issubclass(step, Step)):
        raise InputError(f"A remedy's steps must subclass ngauto.remedy.Step, and {step!r} does not.")
    try:
        return step()
    except TypeError as error:
        raise InputError(f"The step {step.__name__} cannot be built: {error}") from None
