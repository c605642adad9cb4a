"""Symmetric boosted trees by CatBoost, which is the extra `catboost`. They err differently from LightGBM's."""

import math
import tempfile
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data.rows import Rows, Sample
from ngauto.errors import InputError
from ngauto.features.arrays import filled, rounded
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Problem, Shape
from ngauto.utils.arrays import Array, Scores

INSTALL = "pip install 'ngauto[catboost]'"
MAX_ONE_HOT_LEVELS = 10  # a larger category gets ordered target statistics, which take several times as long
TYPICAL_SHRUNK_ROUNDS = 40  # the learning rate times the rounds, where early stopping tends to end
MIN_FIRST_RATE, MAX_FIRST_RATE = 0.03, 0.3
PATIENCE = 5  # training stops after this many rounds without a gain, divided by the learning rate
MAX_COLUMNS = 200  # times the outputs, that are worth trying unasked: its time grows with their product


class CatBoost(Family):
    """It reads no words."""

    name = "catboost"
    length_knob = "rounds"
    length_growth = 0.5
    nonlinear = True
    helpful_steps = ("features.derived",)

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "depth": span("capacity", 3, 10, log=False),
            "bins": one_of("capacity", 31, 63, 254),
            "l2": span("lambda", 0.3, 50.0),
            "split_noise": span("lambda", 0.1, 10.0),
            "column_share": span("lambda", 0.1, 1.0, inverse=True),
            "learning_rate": span("length", 0.005, 0.4, inverse=True),
            "rounds": span("length", 20, 20_000),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        """CatBoost's own defaults, but for a share of the columns, and the lowest rate that the time allows."""
        share = float(np.clip(round(3 / math.sqrt(shape.columns or 1), 2), 0.15, 1.0))
        params = {"depth": 6, "bins": 254, "l2": 3.0, "split_noise": 1.0, "column_share": share, "stop": True}
        affordable = seconds / _round_seconds(params, shape)
        rate = rounded(np.clip(TYPICAL_SHRUNK_ROUNDS / affordable, MIN_FIRST_RATE, MAX_FIRST_RATE), digits=2)
        rounds = min(2 * affordable, 4 * TYPICAL_SHRUNK_ROUNDS / rate)  # early stopping usually ends a fit first
        return [params | {"learning_rate": rate, "rounds": max(int(rounded(rounds)), 20)}]

    def seconds(self, params: Settings, shape: Shape) -> float:
        rounds = params["rounds"]
        if params["stop"]:
            rounds = min(rounds, TYPICAL_SHRUNK_ROUNDS / params["learning_rate"])
        return 0.03 + 1e-7 * shape.rows * shape.columns + float(rounds) * _round_seconds(params, shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        library, histograms = 2e8, 32.0 * 2 ** params["depth"] * params["bins"] * shape.columns * shape.problem.outputs
        return float(library + histograms + shape.rows * (12 * shape.columns + 100 * shape.problem.outputs))

    def unsuitable(self, shape: Shape) -> str | None:
        if not _is_installed():
            return f"it needs {INSTALL}"
        return "it cannot keep monotone constraints" if shape.problem.monotone else None

    def worth_trying(self, shape: Shape) -> bool:
        return not shape.words and 0 < shape.columns * shape.problem.outputs <= MAX_COLUMNS

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return SymmetricTrees(params, train, fitting)


@cache
def _is_installed() -> bool:
    return find_spec("catboost") is not None


def _library() -> Any:
    """It is imported at its first use, since it is optional and slow to import."""
    if not _is_installed():
        raise InputError(f"This model needs CatBoost: {INSTALL}")
    import catboost

    return catboost


def _round_seconds(params: Settings, shape: Shape) -> float:
    encoded = sum(levels > MAX_ONE_HOT_LEVELS for levels in shape.categories)
    columns = (shape.columns + 8 * encoded) * params["column_share"] * shape.problem.outputs
    histograms = shape.rows * params["depth"] * (8e-9 + 1e-9 * columns)
    finding_splits = 2 ** params["depth"] * min(params["bins"], 100) * columns * 1e-8
    return float(5e-5 + histograms + finding_splits)


class SymmetricTrees(Predictor, Storable, kind="catboost"):
    model_bytes: Array  # in CatBoost's own format, which its later versions read
    target: TargetScale

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.target = TargetScale.of(train.y, fitting.problem.objective)
        model = _library().CatBoost(
            {
                "loss_function": _loss_function(fitting.problem),
                "iterations": params["rounds"],
                "learning_rate": params["learning_rate"],
                "depth": params["depth"],
                "border_count": params["bins"],
                "l2_leaf_reg": params["l2"],
                "random_strength": params["split_noise"],
                "rsm": params["column_share"],
                "one_hot_max_size": MAX_ONE_HOT_LEVELS,
                "max_ctr_complexity": 1,  # combining categories would take most of the time
                "leaf_estimation_iterations": 1,
                "allow_const_label": True,
                "random_seed": fitting.seed,
                "thread_count": fitting.threads,
                "allow_writing_files": False,
                "logging_level": "Silent",
            }
        )
        stopping = {}
        if fitting.stop:
            patience = math.ceil(PATIENCE / params["learning_rate"])
            stopping = {"eval_set": self._pool(fitting.stop), "early_stopping_rounds": patience}
        callbacks = [_Deadline(fitting)] if math.isfinite(fitting.deadline) else None
        model.fit(self._pool(train), callbacks=callbacks, **stopping)
        self.length = model.tree_count_
        with tempfile.TemporaryDirectory() as folder:  # it saves only to a file
            model.save_model(path := str(Path(folder, "model.cbm")))
            self.model_bytes = np.fromfile(path, dtype=np.uint8)

    def _pool(self, sample: Sample) -> Any:
        return _pool(sample.rows, label=self.target.scaled(sample.y), weight=sample.uneven_weight)

    @cached_property
    def _model(self) -> Any:
        return _library().CatBoost().load_model(blob=self.model_bytes.tobytes())

    def scores(self, rows: Rows) -> Scores:
        raw = self._model.predict(_pool(rows), prediction_type="RawFormulaVal", thread_count=1)
        return self.target.restored(np.reshape(raw, (len(rows), -1)))


def _pool(rows: Rows, **labels: Any) -> Any:
    """CatBoost takes categories only as whole numbers, which an array of floats cannot hold beside the rest."""
    if not rows.levels.any():
        return _library().Pool(rows.x, thread_count=1, **labels)
    numbers, codes = rows.x[:, rows.numeric], filled(rows.x[:, rows.levels > 0], -1).astype(np.int32)
    table = pd.concat([pd.DataFrame(numbers), pd.DataFrame(codes)], axis=1, ignore_index=True)
    return _library().Pool(table, cat_features=list(table.columns[numbers.shape[1] :]), thread_count=1, **labels)


def _loss_function(problem: Problem) -> str:
    kind, level = problem.objective.kind, problem.objective.level
    if kind == "log_loss":
        return "MultiClass" if problem.classes > 2 else "Logloss"
    if kind == "tweedie":
        return "Poisson" if level == 1 else f"Tweedie:variance_power={level}"
    return {"squared": "RMSE", "absolute": "MAE", "quantile": f"Quantile:alpha={level}"}[kind]


class _Deadline:
    def __init__(self, fitting: Fitting) -> None:
        self.fitting = fitting

    def after_iteration(self, _: object) -> bool:
        """Whether training goes on."""
        return not self.fitting.overdue
