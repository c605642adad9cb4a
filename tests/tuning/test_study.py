"""What Optuna sees of a run."""

from itertools import pairwise

import optuna
from optuna.storages.journal import JournalFileBackend
from support import TREE, classes, ring, values


def trials_in(runner):
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(runner.output / "optuna.journal")))
    studies = (optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage))
    return [trial for study in studies for trial in study.trials]


def test_most_trials_come_from_a_sampler_and_some_are_stopped_by_the_pruner(runner):
    history = runner.run(classes(1500, ring), model={"estimator": TREE}, goal={"human_level": 0}, trials=60).history
    trials = trials_in(runner)
    assert sum("fixed_params" not in trial.system_attrs for trial in trials) > history.trials_used / 3
    pruned = [trial for trial in history.trials.values() if trial.status == "pruned"]
    assert pruned
    assert all(trial.fits < history.plan.folds for trial in pruned)
    assert sum(trial.state == optuna.trial.TrialState.PRUNED for trial in trials) >= len(pruned)


def test_the_journal_holds_no_value_that_was_not_fitted(runner):
    runner.only(
        "capacity", classes(300, ring), model={"estimator": "sklearn.svm:SVC"}, goal={"human_level": 0}, trials=3
    )
    trials = trials_in(runner)
    assert trials[0].user_attrs["recipe"]["settings"]["gamma"] == "scale"
    for trial in trials:
        assert trial.params.items() <= trial.user_attrs["recipe"]["settings"].items()


def test_a_study_of_several_families_samples_between_their_later_starts(runner):
    runner.only("architecture", values(300), model={"families": ["linear", "kernel"]}, trials=5)
    is_queued = ["fixed_params" in trial.system_attrs for trial in trials_in(runner) if trial.duration]
    assert is_queued[0]
    assert (False, True) in pairwise(is_queued)
