"""Runs ngauto inside a benchmark's own process, on workers that stay warm from one run to the next."""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from suite import METRICS, Task

from ngauto.budget.clock import start_clock
from ngauto.config import load_config
from ngauto.record.folder import RunFolder
from ngauto.session.run import opened_state
from ngauto.workers.local import LocalPool

UNHURRIED = 50  # under max_trials the budget then only sizes the fits, and never cuts a run short


@cache
def _pool():
    return LocalPool(None, Path.cwd())


@contextmanager
def state_for(config, listener=lambda *_: None):
    """A run in a scratch folder."""
    config = load_config(config)
    pace = 1 if config.run.max_trials is None else UNHURRIED
    clock = start_clock(config.run.budget, config.run.max_trials, now=lambda: time.monotonic() / pace)
    with (
        tempfile.TemporaryDirectory() as folder,
        opened_state(config, RunFolder(Path(folder)), _pool(), clock, listener) as state,
    ):
        yield state


def tasks_in(folder):
    return [Task.load(path.parent) for path in sorted(folder.glob("*/task.json"))]


def config_for(task, rows=None, seed=0):
    """A task's config, on a sample of its training rows. Its holdout rows are the run's test file."""
    train = task.read("train")
    data = {"train": train.sample(min(rows or len(train), len(train)), random_state=seed)}
    data |= {"test": task.read("holdout").head(5000), "target": task.target, "task": task.kind}
    data |= {"dev": task.read("field")} if task.shifted else {}
    return {"data": data | {"image_shape": task.meta.get("image_shape")}, "goal": {"metric": METRICS[task.kind]}}


def _take_a_core(cores):
    os.sched_setaffinity(0, {cores.get()})


def on_each_core(function, items):
    """Maps with a process per core, each held to its own."""
    context, usable = get_context("spawn"), os.sched_getaffinity(0)
    cores = context.Queue()
    for core in usable:
        cores.put(core)
    with ProcessPoolExecutor(len(usable), context, _take_a_core, (cores,)) as processes:
        yield from processes.map(function, items)
