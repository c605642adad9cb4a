"""The user's own scikit-learn-style estimator or pipeline, as a family."""

import inspect
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ngauto.config import ModelConfig
from ngauto.data.rows import Sample
from ngauto.errors import InputError, did_you_mean
from ngauto.features.columns import polynomial_terms
from ngauto.knobs import Knob, Settings
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.user.fitted_estimator import BOOSTERS, STOPPING, FittedEstimator, final_step
from ngauto.models.user.known_knobs import known_knobs, lineage
from ngauto.utils.usercode import describe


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
            if name not in present and name not in unset and not lineage(final_step(built)) & BOOSTERS:
                raise InputError(f"model.knobs: the estimator has no parameter {name!r}. {did_you_mean(name, present)}")
            self._checked({name: knob.at(0.5)}, f"model.knobs.{name}")
        values = {name: unset.get(name) if present.get(name) is None else present[name] for name in self.table}
        self.current: Settings = json.loads(json.dumps(values, default=repr), parse_constant=str)
        self.degrees = {name: present[name] for name, knob in known.items() if knob.role == "degree"}
        self.on_gpu = any(_names_a_gpu(name, value) for name, value in present.items())
        if lineage(final := final_step(built)) & BOOSTERS:
            self.length_knob = next((name for name in known if name.endswith(("n_estimators", "iterations"))), None)
            self.current["stop"] = any(map(final.get_params().get, STOPPING))
        self.takes_weights = has_fit_parameter(final, "sample_weight")
        self.kind = get_tags(final).estimator_type if isinstance(final, BaseEstimator) else None
        self.words = frozenset(_words(list(present.values())))
        self.signature = (type(built).__name__, {name: _plainly(value) for name, value in present.items()})

    def build(self, params: Settings) -> Any:
        wanted = self.fixed | params
        if not callable(self.source) or (hasattr(self.source, "fit") and not isinstance(self.source, type)):
            built, taken = clone(self.source), {}
        else:
            taken = {name: value for name, value in wanted.items() if name in self._arguments()}
            built = self.source(**taken)
        if rest := {name: value for name, value in wanted.items() if name not in taken}:
            was = built.get_params()  # a config has no tuples, and some parameters must be one
            built.set_params(
                **{
                    name: tuple(it) if isinstance(it, list) and isinstance(was.get(name), tuple) else it
                    for name, it in rest.items()
                }
            )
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
            if knob.role == "length"
            and not knob.inverse
            and all(isinstance(it, int) and it > 0 for it in (params[name], self.current[name]))
        ]
        return 1e-6 * shape.rows * (10 + min(shape.width, 100)) * float(np.prod(lengths))

    def memory(self, params: Settings, shape: Shape) -> float:
        raised = [
            params[name]
            for name, own in self.degrees.items()
            if isinstance(params.get(name), int) and params[name] != own
        ]
        return 16.0 * shape.rows * (shape.width + polynomial_terms(shape.numeric, max(raised, default=1)))

    def unsuitable(self, shape: Shape) -> str | None:
        return "ngauto cannot set monotone constraints on it" if shape.problem.monotone else None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return FittedEstimator(self.build(self.changes(params)), self.reads_table, train, fitting)


def _names_a_gpu(name: str, value: Any) -> bool:
    named = name.rpartition("__")[2] in ("device", "device_type", "task_type", "accelerator")
    return named and str(value).lower().startswith(("cuda", "gpu", "mps"))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _words(item)


def _plainly(value: Any) -> Any:
    """A nested estimator's own parameters are listed beside it, so its class is enough."""
    return type(value).__name__ if hasattr(value, "get_params") else value
