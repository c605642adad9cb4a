"""Feature importances and residuals from a small, quick boosted model."""

from dataclasses import dataclass
from hashlib import sha256

import lightgbm
import numpy as np

from ngauto.data.rows import Sample, random_rows
from ngauto.features.rare_values import rare_cells
from ngauto.utils.arrays import Array, Index

# The model learns from a sample of about this many cells, which takes about a tenth of a second.
MAX_CELLS, MIN_ROWS, MAX_ROWS = 400_000, 1500, 6000
ROUNDS, LEARNING_RATE = 60, 0.15  # the rounds are shared among the target columns
MAX_TARGET_COLUMNS = 3
CHANCE_GAIN = 9  # the squared z-score that a rare value must pass, as hundreds of them may be tested
BINS = 8  # a new column is judged by the mean residual in each of this many quantile bins
PRIOR_ROWS = 20  # shrinks those means, so that a small bin cannot win by chance
MIN_IMPORTANCE = 0.01  # of the mean importance, so that `focus` removes no column altogether
MAX_CACHED = 12  # enough for each fold, with and without its early-stopping rows

_cache: dict[bytes, tuple[Array, Array]] = {}  # many trials rank the same fold


@dataclass(frozen=True)
class FeatureRanking:
    sample: Sample  # the rows that the model learnt from
    importance: Array  # of each column; the sum is 1
    residuals: Array  # (rows of the sample, target columns)

    def leading(self, columns: Index, count: int) -> list[int]:
        """The most important of these columns, in that order."""
        return sorted(columns.tolist(), key=lambda column: -self.importance[column])[:count]

    def explained(self, column: Array) -> float:
        """The sum of squared residuals that a new column's quantile bins explain. It has the rows of `sample`."""
        edges = np.sort(column)[:: max(len(column) // BINS, 1)][1:]
        bins = np.searchsorted(edges, column)
        sizes = np.bincount(bins)
        return sum(float((np.bincount(bins, it) ** 2 / (sizes + PRIOR_ROWS)).sum()) for it in self.residuals.T)


def rank_features(train: Sample) -> FeatureRanking:
    """Rank the columns by the gain of their splits. Values too rare for the sample are judged on all the rows."""
    affordable = MAX_CELLS // max(train.rows.x.shape[1], 1)
    sampled = random_rows(len(train), int(np.clip(affordable, MIN_ROWS, MAX_ROWS)))
    sample = train.take(sampled)
    key = sha256(sample.rows.x.tobytes() + sample.y.tobytes() + sample.weight.tobytes() + b"%d" % len(train)).digest()
    if key not in _cache:
        if len(_cache) >= MAX_CACHED:
            del _cache[next(iter(_cache))]
        gain, residuals = _boosted_gain(sample)
        if len(sample) < len(train):
            gain = np.maximum(gain, _rare_gain(train, sampled))
        _cache[key] = gain / gain.sum(), residuals
    return FeatureRanking(sample, *_cache[key])


def stretch_by_importance(train: Sample, columns: Index, focus: float) -> Array:
    """A factor for each of these columns, for a distance. At a `focus` of 1, they count as they are important."""
    if not focus or not len(columns):
        return np.ones(max(len(columns), 1), dtype=np.float32)
    importance = rank_features(train).importance[columns]
    stretch: Array = (importance / importance.mean() + MIN_IMPORTANCE) ** (focus / 2)
    return stretch


def target_columns(y: Array, most: int) -> Array:
    """The target as numeric columns: itself, or flags for up to `most` of the commonest classes."""
    if y.dtype.kind == "f":
        return y[:, None]
    counts = np.bincount(y)
    commonest = np.argsort(-counts, kind="stable")[: most if len(counts) > 2 else 1]
    flags: Array = y[:, None] == commonest
    return flags.astype(np.float64)


def standardised_targets(y: Array, most: int) -> Array:
    """The target as up to `most` columns of unit variance. Random projections of their flags stand for many classes."""
    if y.dtype.kind != "f" and y.max() >= max(most, 2):
        targets = np.random.default_rng(0).normal(size=(y.max() + 1, most))[y]
    else:
        targets = target_columns(y, most)
    centred: Array = targets - targets.mean(axis=0)
    return centred / (float(centred.std()) or 1.0)


def _boosted_gain(sample: Sample) -> tuple[Array, Array]:
    x, targets = sample.rows.x, standardised_targets(sample.y, MAX_TARGET_COLUMNS)
    params = {
        "num_leaves": 12,
        "learning_rate": LEARNING_RATE,
        "feature_fraction": 0.6,  # so that a column which another can stand in for still gets some credit
        "max_bin": 31,
        "min_data_in_leaf": min(15, len(x) // 8 + 1),
        "num_threads": 1,
        "force_col_wise": True,
        "verbosity": -1,
    }
    categories = np.flatnonzero(sample.rows.levels).tolist()
    # LightGBM 4.5 trains a second time on a dataset with categories only if that has kept its rows.
    data = lightgbm.Dataset(x, weight=sample.uneven_weight, categorical_feature=categories, free_raw_data=False)
    gain, residuals = np.full(x.shape[1], 1e-9), []
    for target in targets.T:
        booster = lightgbm.train(params, data.set_label(target), ROUNDS // targets.shape[1], keep_training_booster=True)
        gain += booster.feature_importance("gain")
        residuals.append(target - np.asarray(booster.predict(x, num_threads=1)))
    return gain, np.column_stack(residuals)


def _rare_gain(train: Sample, sampled: Index) -> Array:
    """For each column, the gain from splitting off its rare values, on the scale of the boosted model's gains."""
    targets = standardised_targets(train.y, MAX_TARGET_COLUMNS) * train.weight[:, None]
    columns = train.rows.x.shape[1]
    sums, weights = np.zeros((columns, targets.shape[1])), np.zeros(columns)
    for chunk, is_rare in rare_cells(train.rows, sampled):
        row, column = np.nonzero(is_rare)
        np.add.at(sums, column, targets[chunk][row])
        np.add.at(weights, column, train.weight[chunk][row])
    explained = np.maximum(sums**2 / np.maximum(weights, 1)[:, None] - CHANCE_GAIN, 0).sum(axis=1)
    # Boosting splits on a column again in each round, on what the learning rate left of its effect.
    gain: Array = explained * len(sampled) / len(train) / (1 - (1 - LEARNING_RATE) ** 2)
    return gain
