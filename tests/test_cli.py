"""The command, as a user runs it."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import classes

import ngauto

QUICK = {"run": {"max_trials": 3}, "model": {"family": "linear"}}


def test_from_a_file_to_predictions(runner):
    rows = classes(300).assign(y=lambda table: table.y.map({0: "01", 1: "None"}), who=[f"=cmd|{n}" for n in range(300)])
    rows.to_csv(runner.folder / "rows.csv", index=False)
    runner.command("init", "rows.csv", "--target", "y")
    assert "exists already" in runner.command("init", "rows.csv", "--target", "y", status=2).stderr
    with (runner.folder / "config.toml").open("a") as config:
        config.write("max_trials = 3\n")
    assert "Split: 5 folds" in runner.command("run", "config.toml", "--plan").stdout
    assert not (runner.folder / "runs").exists()

    printed = runner.command("run", "config.toml").stdout
    assert "threshold" in printed
    assert "Outcome: out_of_budget" in printed
    assert "Which remedy fixed which gap?" in runner.command("audit", "runs/config").stdout
    runner.command("predict", "runs/config", "rows.csv", "-o", "out.csv", "--keep", "who")
    out = pd.read_csv(runner.folder / "out.csv", dtype=str, keep_default_na=False)
    assert list(out) == ["who", "prediction", "proba_01", "proba_None"]
    assert out.who[7] == "'=cmd|7"
    assert np.mean(out.prediction == rows.y) > 0.9
    assert out.prediction.tolist() == ngauto.load(runner.folder / "runs/config").predict(rows).tolist()
    assert "would be lost" in runner.command("predict", "runs/config", "rows.csv", "-o", "rows.csv", status=2).stderr


def test_a_missed_requirement_exits_3_with_json_alone_and_fresh_keeps_the_old_run(runner):
    runner.write_config(classes(300), goal={"metric": "accuracy", "require": 0.999}, **QUICK)
    audit = json.loads(runner.command("run", "config.toml", "--json", status=3).stdout)
    assert audit["test"]["low"] < audit["test"]["value"] < 0.999
    runner.write_config(classes(300, seed=1), **QUICK)
    runner.command("run", "config.toml", "--fresh")
    (aside,) = runner.folder.glob("run-*")
    assert ngauto.audit(aside).test.value == audit["test"]["value"]


def test_bad_input_exits_2_and_makes_no_folder(runner):
    runner.write_config(classes(50).rename(columns={"y": "churned"}), data={"target": "chruned"})
    assert "'churned'" in runner.command("run", "config.toml", status=2).stderr
    assert not runner.output.exists()


def test_a_budget_too_small_for_one_fit_says_what_it_would_need(runner):
    runner.write_config(classes(300), run={"budget": "0.3s"})
    assert "allow at least" in runner.command("run", "config.toml", status=1).stderr


def test_bare_numbers(runner):
    found = json.loads(runner.command("diagnose", "--human", "1%", "--train", "0.02", "--dev", "6%", "--json").stdout)
    assert (found["dominant"], found["gaps"]["variance"]["value"]) == ("variance", 0.04)
    assert "--train" in runner.command("diagnose", "--train", "5", "--dev", "6", status=2).stderr


@pytest.mark.parametrize("module", ["ngauto.cli", "ngauto.api", "ngauto.report.terminal", "ngauto.report.page"])
def test_quick_commands_import_nothing_heavy(module):
    code = f"import sys, {module}; print(*sorted({{'numpy', 'pandas', 'sklearn', 'optuna'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""
