"""The contract of feature steps, built in or the user's own."""

from dataclasses import replace

import numpy as np
import pytest
from models.samples import fit, sample_of, shape_of

from ngauto.errors import InputError
from ngauto.features.base import Step
from ngauto.features.steps import BUILT_IN_STEPS, checked_steps
from ngauto.models import FAMILIES, storage
from ngauto.models.base import Fitting
from ngauto.models.cost import fit_seconds, shape_after_steps
from ngauto.models.settings import check_settings
from ngauto.recipe import STEPS, Recipe

X = np.random.default_rng(0).normal(size=(300, 4))
SAMPLE = sample_of(X, np.hypot(X[:, 0], X[:, 1]))
LINEAR = Recipe(family="linear", settings={"lambda": 1.0, "degree": 1, "scaling": "standard"})


class Radius(Step):
    name = "features.radius"

    def fit(self, recipe, train, fitting):
        columns = recipe.get(self.name)
        centre = train.rows.x[:, :columns].mean(axis=0)
        return lambda rows: rows.plus(np.linalg.norm(rows.x[:, :columns] - centre, axis=1, keepdims=True))

    def shape_after(self, recipe, shape):
        return shape.plus(1)

    def seconds(self, recipe, shape):
        return 7.0


def test_every_built_in_step_is_listed_with_the_value_that_turns_it_off():
    for step in BUILT_IN_STEPS:
        off = {name: STEPS[name] for name in (step.name, *step.options)}
        assert not step.is_on(Recipe(family="linear", settings=off))


@pytest.mark.parametrize(
    "settings",
    [
        {"augment.copies": 2},
        {"features.keep": 0.5},
        {"features.derived": 3},
        {"features.rotated": 9},
        {"features.degree": 3},
        {"features.clusters": 5},
    ],
    ids=str,
)
def test_a_step_foretells_the_shape_that_it_makes(settings):
    recipe, shape = LINEAR.changed(settings), shape_of(SAMPLE)
    (step,) = (step for step in BUILT_IN_STEPS if step.is_on(recipe))
    _, made = step.fit_transform(recipe, SAMPLE, Fitting(shape.problem))
    assert shape_after_steps(recipe, shape) == shape_of(made)


def test_a_users_step_is_fitted_and_stored_with_the_model():
    model = fit("linear", SAMPLE, {"features.radius": 2}, user_steps=checked_steps([Radius]))
    stored = storage.dumps(model)
    assert storage.holds_pickle(stored)
    assert np.std(storage.loads(stored).scores(SAMPLE.rows)[:, 0] - SAMPLE.y) < 0.2 * SAMPLE.y.std()


def test_a_users_step_counts_in_the_cost():
    shape = shape_of(SAMPLE, user_steps=(Radius(),))
    assert fit_seconds(LINEAR.changed({"features.radius": 2}), FAMILIES["linear"], shape) == pytest.approx(7, abs=0.1)


def test_a_users_step_that_is_off_leaves_the_recipe_as_it_was():
    assert LINEAR.changed({"features.radius": 2}).changed({"features.radius": 0}) == LINEAR


def test_an_unknown_step_fails_the_fit():
    with pytest.raises(InputError, match=r"no step 'features\.derivd'.*Did you mean 'features\.derived'"):
        fit("linear", SAMPLE, {"features.derivd": 2})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("features.radios", "no step 'features.radios'. Did you mean 'features.radius'"),
        ("feature.pca", "no step 'feature.pca'. Did you mean 'features.pca'"),
        ("lamda", "linear has no parameter 'lamda'. Did you mean 'lambda'"),
    ],
)
def test_an_unknown_setting_is_refused_with_the_nearest_known_one(name, message):
    shape = shape_of(SAMPLE, user_steps=(Radius(),))
    check_settings(["features.radius", "target.log", "degree"], FAMILIES["linear"], shape, "mine")
    with pytest.raises(InputError, match=f"mine: .*{message}"):
        check_settings([name], FAMILIES["linear"], shape, "mine")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([type("Bare", (Radius,), {"name": "radius"})], "needs a name such as"),
        ([type("Clash", (Radius,), {"name": "features.pca"})], "as another step is"),
        ([Radius, type("Twin", (Radius,), {})], "as another step is"),
        ([type("Abstract", (Step,), {"name": "features.mine"})], "cannot be built"),
        ([replace], "must subclass"),
    ],
)
def test_a_faulty_step_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        checked_steps(steps)


def test_two_remedies_may_bring_the_same_step():
    assert len(checked_steps([Radius, Radius()])) == 1
