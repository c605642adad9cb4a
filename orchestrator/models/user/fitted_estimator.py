"""The user's estimator, once fitted."""

from typing import Any

import lightgbm
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ngauto.data.rows import Rows, Sample
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words
from ngauto.knobs import Settings
from ngauto.metrics.scores import from_probabilities
from ngauto.models.base import Fitting, Predictor
from ngauto.models.user.known_knobs import lineage
from ngauto.utils.arrays import Array, Scores

BOOSTERS = {"LGBMModel", "XGBModel", "CatBoost"}
STOPPING = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")  # their spellings
PATIENCE = 50
MAX_WORDS = 500


def steps_of(estimator: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """The steps of a pipeline, however nested, each with the prefix of its parameters."""
    if not isinstance(estimator, Pipeline):
        return [(prefix, estimator)]
    return [step for name, part in estimator.steps for step in steps_of(part, f"{prefix}{name}__")]


def final_step(estimator: Any) -> Any:
    return steps_of(estimator)[-1][1]


class FittedEstimator(Predictor):
    def __init__(self, estimator: Any, reads_table: bool, train: Sample, fitting: Fitting) -> None:
        self.estimator, self.labels = estimator, np.array(fitting.problem.labels)
        self.encoders = None if reads_table else (Scaler(train.rows), Words(train.rows, MAX_WORDS))
        final, kinds = final_step(estimator), lineage(final_step(estimator))
        if "XGBModel" in kinds and len(self.labels):
            self.labels = self.labels.argsort().argsort()  # XGBoost takes only classes numbered from 0
        _settle_unset(estimator, fitting)
        self.floor: Array | None = None
        if not reads_table and isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.positive_only:
            self.floor = self._input(train.rows).min(axis=0)
        x, y = self._input(train.rows), self._target(train)
        options = {}
        if train.uneven_weight is not None and has_fit_parameter(final, "sample_weight"):
            options["sample_weight"] = train.weight
        own = {name: final.get_params().get(name) for name in STOPPING} if kinds & BOOSTERS else {}
        if spelt := [name for name, rounds in own.items() if rounds]:
            final.set_params(**dict.fromkeys(spelt))
        if fitting.stop and kinds & BOOSTERS:
            self._fit_with_stop(x, y, fitting.stop, own[spelt[0]] if spelt else PATIENCE, options)
        else:
            estimator.fit(x, y, **{steps_of(estimator)[-1][0] + name: value for name, value in options.items()})

    def _fit_with_stop(self, x: Any, y: Array, stop: Sample, patience: int, options: Settings) -> None:
        *front, (_, final) = steps_of(self.estimator)
        held = self._input(stop.rows)
        if front:
            transforms = Pipeline([(f"step{place}", step) for place, (_, step) in enumerate(front)])
            x, held = transforms.fit_transform(x, y), transforms.transform(held)
        options = options | {"eval_set": [(held, self._target(stop))]}
        if "LGBMModel" in lineage(final):
            final.fit(x, y, callbacks=[lightgbm.early_stopping(patience, verbose=False)], **options)
            self.length = final.best_iteration_
        elif "XGBModel" in lineage(final):
            self.length = (
                final.set_params(early_stopping_rounds=patience).fit(x, y, verbose=False, **options).best_iteration + 1
            )
        else:
            self.length = final.fit(x, y, early_stopping_rounds=patience, **options).get_best_iteration() + 1

    def _input(self, rows: Rows) -> Any:
        if self.encoders is None:
            assert rows.frame is not None
            return rows.frame.copy()
        scaler, words = self.encoders
        x = np.hstack([scaler(rows), words(rows).toarray()], dtype=np.float64)
        return x if self.floor is None else np.maximum(x - self.floor, 0)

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
        by_pairs = len(order) > 2 and getattr(final_step(estimator), "decision_function_shape", None) == "ovo"
        if by_pairs or not hasattr(estimator, "decision_function"):
            return from_probabilities(np.asarray(estimator.predict(x)).reshape(-1, 1) == self.labels, floor=0.001)
        margins: Scores = np.asarray(estimator.decision_function(x), dtype=np.float64).reshape(len(rows), -1)
        return margins[:, order] if len(order) > 2 else margins if order[1] else -margins


def _settle_unset(estimator: Any, fitting: Fitting) -> None:
    """Seeds what has no seed, and keeps the estimator to its worker's share of the cores."""
    if not hasattr(estimator, "get_params"):
        return
    params, final = estimator.get_params(), final_step(estimator)
    settled = {name: fitting.seed for name, value in params.items() if name.endswith("random_state") and value is None}
    settled |= {name: fitting.threads for name, value in params.items() if name.endswith("n_jobs") and value == -1}
    if settled:
        estimator.set_params(**settled)
    if "LGBMModel" in lineage(final) and final.n_jobs is None:
        final.set_params(n_jobs=fitting.threads)
    if "CatBoost" in lineage(final):
        final.set_params(**({"thread_count": fitting.threads, "allow_writing_files": False} | final.get_params()))
