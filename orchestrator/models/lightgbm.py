"""Gradient-boosted trees."""

import math
from typing import Any

import lightgbm
import numpy as np
from lightgbm.callback import CallbackEnv, EarlyStopException

from ngauto.data.rows import Rows, Sample
from ngauto.features.target_encoding import LargeCategories
from ngauto.features.text import Words, beside
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.metrics.objective import Objective
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Scores

MAX_WORDS = 500
MAX_LEVELS = 100  # of a category that trees split on by level: with more they overfit at once
MAX_FIRST_ROUNDS = 600  # a slower pace is for train_longer to earn, since it slows predictions too


class LightGBM(Family):
    name = "lightgbm"
    length_knob = "rounds"
    length_growth = 0.5
    nonlinear = True
    helpful_steps = ("features.derived",)

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "leaves": span("capacity", 3, int(np.clip(shape.rows // 8, 8, 1024))),
            "bins": one_of("capacity", 31, 63, 255, 1023),
            "min_leaf_rows": span("lambda", 1, int(np.clip(shape.rows // 10, 4, 500))),
            "l2": span("lambda", 0.01, 100.0),
            "column_share": span("lambda", 0.08, 1.0, inverse=True),
            "row_share": span("lambda", 0.4, 1.0, inverse=True),
            "random_splits": one_of("other", False, True),
            "learning_rate": span("length", 0.004, 0.4, inverse=True),
            "rounds": span("length", 10, 20_000),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        leaves = int(np.clip(math.sqrt(shape.rows / math.sqrt(shape.problem.outputs)) / 3, 8, 127))
        usual = {
            "leaves": leaves,
            "bins": 255 if shape.columns < 100 else 31,
            "min_leaf_rows": int(np.clip(math.sqrt(shape.rows) / 6, 2, 50)),
            "l2": 1.0 if shape.problem.outputs == 1 else 0.1,
            "column_share": float(np.clip(round(3 / math.sqrt(shape.columns or 1), 2), 0.12, 0.8)),
            "row_share": 0.8 if shape.rows < 5000 else 1.0,
            "random_splits": False,
            "stop": True,
        }
        randomised = {"random_splits": True, "leaves": round(1.5 * leaves), "min_leaf_rows": 3, "row_share": 1.0}
        shallow = {"leaves": max(leaves // 3, 4), "min_leaf_rows": 4, "bins": 1023 if shape.rows > 9000 else 63}
        variants: list[Settings] = [{}, randomised, shallow] if shape.rows < 5000 else [{}, shallow, randomised]
        return [self._paced(usual | variant, shape, seconds) for variant in variants]

    def _paced(self, params: Settings, shape: Shape, seconds: float) -> Settings:
        """With the slowest learning rate that the time allows."""
        rounds = max(seconds - _setup_seconds(shape), seconds / 4) / _round_seconds(params, shape)
        floor = _travel(params, shape) / MAX_FIRST_ROUNDS
        rate = float(f"{np.clip(_travel(params, shape) / rounds, floor, 0.25):.2g}")
        most = min(2 * rounds if rate < 0.25 else 1.3 * rounds, 150 / rate)
        return params | {"learning_rate": rate, "rounds": max(int(float(f"{most:.1g}")), 20)}

    def seconds(self, params: Settings, shape: Shape) -> float:
        rounds = min(params["rounds"], _travel(params, shape) / params["learning_rate"] if params["stop"] else math.inf)
        return _setup_seconds(shape) + float(rounds) * _round_seconds(params, shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        histograms = 16.0 * params["leaves"] * min(params["bins"], shape.rows) * shape.columns
        return shape.rows * (7.0 * shape.columns + 30 * shape.problem.outputs) + min(float(histograms), 3e8)

    def unsuitable(self, shape: Shape) -> str | None:
        if shape.problem.monotone and shape.problem.objective.kind in ("absolute", "quantile"):
            return "it cannot keep monotone constraints under a quantile or absolute loss"
        return None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Booster(params, train, fitting)


def _travel(params: Settings, shape: Shape) -> float:
    """The learning rate times the rounds, where early stopping tends to end."""
    usual = 35 if not shape.problem.classes else 25 if shape.problem.outputs > 1 else 15
    return usual * (1.6 if params["random_splits"] or params["leaves"] < 8 else 1)


def _rows_for_bins(columns: int) -> int:
    return int(np.clip(1_500_000 / max(columns, 1), 500, 50_000))


def _setup_seconds(shape: Shape) -> float:
    finding_bins = 5e-8 * min(shape.rows, _rows_for_bins(shape.columns)) * shape.columns
    return 0.004 + finding_bins + 3e-8 * shape.rows * (shape.columns + shape.words)


def _round_seconds(params: Settings, shape: Shape) -> float:
    columns = (shape.columns + 3 * shape.words) * params["column_share"]
    leaves = min(params["leaves"], shape.rows / params["min_leaf_rows"] + 1)
    by_rows = shape.rows * (
        (1.8e-8 if shape.problem.outputs > 1 else 1e-8) + math.log2(leaves + 1) * (3e-9 + 2.5e-10 * columns)
    )
    by_leaves = leaves * (2e-6 + 4e-9 * columns * min(params["bins"], 100))
    return float(shape.problem.outputs * (by_rows + by_leaves) + 3e-5)


class Booster(Predictor):
    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.words, problem = Words(train.rows, MAX_WORDS), fitting.problem
        self.exponential = problem.objective.kind == "tweedie"
        # Labels are float32 inside LightGBM, so a regression target is brought near 0 first.
        self.origin = 0.0 if problem.classes or self.exponential else float(np.median(train.y))
        self.large = LargeCategories(train, MAX_LEVELS)
        rows = self.large.cross_fitted(train)
        x = self._matrix(rows)
        options: dict[str, Any] = {
            "num_leaves": params["leaves"],
            "max_bin": params["bins"],
            "min_data_in_leaf": params["min_leaf_rows"],
            "lambda_l2": params["l2"],
            "feature_fraction": params["column_share"],
            "bagging_fraction": params["row_share"],
            "bagging_freq": 1,
            "extra_trees": params["random_splits"],
            "learning_rate": params["learning_rate"],
            "max_delta_step": 4.0 if problem.classes else 0.0,
            "min_data_per_group": 30,
            "max_cat_to_onehot": 8,
            "min_data_in_bin": 1 if len(train) < 500 else 3,
            "bin_construct_sample_cnt": _rows_for_bins(x.shape[1]),
            "histogram_pool_size": 256,
            "num_threads": fitting.threads,
            "seed": fitting.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            **_objective(problem.objective, problem.outputs),
        }
        if problem.monotone:
            options["monotone_constraints"] = [*problem.monotone, *[0] * (x.shape[1] - len(problem.monotone))]
        categories = np.flatnonzero(rows.levels).tolist()
        data = lightgbm.Dataset(x, train.y - self.origin, weight=train.uneven_weight, categorical_feature=categories)
        held, stop = [], fitting.stop
        if stop:
            x = self._matrix(self.large(stop.rows))
            held = [data.create_valid(x, stop.y - self.origin, weight=stop.uneven_weight)]
        watch = _Watch(fitting, patience=int(np.clip(3 / params["learning_rate"], 15, 300)))
        booster = lightgbm.train(options, data, params["rounds"], held, callbacks=[watch], keep_training_booster=True)
        self.length = watch.best_round
        self._text = booster.model_to_string(num_iteration=self.length)
        self._booster = booster

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_booster": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _booster=lightgbm.Booster(model_str=state["_text"]))

    def _matrix(self, rows: Rows) -> Any:
        return beside(rows.x, self.words(rows)) if self.words.kept else rows.x

    def scores(self, rows: Rows) -> Scores:
        x, threads = self._matrix(self.large(rows)), int(len(rows) < 500)  # 0 means all that are allowed
        raw = self._booster.predict(x, num_iteration=self.length, raw_score=True, num_threads=threads)
        scores: Scores = np.reshape(np.asarray(raw), (len(rows), -1))
        return np.exp(scores) if self.exponential else scores + self.origin


class _Watch:
    """Ends training at the deadline, or once the held rows have shown no gain for a while."""

    def __init__(self, fitting: Fitting, patience: int) -> None:
        self.fitting, self.patience = fitting, patience
        self.best_round, self.best_loss = 1, math.inf

    def __call__(self, state: CallbackEnv) -> None:
        done, results = state.iteration + 1, state.evaluation_result_list
        loss = results[0][2] if results else -done
        if loss < self.best_loss:
            self.best_round, self.best_loss = done, loss
        if done - self.best_round > self.patience or self.fitting.overdue:
            raise EarlyStopException(self.best_round - 1, [])


def _objective(objective: Objective, outputs: int) -> dict[str, Any]:
    if objective.kind == "log_loss":
        return {"objective": "multiclass", "num_class": outputs} if outputs > 1 else {"objective": "binary"}
    if objective.kind == "tweedie":
        return {
            "objective": "poisson" if objective.level == 1 else "tweedie",
            "tweedie_variance_power": objective.level,
        }
    return {
        "objective": {"squared": "l2", "absolute": "l1", "quantile": "quantile"}[objective.kind],
        "alpha": objective.level,
    }
