"""A quick, small boosted model that tells which columns matter and what it failed to explain."""

from dataclasses import dataclass
from hashlib import sha256

import lightgbm
import numpy as np

from ngauto.data.rows import Sample
from ngauto.utils.arrays import Array

MAX_CELLS = 400_000
MIN_ROWS, MAX_ROWS = 1500, 6000
_remembered: dict[bytes, "FeatureRanking"] = {}  # many trials survey the same fold


@dataclass(frozen=True)
class FeatureRanking:
    sample: Sample
    importance: Array  # of each column; the sum is 1
    residuals: Array  # (rows, up to 3)


def target_columns(y: Array, most: int) -> Array:
    """The target as a few numeric columns: itself, or flags for the commonest classes."""
    if y.dtype.kind == "f":
        return y[:, None]
    counts = np.bincount(y)
    flags: Array = y[:, None] == np.argsort(-counts, kind="stable")[: most if len(counts) > 2 else 1]
    return flags.astype(np.float64)


def contrasts(y: Array, most: int) -> Array:
    """The whole target as a few columns of size 1: a few random contrasts speak for many classes."""
    targets = target_columns(y, most=1000)
    if targets.shape[1] > most:
        targets = targets @ np.random.default_rng(0).normal(size=(targets.shape[1], most))
    centred: Array = targets - targets.mean(axis=0)
    return centred / (float(centred.std()) or 1.0)


def rank_features(sample: Sample) -> FeatureRanking:
    affordable = min(MAX_CELLS // max(sample.rows.x.shape[1], 1), MAX_ROWS)
    # A wide table's survey is slow. Its first rows are the same with or without the rows to stop on, so it is shared.
    first = np.arange(min(len(sample), MIN_ROWS))
    sample = sample.at_most(affordable) if affordable > MIN_ROWS else sample.take(first)
    key = sha256(sample.rows.x.tobytes() + sample.y.tobytes() + sample.weight.tobytes()).digest()
    if key not in _remembered:
        if len(_remembered) >= 12:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = _rank_features(sample)
    return _remembered[key]


def _rank_features(sample: Sample) -> FeatureRanking:
    x, targets = sample.rows.x, contrasts(sample.y, most=3)
    params = {"num_leaves": 12, "learning_rate": 0.15, "feature_fraction": 0.6, "max_bin": 31, "num_threads": 1}
    params |= {"min_data_in_leaf": min(15, len(x) // 8 + 1), "verbosity": -1, "force_col_wise": True}
    params |= {"bin_construct_sample_cnt": max(MAX_CELLS // x.shape[1], 300)}
    data = lightgbm.Dataset(
        x, weight=sample.uneven_weight, categorical_feature=np.flatnonzero(sample.rows.levels).tolist()
    )
    gain, residuals = np.full(x.shape[1], 1e-9), []
    for target in targets.T:
        booster = lightgbm.train(params, data.set_label(target), 60 // targets.shape[1] + 5, keep_training_booster=True)
        gain += booster.feature_importance("gain")
        residuals.append(target - np.asarray(booster.predict(x, num_threads=1)))
    return FeatureRanking(sample, gain / gain.sum(), np.column_stack(residuals))
