"""The command, as a user runs it."""

import json
import subprocess
import sys
import tempfile
from contextlib import nullcontext

import numpy as np
import pandas as pd
import psutil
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
    assert "cross-validation" in runner.command("run", "config.toml", "--plan").stdout
    assert not (runner.folder / "runs").exists()

    printed = runner.command("run", "config.toml").stdout
    assert "threshold" in printed
    assert "Outcome: out_of_budget" in printed
    assert "Which remedy fixed which gap?" in runner.command("audit", "runs/config").stdout
    assert "another place" in runner.command("report", "runs/config", "-o", "rows.csv/page.html", status=2).stderr
    runner.command("report", "runs/config", "-o", "page.html")
    assert "</html>" in (runner.folder / "page.html").read_text(encoding="utf-8")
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


def test_version(runner):
    assert runner.command("--version").stdout == f"ngauto {ngauto.__version__}\n"


def test_python_prints_progress_in_a_terminal_unless_told_not_to(tmp_path, capsys, monkeypatch):
    run = {"max_trials": 1, "workers": 1, "output": tmp_path}
    config = {"data": {"train": classes(200), "target": "y"}, "model": {"family": "linear"}, "run": run}
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    ngauto.run(config)
    printed = capsys.readouterr().out
    assert "Target 'y'" in printed
    assert "report.html" in printed
    ngauto.run(config, verbose=False)
    assert capsys.readouterr().out == ""


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="the system does not list mapped files")
@pytest.mark.parametrize("interrupted", [False, True])
def test_diagnose_lets_go_of_its_folder_before_it_removes_it(monkeypatch, interrupted):
    process, cleanup, held = psutil.Process(), tempfile.TemporaryDirectory.cleanup, []
    others = set(process.children())

    def watched_cleanup(folder):
        mapped = [it.path for it in process.memory_maps() if it.path.startswith(folder.name)]
        held.append([*mapped, *set(process.children()) - others])
        cleanup(folder)

    def listener(event, history):
        if interrupted and history.began:
            raise KeyboardInterrupt

    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", watched_cleanup)
    config = {"data": {"train": classes(200), "target": "y"}, "model": {"family": "linear"}, "run": {"workers": 1}}
    with pytest.raises(KeyboardInterrupt) if interrupted else nullcontext():
        ngauto.diagnose(config, listener=listener)
    assert held == [[]]
