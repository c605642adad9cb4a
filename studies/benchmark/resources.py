"""What a night asks of ngauto, measured through the command.

python resources.py scale ROWS COLUMNS BUDGET   time to a first model, the whole time, and peak memory
python resources.py memory BUDGET               memory and disk through a long run of quick trials
python resources.py kills COUNT                 kill -9 at random moments, against an unbroken run
python resources.py cluster WORKERS [sleep]     Dask, with a worker killed halfway; `sleep` makes each fit wait 1 s
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import ngauto

CLUSTER_SECONDS = 120
SLEEPER = """
import time
from sklearn.linear_model import Ridge

class Sleeper(Ridge):
    def fit(self, x, y):
        time.sleep(1)
        return super().fit(x, y)
"""


def prepare(folder, rows, columns, extra):
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    y = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] + np.random.default_rng(1).normal(0, 0.5, rows)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_parquet(folder / "rows.parquet")
    (folder / "config.toml").write_text(f'data = {{train = "rows.parquet", target = "y"}}\n{extra}\n')


def start(folder):
    return subprocess.Popen(["ngauto", "run", "config.toml"], cwd=folder, stdout=subprocess.DEVNULL)


def watch(folder, every):
    """Runs to the end, giving (seconds, bytes of all processes, of the coordinator). Shared pages count once."""
    started, process = time.monotonic(), start(folder)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            sizes = [member.memory_full_info().pss for member in family]
            yield time.monotonic() - started, sum(sizes), sizes[0]
        with suppress(subprocess.TimeoutExpired):
            process.wait(every)
    assert process.returncode == 0
    yield time.monotonic() - started, 0, 0


def disk_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*"))


def scale(folder, rows, columns, budget):
    prepare(folder, int(rows), int(columns), f'run = {{budget = "{budget}", output = "run"}}')
    seconds, sizes, _ = np.transpose(list(watch(folder, 0.1)))
    result, allowed = ngauto.audit(folder / "run"), 24 * int(rows) * int(columns) + 1e9
    print(
        f"first model {result.record.history.start.at:.1f} s, all {seconds[-1]:.1f} s, "
        f"test rmse {result.test.value:.3f}"
    )
    print(f"peak {sizes.max() / 1e9:.2f} GB; six times the float32 data plus 1 GB is {allowed / 1e9:.2f} GB")


def memory(folder, budget):
    prepare(folder, 3000, 10, f'run = {{budget = "{budget}", output = "run"}}')
    looks = []
    for look in watch(folder, 5):
        with suppress(FileNotFoundError):
            looks.append((*look, disk_bytes(folder / "run")))
    table = pd.DataFrame(looks[:-1], columns=["seconds", "all", "coordinator", "disk"]).set_index("seconds") / 1e6
    print(table.groupby(pd.cut(table.index, 5, precision=0)).agg(["median", "max"]).round().to_string())
    result = ngauto.audit(folder / "run")
    print(result, len(result.record.history.trials), "trials,", len(result.record.history.rounds), "rounds")


def kills(folder, count):
    def lines(run):
        return (run / "audit.jsonl").read_text().count("\n") if (run / "audit.jsonl").exists() else 0

    moments, count, runs = random.Random(0), int(count), [folder / "unbroken", folder / "killed"]
    for run in runs:
        prepare(folder, 500, 6, f'run = {{budget = "1h", max_trials = {4 * count}, output = "{run.name}"}}')
        for _ in range(count * (run.name == "killed")):
            goal, process = lines(run) + moments.randint(0, 7), start(folder)
            while lines(run) < goal and process.poll() is None:
                time.sleep(0.01)
            time.sleep(moments.random() / 10)
            process.kill()
            assert process.wait() < 0, "the run ended before the last kill"
        assert start(folder).wait() == 0
    first, second = (ngauto.audit(run).record.history for run in runs)
    logged = [(run / "audit.jsonl").read_text().count('"event":"trial"') for run in runs]
    same = np.array_equal(*(ngauto.load(run).predict(folder / "rows.parquet") for run in runs))
    print(f"{count} kills, {len(second.sessions)} sessions; {logged[1]} trials logged against {logged[0]} unbroken")
    print(
        f"same rounds: {[past.tried for past in first.rounds] == [past.tried for past in second.rounds]}; "
        f"same predictions: {same}"
    )


def cluster(folder, workers, sleep=None):
    """A scheduler, and this many worker processes of one thread. Fits that sleep need no core each."""
    loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--scheduler-file=dask.json"]
    workers, run = int(workers), folder / "run"
    roles = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * workers]
    dask = [subprocess.Popen(["dask", *role, *loopback], cwd=folder, stderr=subprocess.DEVNULL) for role in roles]
    try:
        time.sleep(5 + 2 * workers)
        (folder / "model.py").write_text(SLEEPER)
        address = json.loads((folder / "dask.json").read_text())["address"]
        settings = f'run = {{budget = "{CLUSTER_SECONDS}s", cluster = "{address}", output = "run"}}'
        prepare(
            folder, 1000 if sleep else 20_000, 6, settings + ('\nmodel.estimator = "model.py:Sleeper"' if sleep else "")
        )
        process = start(folder)
        with suppress(subprocess.TimeoutExpired):
            process.wait(CLUSTER_SECONDS / 2)
        assert process.poll() is None, "the run ended before the kill"
        dask[-1].kill()
        assert process.wait() == 0
    finally:
        for process in dask:
            process.kill()
    result = ngauto.audit(run)
    history, halfway = result.record.history, CLUSTER_SECONDS / 2
    trials = history.trials.values()
    for left, begins, ends in ((workers, history.start.at, halfway), (workers - 1, halfway, history.rounds[-1].at)):
        fitting = sum(trial.seconds for trial in trials if begins < trial.at <= ends)
        print(f"{left} workers, from {begins:.0f} to {ends:.0f} s: {fitting / (ends - begins) / left:.0%} busy")
    print(f"{len(trials)} trials, of which failed: {[trial.cause for trial in trials if trial.status == 'failed']}")
    print(f"{history.finished.outcome} after {history.spent:.0f} s, test rmse {result.test.value:.3f}")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (scale, memory, kills, cluster)}
    if len(sys.argv) < 3 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        measures[sys.argv[1]](Path(scratch), *sys.argv[2:])
