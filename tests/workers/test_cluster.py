"""A real scheduler and workers on loopback, each in a folder of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from support import classes, ring, wait_until

import ngauto
from ngauto.errors import InputError
from ngauto.workers.pool import Limits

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


WORKER = ("worker", "--nthreads", "1", "--no-nanny", "--local-directory", ".")
WITHOUT_NGAUTO = ("--preload", "import sys\nsys.modules['ngauto'] = None")


@pytest.fixture
def dask(tmp_path):
    """Starts a scheduler that cannot import ngauto. Gives its address, and a function that starts a worker."""
    started, file = [], tmp_path / "scheduler.json"

    def start(*words, pandas=None):
        folder = tmp_path / f"machine-{len(started)}"
        folder.mkdir()
        if pandas:  # as far as the packages' metadata can tell
            (folder / f"pandas-{pandas}.dist-info").mkdir()
            (folder / f"pandas-{pandas}.dist-info" / "METADATA").write_text(f"Name: pandas\nVersion: {pandas}\n")
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", file]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
        return started[-1]

    start("scheduler", "--port", "0", *WITHOUT_NGAUTO)
    wait_until(lambda: file.exists() and file.read_text().endswith("}"))
    yield json.loads(file.read_text())["address"], lambda *words, **options: start(*WORKER, *words, **options)
    for process in started:
        process.kill()
        process.wait()


def test_a_run_survives_workers_that_die_and_join(runner, dask):
    address, start_worker = dask
    doomed, steady = start_worker(), start_worker()
    (runner.folder / "model.py").write_text(MODEL)
    (runner.folder / "helper.py").write_text("PAUSE = 0.1")
    runner.write_config(
        classes(1000, ring),
        run={"cluster": address, "max_trials": 12},
        goal={"metric": "error"},
        model={"estimator": "model.py:Slow", "params": {"max_depth": 1}},
    )

    process, log = runner.start("run", "config.toml"), runner.output / "audit.jsonl"
    wait_until(lambda: log.exists() and '"event":"chosen"' in log.read_text())
    for name in ("model.py", "helper.py", "train.csv"):  # the workers must not need the coordinator's disk
        (runner.folder / name).unlink()
    doomed.kill()
    start_worker()
    assert process.wait(180) == 0

    audit = ngauto.audit(runner.output).record
    assert (audit.history.trials_used, audit.failures) == (12, {})
    assert runner.error_on(classes(2000, ring, seed=1)) < 0.15
    wait_until(lambda: not psutil.Process(steady.pid).children(), 30)


def test_a_worker_with_other_libraries_is_refused_at_the_start_and_avoided_later(dask, job_file, call, caplog):
    from ngauto.workers.cluster import ClusterPool

    address, start_worker = dask
    with closing(ClusterPool(address, None)) as pool:
        bare = start_worker(*WITHOUT_NGAUTO)
        wait_until(lambda: pool.size == 1)
        with pytest.raises(InputError, match=r"the Dask worker at tcp://127\.0\.0\.1:\d+ lacks ngauto"):
            pool.share(job_file)
        bare.kill()
        wait_until(lambda: pool.size == 0)

        sound = start_worker()
        start_worker(pandas="1.0.5")
        wait_until(lambda: pool.size == 2)
        futures = [
            pool.submit(call(lambda job: (time.sleep(0.2), os.getppid())[1]), Limits(60, 1e12)) for _ in range(6)
        ]
        assert {future.result(timeout=90) for future in futures} == {sound.pid}
        assert "has pandas 1.0.5, not" in caplog.text
        assert pool.size == 1
