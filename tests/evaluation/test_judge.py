"""Whether a candidate replaces the champion, from real out-of-fold predictions."""

import math

import numpy as np
import pytest
from support import values

from ngauto.evaluation.judge import judge_combination, judge_trials
from ngauto.recipe import Champion, Member
from ngauto.remedy import Combine
from ngauto.session.run import measure_start, open_session


@pytest.fixture
def state(runner):
    model = {"family": "linear", "params": {"lambda": 300.0}}
    with runner.state(values(400, columns=30), model=model, goal={"human_level": 0.3}) as state:
        open_session(state)
        measure_start(state)
        yield state


def fitted(state, changes):
    recipes = [state.history.champion.lead.changed(change) for change in changes]
    state.cv.run(recipes, 1, math.inf)
    return [state.cv.oof.trial(recipe) for recipe in recipes]


def verdict_on(state, changes):
    champion = state.history.champion
    return judge_trials(state.cv.oof, champion, champion.lead, fitted(state, changes))


def test_the_best_trial_wins_and_a_clear_gain_is_proven(state):
    verdict = verdict_on(state, [{"lambda": 100.0}, {"lambda": 1.0}, {"lambda": 3000.0}])
    assert (verdict.accepted, verdict.proven, verdict.recipe.get("lambda")) == (True, True, 1.0)
    assert 0 < verdict.expected <= verdict.gain.value


def test_worse_trials_leave_the_champion(state):
    verdict = verdict_on(state, [{"lambda": 1000.0}, {"lambda": 3000.0}])
    assert (verdict.accepted, verdict.proven) == (False, False)


def test_weights_that_only_fit_the_noise_of_dev_are_rejected(state):
    best, *others = fitted(state, [{"lambda": 1.0}, *({"lambda": 1.0, "rows.share": 0.9 - n / 50} for n in range(25))])
    recipes = [best.recipe, *(trial.recipe for trial in others)]

    def least_squares(dev):
        weights = np.linalg.lstsq(np.column_stack(list(map(dev.scores_of, recipes))), dev.truth.y)[0]
        return Champion(members=tuple(Member(recipe=it, weight=w) for it, w in zip(recipes, weights, strict=True)))

    verdict = judge_combination(state.cv.oof, Champion.of(best.recipe), Combine("", 0.1, least_squares), 0.0)
    assert verdict.expected < verdict.gain.value / 2
    assert not verdict.proven
