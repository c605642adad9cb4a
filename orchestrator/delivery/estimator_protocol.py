"""What scikit-learn asks of a fitted estimator, so that its scorers and inspection tools take a loaded model."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

from ngauto.delivery.manifest import Manifest
from ngauto.errors import InputError
from ngauto.utils.arrays import Array


class FrozenPredictor(BaseEstimator, ABC):  # type: ignore[misc]
    manifest: Manifest

    @abstractmethod
    def predict(self, rows: Any) -> Array: ...

    def has_classes(self) -> bool:
        return bool(self.manifest.target.classes)

    @property
    def classes_(self) -> Array:
        """Sorted, as `predict_proba`'s columns are."""
        if not self.has_classes():
            raise AttributeError(f"{self.manifest.target.name!r} is a regression target, so there are no classes.")
        return self._labels[self._sorting]

    @property
    def feature_names_in_(self) -> Array:
        return np.array([column.name for column in self.manifest.columns.columns], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.manifest.columns.columns)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R², as for any scikit-learn estimator. `ngauto.evaluate` gives the run's own metric."""
        metric = accuracy_score if self.has_classes() else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuses, since doing nothing would let `cross_val_score` report a score on the training rows."""
        raise InputError(
            "This model is fitted already. Use ngauto.refit for new data, AutoClassifier or AutoRegressor to "
            "cross-validate, and sklearn.frozen.FrozenEstimator(model) inside another estimator."
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        for_classes = self.has_classes()
        return Tags(
            estimator_type="classifier" if for_classes else "regressor",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags() if for_classes else None,
            regressor_tags=None if for_classes else RegressorTags(),
            input_tags=InputTags(allow_nan=True, categorical=True, string=True, dict=True),
        )

    @cached_property
    def _labels(self) -> Array:
        return self.manifest.target.labels()

    @cached_property
    def _sorting(self) -> Array:
        return np.argsort(self._labels, kind="stable")
