"""ngauto as scikit-learn estimators."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ngauto import api
from ngauto.data.dataset import MIN_ROWS
from ngauto.utils.arrays import Array


class _Auto(BaseEstimator):  # type: ignore[misc]
    """The parameters are the config's keys of the same names. `config` holds any others, by section.

    After `fit`, `result_` has the audit and the report, and `model_` the model.
    """

    def __init__(
        self,
        budget: str | float = "30s",
        *,
        metric: Any = None,
        human_level: float | None = None,
        max_trials: int | None = None,
        workers: int | None = None,
        random_state: int = 0,
        output: str | Path | None = None,
        config: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        self.budget = budget
        self.metric = metric
        self.human_level = human_level
        self.max_trials = max_trials
        self.workers = workers
        self.random_state = random_state
        self.output = output
        self.config = config

    def _fit(self, X: Any, y: Array, task: str) -> Self:
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y)
        target = "target" + "_" * max(len(name) for name in frame.columns) * ("target" in frame)
        run = {"budget": self.budget, "max_trials": self.max_trials, "workers": self.workers, "seed": self.random_state}
        with tempfile.TemporaryDirectory() as scratch:
            own: dict[str, dict[str, Any]] = {
                "data": {"train": frame.assign(**{target: y}), "target": target, "task": task},
                "goal": {"metric": self.metric, "human_level": self.human_level},
                "run": run | {"output": self.output or scratch},
            }
            others = self.config or {}
            self.result_ = api.run(
                {name: own.get(name, {}) | others.get(name, {}) for name in own | others}, fresh=True
            )
            self.model_ = self.result_.model
        return self

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        least = {"ensure_min_samples": MIN_ROWS} if reset else {}
        if isinstance(X, pd.DataFrame):  # its columns may hold categories, text and dates
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite=False, dtype="numeric", **least))
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(X.shape[1])])
        return X.set_axis(list(names), axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = self.max_trials is None
        return tags


def _as_target(y: Any, estimator: _Auto, **checks: Any) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    checked: Array = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y", **checks)
    return checked


class AutoClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    __doc__ = _Auto.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        y = _as_target(y, self, dtype=None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        # Numbers and clean words keep their names for the report and for scorers. Others could be misread.
        clean = y.dtype.kind in "iub" or all(str(label).isidentifier() for label in self.classes_)
        return self._fit(X, y if clean else codes, "binary" if len(self.classes_) <= 2 else "multiclass")

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        predicted = self.model_.predict(self._frame(X, reset=False))
        labels: Array = self.classes_[np.searchsorted(self.model_.classes_, predicted)]
        return labels

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict_proba(self._frame(X, reset=False))


class AutoRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    __doc__ = _Auto.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, _as_target(y, self, dtype=np.float64), "regression")

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict(self._frame(X, reset=False))
