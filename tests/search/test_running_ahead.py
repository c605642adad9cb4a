"""Work that a worker begins before a round asks for it."""

import math
from concurrent.futures import Future, wait

import pytest
from support import values

from ngauto.sitting import measure_start, open_sitting


@pytest.fixture
def lab(runner):
    with runner.lab(values(300), trials=None, model={"family": "linear"}) as lab:
        open_sitting(lab)
        measure_start(lab)
        yield lab


@pytest.fixture
def submitted(lab, monkeypatch):
    futures, submit = [], lab.pool.submit
    monkeypatch.setattr(lab.pool, "submit", lambda *task: futures.append(submit(*task)) or futures[-1])
    return futures


def ahead_of_time(lab, folds):
    recipe = lab.history.champion.lead.changed({"lambda": 30.0})
    for _ in range(folds):
        assert lab.bench.evaluator.run_ahead(recipe, lab.limits(recipe), math.inf, None)
    return recipe


@pytest.mark.parametrize("folds", [2, 5])
def test_it_is_recorded_only_once_asked_for_and_is_not_fitted_twice(lab, submitted, folds):
    recipe = ahead_of_time(lab, folds)
    wait(submitted)
    assert lab.bench.evaluator.finished(math.inf) == []
    assert lab.bench.evidence.find(recipe) is None
    lab.measure(lab.bench, [recipe], 7, math.inf)
    trial = lab.bench.evidence.trial(recipe)
    assert (trial.status, trial.round, trial.fits, len(submitted)) == ("done", 7, 5, 5)


def test_a_long_fit_that_is_no_longer_wanted_is_cancelled(lab, monkeypatch):
    wanted, stale = (lab.history.champion.lead.changed({"lambda": value}) for value in (3.0, 30.0))
    futures = {wanted.key: Future(), stale.key: Future()}
    monkeypatch.setattr(lab.pool, "submit", lambda task, limits: futures[task.recipe.key])
    monkeypatch.setattr(lab.bench.costs, "fit", lambda recipe: 10.0)
    for recipe in (wanted, stale):
        lab.bench.evaluator.run_ahead(recipe, lab.limits(recipe), math.inf, None)
    lab.bench.evaluator.keep_ahead([wanted])
    assert [future.cancelled() for future in futures.values()] == [False, True]


def test_what_was_given_up_is_fitted_again(lab):
    recipe = ahead_of_time(lab, 5)
    lab.pool.abandon(patience=30)
    lab.measure(lab.bench, [recipe], 1, math.inf)
    assert lab.bench.evidence.trial(recipe).status == "done"
