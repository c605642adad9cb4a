import math

import optuna
import pytest

from ngauto.knobs import span
from ngauto.recipe import Recipe
from ngauto.record.events import Trial
from ngauto.tuning.inert import inert_knobs
from ngauto.tuning.pruner import PairedPruner

SUBJECT = Recipe(family="linear", settings={"alpha": 1.0, "alias": 1.0})


class Behind:
    def __init__(self, value, error):
        self.value, self.error = value, error


@pytest.mark.parametrize(
    ("behind", "pruned"),
    [(Behind(0.05, 0.01), True), (Behind(0.05, 0.06), False), (Behind(0.003, 0.0), False), (Behind(-0.1, 0.01), False)],
    ids=["clearly behind", "within noise", "a near tie", "ahead"],
)
def test_a_trial_is_pruned_only_when_its_first_fold_clearly_trails(behind, pruned):
    trial = optuna.create_study(pruner=PairedPruner()).ask()
    assert not trial.should_prune()
    PairedPruner.report(trial, 1, 1.0, behind)
    assert trial.should_prune() == pruned


@pytest.mark.parametrize(("gain", "pruned"), [(Behind(0.02, 0.01), False), (Behind(0.02, 0.03), True)])
def test_a_trial_that_trails_is_spared_if_it_clearly_improves_the_blend(gain, pruned):
    trial = optuna.create_study(pruner=PairedPruner()).ask()
    PairedPruner.report(trial, 1, 1.0, Behind(0.2, 0.01), gain)
    assert trial.should_prune() == pruned


def trial_of(changes=(), **fields):
    return Trial(recipe=SUBJECT.changed(dict(changes)), version="v", round=1, status="done", **fields)


def test_epochs_are_held_to_the_median_after_a_warm_up_and_only_once_three_trials_have_ended():
    trials = [trial_of(epochs=[(None, level / (epoch + 1)) for epoch in range(4)]) for level in (6, 12, 60)]
    assert PairedPruner.epoch_limits(trials[:2]) == ()
    assert PairedPruner.epoch_limits(trials) == (math.inf, math.inf, 4, 3)


def test_a_knob_is_inert_once_a_long_turn_has_changed_no_prediction():
    knobs = dict.fromkeys(("alpha", "alias"), span("lambda", 1, 1000))
    trials = [
        trial_of({"alias": 500.0}, digest=7),
        trial_of({"alpha": 1.5}, digest=7),
        trial_of({"alpha": 500.0}, digest=8),
    ]
    assert inert_knobs(trial_of(digest=7), trials, knobs) == {"alias"}
