"""What every remedy owes the loop: an explained, repeatable proposal that can be carried out."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from support import classes, shifted, values

from ngauto.errors import InputError
from ngauto.models import FAMILIES
from ngauto.remedy import Champion, Combine, Decline, Fit, Recipe, Remedy, Resplit
from ngauto.session.reserve import Reserve
from ngauto.session.run import measure_start, open_session
from ngauto.session.situation import situation_of
from ngauto.strategies import REMEDIES
from ngauto.tuning.sampler import NeighbourSampler
from ngauto.tuning.space import Space
from ngauto.workers.pool import Failure, Limits
from ngauto.workers.tasks import FitTask

TABLE_FAMILIES = [name for name in FAMILIES if name != "fine_tuned"]


def with_identifiers(rows):
    random = np.random.default_rng(0)
    return rows.assign(user=random.integers(0, 12, len(rows)), item=random.choice(list("abcdefghij"), len(rows)))


@contextmanager
def started(runner, rows, **options):
    with runner.state(rows, **options) as state:
        open_session(state)
        measure_start(state)
        yield state


def situation_in(state, **changes):
    return replace(situation_of(state, state.history.diagnosis, state.round_budget()), **changes)


@pytest.mark.parametrize("family", TABLE_FAMILIES)
def test_each_study_is_explained_repeatable_and_can_be_fitted(runner, family):
    if family == "catboost":
        pytest.importorskip("catboost")
    options = {"model": {"family": family}, "goal": {"metric": "f1", "human_level": 1}, "run": {"budget": "40s"}}
    data, studies = {"dev": with_identifiers(shifted(120))}, 0
    with started(runner, with_identifiers(classes(200)), data=data, **options) as state:
        split, files = state.cv.split, set(runner.output.rglob("*"))
        for remedy in REMEDIES.values():
            situation = situation_in(state, gap=remedy.gaps[0])
            proposal = remedy.propose(situation)
            assert isinstance(proposal, Fit | Combine | Resplit | Decline)
            assert proposal.reason
            if not isinstance(proposal, Fit):
                continue
            studies += 1
            assert proposal == remedy.propose(situation)
            space = Space(proposal)
            neighbour = NeighbourSampler(space, bool, np.random.default_rng(0)).step_from(proposal.starts[-1])
            assert space.point(neighbour)[0].keys() >= {
                name for name in space.branch_of(neighbour).knobs if len(space.branches) == 1
            }
            for recipe in (proposal.starts[0], neighbour):
                fold = split.folds(adapted=recipe.adapted)[0]
                task = FitTask(recipe, fold, split.rows("dev"), np.ones(split.sizes.dev, dtype=bool))
                result = state.pool.submit(task, Limits(60, 4e9)).result()
                assert not isinstance(result, Failure), (recipe, result)
        assert studies >= 2
        assert set(runner.output.rglob("*")) == files


def test_blend_proposes_a_mean_that_beats_each_member(runner):
    rows = values(500, lambda x: x[:, 0] + x[:, 1] + np.sign(x[:, 2]))
    with started(runner, rows, model={"family": "linear", "replace": True}) as state:
        keys = frozenset(trial.recipe.key for trial in state.leaders())
        proposal = REMEDIES["blend"].propose(situation_in(state, tried=keys))
        dev = state.cv.oof.predictions()
        blend = proposal.combine(dev)
        assert {member.recipe.family for member in blend.members} == {"linear", "lightgbm"}
        assert dev.metric.loss(dev.truth, dev.scores(blend)) < state.leaders()[0].loss


def test_more_data_proposes_a_split_that_trains_on_the_reserve_and_scores_the_same_rows(runner):
    with started(runner, values(200), data={"reserve": values(500, seed=1)}, model={"family": "linear"}) as state:
        reserve = Reserve(state)
        reserve.take_in(reserve.new_batches(strict=True))
        before = state.cv.split
        after = state.cv_for(REMEDIES["more_data"].propose(situation_in(state, gap="variance")).plan).split
        assert after.sizes.train == before.sizes.train + 500
        np.testing.assert_array_equal(after.rows("dev"), before.rows("dev"))


def test_grow_dev_proposes_a_split_that_scores_every_row_but_the_sealed_ones(runner):
    with started(runner, values(500), data={"split": [0.75, 0.05, 0.2]}, model={"family": "linear"}) as state:
        diagnosis = state.history.diagnosis
        assert isinstance(REMEDIES["grow_dev"].propose(situation_in(state)), Decline)
        flattered = diagnosis.but(gaps=diagnosis.gaps | {"dev_overfit": diagnosis.gaps["dev_overfit"].but(value=0.1)})
        dev = state.cv_for(REMEDIES["grow_dev"].propose(situation_in(state, diagnosis=flattered)).plan).split.rows(
            "dev"
        )
        assert sorted([*dev, *state.setup.parts.test]) == list(range(500))


class Misspelt(Remedy):
    name, gaps = "misspelt", ("bias", "variance")

    def propose(self, situation):
        return situation.compare("the target is skewed", 0.1, [{"target.lgo": True}])


def test_a_step_that_does_not_exist_is_an_error(runner):
    with pytest.raises(InputError, match=r"misspelt.*target\.lgo.*target\.log"):
        runner.run(values(200), model={"family": "linear"}, goal={"human_level": 0}, remedies={"only": [Misspelt()]})


def with_trial_of(state, family, seconds, times_the_loss):
    """The situation after a round that spent this long on the family."""
    situation, start = situation_in(state), state.member_trials()[0]
    recipe = Recipe(family=family).changed(FAMILIES[family].starts(situation.shape, 1.0)[0])
    trial = start.but(recipe=recipe, fit_cost=seconds / start.fits, loss=times_the_loss * start.loss)
    return replace(situation, trials=(trial,), leaders=(start, trial), tried=frozenset({recipe.key}), workers=1)


@pytest.mark.parametrize(
    ("seconds", "times_the_loss", "horizon", "is_tried"),
    [(1, 1.5, 60, True), (3, 1.5, 60, False), (3, 1.05, 60, True), (10, 1.05, 60, False), (10, 1.5, 960, True)],
)
def test_a_family_that_trails_rests_until_the_search_is_longer(runner, seconds, times_the_loss, horizon, is_tried):
    with started(runner, values(300)) as state:
        situation = replace(with_trial_of(state, "mlp", seconds, times_the_loss), horizon=horizon)
        proposal = REMEDIES["architecture"].propose(situation)
    families = {branch.base.family for branch in proposal.branches}
    assert families == {start.family for start in proposal.starts} >= {"lightgbm", "kernel"}
    assert ("mlp" in families) == is_tried


def test_columns_that_helped_the_champion_are_tried_with_other_families(runner):
    with started(runner, values(300)) as state:
        recipe = state.history.champion.lead.changed({"features.derived": 6})
        proposal = REMEDIES["architecture"].propose(situation_in(state, champion=Champion.of(recipe), subject=recipe))
    assert {"mlp", "extra_trees"} <= {start.family for start in proposal.starts if start.get("features.derived") == 6}


def test_a_booster_that_used_all_its_rounds_gets_twice_as_many_and_is_not_stopped_sooner(runner):
    with started(runner, values(300)) as state:
        start = state.member_trials()[0]
        rounds = start.recipe.get("rounds")
        situation = situation_in(state, leaders=(start.but(length=rounds),))
    assert REMEDIES["train_longer"].propose(situation).starts[0].differences(start.recipe) == {"rounds": 2 * rounds}
    assert isinstance(REMEDIES["early_stopping"].propose(situation), Decline)


@pytest.mark.parametrize(("is_long", "fewest", "most"), [(False, 2, 6), (True, 12, 16)])
def test_a_longer_search_blends_more_models(runner, is_long, fewest, most):
    with started(runner, values(600)) as state:
        start, dev = state.member_trials()[0], state.cv.oof.predictions()
        recipes = [Recipe(family=family, settings={"n": number}) for family in "abcde" for number in range(4)]
        leaders = tuple(start.but(recipe=recipe, fit_cost=0.0, score_cost=0.0) for recipe in recipes)
        changes = {"champion": Champion.of(recipes[0]), "tried": frozenset(it.key for it in recipes)}
        situation = situation_in(state, leaders=leaders, is_long=is_long, refit_load=lambda _: 0.0, **changes)
    random = np.random.default_rng(0)
    scores = {it.key: dev.truth.y[:, None] + random.normal(size=(len(dev.truth), 1)) for it in recipes}
    blend = REMEDIES["blend"].propose(situation).combine(replace(dev, scores_of=lambda it: scores[it.key]))
    assert fewest <= len(blend.members) <= most
