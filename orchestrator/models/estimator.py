"""The user's own scikit-learn-style estimator or pipeline, as a family."""

import inspect
import json
from typing import Any

import lightgbm
import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ngauto.arrays import Array, Scores
from ngauto.config import ModelConfig
from ngauto.data.rows import Rows, Sample
from ngauto.errors import InputError, did_you_mean
from ngauto.features.columns import polynomial_terms
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words
from ngauto.knobs import Knob, Settings
from ngauto.metrics.scores import from_probabilities
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.known_knobs import known_knobs, lineage
from ngauto.usercode import describe

BOOSTERS = {"LGBMModel", "XGBModel", "CatBoost"}
PATIENCE = 50
MOST_WORDS = 500


class Estimator(Family):
    name = "estimator"
    length_growth = 0.5

    def __init__(self, source: Any, model: ModelConfig) -> None:
        self.source, self.fixed = source, model.params
        built = self._checked({}, "model.params" if model.params else "model.estimator")
        self.reads_table = isinstance(built, Pipeline) if model.preprocess is None else not model.preprocess
        present = self._arguments() | (built.get_params() if hasattr(built, "get_params") else {}) | model.params
        known, unset = known_knobs(built) if hasattr(built, "get_params") else ({}, {})
        self.table = {name: knob for name, knob in known.items() if name in present or name in unset}
        if model.knobs is not None:
            self.table = model.knobs
        for name, knob in (model.knobs or {}).items():
            if name not in present and name not in unset and not lineage(_final(built)) & BOOSTERS:
                raise InputError(f"model.knobs: the estimator has no parameter {name!r}. {did_you_mean(name, present)}")
            self._checked({name: knob.at(0.5)}, f"model.knobs.{name}")
        values = {name: unset.get(name) if present.get(name) is None else present[name] for name in self.table}
        self.current: Settings = json.loads(json.dumps(values, default=repr))
        self.polynomials = [name for name, knob in known.items() if knob.role == "degree"]
        self.own_degree = max((present[name] for name in self.polynomials if isinstance(present[name], int)), default=1)
        self.on_gpu = any(_names_a_gpu(name, value) for name, value in present.items())
        self.is_booster = bool(lineage(_final(built)) & BOOSTERS)
        if self.is_booster:
            self.length_knob = next((name for name in known if name.endswith(("n_estimators", "iterations"))), None)
            self.current["stop"] = bool(_final(built).get_params().get("early_stopping_rounds"))

    def build(self, params: Settings) -> Any:
        wanted = self.fixed | params
        if not callable(self.source) or (hasattr(self.source, "fit") and not isinstance(self.source, type)):
            built, taken = clone(self.source), {}
        else:
            taken = {name: value for name, value in wanted.items() if name in self._arguments()}
            built = self.source(**taken)
        if rest := {name: value for name, value in wanted.items() if name not in taken}:
            built.set_params(**rest)
        return built

    def _arguments(self) -> Settings:
        parameters = inspect.signature(self.source).parameters if callable(self.source) else {}
        return {name: None if it.default is it.empty else it.default for name, it in parameters.items()}

    def _checked(self, params: Settings, key: str) -> Any:
        try:
            built = self.build(params)
        except Exception as error:
            raise InputError(f"{key}: building the estimator failed: {describe(error)}") from error
        if not (hasattr(built, "fit") and hasattr(built, "predict")):
            raise InputError(f"model.estimator: a {type(built).__name__} is no estimator; it needs fit and predict.")
        return built

    def changes(self, params: Settings) -> Settings:
        """The parameters that differ from the user's own."""
        return {name: value for name, value in params.items() if name != "stop" and value != self.current.get(name)}

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return self.table

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        return [self.current]

    def seconds(self, params: Settings, shape: Shape) -> float:
        """Only the proportions are known: time grows with the rows, and with each count of rounds or epochs."""
        lengths = [
            params[name] / self.current[name]
            for name, knob in self.table.items()
            if knob.role == "length" and not knob.inverse and isinstance(self.current[name], int) and self.current[name]
        ]
        return (0.01 + 1e-6 * shape.rows * min(shape.width, 100)) * float(np.prod(lengths))

    def memory(self, params: Settings, shape: Shape) -> float:
        degree = max((params[name] for name in self.polynomials if isinstance(params.get(name), int)), default=1)
        return 16.0 * shape.rows * (shape.width + polynomial_terms(shape.numeric, degree) * (degree > self.own_degree))

    def unsuitable(self, shape: Shape) -> str | None:
        return "ngauto cannot set monotone constraints on it" if shape.problem.monotone else None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return FittedEstimator(self.build(self.changes(params)), self.reads_table, train, fitting)


def _final(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def _names_a_gpu(name: str, value: Any) -> bool:
    named = name.rpartition("__")[2] in ("device", "device_type", "task_type", "accelerator")
    return named and str(value).lower().startswith(("cuda", "gpu", "mps"))


class FittedEstimator(Predictor):
    def __init__(self, estimator: Any, reads_table: bool, train: Sample, fitting: Fitting) -> None:
        self.estimator, self.labels = estimator, np.array(fitting.problem.labels)
        self.encoders = None if reads_table else (Scaler(train.rows), Words(train.rows, MOST_WORDS))
        final, kinds = _final(estimator), lineage(_final(estimator))
        if "XGBModel" in kinds and len(self.labels):
            self.labels = self.labels.argsort().argsort()  # XGBoost takes only classes numbered from 0
        _settle_unset(estimator, fitting)
        x, y = self._input(train.rows), self._target(train)
        options = {}
        if train.uneven_weight is not None and has_fit_parameter(final, "sample_weight"):
            options["sample_weight"] = train.weight
        if "XGBModel" in kinds:
            final.set_params(early_stopping_rounds=(final.early_stopping_rounds or PATIENCE) if fitting.stop else None)
        if fitting.stop and kinds & BOOSTERS:
            self._fit_with_stop(x, y, fitting.stop, options)
        else:
            prefix = f"{estimator.steps[-1][0]}__" if final is not estimator else ""
            estimator.fit(x, y, **{prefix + name: value for name, value in options.items()})

    def _fit_with_stop(self, x: Any, y: Array, stop: Sample, options: Settings) -> None:
        final, held = _final(self.estimator), self._input(stop.rows)
        if final is not self.estimator and len(self.estimator) > 1:
            front = self.estimator[:-1]
            x, held = front.fit_transform(x, y), front.transform(held)
            self.estimator.steps[:-1] = front.steps
        options = options | {"eval_set": [(held, self._target(stop))]}
        if "LGBMModel" in lineage(final):
            final.fit(x, y, callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)], **options)
            self.length = final.best_iteration_
        elif "XGBModel" in lineage(final):
            self.length = final.fit(x, y, verbose=False, **options).best_iteration + 1
        else:
            self.length = final.fit(x, y, early_stopping_rounds=PATIENCE, **options).get_best_iteration() + 1

    def _input(self, rows: Rows) -> Any:
        if self.encoders is None:
            assert rows.frame is not None
            return rows.frame.copy()
        scaler, words = self.encoders
        return np.hstack([scaler(rows), words(rows).toarray()], dtype=np.float64)

    def _target(self, sample: Sample) -> Array:
        return self.labels[sample.y] if len(self.labels) else sample.y

    def scores(self, rows: Rows) -> Scores:
        x, estimator = self._input(rows), self.estimator
        if not len(self.labels):
            return np.asarray(estimator.predict(x), dtype=np.float64).reshape(len(rows), 1)
        theirs = list(getattr(estimator, "classes_", np.sort(self.labels)))
        order = [theirs.index(label) for label in self.labels]
        if hasattr(estimator, "predict_proba"):
            return from_probabilities(np.asarray(estimator.predict_proba(x), dtype=np.float64)[:, order])
        if not hasattr(estimator, "decision_function"):
            return from_probabilities(np.asarray(estimator.predict(x)).reshape(-1, 1) == self.labels, floor=0.001)
        margins: Scores = np.asarray(estimator.decision_function(x), dtype=np.float64).reshape(len(rows), -1)
        return margins[:, order] if len(order) > 2 else margins if order[1] else -margins


def _settle_unset(estimator: Any, fitting: Fitting) -> None:
    """Seeds what has no seed, and keeps the estimator to its worker's share of the cores."""
    if not hasattr(estimator, "get_params"):
        return
    params, final = estimator.get_params(), _final(estimator)
    settled = {name: fitting.seed for name, value in params.items() if name.endswith("random_state") and value is None}
    settled |= {name: fitting.threads for name, value in params.items() if name.endswith("n_jobs") and value == -1}
    if settled:
        estimator.set_params(**settled)
    if "LGBMModel" in lineage(final) and final.n_jobs is None:
        final.set_params(n_jobs=fitting.threads)
    if "CatBoost" in lineage(final):
        final.set_params(**({"thread_count": fitting.threads, "allow_writing_files": False} | final.get_params()))
