"""Conformal prediction, calibrated on out-of-fold predictions: intervals for values, and label sets for classes."""

import math
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from ngauto.delivery.stored_rows import PredictedSample
from ngauto.delivery.stored_trees import StoredTrees
from ngauto.errors import InputError
from ngauto.features.storable import Storable
from ngauto.metrics.scores import labels, log_probabilities
from ngauto.utils.arrays import Array, Scores

FOLDS = 4
MIN_ROWS_TO_LEARN_SPREAD = 100  # with fewer, every interval has the same width
SMALLEST_ERROR = 1e-3  # as a share of the mean error; the gamma loss cannot take a zero
MAX_ROUNDS = 200
PATIENCE = 10
# The size of an error is a noisy target, so the trees that learn it are small and their leaves large.
SPREAD_MODEL: dict[str, Any] = {
    "objective": "gamma",
    "learning_rate": 0.1,
    "num_leaves": 8,
    "min_data_in_leaf": 30,
    "max_bin": 31,
    "max_delta_step": 1.0,
    "feature_fraction": 0.7,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Conformal(Storable, kind="conformal"):
    """The sorted nonconformity scores of the dev rows.

    For a value, the score is the error divided by the spread that boosted trees expect for the row. For classes, it is
    minus the log of the true class's probability.
    """

    nonconformity: Array
    spread_model: StoredTrees | None = None  # gives the spread's log; None where every interval has the same width

    @classmethod
    def calibrate(cls, dev: PredictedSample, *, for_classes: bool) -> Conformal:
        y, scores = dev.y, dev.scores.astype(np.float64)
        if for_classes:
            return cls(np.sort(-log_probabilities(scores)[np.arange(len(y)), y]))
        errors = (y - scores[:, 0]) * dev.error_ratio
        fold = np.unique(dev.block, return_inverse=True)[1] % FOLDS  # a group or a period stays in one fold
        if len(y) < MIN_ROWS_TO_LEARN_SPREAD or not errors.any() or fold.max() < FOLDS - 1:
            return cls(np.sort(errors))
        features = _features(dev.x, scores)
        models = _fit_spread(features, np.flatnonzero(dev.levels), np.abs(errors), fold)
        for number, model in enumerate(models):
            errors[fold == number] /= np.asarray(model.predict(features[fold == number], num_threads=1))
        # The mean of the folds' models would be better than those that were calibrated, and so cover too often.
        return cls(np.sort(errors), StoredTrees(models[0].model_to_string()))

    def interval(self, x: Array, scores: Scores, level: float) -> Array:
        """A low and a high end for each row. The misses are split evenly between the two sides."""
        errors = self.nonconformity
        span = self._rank(level, ends=2)
        centred = (len(errors) - 1 - span) // 2
        # Where nearly all errors have one sign, the window slides until it holds the prediction itself.
        zero = int(np.searchsorted(errors, 0))
        first = int(np.clip(np.clip(centred, zero - span, zero - 1), 0, len(errors) - 1 - span))
        ends = np.array([min(errors[first], 0), max(errors[first + span], 0)])
        found: Array = scores + self._spread(x, scores)[:, None] * ends
        return found

    def label_sets(self, scores: Scores, threshold: float, level: float) -> Array:
        """For each row and class, whether the class is in the set. The predicted class always is."""
        included: Array = -log_probabilities(scores) <= self.nonconformity[self._rank(level, ends=1) - 1]
        included[np.arange(len(scores)), labels(scores, threshold)] = True
        return included

    def _rank(self, level: float, ends: int) -> int:
        """How many of the gaps between the sorted scores must be covered, with the finite-sample correction."""
        rows = len(self.nonconformity)
        rank = math.ceil(round(level * (rows + 1), 9))
        if rank > rows + 1 - ends:
            highest = math.floor(1e4 * (rows + 1 - ends) / (rows + 1)) / 1e4
            raise InputError(f"The model's {rows:,} dev rows support an interval of at most {highest:g}, not {level}.")
        return rank

    def _spread(self, x: Array, scores: Scores) -> Array:
        if self.spread_model is None or not len(x):
            return np.ones(len(x))
        spread: Array = np.exp(self.spread_model.raw_scores(_features(x, scores))[:, 0])
        return spread


def _features(x: Array, scores: Scores) -> Array:
    return np.hstack([x, scores.astype(np.float32)])


def _fit_spread(features: Array, categories: Array, sizes: Array, fold: Array) -> list[lightgbm.Booster]:
    """A model for each fold, which has not seen it. Where the spread is constant, early stopping leaves one tree."""
    target = np.maximum(sizes / sizes.mean(), SMALLEST_ERROR)
    result: dict[str, Any] = lightgbm.cv(
        SPREAD_MODEL,
        lightgbm.Dataset(features, target, categorical_feature=categories.tolist(), params=SPREAD_MODEL),
        MAX_ROUNDS,
        folds=[(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(FOLDS)],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        return_cvbooster=True,
    )
    return list(result["cvbooster"].boosters)
