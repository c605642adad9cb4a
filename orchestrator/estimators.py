"""ngauto as scikit-learn estimators."""

import numbers
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import psutil
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ngauto import api
from ngauto.data.dataset import MIN_ROWS
from ngauto.errors import InputError
from ngauto.session.scoring import WithLabels
from ngauto.utils import usercode
from ngauto.utils.arrays import Array

BYTES_PER_DENSE_CELL = 32  # the table, its typed copy, the models' matrix and a fold of that
DENSE_CELLS_AT_ONCE = 10_000_000  # of a sparse X, at prediction

Sections = dict[str, dict[str, Any]]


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
        random_state: int | np.random.RandomState | None = 0,
        output: str | Path | None = None,
        config: Sections | None = None,
        verbose: bool = False,
    ) -> None:
        self.budget = budget
        self.metric = metric
        self.human_level = human_level
        self.max_trials = max_trials
        self.workers = workers
        self.random_state = random_state
        self.output = output
        self.config = config
        self.verbose = verbose

    def _fit(self, X: Any, y: Array, sample_weight: Any, data: dict[str, Any], labels: Array | None = None) -> Self:
        """`data` has keys of that section. `labels` are the user's classes, where `y` holds their places."""
        X = self._validated(X, reset=True)
        check_consistent_length(X, y, sample_weight)
        self._columns = list(X.columns) if isinstance(X, pd.DataFrame) else [f"x{i}" for i in range(X.shape[1])]
        self._dense = _columns_worth_densifying(X) if sparse.issparse(X) else None
        frame = self._frame(X)
        target, weight = _unused_name("target", frame), _unused_name("sample_weight", frame)
        frame, data = frame.assign(**{target: y}), data | {"target": target}
        if sample_weight is not None and np.ptp(weights := _as_weights(sample_weight)):
            frame, data = frame.assign(**{weight: weights}), data | {"weight": weight}

        with api.temporary_folder() as scratch:
            config = self._sections(data | {"train": frame}, self.output or scratch)
            metric = config["goal"]["metric"]
            if labels is not None and (callable(metric) or usercode.is_reference(metric)):
                config["goal"]["metric"] = WithLabels(metric, labels)
            self.result_ = api.run(config, fresh=True, verbose=self.verbose)
            self.model_ = self.result_.model  # which keeps it, now that the folder may go
        return self

    def _sections(self, data: dict[str, Any], output: str | Path) -> Sections:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(np.iinfo(np.int32).max)
        run = {"budget": self.budget, "max_trials": self.max_trials, "workers": self.workers}
        own: Sections = {
            "data": data,
            "goal": {"metric": self.metric, "human_level": self.human_level},
            "run": run | {"seed": seed, "output": output},
        }
        others = self.config or {}
        if "weight" in data and "weight" in others.get("data", {}):
            raise InputError("Give sample_weight or the config's data.weight, not both.")
        return {name: own.get(name, {}) | others.get(name, {}) for name in own | others}

    def _validated(self, X: Any, *, reset: bool) -> Any:
        """A DataFrame stays as it is, since its columns may hold categories, text and dates."""
        if reset:
            self._by_label = isinstance(X, pd.DataFrame) and not all(isinstance(label, str) for label in X.columns)
        if not isinstance(X, pd.DataFrame):
            least = {"ensure_min_samples": MIN_ROWS} if reset else {}
            return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False, **least)
        if self._by_label and not reset:  # scikit-learn checks only labels that are text
            if missing := [label for label in self._columns if label not in X.columns]:
                raise ValueError(f"X lacks the column {missing[0]!r}, which {type(self).__name__} was fitted with.")
            X = X[self._columns]
        checked = X.set_axis(range(X.shape[1]), axis=1) if self._by_label else X  # it refuses labels of mixed types
        validate_data(self, checked, reset=reset, skip_check_array=True)
        return X

    def _frame(self, X: Any) -> pd.DataFrame:
        columns = pd.Index(self._columns, tupleize_cols=False)
        if self._dense is not None:
            X = X.iloc[:, self._dense] if isinstance(X, pd.DataFrame) else X[:, self._dense]
            columns = columns[self._dense]
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X).set_axis(columns, axis=1)

    def _predicted(self, method: Callable[[pd.DataFrame], Array], X: Any) -> Array:
        X = self._validated(X, reset=False)
        if not sparse.issparse(X):
            return method(self._frame(X))
        rows = max(DENSE_CELLS_AT_ONCE // len(self._columns if self._dense is None else self._dense), 1)
        return np.concatenate([method(self._frame(X[start : start + rows])) for start in range(0, X.shape[0], rows)])

    @property
    def feature_importances_(self) -> Array:
        """For each column, its share of the loss that shuffling columns adds on held-out rows."""
        check_is_fitted(self)
        finished = self.result_.record.history.finished
        shares = finished.importance if finished else {}
        return np.array([shares.get(str(label).strip(), 0.0) for label in self._columns])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.non_deterministic = self.max_trials is None
        return tags


class AutoClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    __doc__ = _Auto.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _as_target(y, self, dtype=None)
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        if sample_weight is not None:
            check_consistent_length(y, weights := _as_weights(sample_weight))
            if len(np.unique(places[weights > 0])) < min(len(self.classes_), 2):
                raise ValueError("Only one class has any sample_weight, so there is nothing to learn.")
        # The classes keep their names for the report and for `result_.model`, unless reading could merge them.
        readable = _are_read_unchanged(self.classes_)
        self._as_given = self.classes_ if readable else np.arange(len(self.classes_))
        if self._as_given.dtype.kind == "f":
            self._as_given = self._as_given.astype(np.int64)
        data: dict[str, Any] = {"task": "binary" if len(self.classes_) <= 2 else "multiclass"}
        if len(self.classes_) == 2 and 1 in self.classes_.tolist():  # scikit-learn's pos_label
            data["positive"] = str(self._as_given[self.classes_.tolist().index(1)])
        return self._fit(X, self._as_given[places], sample_weight, data, None if readable else self.classes_)

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        labels: Array = self.classes_[self._places(self._predicted(self.model_.predict, X))]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. It is 0 for a class whose rows all had no weight."""
        check_is_fitted(self)
        learnt = self._predicted(self.model_.predict_proba, X)
        chances = np.zeros((len(learnt), len(self.classes_)))
        chances[:, self._places(self.model_.classes_)] = learnt
        return chances

    def _places(self, labels: Array) -> Array:
        return np.searchsorted(self._as_given, labels)


class AutoRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    __doc__ = _Auto.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, _as_target(y, self, dtype=np.float64), sample_weight, {"task": "regression"})

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._predicted(self.model_.predict, X)


def _as_target(y: Any, estimator: _Auto, **checks: Any) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    checked: Array = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y", **checks)
    return checked


def _as_weights(sample_weight: Any) -> Array:
    weights: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight needs one number for each row: none negative, and not every weight zero.")
    return weights


def _unused_name(name: str, frame: pd.DataFrame) -> str:
    taken = {str(label).strip() for label in frame.columns}
    while name in taken:
        name += "_"
    return name


def _are_read_unchanged(classes: Array) -> bool:
    """A table's reader trims labels, and takes TRUE and True, or 1 and 1.0, for one class. An estimator must not."""
    if classes.dtype.kind in "iubf":
        return True
    labels = classes.tolist()
    if not all(isinstance(it, str) and re.fullmatch(r"[^\W\d](?:[\w -]*\w)?|0|[1-9]\d*", it) for it in labels):
        return False
    differ_beyond_case = len({label.casefold() for label in labels}) == len(labels)
    return differ_beyond_case and all(unicodedata.is_normalized("NFKC", label) for label in labels)


def _columns_worth_densifying(X: Any) -> Array:
    """The columns of a sparse matrix with a value in two rows or more. The others could teach a model nothing."""
    kept = np.flatnonzero(np.bincount(X.indices[X.data != 0], minlength=X.shape[1]) > 1)
    needed, available = BYTES_PER_DENSE_CELL * X.shape[0] * len(kept), psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"X is sparse, and its {X.shape[0]:,} rows of {len(kept):,} columns would need {needed / 1e9:,.0f} GB as a "
            "table. Put TruncatedSVD or SelectKBest first, or pass the raw text or categories in a DataFrame."
        )
    return kept if len(kept) else np.arange(1)
