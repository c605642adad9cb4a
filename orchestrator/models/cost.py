"""Estimates of what one fit of a recipe costs, from what its steps and its family say of themselves."""

from dataclasses import replace

from ngauto.features.steps import steps_of
from ngauto.models.base import Family, Shape
from ngauto.recipe import Recipe

COPY_SECONDS_PER_CELL = 2e-8
RANKING_SECONDS_PER_COLUMN = 5e-4
MIN_ROWS = 500  # that a model is cut down to for lack of time


def fit_seconds(recipe: Recipe, family: Family, shape: Shape) -> float:
    """Seconds for one fit on a typical core. The estimate is the same on every machine."""
    after, step_seconds = _through_steps(recipe, shape)
    if recipe.steps.keys() - {"rows.share", "rows.from_end"}:
        step_seconds += COPY_SECONDS_PER_CELL * after.rows * (after.width + shape.width)
    return family.seconds(recipe.params, after) + step_seconds


def sampled_for_time(recipe: Recipe, family: Family, shape: Shape, seconds: float) -> Recipe:
    """Halves the recipe's rows until a fit is estimated to take no longer than this."""
    while fit_seconds(recipe, family, shape) > seconds and shape.rows * recipe.get("rows.share") > 2 * MIN_ROWS:
        recipe = recipe.changed({"rows.share": recipe.get("rows.share") / 2})
    return recipe


def fit_memory(recipe: Recipe, family: Family, shape: Shape) -> float:
    """Bytes that the family needs for one fit."""
    return family.memory(recipe.params, shape_after_steps(recipe, shape))


def ranking_seconds(recipe: Recipe, shape: Shape) -> float:
    """What a fit on new rows costs beyond a trial's, since trials on one fold share a cached feature ranking."""
    ranks = recipe.get("focus") or any(step.ranks_features for step in steps_of(recipe, shape.problem))
    return RANKING_SECONDS_PER_COLUMN * shape.columns if ranks else 0.0


def shape_after_steps(recipe: Recipe, shape: Shape) -> Shape:
    """The shape of what the family will be given, worked out before anything is allocated."""
    return _through_steps(recipe, shape)[0]


def _through_steps(recipe: Recipe, shape: Shape) -> tuple[Shape, float]:
    if recipe.get("features.characters"):
        shape = replace(shape, words=shape.words + shape.characters)
    seconds = 0.0
    shape = shape.with_rows(shape.rows * recipe.get("rows.share"))
    for step in steps_of(recipe, shape.problem):
        seconds += step.seconds(recipe, shape)
        shape = step.shape_after(recipe, shape)
    oversampled_share = min(shape.rarest * (recipe.get("augment.oversample") - 1), 1)
    return shape.with_rows(shape.rows * (1 + oversampled_share)), seconds
