"""Problems whose fault is known, and ways to run ngauto on them."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import ngauto
from ngauto.budget.clock import start_clock
from ngauto.config import load_config
from ngauto.data.split import Split
from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Errors, diagnose_numbers
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Began, Planned, Round, Trial
from ngauto.record.folder import RunFolder
from ngauto.record.history import History
from ngauto.session.run import diagnose_start, open_session, opened_state, run_to_the_end
from ngauto.session.setup import prepare
from ngauto.strategies import REMEDIES
from ngauto.workers.tasks import FitTask, Job

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "ngauto"]
TREE = "sklearn.tree:DecisionTreeClassifier"
FLIPPED = 0.05  # the share of labels flipped at random, and so the Bayes error
GOAL = {
    "metric": "error",
    "human_level": FLIPPED,
    "thresholds": dict.fromkeys(("bias", "variance", "mismatch", "dev_overfit"), 0.03),
}


def line(x):
    return x[:, 0] + x[:, 1] > 0


def ring(x):
    return x[:, 0] ** 2 + x[:, 1] ** 2 > 1.39


def classes(rows, rule=line, columns=4, seed=0, flipped=FLIPPED):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    return pd.DataFrame(x).add_prefix("x").assign(y=(rule(x) ^ (random.random(rows) < flipped)).astype(int))


def values(rows, rule=lambda x: x[:, 0] + x[:, 1], columns=4, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    return pd.DataFrame(x).add_prefix("x").assign(y=rule(x) + noise * random.normal(size=rows))


def noise(rows, seed=0):
    return classes(rows, columns=8, seed=seed, flipped=0.5)


def shifted(rows, seed=1):
    """Like `classes`, but the deployed sensor reads high."""
    return classes(rows, seed=seed).assign(x0=lambda table: table.x0 + 1.5)


def config_for(train, data=(), **sections):
    return load_config({"data": {"train": train, "target": "y", **dict(data)}, **sections})


def setup_for(train, data=(), **sections):
    return prepare(config_for(train, data, **sections), REMEDIES)


class Bench:
    """Single fits on the first fold, in this process."""

    def __init__(self, rows, **options):
        self.setup = setup = setup_for(rows, **options)
        self.split = Split(setup.dataset, setup.parts, SplitPlan(folds=2, pooled=not len(setup.parts.dev)), 0, set())
        self.job = Job(setup.dataset.sample, setup.shape.problem, setup.families, 0)

    def start(self, family, **changes):
        return Recipe(family=family).changed(self.setup.families[family].starts(self.setup.shape, 0.05)[0] | changes)

    def fit(self, recipe, job=None):
        fold = self.split.folds(adapted=recipe.adapted)[0]
        self.rows = self.split.scored[fold.slots[fold.slots >= self.split.slots["dev"].start]]
        return FitTask(recipe, fold, self.rows, np.ones(len(self.rows), dtype=bool)).run(job or self.job, 1)

    def error(self, recipe):
        return float(np.std(self.fit(recipe).scores[:, 0] - self.job.sample.y[self.rows]))


class FakeTime:
    """A clock that stands still until a test sets `now`."""

    def __init__(self, now=0.0):
        self.now = now

    def __call__(self):
        return self.now


def made_up_history(rounds):
    """A linear model's rounds, each a remedy's name and its gain to within 0.01, or None where it was rejected."""
    plan, sizes = SplitPlan(), SplitSizes(train=800, train_dev=0, dev=1000, test=200, pool=1000, everything=1200)
    start, history, split = Recipe(family="linear"), History(), {"plan": plan, "version": plan.version, "sizes": sizes}
    champion, diagnosis = Champion.of(start), diagnose_numbers(Errors(human=0.1, train=0.1, dev=1.0))
    history.apply(Planned(**split, start=start, fit_seconds=1, one_at_a_time=False, description=""))
    history.apply(Began(champion=champion, diagnosis=diagnosis, constant=2, shift=None))
    for number, (remedy, gain) in enumerate(rounds, 1):
        trial = Trial(recipe=start.changed({"lambda": number}), version=plan.version, round=number, status="done")
        before, champion = diagnosis, Champion.of(trial.recipe) if gain else champion
        diagnosis = diagnose_numbers(before.errors.but(dev=before.errors.dev - (gain or 0)))
        measured = gain and Interval(value=gain, low=gain - 0.01, high=gain + 0.01)
        choice = {"number": number, "gap": "variance", "remedy": remedy, "subject": start, "reason": "", "effort": 0}
        search = {"params": {}, "changed": "", "trials": 1, "tried": (trial.key,), "seconds": 1}
        result = {"accepted": bool(gain), "effect": "none", "gain": measured, "expected_gain": gain, "loss_scale": 1}
        history.apply(trial)
        history.apply(Round(**split, **choice, **search, **result, before=before, after=diagnosis, champion=champion))
    return history


def accepted(audit):
    return [(past.gap, past.remedy) for past in audit.history.rounds if past.accepted]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


class Runner:
    """Runs under `max_trials` and a budget that does not bind, so that every result is the same each time."""

    def __init__(self, folder, pool):
        self.folder, self.pool, self.output = folder, pool, folder / "run"

    @contextmanager
    def state(self, train, *, trials=30, data=(), run=(), clock=None, **sections):
        # Built-in families size their fits by the budget. So it is short, on a clock too slow to reach it.
        clock = clock or (time.monotonic if trials is None else lambda: time.monotonic() / 20)
        # A user's model would be planned by its measured time under so short a budget, which no seed fixes.
        budget = "5m" if {"estimator", "train"} & set(sections.get("model", ())) else "45s"
        run = {"budget": budget, "max_trials": trials, "output": self.output, **dict(run)}
        config = config_for(train, data, run=run, **sections)
        clock = start_clock(config.run.budget, config.run.max_trials, now=clock)
        with opened_state(config, RunFolder(self.output), self.pool, clock, lambda *_: None) as state:
            yield state

    def run(self, train, **options):
        with self.state(train, **options) as state:
            return run_to_the_end(state)

    finish = staticmethod(run_to_the_end)

    def only(self, remedy, train, **options):
        return self.run(train, remedies={"only": [remedy]}, **options)

    def diagnose(self, train, **options):
        with self.state(train, **options) as state:
            open_session(state)
            diagnose_start(state)
            return state.history

    @property
    def model(self):
        return ngauto.load(self.output)

    def error_on(self, rows):
        return float(np.mean(self.model.predict(rows) != rows.y))

    def write_config(self, train, data=(), run=(), **sections):
        train.to_csv(self.folder / "train.csv", index=False)
        tables = {"data": {"train": "train.csv", "target": "y", **dict(data)}, "run": {"output": "run", **dict(run)}}
        text = "".join(f"{name} = {toml(keys)}\n" for name, keys in (tables | sections).items())
        (self.folder / "config.toml").write_text(text)

    def command(self, *words, status=0):
        done = subprocess.run([*COMMAND, *map(str, words)], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *words):
        quiet = subprocess.DEVNULL
        return subprocess.Popen([*COMMAND, *words], cwd=self.folder, stdout=quiet, stderr=quiet)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
