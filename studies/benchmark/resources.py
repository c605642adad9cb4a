"""What a night asks of ngauto, measured through the command.

python resources.py scale ROWS COLUMNS BUDGET   time to a first model, the whole time, and peak memory
python resources.py memory BUDGET               memory and disk through a long run of quick trials
python resources.py kills COUNT                 kill -9 at random moments, against an unbroken run
python resources.py cluster WORKERS             speed-up on Dask, with fits that sleep for a second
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
            looks.append((*look, sum(path.stat().st_size for path in (folder / "run").rglob("*"))))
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


def cluster(folder, workers):
    """One Dask worker with this many threads: each thread has a process of its own, as on separate machines."""
    loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--scheduler-file=dask.json"]
    roles = (["scheduler", "--port", "0"], ["worker", "--no-nanny", "--nthreads", workers])
    dask = [subprocess.Popen(["dask", *role, *loopback], cwd=folder, stderr=subprocess.DEVNULL) for role in roles]
    try:
        time.sleep(8)
        (folder / "model.py").write_text(SLEEPER)
        address = json.loads((folder / "dask.json").read_text())["address"]
        prepare(
            folder,
            1000,
            6,
            f'model = {{estimator = "model.py:Sleeper"}}\n'
            f'run = {{budget = "150s", cluster = "{address}", output = "run"}}',
        )
        assert start(folder).wait() == 0
    finally:
        for process in dask:
            process.kill()
    history = ngauto.audit(folder / "run").record.history
    fits = sum(trial.fits for trial in history.trials.values() if trial.round)
    seconds = history.rounds[-1].at - history.rounds[0].at + history.rounds[0].seconds
    print(
        f"{fits} one-second fits in {seconds:.0f} s of rounds: {fits / seconds / int(workers):.0%} of linear speed-up"
    )


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (scale, memory, kills, cluster)}
    if len(sys.argv) < 3 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        measures[sys.argv[1]](Path(scratch), *sys.argv[2:])
