"""Work that a worker begins before a round asks for it."""

import math
from concurrent.futures import Future, wait

import pytest
from support import values

from ngauto.session.run import measure_start, open_session


@pytest.fixture
def state(runner):
    with runner.state(values(300), trials=None, model={"family": "linear"}) as state:
        open_session(state)
        measure_start(state)
        yield state


@pytest.fixture
def submitted(state, monkeypatch):
    futures, submit = [], state.pool.submit
    monkeypatch.setattr(state.pool, "submit", lambda *task: futures.append(submit(*task)) or futures[-1])
    return futures


def ahead_of_time(state, folds):
    recipe = state.history.champion.lead.changed({"lambda": 30.0})
    for _ in range(folds):
        assert state.cv.runner.run_ahead(recipe, math.inf, prunable=False)
    return recipe


@pytest.mark.parametrize("folds", [2, 5])
def test_it_is_recorded_only_once_asked_for_and_is_not_fitted_twice(state, submitted, folds):
    recipe = ahead_of_time(state, folds)
    wait(submitted)
    assert state.cv.runner.finished(math.inf) == []
    assert state.cv.oof.find(recipe) is None
    state.cv.run([recipe], 7, math.inf)
    trial = state.cv.oof.trial(recipe)
    assert (trial.status, trial.round, trial.fits, len(submitted)) == ("done", 7, 5, 5)


def test_a_long_fit_that_is_no_longer_wanted_is_cancelled(state, monkeypatch):
    wanted, stale = (state.history.champion.lead.changed({"lambda": value}) for value in (3.0, 30.0))
    futures = {wanted.key: Future(), stale.key: Future()}
    monkeypatch.setattr(state.pool, "submit", lambda task, limits: futures[task.recipe.key])
    monkeypatch.setattr(state.cv.costs, "fit", lambda recipe: 10.0)
    for recipe in (wanted, stale):
        state.cv.runner.run_ahead(recipe, math.inf, prunable=False)
    state.cv.runner.keep_ahead([wanted])
    assert [future.cancelled() for future in futures.values()] == [False, True]


def test_what_was_given_up_is_fitted_again(state):
    recipe = ahead_of_time(state, 5)
    state.pool.abandon(patience=30)
    state.cv.run([recipe], 1, math.inf)
    assert state.cv.oof.trial(recipe).status == "done"
