import subprocess
import sys
from contextlib import nullcontext

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import classes

import ngauto

QUICK = {"max_trials": 1, "human_level": 0}


@pytest.fixture
def warm(monkeypatch, pool):
    monkeypatch.setattr("ngauto.api._pool", lambda config: pool)
    monkeypatch.setattr("ngauto.api.closing", nullcontext)


@parametrize_with_checks([ngauto.AutoClassifier(**QUICK), ngauto.AutoRegressor(**QUICK)])
def test_scikit_learns_own_checks(warm, estimator, check):
    check(estimator)


def test_a_table_with_categories_and_the_result(warm):
    rows = classes(300).assign(colour=lambda table: table.y.map({0: "red", 1: "blue"}).astype("category"))
    fitted = ngauto.AutoClassifier(max_trials=3).fit(rows[["x2", "colour"]], rows.y)
    assert fitted.score(rows[["x2", "colour"]], rows.y) == 1
    assert fitted.result_.metrics["test"] < 0.1
    assert fitted.result_.params["member1.family"]
    assert fitted.result_._repr_html_().startswith("<iframe")


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import ngauto, sklearn.datasets\n"
        "x, y = sklearn.datasets.load_iris(return_X_y=True)\n"
        "print(ngauto.AutoClassifier(max_trials=2).fit(x, y).score(x, y))\n"
    )
    assert (
        float(subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, check=True).stdout) > 0.9
    )
