"""Whole runs, driven from Python."""

import errno
import json
import shutil

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend
from support import GOAL, TREE, accepted, classes, noise, ring, values

import ngauto
from ngauto.errors import InputError, RunError
from ngauto.metrics import METRICS
from ngauto.record.events import Trial
from ngauto.record.folder import RunFolder

LINEAR = {"family": "linear"}
CURVES = {"goal": GOAL, "model": LINEAR}


def test_a_healthy_model_is_left_alone(runner):
    audit = runner.run(classes(3000), **CURVES)
    assert (audit.outcome, audit.history.rounds) == ("closed", [])
    assert ngauto.audit(runner.output).audit.remedy.tolist() == []


def test_a_users_model_that_nothing_improves_is_recommended(runner):
    audit = runner.run(classes(3000), goal=GOAL, model={"estimator": "sklearn.linear_model:LogisticRegression"})
    assert any(step.startswith("Keep yours") for step in audit.history.finished.advice)


def test_the_dominant_gap_is_worked_first_and_the_test_score_is_honest(runner):
    audit = runner.run(classes(3000, ring), **CURVES)
    assert accepted(audit)[0][0] == audit.history.rounds[0].gap == "bias"
    test = audit.history.finished.test
    assert test.low < runner.error_on(classes(20_000, ring, seed=9)) < test.high
    assert test.gain.low > 0.2
    assert audit.history.diagnosis.dominant is None


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_runs_and_beats_a_constant(runner, name):
    for_classes = METRICS[name].objective.kind == "log_loss"
    rows = classes(400) if for_classes else values(800).assign(y=lambda table: table.y + 9)
    assert runner.run(rows, goal={"metric": name}, model=LINEAR, trials=2).history.finished.test.beats_constant


def test_random_labels_are_reported_as_no_better_than_a_constant(runner):
    rows = noise(600).sort_values("y").assign(id=range(600))
    test = runner.run(rows, goal={"metric": "roc_auc"}, trials=10).history.finished.test
    assert test.low < 0.5
    assert not test.beats_constant


def test_test_labels_change_no_choice(runner, tmp_path):
    test, chances = classes(100, seed=1), []
    for labels in (test.y, 1 - test.y):
        runner.output = tmp_path / str(len(chances))
        runner.run(classes(300), data={"test": test.assign(y=labels)}, trials=8)
        chances.append(runner.model.predict_proba(test))
    np.testing.assert_array_equal(*chances)


def test_a_users_test_file_scores_the_delivered_model(runner):
    rows = classes(500, seed=1)
    test = runner.run(classes(400), data={"test": rows}, goal={"metric": "error"}, trials=6).history.finished.test
    assert (test.scored, test.value) == ("delivered model", pytest.approx(runner.error_on(rows)))


def test_a_class_that_only_the_test_file_has_counts_as_missed(runner):
    rows = values(400).assign(y=lambda table: pd.qcut(table.y, 3, labels=list("abc")).astype(str))
    test = rows.head(50).assign(x3=0.5, y=lambda table: table.y.where(table.index >= 20, "d"))
    score = runner.run(
        rows, data={"test": test}, goal={"metric": "error"}, model=LINEAR, trials=0
    ).history.finished.test
    assert score.value == pytest.approx(runner.error_on(test))
    assert score.value >= 20 / 50


def test_the_gains_add_up_and_each_round_is_a_named_study(runner):
    audit = runner.run(values(400, lambda x: x[:, 0] * x[:, 1] + x[:, 2]), trials=16)
    history = audit.history
    assert (audit.outcome, history.trials_used) == ("out_of_budget", 16)
    assert audit.total_gain == pytest.approx(history.start.diagnosis.errors.dev - history.diagnosis.errors.dev)
    assert audit.total_gain > 0
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(runner.output / "optuna.journal")))
    assert optuna.get_all_study_names(storage) == [
        f"{past.number:03d} {past.gap} {past.remedy}" for past in history.rounds
    ]


def test_a_search_that_gains_nothing_doubles_twice_and_stops(runner):
    audit = runner.only("lambda", classes(300, ring), trials=500, **CURVES)
    assert audit.outcome == "plateau"
    assert [past.accepted for past in audit.history.rounds[-3:]] == [False] * 3
    assert audit.history.rounds[-1].effort == audit.history.rounds[-3].effort + 2


def test_a_finished_run_is_not_run_again_until_its_limit_is_raised(runner):
    options = {"model": {"estimator": TREE}}
    first = runner.run(classes(300), trials=4, **options)
    assert runner.run(classes(300), trials=4, **options).as_json() == first.as_json()
    longer = runner.run(classes(300), trials=12, **options)
    assert longer.history.rounds[0] == first.history.rounds[0]
    assert (longer.history.trials_used, longer.test_openings) == (12, 2)


def test_reserve_files_that_appear_later_are_used(runner, tmp_path):
    options = {"data": {"reserve": str(tmp_path / "more/*.csv")}, "goal": {"human_level": 0.3}, "model": LINEAR}
    rows = values(200, columns=60)
    assert runner.only("more_data", rows, **options).outcome == "needs_data"
    (tmp_path / "more").mkdir()
    pd.concat([values(1000, columns=60, seed=1), rows]).to_csv(
        tmp_path / "more/monday.csv", index=False, float_format="%.17g"
    )
    with runner.state(rows, remedies={"only": ["more_data"]}, **options) as state:
        audit = ngauto.session.run.run_to_the_end(state)
        for fold in state.cv.split.folds():
            held = [
                *state.setup.parts.test,
                *state.cv.split.scored[fold.slots[fold.slots >= state.cv.split.slots["dev"].start]],
            ]
            assert not np.isin(state.dataset.contents[[*fold.train, *fold.stop]], state.dataset.contents[held]).any()
    assert accepted(audit) == [("variance", "more_data")]


@pytest.mark.parametrize(
    ("rows", "changes", "key"),
    [
        (classes(200, seed=1), {}, "data.train"),
        (classes(200), {"goal": {"metric": "f1"}}, "goal.metric"),
        (classes(200), {"model": {"family": "svm"}}, "model.family"),
        (classes(200), {"data": {"split": [0.6, 0.2, 0.2]}}, "data.split"),
    ],
)
def test_a_changed_run_is_refused_and_left_whole(runner, rows, changes, key):
    runner.run(classes(200), model=LINEAR, trials=0)
    log = (runner.output / "audit.jsonl").read_bytes()
    with pytest.raises(InputError, match=f"has changed: .*{key}"):
        runner.run(rows, **{"model": LINEAR, "trials": 0} | changes)
    assert (runner.output / "audit.jsonl").read_bytes() == log


def test_a_folder_of_the_users_own_is_refused(runner):
    runner.output.mkdir()
    (runner.output / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="not ngauto's"):
        runner.run(classes(100))
    assert [path.name for path in runner.output.iterdir()] == ["thesis.tex"]


def test_a_second_run_on_the_same_folder_is_refused(runner):
    with runner.state(classes(100)), pytest.raises(InputError, match="another ngauto run"):
        runner.run(classes(100))


@pytest.mark.parametrize("full_after", [3, 13])
def test_a_full_disk_and_a_torn_line_lose_nothing(runner, tmp_path, monkeypatch, full_after):
    options = {"model": {"estimator": TREE}, "trials": 20}
    unbroken = runner.run(classes(300), **options)
    expected, append, written = runner.model.predict_proba(classes(50, seed=1)), RunFolder.append, []

    def fill_up(folder, event):
        written.extend([event] * isinstance(event, Trial))
        if len(written) > full_after:
            for path in (folder.log, folder.journal):
                with path.open("ab") as file:
                    file.write(b'{"half a li')
            raise OSError(errno.ENOSPC, "No space left on device")
        append(folder, event)

    runner.output = tmp_path / "broken"
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(RunFolder, "append", fill_up)
        runner.run(classes(300), **options)
    runner.pool.abandon()
    assert ngauto.audit(runner.output).outcome == "interrupted"
    resumed = runner.run(classes(300), **options)
    assert [past.tried for past in resumed.history.rounds] == [past.tried for past in unbroken.history.rounds]
    assert (runner.output / "audit.jsonl").read_text().count('"event":"trial"') == len(unbroken.history.trials)
    np.testing.assert_array_equal(runner.model.predict_proba(classes(50, seed=1)), expected)


def test_a_moved_run_opens_and_its_audit_needs_no_pickle(runner, tmp_path):
    runner.run(classes(300), model=LINEAR, trials=2)
    moved = shutil.move(runner.output, tmp_path / "elsewhere")
    assert ngauto.load(moved).predict(classes(5)).shape == (5,)
    shutil.rmtree(moved / "models")
    assert ngauto.audit(moved).audit.remedy.tolist()


def test_a_pickled_model_of_other_library_versions_says_so_and_can_be_refitted(runner, tmp_path):
    runner.run(classes(300), model={"estimator": TREE}, trials=0)
    manifest = json.loads((runner.output / "model.json").read_text())
    manifest["versions"]["scikit-learn"] = "0.24.2"
    (runner.output / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"scikit-learn 0\.24\.2.*ngauto refit"):
        ngauto.load(runner.output)
    config = {"data": {"train": classes(300), "target": "y"}, "model": {"estimator": TREE}, "run": {"workers": 1}}
    ngauto.refit(runner.output, config, tmp_path / "again")
    assert np.mean(ngauto.load(tmp_path / "again").predict(classes(300)) == classes(300).y) > 0.9


def test_stored_models_stay_bounded(runner):
    audit = runner.run(classes(200), model={"estimator": TREE}, trials=60)
    assert len(audit.history.trials) > 30
    stored = [it for it in audit.history.trials if (runner.output / f"models/{it}-0.npz").exists()]
    assert 0 < len(stored) <= 4 + 2 + 2  # the best four, the start and the champion, and the two baselines
