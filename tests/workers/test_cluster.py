"""A real scheduler and workers on loopback, each in a folder of its own."""

import json
import subprocess
import sys

import psutil
import pytest
from support import classes, ring, wait_until

import ngauto

pytest.importorskip("distributed")

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
MODEL = """
import time
from sklearn.tree import DecisionTreeClassifier
from helper import PAUSE

class Slow(DecisionTreeClassifier):
    def fit(self, x, y):
        time.sleep(PAUSE)
        return super().fit(x, y)
"""


@pytest.fixture
def dask(tmp_path):
    started = []

    def start(*words):
        folder = tmp_path / f"machine-{len(started)}"
        folder.mkdir()
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", tmp_path / "scheduler.json"]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_a_run_survives_workers_that_die_and_join(runner, dask):
    dask("scheduler", "--port", "0")
    worker = ("worker", "--nthreads", "1", "--no-nanny", "--local-directory", ".")
    doomed, steady = dask(*worker), dask(*worker)
    scheduler = runner.folder / "scheduler.json"
    wait_until(lambda: scheduler.exists() and scheduler.read_text().endswith("}"))
    (runner.folder / "model.py").write_text(MODEL)
    (runner.folder / "helper.py").write_text("PAUSE = 0.1")
    run = {"cluster": json.loads(scheduler.read_text())["address"], "max_trials": 20}
    runner.write_config(
        classes(1000, ring),
        run=run,
        goal={"metric": "error"},
        model={"estimator": "model.py:Slow", "params": {"max_depth": 1}},
    )

    process, log = runner.start("run", "config.toml"), runner.output / "audit.jsonl"
    wait_until(lambda: log.exists() and '"event":"chosen"' in log.read_text())
    for name in ("model.py", "helper.py", "train.csv"):  # the workers must not need the coordinator's disk
        (runner.folder / name).unlink()
    doomed.kill()
    dask(*worker)
    assert process.wait(180) == 0

    audit = ngauto.audit(runner.output).record
    assert (audit.history.trials_used, audit.failures) == (20, {})
    assert runner.error_on(classes(2000, ring, seed=1)) < 0.15
    wait_until(lambda: not psutil.Process(steady.pid).children(), 30)
