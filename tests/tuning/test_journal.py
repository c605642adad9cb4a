import optuna
from optuna.storages.journal import JournalFileBackend

from ngauto.recipe import Recipe
from ngauto.record.events import Chosen
from ngauto.tuning.journal import Journal


def test_a_reopened_journal_keeps_finished_rounds_and_starts_an_unfinished_one_over(tmp_path):
    path = tmp_path / "journal"
    first = Chosen(number=1, gap="bias", remedy="lambda", subject=Recipe(family=""), reason="", effort=0, declined={})
    for numbers, trials in (([1, 2], 3), ([2], 2)):
        journal = Journal(path)
        for number in numbers:
            study = journal.open_study(first.but(number=number))
            study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=trials)
        journal.flush()
    studies = optuna.get_all_study_summaries(optuna.storages.JournalStorage(JournalFileBackend(str(path))))
    assert {study.study_name: study.n_trials for study in studies} == {"001 bias lambda": 3, "002 bias lambda": 2}
