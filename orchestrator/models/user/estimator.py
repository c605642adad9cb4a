"""`model.estimator`: the user's scikit-learn-style estimator or pipeline."""

import inspect
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ngauto.config import ModelConfig
from ngauto.data.rows import Rows, Sample
from ngauto.errors import InputError, did_you_mean
from ngauto.knobs import Settings
from ngauto.models.base import Fitting, Predictor, Shape
from ngauto.models.user import boosters
from ngauto.models.user.family import UserModel
from ngauto.models.user.fitted_estimator import FittedEstimator
from ngauto.models.user.inputs import Inputs, ScaledMatrix, Table, TreeTable
from ngauto.models.user.known_knobs import DEPRECATED, TYPICAL, UNSET, by_part, known_knobs, spelling
from ngauto.models.user.parts import (
    column_settings,
    column_transformers,
    final_step,
    lineage,
    looks_for_categories_as_text,
    params_of,
    picks_by_position,
    steps_of,
    unfitted_copy,
)
from ngauto.utils.usercode import describe

NONLINEAR = {*boosters.BOOSTERS, "BaseEnsemble", "BaseHistGradientBoosting", "BaseMultilayerPerceptron"}


class Estimator(UserModel):
    """`source` is an estimator, its class, or a function that builds one.

    `text_file` says that the data has no dtypes of its own, so that any categoricals are of ngauto's making.
    `format_1` is for a run that was begun in that format: its stored trials gave the scaled matrix to every estimator
    but a Pipeline, and left CatBoost's learning rate to CatBoost.
    """

    def __init__(self, source: Any, model: ModelConfig, *, text_file: bool = False, format_1: bool = False) -> None:
        self.source, self.fixed = source, model.params
        built = self._checked({}, "model.params" if model.params else "model.estimator")
        prefix, final = steps_of(built)[-1]
        own = self._arguments() | params_of(built) | model.params
        known, unset = known_knobs(built), by_part(built, UNSET)
        for name, knob in (model.knobs or {}).items():
            if name not in own and name not in unset and not boosters.is_booster(final):  # boosters take any name
                raise InputError(f"model.knobs: the estimator has no parameter {name!r}. {did_you_mean(name, own)}")
            self._checked({name: knob.at(0.5)}, f"model.knobs.{name}")
            if str(own.get(name)) == DEPRECATED and name in unset:  # a knob needs a value to be turned from
                self.fixed, own = self.fixed | {name: unset[name]}, own | {name: unset[name]}
        usable = {name: knob for name, knob in known.items() if name in own or name in unset}
        super().__init__(type(built).__name__, own, usable if model.knobs is None else model.knobs, unset)

        self.typical_values = by_part(built, TYPICAL)
        self.title = type(final).__name__ + ("" if final is built else " pipeline")
        self.degrees = {name: own[name] for name, knob in known.items() if knob.role == "degree"}
        self.takes_weights = has_fit_parameter(final, "sample_weight")
        self.kind = _kind(final)
        self.nonlinear = bool(lineage(final) & NONLINEAR)
        self.overfits_with_length = "BaseForest" not in lineage(final)
        self.by_position = picks_by_position(built) and not format_1
        self.feed = _feed(built, model.preprocess, format_1)
        self.reads_table = self.feed != "matrix"
        self.categories_as_text = text_file and looks_for_categories_as_text(built)
        self.may_count_words = model.preprocess is None and not column_settings(built)
        self.automatic_rate: str | None = None  # the name of a learning rate that CatBoost would choose
        if boosters.is_booster(final):
            self.length_knob = prefix + spelling(
                final, "iterations" if "CatBoost" in lineage(final) else "n_estimators"
            )
            self.current["stop"] = boosters.own_patience(final) is not None
            rate = prefix + spelling(final, "learning_rate")
            if "CatBoost" in lineage(final) and own.get(rate) is None and not format_1:
                self.automatic_rate, self.current[rate] = rate, None

    def build(self, params: Settings) -> Any:
        """A new, unfitted estimator with the user's hyperparameters, and these on top."""
        wanted = self.fixed | params
        is_instance = hasattr(self.source, "fit") and not isinstance(self.source, type)
        if is_instance or not callable(self.source):
            built, taken = unfitted_copy(self.source), {}
        else:
            taken = {name: value for name, value in wanted.items() if name in self._arguments()}
            built = self.source(**taken)
        if rest := {name: value for name, value in wanted.items() if name not in taken}:
            # A config has no tuples, and some hyperparameters must be one.
            tuples = {name for name, value in params_of(built).items() if isinstance(value, tuple)}
            built.set_params(
                **{name: tuple(it) if isinstance(it, list) and name in tuples else it for name, it in rest.items()}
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
            raise InputError(
                f"model.estimator: a {type(built).__name__} is no estimator; it needs fit and predict. "
                "For a function that trains a model, use model.train."
            )
        return built

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        if self.automatic_rate is None:
            return [self.current]
        rate = boosters.catboost_learning_rate(final_step(self.build({})), shape.rows, shape.problem.classes)
        return [self.current | {self.automatic_rate: rate}]

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        with sklearn.config_context(**self.sklearn_config):
            estimator = self.build(self.changes(params))
            prefix, final = steps_of(estimator)[-1]
            _fill_in_seeds_and_threads(estimator, fitting)
            inputs, labels = self._inputs(estimator, train.rows), np.array(fitting.problem.labels)
            if "XGBModel" in lineage(final):
                labels = labels.argsort().argsort()  # XGBoost takes only classes numbered from 0

            def as_given(sample: Sample) -> tuple[Any, Any]:
                return inputs(sample.rows), labels[sample.y] if len(labels) else sample.y.copy()

            x, y = as_given(train)
            if isinstance(inputs, TreeTable):
                boosters.declare_categories(estimator, x)
            options = {"sample_weight": train.weight} if self.takes_weights and train.uneven_weight is not None else {}
            if boosters.is_booster(final):
                patience = boosters.own_patience(final) or boosters.DEFAULT_PATIENCE
                boosters.prepare(final, fitting.threads)
                if fitting.stop:
                    rounds = boosters.fit_with_early_stopping(
                        estimator, (x, y), as_given(fitting.stop), patience, options
                    )
                    return FittedEstimator(estimator, inputs, labels, length=rounds)
            if sklearn.get_config()["enable_metadata_routing"]:
                prefix = ""  # the user's own requests route the weights
            estimator.fit(x, y, **{prefix + name: value for name, value in options.items()})
            return FittedEstimator(estimator, inputs, labels)

    def _inputs(self, estimator: Any, rows: Rows) -> Inputs:
        if self.feed == "table":
            return Table(categories_as_text=self.categories_as_text)
        # A tree model can make nothing of free text in a table, but it can of word counts.
        if self.feed == "tree table" and not (rows.words is not None and self.may_count_words):
            return TreeTable(rows, estimator)
        positive = isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.positive_only
        return ScaledMatrix(rows, positive=positive)


def _feed(estimator: Any, preprocess: bool | None, format_1: bool) -> str:
    """What the estimator is given: the "matrix", the "table" as read, or the "tree table"."""
    is_pipeline, settings = isinstance(estimator, Pipeline), column_settings(estimator)
    if format_1:
        return "table" if preprocess is False or (preprocess is None and is_pipeline) else "matrix"
    if preprocess and settings:
        raise InputError(
            f"model.preprocess = true moves and splits the columns, so {next(iter(settings))} would fall on the wrong "
            "ones. Remove model.preprocess."
        )
    if preprocess:
        return "matrix"
    if is_pipeline or column_transformers(estimator):
        return "table"
    if settings or boosters.is_booster(estimator) or "BaseHistGradientBoosting" in lineage(estimator):
        return "tree table"
    return "matrix" if preprocess is None else "table"


def _kind(estimator: Any) -> str | None:
    if isinstance(estimator, BaseEstimator):
        kind: str | None = get_tags(estimator).estimator_type
        return kind
    return getattr(estimator, "_estimator_type", None)


def _fill_in_seeds_and_threads(estimator: Any, fitting: Fitting) -> None:
    """Seeds what has no seed, and keeps `n_jobs=-1` to the worker's share of the cores."""
    params = params_of(estimator)
    filled = {name: fitting.seed for name, value in params.items() if name.endswith("random_state") and value is None}
    filled |= {name: fitting.threads for name, value in params.items() if name.endswith("n_jobs") and value == -1}
    if filled:
        estimator.set_params(**filled)
