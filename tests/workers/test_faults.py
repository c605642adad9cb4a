"""Trials that go wrong, and coordinators that are stopped."""

import random
import signal
import time

import numpy as np
import psutil
import pytest
from support import GOAL, TREE, classes, ring, wait_until

import ngauto
from ngauto.errors import RunError

FAULTY = """
import os, time, numpy
from sklearn.tree import DecisionTreeClassifier

class Faulty(DecisionTreeClassifier):
    def fit(self, x, y):
        print("noise on standard output")
        if self.max_depth == 2:
            {fault}
        return super().fit(x, y)
"""


def faulty(runner, fault, depth=1):
    (runner.folder / "model.py").write_text(FAULTY.format(fault=fault))
    knobs = {"max_depth": {"role": "capacity", "values": [1, 2, 6]}}
    return {"estimator": f"{runner.folder}/model.py:Faulty", "params": {"max_depth": depth}, "knobs": knobs}


@pytest.mark.parametrize(
    ("fault", "limits", "cause"),
    [
        ("time.sleep(600)", {"trial_timeout": "2s"}, "timed out"),
        ("os._exit(9)", {}, "status 9"),
        ("raise RuntimeError('no licence')", {}, "no licence"),
        ("self.predict_proba = lambda x: numpy.full((len(x), 2), numpy.nan)", {}, "NaN"),
        ("hoard = numpy.ones(10**8); time.sleep(60)", {"memory": "700MB"}, "run.memory"),
    ],
    ids=["hang", "crash", "error", "nan", "memory"],
)
def test_a_bad_trial_costs_only_itself(runner, fault, limits, cause):
    audit = runner.only("capacity", classes(2000, ring), goal=GOAL, model=faulty(runner, fault), run=limits)
    assert audit.history.champion.lead.get("max_depth") == 6
    ((found, count),) = audit.failures.items()
    assert cause in found
    assert count == 1


def test_a_model_that_never_fits_fails_the_run_with_its_cause(runner):
    with pytest.raises(RunError, match=r"licence expired \(in fit, line 9\)"):
        runner.run(classes(200), model=faulty(runner, "raise RuntimeError('licence expired')", depth=2))
    assert "licence expired" in (runner.output / "report.html").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_coordinator(runner, stop):
    model = faulty(runner, "open('hanging', 'w').close(); time.sleep(600)")
    runner.write_config(classes(2000, ring), goal=GOAL, model=model, remedies={"only": ["capacity"]})
    process = runner.start("run", "config.toml")
    wait_until((runner.folder / "hanging").exists)
    workers = psutil.Process(process.pid).children(recursive=True)
    assert ngauto.audit(runner.output).outcome == "running"
    assert len(runner.model.predict(classes(9))) == 9
    process.send_signal(stop)
    assert process.wait(30) != 0

    def gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert workers
    wait_until(lambda: all(map(gone, workers)), 30)
    assert ngauto.audit(runner.output).outcome == "interrupted"


def test_kills_at_random_moments_lose_and_repeat_nothing(runner):
    def configure(output):
        run = {"max_trials": 24, "workers": 2, "output": output, "budget": "90s"}
        runner.write_config(classes(300, ring), run=run, model={"estimator": TREE, "replace": True})
        return runner.folder / output

    unbroken = configure("unbroken")
    runner.command("run", "config.toml")
    killed, moments = configure("killed"), random.Random(0)

    def lines():
        return (killed / "audit.jsonl").read_bytes().count(b"\n") if (killed / "audit.jsonl").exists() else 0

    for _ in range(3):
        goal, process = lines() + moments.randint(3, 12), runner.start("run", "config.toml")
        wait_until(lambda goal=goal, process=process: lines() >= goal or process.poll() is not None)
        time.sleep(moments.random() / 20)
        process.kill()
        process.wait()
    runner.command("run", "config.toml")
    first, second = (ngauto.audit(folder).record.history for folder in (unbroken, killed))
    assert len(second.sessions) > 2
    assert [past.tried for past in second.rounds] == [past.tried for past in first.rounds]
    assert len({(folder / "audit.jsonl").read_text().count('"event":"trial"') for folder in (unbroken, killed)}) == 1
    np.testing.assert_array_equal(
        *(ngauto.load(folder).predict_proba(classes(99, seed=1)) for folder in (unbroken, killed))
    )
