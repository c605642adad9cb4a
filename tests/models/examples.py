"""A small fitted model of every stored kind, and a small run.

`PYTHONPATH=tests python -m models.examples tests/record` stores them as the folders of the present format. Once that
format is released, its folders stay as they are.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from models.samples import POISSON, fit, sample_of

import ngauto
from ngauto.metrics.objective import Objective
from ngauto.models import storage
from ngauto.record.events import FORMAT

ROWS = 120
SMALL = {"lightgbm": {"rounds": 3}, "mlp": {"units": 4}, "extra_trees": {"trees": 3, "depth": 4}}
CONFIG = """\
[data]
train = "train.csv"
target = "y"
split = [0.6, 0.25, 0.15]

[model]
family = "linear"
params = { lambda = 100.0 }

[remedies]
only = ["lambda"]

[run]
output = "run"
workers = 1
max_trials = 3
"""


def _samples():
    random = np.random.default_rng(0)
    x = np.column_stack([random.lognormal(size=(ROWS, 2)), random.integers(0, (8, 9, 110), (ROWS, 3))])
    y = np.log1p(x[:, 0]) + 2 * (x[:, 2] % 2) * (x[:, 3] % 2)
    x[::9, 1] = np.nan
    texts = [" ".join(random.choice(["go", "no", "so", "on"], 3)) for _ in y]
    pixels = random.random((ROWS, 9))
    return {
        "values": sample_of(x, y, levels=[0, 0, 8, 9, 110]),
        "classes": sample_of(x[:, :2], np.digitize(y, [0.5, 1.5]), texts=texts),
        "pixels": sample_of(pixels, (pixels[:, 4] > 0.7).astype(int), joint=9),
    }


SAMPLES = _samples()
# By name: a sample, a family, its settings, and what else `fit` needs.
EXAMPLES = {
    "lightgbm": ("values", "lightgbm", {"features.derived": 2, "features.target_encode": True}, {}),
    "lightgbm-words": ("classes", "lightgbm", {}, {}),
    "lightgbm-poisson": ("values", "lightgbm", {}, {"objective": POISSON}),
    "linear": ("values", "linear", {"degree": 2, "scaling": "rank", "target.log": True}, {}),
    "linear-steps": ("values", "linear", {"features.rotated": 2, "features.clusters": 2}, {}),
    "linear-characters": ("classes", "linear", {"features.characters": True}, {}),
    "linear-gradients": ("pixels", "linear", {"features.gradients": True}, {"image_shape": (3, 3)}),
    "linear-rmsle": ("values", "linear", {}, {"objective": Objective(kind="squared", relative=True)}),
    "linear-residual": ("values", "linear", {"adapt.way": "residual", "augment.resemble": True}, {}),
    "low_rank": ("values", "low_rank", {}, {}),
    "gaussian_process": ("values", "gaussian_process", {"features.keep": 0.4}, {}),
    "kernel": ("values", "kernel", {"features.pca": 0.5, "cell_rows": 50}, {}),
    "kernel-words": ("classes", "kernel", {}, {}),
    "mlp": ("values", "mlp", {"bins": 4}, {}),
    "nca": ("values", "nca", {"bins": 4, "units": 4}, {}),
    "nca-classes": ("classes", "nca", {"units": 4}, {}),
    "linear-means": ("values", "linear", {"features.aggregates": 3, "features.local_means": 1}, {}),
    "linear-lags": ("values", "linear", {"features.lags": 3}, {"time_columns": (0,)}),
    "extra_trees": ("values", "extra_trees", {}, {}),
    "extra_trees-classes": ("classes", "extra_trees", {}, {}),
    "anomaly": ("pixels", "anomaly", {}, {}),
    "svm": ("pixels", "svm", {"kernel": "gaussian", "augment.oversample": 2}, {}),
    "svm-classes": ("classes", "svm", {"kernel": "polynomial"}, {}),
}


def fitted_example(name):
    """The model, and rows for it to predict."""
    sample, family, settings, options = EXAMPLES[name]
    settings = SMALL.get(family, {}) | settings
    return fit(family, SAMPLES[sample], settings, deployment=np.arange(40), **options), SAMPLES[sample].rows


def store_models(folder):
    """Each file holds a model, some rows, and its scores for them."""
    folder.mkdir()
    for name in EXAMPLES:
        model, rows = fitted_example(name)
        rows = rows.take(np.arange(10))
        fields = {field: getattr(rows, field) for field in ("x", "levels", "joint", "words", "characters")}
        stored = storage.dumps({"model": model, "rows": fields, "scores": model.scores(rows)})
        (folder / f"{name}{storage.SUFFIX}").write_bytes(stored)


def store_run(folder):
    folder.mkdir()
    os.chdir(folder)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(160, 2)).round(2), columns=["a", "b"])
    table["colour"] = random.choice(["red", "green"], len(table))
    y = table.a + table.b * (table.colour == "red") + random.normal(0, 0.2, len(table))
    table.assign(y=y.round(2))[:150].to_csv("train.csv", index=False)
    Path("config.toml").write_text(CONFIG)
    new = table[150:]
    new.assign(prediction=ngauto.run("config.toml").model.predict(new)).to_csv("expected.csv", index=False)
    for name in ("report.html", "ngauto.lock"):
        Path("run", name).unlink(missing_ok=True)


if __name__ == "__main__":
    for suffix, store in (("models", store_models), ("run", store_run)):
        target = Path(sys.argv[1], f"format-{FORMAT}-{suffix}").resolve()
        shutil.rmtree(target, ignore_errors=True)
        store(target)
