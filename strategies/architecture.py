"""architecture: another model family or, where the model must stay, its structural choices such as a kernel."""

from collections import defaultdict
from itertools import zip_longest

from ngauto.pretrained.settings import ENCODER_SETTINGS
from ngauto.remedy import (
    BEFORE_TUNING,
    Branch,
    Decline,
    Family,
    Fit,
    Proposal,
    Recipe,
    Remedy,
    Settings,
    Shape,
    Situation,
)

# What these steps found is about the data, so it holds for any family. The first few change the table's width.
RESHAPING = ("features.keep", *ENCODER_SETTINGS)
CARRIED_OVER = (*RESHAPING, "adapt.way", "adapt.weight", "augment.resemble", "features.gradients")
MANY_LEVELS = 100  # of a category, past which its mean target says more than its commonest levels do
WIDE, ROWS_PER_COLUMN, PCA_VARIANCE = 1500, 3, 0.95  # where PCA speeds a dense family up at little cost
MIN_ROW_SHARE = 0.5  # a family that time allows fewer of the rows is unlikely to win, and waits
AMPLE_ROWS = 100_000  # past these, the choice of family tends to matter more than further rows
# An encoder spreads its meaning over all columns, and trees split on one at a time. They are also slow on so many.
POOR_ON_VECTORS = ("lightgbm", "extra_trees")
POOLED = {"adapt.way": "flagged", "adapt.weight": 4}
NEARLY_AS_WELL = 1.15  # times the loss
SHARE_IF_NEAR, SHARE_IF_FAR_BEHIND = 0.06, 0.02  # of the workers' time, for a family that is not in the champion

# The first round tries each family's best start, and gets more time and most of the promise for that.
TIME_SHARE, MORE_TIME_WHILE_UNTRIED = 0.1, 0.15
PROMISE_ONCE_TRIED = 0.25
WITHIN_THE_MODEL = 0.1  # of the prior, which is that of changing the family


class Architecture(Remedy):
    name = "architecture"
    gaps = ("bias", "variance", "mismatch")
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.may_replace:
            return _within_the_model(situation)
        shape, resting = _shape(situation), _resting(situation)
        families = [
            family
            for family in situation.families.values()
            if not family.unsuitable(situation.shape)
            and family.name not in resting
            and (family.worth_trying(shape) or family is situation.family or situation.families_are_given)
            and (shape.rarest or family.learns_from_one_class)
        ]
        if shape.vectors and not situation.encoders.other_columns and not situation.families_are_given:
            families = [it for it in families if it.name not in POOR_ON_VECTORS or it is situation.family]
        families.sort(key=lambda family: family is situation.family)  # the one in hand has been tried, so it goes last
        portfolios = [_starts(family, situation, shape) for family in families]
        in_turn = (recipe for rank in zip_longest(*portfolios) for recipe in rank if recipe)
        starts = tuple(sorted(in_turn, key=lambda recipe: _share_of_rows(recipe, shape) < MIN_ROW_SHARE))
        branches = tuple(
            _branch(it, starts[0], situation, shape) for it, starts in zip(families, portfolios, strict=True)
        )
        waiting = [_share_of_rows(it, shape) for it in starts if it.key not in situation.tried]
        untried = sum(waiting) / max(len(starts), 1)
        promise = situation.prior * (PROMISE_ONCE_TRIED + (BEFORE_TUNING - PROMISE_ONCE_TRIED) * untried**2)
        reason = "another family may suit the data better, alone or in a blend"
        time_share = TIME_SHARE + MORE_TIME_WHILE_UNTRIED * untried
        return Fit(reason, promise, branches, starts, brief=True, time_share=time_share, alternates=True)


def _resting(situation: Situation) -> set[str]:
    """The families that have had their share of the time, and won no place in the champion.

    As in successive halving, the others get the time. These return once the search looks further ahead.
    """
    spent: dict[str, float] = defaultdict(float)
    for trial in situation.trials:
        spent[trial.recipe.family] += trial.fit_cost * trial.fits
    bar = NEARLY_AS_WELL * abs(situation.leaders[0].loss or 0.0)
    near = {trial.recipe.family for trial in situation.leaders if (trial.loss or 0.0) <= bar}
    seconds = situation.horizon * situation.workers
    return {
        family
        for family in spent.keys() - {recipe.family for recipe in situation.champion.recipes}
        if spent[family] > seconds * (SHARE_IF_NEAR if family in near else SHARE_IF_FAR_BEHIND)
    }


def _within_the_model(situation: Situation) -> Proposal | Decline:
    knobs = situation.knobs("other")
    if not knobs:
        return Decline("you named the model, and model.replace is off")
    own = situation.family.starts(situation.shape, situation.fit_seconds)
    starts = [{name: params[name] for name in knobs if name in params} for params in own]
    starts += [{name: it} for name, knob in knobs.items() for it in knob.choices or (knob.at(0.25), knob.at(0.75))]
    free = knobs | situation.knobs("lambda", "capacity")
    reason = f"another {' or '.join(knobs)} may suit the data better"
    return situation.search(reason, WITHIN_THE_MODEL * situation.prior, free, starts)


def _shape(situation: Situation) -> Shape:
    """Of the table that a family will get, once the subject's columns have been dropped or encoded."""
    kept = {name: situation.subject.get(name) for name in RESHAPING}
    return situation.shape_after(Recipe(family=situation.subject.family).changed(kept))


def _branch(family: Family, first: Recipe, situation: Situation, shape: Shape) -> Branch:
    best = next((trial.recipe for trial in situation.leaders if trial.recipe.family == family.name), first)
    return Branch(best, {name: knob for name, knob in family.knobs(shape).items() if knob.role != "length"})


def _share_of_rows(recipe: Recipe, shape: Shape) -> float:
    """Of those that count. A model of the deployment rows alone has them all."""
    if recipe.get("adapt.way") == "field":
        return 1.0
    return min(float(recipe.get("rows.share")) * max(shape.rows / AMPLE_ROWS, 1), 1.0)


def _starts(family: Family, situation: Situation, shape: Shape) -> list[Recipe]:
    recipes = _portfolio(family, situation, shape)
    # What differs from a leader only in length is for train_longer to try.
    lengths = {name for name, knob in family.knobs(situation.shape).items() if knob.role == "length"}
    known = [trial.recipe for trial in situation.leaders if trial.recipe.family == family.name]

    def is_its_own(recipe: Recipe) -> bool:
        return (
            recipe.key in situation.tried
            or recipe in known
            or all(recipe.differences(old).keys() - lengths for old in known)
        )

    recipes = [situation.within_time(recipe) for recipe in list(filter(is_its_own, recipes)) or recipes]
    if situation.champion.family_share(family.name) or family.seconds(recipes[0].params, shape) < situation.fit_seconds:
        return recipes
    # A slow family gets one trial a round, so that it can be put to rest if that goes badly.
    next_up = next((recipe for recipe in recipes if recipe.key not in situation.tried), None)
    return [recipe for recipe in recipes if recipe.key in situation.tried or recipe is next_up]


def _portfolio(family: Family, situation: Situation, shape: Shape) -> list[Recipe]:
    """The family's own starts, and after the first of them its variants with the steps that tend to suit it."""
    way, steps, blank = situation.subject.get("adapt.way"), _steps(family, situation, shape), Recipe(family=family.name)
    pooled = blank.changed(family.starts(shape, situation.fit_seconds)[0] | steps | POOLED)
    if way in ("stacked", "residual") and _field_rows_suffice(situation):
        way = steps["adapt.way"] = "field"
    if way == "field":  # a model of the deployment rows alone is a model of a small table
        shape = shape.with_rows(min(shape.rows, situation.sizes.dev))
        steps["rows.share"] = float(f"{shape.rows / situation.shape.rows:.1g}")
    first, *others = (blank.changed(params | steps) for params in family.starts(shape, situation.fit_seconds))
    variants = (
        [situation.proven_steps] if situation.proven_steps and family.nonlinear and not family.reads_table else []
    )
    if shape.problem.image_shape and not family.reads_table and not shape.problem.monotone:
        variants.append({"features.gradients": True})
    if "target.log" in family.helpful_steps and shape.skewed_target and shape.problem.objective.fits_the_mean:
        variants.append({"target.log": True})
    if "features.rotated" in family.helpful_steps and situation.rotation and not shape.vectors:
        variants.append(situation.rotation)
    recipes = [first, *map(first.changed, variants), *others]
    if way not in ("none", POOLED["adapt.way"]) and not family.reads_table:
        recipes.insert(1, pooled)  # a few deployment rows cannot tell the ways apart, and ways that differ blend well
    return recipes


def _field_rows_suffice(situation: Situation) -> bool:
    """Whether the deployment rows alone did nearly as well as with a source model, which is far slower to fit."""
    alone = [it.loss for it in situation.trials if it.recipe.get("adapt.way") == "field" and it.loss]
    return bool(alone) and min(alone) < NEARLY_AS_WELL * situation.dev_loss


def _steps(family: Family, situation: Situation, shape: Shape) -> Settings:
    steps = {name: situation.subject.get(name) for name in CARRIED_OVER if not family.reads_table}
    is_wide = shape.width > WIDE and shape.rows > ROWS_PER_COLUMN * WIDE
    called_for: Settings = {
        "features.characters": bool(shape.characters),
        "features.target_encode": max(shape.categories, default=0) > MANY_LEVELS,
        "features.pca": PCA_VARIANCE if is_wide and not shape.problem.image_shape and not shape.words else 0.0,
    }
    return steps | {name: value for name, value in called_for.items() if value and name in family.helpful_steps}
