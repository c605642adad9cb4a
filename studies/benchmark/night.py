"""One long run of ngauto, followed through time, and a plot of its loss beside its peers'.

    python night.py run TASK SECONDS OUT
    python night.py plot OUT PEER_RESULTS.jsonl night.png

`run` notes memory and disk, and keeps each model that the run publishes. Those are scored on the task's holdout rows
once the run is over, so that nothing competes with it. `plot` takes the peers' results from compare.py.
"""

import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
from compare import read_results, write_config
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from resources import disk_bytes, watch
from score_run import predictions
from suite import Task

import ngauto

SECONDS_BETWEEN_LOOKS = 5
TIME_BETWEEN_MODELS = 1.15  # times the seconds so far


def keep_model(run, copy):
    """By hard links, which outlast the run's own cleaning."""
    manifest = (run / "model.json").read_text()
    (copy / "models").mkdir(parents=True)
    for file in (run / "models").iterdir():
        if f'"{file.name}"' in manifest:
            os.link(file, copy / "models" / file.name)
    (copy / "model.json").write_text(manifest)


def follow(out):
    """Gives memory and disk in MB at each look. The models go to OUT/published/SECONDS."""
    last, last_at = None, 0.0
    for seconds, memory, coordinator in watch(out, SECONDS_BETWEEN_LOOKS):
        with suppress(FileNotFoundError):  # no model yet, or a file was deleted meanwhile
            yield {"seconds": seconds, "memory": memory / 1e6, "coordinator": coordinator / 1e6} | {
                "disk": disk_bytes(out / "run") / 1e6
            }
            manifest = (out / "run/model.json").read_text()
            if manifest != last and (seconds > TIME_BETWEEN_MODELS * last_at or not memory):
                keep_model(out / "run", out / "published" / f"{seconds:08.1f}")
                last, last_at = manifest, seconds


def run(task_folder, seconds, out):
    task, out = Task.load(Path(task_folder)), Path(out)
    out.mkdir(parents=True)
    write_config(task, float(seconds), 0, out)
    looks = pd.DataFrame(follow(out)).round(1)
    looks.to_csv(out / "resources.csv", index=False)
    logging.getLogger("ngauto").setLevel(logging.ERROR)  # each model would note the same unseen categories
    history = ngauto.audit(out / "run").record.history
    losses = pd.DataFrame(
        {"seconds": float(copy.name), "holdout": task.score(predictions(ngauto.load(copy), task))["loss"]}
        for copy in sorted(manifest.parent for manifest in out.glob("published/*/model.json"))
    )
    dev = [(history.start.at, history.start.diagnosis), *((past.at, past.after) for past in history.rounds)]
    dev = pd.DataFrame({"seconds": at, "dev": diagnosis.errors.dev} for at, diagnosis in dev)
    if history.sessions[0].higher_is_better:
        dev["dev"] = 1 - dev.dev
    losses = pd.merge_asof(losses, dev, on="seconds")
    losses.to_csv(out / "losses.csv", index=False)

    running = looks[:-1].set_index("seconds")
    print(losses.to_string(index=False))
    print(running.groupby(pd.cut(running.index, 6, precision=0)).agg(["median", "max"]).round().to_string())
    print(f"{len(history.rounds)} rounds, {len(history.trials)} trials; {looks.disk.iloc[-1]:.0f} MB at the end")
    subprocess.run(["ngauto", "audit", out / "run"], check=True)


def plot(out, peer_results, picture):
    losses, looks = (pd.read_csv(Path(out, name)) for name in ("losses.csv", "resources.csv"))
    name = Path(json.loads(Path(out, "run/config.json").read_text())["config"]["data"]["train"]).parent.name
    peers = pd.DataFrame(read_results(Path(peer_results))).query("task == @name and system != 'ngauto'")
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    searching = losses.assign(holdout=losses.holdout[:-1]).ffill()  # the last model is the refitted one
    left.step(losses.seconds / 60, searching.holdout, where="post", label="ngauto, holdout")
    left.step(losses.seconds / 60, losses.dev, where="post", color="C0", linestyle=":", label="ngauto, dev")
    left.plot(losses.seconds.iloc[-1] / 60, losses.holdout.iloc[-1], "C0*", markersize=11, label="ngauto, delivered")
    for place, (system, runs) in enumerate(peers.dropna(subset="loss").groupby("system"), start=1):
        left.plot(runs.wall_s / 60, runs.loss, "o", color=f"C{place}", label=f"{system}, holdout")
    left.set(xscale="log", xlabel="minutes", ylabel="loss", title=name)
    left.xaxis.set_major_formatter(ScalarFormatter())
    for column in ("memory", "disk"):
        right.plot(looks.seconds[:-1] / 60, looks[column][:-1] / 1000, linewidth=0.8, label=column)
    right.set(xlabel="minutes", ylabel="GB", ylim=(0, None))
    for axes in (left, right):
        axes.legend(fontsize="small", edgecolor="grey")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    commands = {"run": run, "plot": plot}
    if len(sys.argv) != 5 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
