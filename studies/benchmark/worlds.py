"""Problems whose truth is known, with a fault planted in the starting model or in the deployment rows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from suite import Task

FLIPPED, NOISE, COLUMNS = 0.05, 0.5, 8
FAULTS = {
    "none": (),
    "bias": ("bias",),
    "variance": ("variance",),
    "mismatch": ("mismatch",),
    "easy_dev": (),
    "two": ("variance", "mismatch"),
}
KERNEL = {"kernel": "gaussian", "focus": 0.0, "cell_rows": 1000}
STARTS = {
    "linear": {"sound": {}, "bias": {"lambda": 100.0}, "variance": {"degree": 4, "lambda": 1e-4}},
    "lightgbm": {
        "sound": {"leaves": 6, "rounds": 100, "learning_rate": 0.1},
        "bias": {"leaves": 3, "rounds": 10, "learning_rate": 0.05},
        "variance": {
            "leaves": 1000,
            "min_leaf_rows": 1,
            "l2": 0.01,
            "rounds": 5,
            "learning_rate": 1.0,
            "column_share": 1.0,
        },
    },
    "kernel": {
        "sound": KERNEL | {"width": 1.5, "lambda": 1.0},
        "bias": KERNEL | {"width": 12.0, "lambda": 10.0},
        "variance": KERNEL | {"width": 0.15, "lambda": 0.001},
    },
}


@cache
def real_columns(folder):
    """A real table's numeric columns, and the relation to its target that a model finds there."""
    task = Task.load(Path(folder))
    table = task.read("train")
    y = table.pop(task.target)
    x = table.select_dtypes("number").iloc[:, :COLUMNS].fillna(0).rank(pct=True).to_numpy() * 3.5 - 1.75
    y = y.to_numpy() if task.kind == "regression" else (y == y.iloc[0]).to_numpy(float)
    teacher = lightgbm.LGBMRegressor(num_leaves=6, n_estimators=30, learning_rate=0.2, verbose=-1, n_jobs=1).fit(x, y)
    fitted = teacher.predict(x)
    return x, lambda rows: 1.5 * (teacher.predict(rows) - np.median(fitted)) / fitted.std()


@dataclass(frozen=True)
class World:
    fault: str
    task: str
    rows: int
    family: str
    real: str | None = None  # a task's folder
    withheld: bool = False  # the run is not told the human level

    @property
    def planted(self):
        return FAULTS[self.fault]

    @property
    def human(self):
        return FLIPPED if self.task == "binary" else NOISE

    @property
    def threshold(self):
        return 0.02 if self.task == "binary" else 0.05

    @property
    def dev_noise(self):
        """The share of its noise that an easy dev file keeps."""
        return 0.0 if self.task == "binary" else 0.6

    def draw(self, rows, seed, *, field=False, noise=1.0):
        random = np.random.default_rng([seed, rows])
        if self.real:
            known, relation = real_columns(self.real)
            x = known[random.integers(len(known), size=rows)] + random.normal(0, 0.05, (rows, known.shape[1]))
            signal = relation(x)
        else:
            x = random.normal(size=(rows, COLUMNS))
            signal = x[:, 0] + x[:, 1] + 0.5 * x[:, 2] + 1.5 * x[:, 0] * x[:, 1] * ("bias" in self.planted)
        if field and "mismatch" in self.planted:
            x += 0.7  # the deployed sensors read high
        if self.task == "binary":
            y = ((signal > 0) ^ (random.random(rows) < noise * FLIPPED)).astype(int)
        else:
            y = signal + noise * NOISE * random.normal(size=rows)
        return pd.DataFrame(x).add_prefix("x").assign(y=y)

    def config(self, seed, **run):
        data = {"train": self.draw(self.rows, seed), "target": "y", "task": self.task}
        if "mismatch" in self.planted:
            data["dev"] = self.draw(self.rows // 2, seed, field=True)
        elif self.fault == "easy_dev":
            data["dev"] = self.draw(self.rows // 2, seed, noise=self.dev_noise)
            data |= {"test": self.draw(self.rows // 2, seed + 10**7), "same_distribution": True}
        elif self.rows > 10_000:
            data["split"] = [0.7, 0.15, 0.15]
        if self.task == "binary":
            data["positive"] = "1"
        spoilt = next((gap for gap in self.planted if gap in ("bias", "variance")), "sound")
        return {
            "data": data,
            "goal": {
                "metric": "error" if self.task == "binary" else "rmse",
                "human_level": None if self.withheld else self.human,
                "thresholds": dict.fromkeys(("bias", "variance", "mismatch", "dev_overfit"), self.threshold),
            },
            "model": {"family": self.family, "params": STARTS[self.family][spoilt]},
            "run": {"seed": seed, "refit": False} | run,
        }
