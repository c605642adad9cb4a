"""architecture: another model family or, where the model must stay, its structural choices such as a kernel."""

from itertools import zip_longest

from ngauto.remedy import Branch, Decline, Family, Fit, Proposal, Recipe, Remedy, Settings, Situation

# What these steps found is about the data, so it holds for any family.
CARRIED_OVER = ("adapt.way", "adapt.weight", "augment.resemble", "features.gradients", "features.keep")
SMOOTH = ("linear", "gaussian_process", "kernel", "mlp")
GAIN_BY_ROTATION = ("gaussian_process", "mlp", "extra_trees")
SEE_ONLY_COMMON_LEVELS = ("gaussian_process", "kernel", "mlp", "extra_trees")
MANY_LEVELS = 100
WIDE = 1500  # columns, past which dense families are sped up by PCA


class Architecture(Remedy):
    name = "architecture"
    gaps = ("bias", "variance", "mismatch")
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.may_replace:
            return self._within_the_model(situation)
        shape = situation.shape.narrowed(situation.subject.get("features.keep"))
        families = [
            family
            for family in situation.families.values()
            if not family.unsuitable(situation.shape)
            and family.worth_trying(shape)
            and (shape.rarest or family.learns_from_one_class)
        ]
        # The family in hand has been tried, so it goes last.
        families.sort(key=lambda family: family is situation.family)
        portfolios = [self._starts(family, situation) for family in families]
        in_turn = (recipe for rank in zip_longest(*portfolios) for recipe in rank if recipe)
        starts = tuple(sorted(in_turn, key=lambda recipe: _rows_seen(recipe) < 0.5))
        branches = []
        for family, portfolio in zip(families, portfolios, strict=True):
            best = next(
                (trial.recipe for trial in situation.leaders if trial.recipe.family == family.name), portfolio[0]
            )
            knobs = {name: knob for name, knob in family.knobs(shape).items() if knob.role != "length"}
            branches.append(Branch(best, knobs))
        untried = sum(_rows_seen(it) for it in starts if it.key not in situation.tried) / max(len(starts), 1)
        reason = "another family may suit the data better, alone or in a blend"
        return Fit(
            reason, 0.06 + 0.2 * untried**2, tuple(branches), starts, brief=True, time_share=0.1 + 0.15 * untried
        )

    def _starts(self, family: Family, situation: Situation) -> list[Recipe]:
        recipes = _portfolio(family, situation)
        # What differs from a leader only in length is for train_longer to try.
        lengths = {name for name, knob in family.knobs(situation.shape).items() if knob.role == "length"}
        known = [trial.recipe for trial in situation.leaders if trial.recipe.family == family.name]
        new = [
            it
            for it in recipes
            if it.key in situation.tried or not any(it.differences(old).keys() <= lengths for old in known)
        ]
        return [situation.within_time(recipe) for recipe in new or recipes]

    def _within_the_model(self, situation: Situation) -> Proposal | Decline:
        knobs = situation.knobs("other")
        if not knobs:
            return Decline("you named the model, and model.replace is off")
        own = situation.family.starts(situation.shape, situation.fit_seconds)
        starts = [{name: params[name] for name in knobs if name in params} for params in own]
        starts += [
            {name: value} for name, knob in knobs.items() for value in knob.choices or (knob.at(0.25), knob.at(0.75))
        ]
        free = knobs | situation.knobs("lambda", "capacity")
        return situation.search(f"another {' or '.join(knobs)} may suit the data better", 0.015, free, starts)


def _rows_seen(recipe: Recipe) -> float:
    """The share of the rows that count. A family that time allows only a small share is unlikely to win."""
    return 1.0 if recipe.get("adapt.way") == "field" else float(recipe.get("rows.share"))


def _portfolio(family: Family, situation: Situation) -> list[Recipe]:
    """The family's own starts, and after the first of them its variants with the steps that tend to suit it."""
    subject, steps = situation.subject, _steps(family, situation)
    shape = situation.shape.narrowed(subject.get("features.keep"))
    flagged = {"adapt.way": "flagged", "adapt.weight": 4}
    pooling = Recipe(family=family.name).changed(family.starts(shape, situation.fit_seconds)[0] | steps | flagged)
    if subject.get("adapt.way") == "field":  # a model of the deployment rows alone is a model of a small table
        shape = shape.with_rows(min(shape.rows, situation.sizes.dev))
        steps["rows.share"] = float(f"{shape.rows / situation.shape.rows:.1g}")
    starts = family.starts(shape, situation.fit_seconds)
    first, *others = (Recipe(family=family.name).changed(params | steps) for params in starts)
    variants: list[Settings] = []
    if shape.problem.image_shape and not family.reads_table and not shape.problem.monotone:
        variants.append({"features.gradients": True})
    if family.name in SMOOTH and shape.skewed_target and shape.problem.objective.fits_the_mean:
        variants.append({"target.log": True})
    if family.name in GAIN_BY_ROTATION and situation.rotation:
        variants.append(situation.rotation)
    recipes = [first, *map(first.changed, variants), *others]
    if subject.get("adapt.way") not in ("none", "flagged") and not family.reads_table:
        recipes.insert(1, pooling)  # a few deployment rows cannot tell the ways apart, and ways that differ blend well
    return recipes


def _steps(family: Family, situation: Situation) -> Settings:
    shape, subject = situation.shape, situation.subject
    steps = {name: subject.get(name) for name in CARRIED_OVER if not family.reads_table}
    if shape.characters and family.name in ("linear", "svm"):
        steps["features.characters"] = True
    if max(shape.categories, default=0) > MANY_LEVELS and family.name in SEE_ONLY_COMMON_LEVELS:
        steps["features.target_encode"] = True
    is_wide = shape.width * subject.get("features.keep") > WIDE and not shape.problem.image_shape and not shape.words
    if is_wide and shape.rows > 3 * WIDE and family.name in ("kernel", "mlp"):
        steps["features.pca"] = 0.95
    return steps
