"""A distance between rows, learnt by gradient ascent on a Gaussian process's marginal likelihood.

Each column is warped by a piecewise linear function and scaled, and then the columns are mixed. The likelihood is
taken on mini-batches of a few hundred rows, so the cost does not grow with the table.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgError, cho_factor, cho_solve, lapack

from ngauto.data.rows import Sample
from ngauto.features.arrays import chunks
from ngauto.features.feature_ranking import standardised_targets
from ngauto.features.piecewise_linear import PiecewiseLinear
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.knobs import Settings
from ngauto.models.base import Fitting
from ngauto.models.similarity import Anchors, Kernel, similarity, steepness
from ngauto.utils.arrays import Array, Index

BATCH_ROWS = 384  # a step's cost grows with the cube of this
# Two batches in three hold one row's nearest neighbours, since random rows rarely show the target at close range.
NEIGHBOURS, RANDOM_BATCH_EVERY = 270, 3
REMAP_EVERY = 6  # steps, after which neighbours are found by the distance as it then stands
MAX_ROWS, MIN_ROWS, MAX_CELLS = 20_000, 2000, 1_000_000  # of the sample that batches are drawn from
MAX_MIXED_COLUMNS = 250  # the mixing matrix has their square of parameters
MAX_TARGET_COLUMNS = 6
CHUNK_ROWS = 2000  # the piecewise linear encoding is many times as wide as the rows
FIRST_WIDTH = 1.5  # of the kernel, as a multiple of the typical distance between two rows
FIRST_NOISE, MIN_NOISE = 0.1, 3e-4  # as shares of the signal's variance
FIRST_RATE, LAST_RATE = 0.35, 0.0525  # the learning rate falls linearly; it is high because the steps are few
# The precision of each normal prior, per unit of the hyperparameter `restraint`.
WARP_PRECISION, SCALE_PRECISION, MIX_PRECISION = 2.0, 1.5, 4.0
MIX_RATE = 0.6  # a factor on the learning rate, before it is divided by the root of the number of columns
MOMENTUM_DECAY, VARIANCE_DECAY = 0.6, 0.9  # Adam's betas, short for the same reason


@dataclass
class Distance(Storable, kind="learnt_distance"):
    """Maps scaled rows to points whose Euclidean distance is the learnt one."""

    bins: PiecewiseLinear
    heights: Array  # what each bin adds to its column, from its start to its end
    scales: Array
    mix: Array | None  # added to the identity matrix

    def __call__(self, x: Array) -> Array:
        return self.mixed(self.warped(x) * self.scales)

    def warped(self, x: Array) -> Array:
        if not len(self.bins):
            return x
        warped = x.copy()
        for chunk in chunks(len(x), CHUNK_ROWS):
            warped[chunk] += self.bins(x[chunk]) @ self._heights_by_column
        return warped

    def mixed(self, x: Array) -> Array:
        return x if self.mix is None else x + x @ self.mix

    @cached_property
    def _heights_by_column(self) -> Array:
        matrix = np.zeros((len(self.bins), len(self.scales)), dtype=np.float32)
        matrix[np.arange(len(self.bins)), self.bins.columns] = self.heights
        return matrix


def learn_distance(scaler: Scaler, params: Settings, train: Sample, fitting: Fitting) -> tuple[Distance, float]:
    """The distance, and the variance of the noise as a share of the signal's."""
    x, targets, weight = _without_copies(scaler, train)
    learner = _Learner(x, params)
    random, points = np.random.default_rng(fitting.seed), x
    for step in range(params["steps"] if targets.any() else 0):
        if fitting.overdue:
            break
        if step % REMAP_EVERY == 1 and len(x) > BATCH_ROWS:
            points = learner.distance()(x)
        batch = _batch(points, random, nearby=step % RANDOM_BATCH_EVERY > 0)
        rate = FIRST_RATE + (LAST_RATE - FIRST_RATE) * step / params["steps"]
        learner.step(x[batch], targets[batch], weight[batch], rate, batch_share=len(batch) / len(x))
    return learner.distance(), learner.noise


class _Parameter:
    """Numbers that start at 0 and are raised by Adam, against a normal prior of the given precision."""

    def __init__(self, shape: int | tuple[int, int], precision: float = 0.0) -> None:
        self.value: Array = np.zeros(shape, dtype=np.float32)
        self._precision = precision
        self._momentum: Array | float = 0.0
        self._variance: Array | float = 0.0
        self._steps = 0

    def ascend(self, gradient: Array, rate: float, batch_share: float) -> None:
        gradient = gradient - self._precision * batch_share * self.value
        if self.value.ndim > 1:  # one variance for a matrix, or its many idle entries would move as far as the rest
            squared, epsilon = (gradient * gradient).mean(), 1e-6
        else:  # the large epsilon keeps a parameter with only faint evidence nearly still
            squared, epsilon = gradient * gradient, 0.5
        self._steps += 1
        self._momentum = MOMENTUM_DECAY * self._momentum + (1 - MOMENTUM_DECAY) * gradient
        self._variance = VARIANCE_DECAY * self._variance + (1 - VARIANCE_DECAY) * squared
        momentum = self._momentum / (1 - MOMENTUM_DECAY**self._steps)
        variance = self._variance / (1 - VARIANCE_DECAY**self._steps)
        self.value += rate * momentum / (np.sqrt(variance) + epsilon)


class _Learner:
    """The parameters of a distance and of the noise, while they are being learnt."""

    def __init__(self, x: Array, params: Settings) -> None:
        columns, restraint = x.shape[1], params["restraint"]
        self.kernel: Kernel = params["kernel"]
        self.bins = PiecewiseLinear(x, params["bins"])
        self.first_scale = 1 / (FIRST_WIDTH * math.sqrt(2 * x.var(axis=0).sum()) or 1.0)
        self.log_slopes = _Parameter(len(self.bins), WARP_PRECISION * restraint)
        self.log_scales = _Parameter(columns, SCALE_PRECISION * restraint)
        self.log_overall_scale, self.log_noise = _Parameter(1), _Parameter(1)
        self.mix = None
        if columns <= MAX_MIXED_COLUMNS:
            self.mix = _Parameter((columns, columns), MIX_PRECISION * restraint * columns)

    @property
    def noise(self) -> float:
        return FIRST_NOISE * math.exp(self.log_noise.value[0]) + MIN_NOISE

    def distance(self) -> Distance:
        heights = self.bins.widths * np.expm1(self.log_slopes.value)
        scales = self.first_scale * np.exp(self.log_scales.value + self.log_overall_scale.value)
        return Distance(self.bins, heights, scales, self.mix.value if self.mix else None)

    def step(self, x: Array, targets: Array, weight: Array, rate: float, batch_share: float) -> None:
        """One step of gradient ascent. Each `by_` name is the log likelihood's derivative by that thing."""
        distance = self.distance()
        scaled = distance.warped(x) * distance.scales
        try:
            by_point, by_noise = likelihood_gradients(self.kernel, distance.mixed(scaled), targets, self.noise / weight)
        except LinAlgError:  # rounding left the kernel matrix singular, which more noise mends
            self.log_noise.value += 1
            return
        by_scaled = by_point if self.mix is None else by_point + by_point @ self.mix.value.T
        by_log_scale = (scaled * by_scaled).sum(axis=0)
        by_height = ((by_scaled * distance.scales)[:, self.bins.columns] * self.bins(x)).sum(axis=0)
        self.log_slopes.ascend(by_height * self.bins.widths * np.exp(self.log_slopes.value), rate, batch_share)
        self.log_scales.ascend(by_log_scale, rate, batch_share)
        self.log_overall_scale.ascend(by_log_scale.sum(keepdims=True), rate, batch_share)
        self.log_noise.ascend(np.array([by_noise * (1 - MIN_NOISE / self.noise)]), rate, batch_share)
        if self.mix:
            self.mix.ascend(scaled.T @ by_point, rate * MIX_RATE / math.sqrt(x.shape[1]), batch_share)


def _without_copies(scaler: Scaler, train: Sample) -> tuple[Array, Array, Array]:
    """A sample's scaled rows, targets and weights, less those that repeat both the features and the target of another.

    Such copies would pass for proof that there is no noise. Equal rows with different targets stay, and measure it.
    """
    train = train.at_most(int(np.clip(MAX_CELLS // max(len(scaler.sources), 1), MIN_ROWS, MAX_ROWS)))
    x = scaler(train.rows)
    fingerprint = np.einsum("ij,j->i", x, np.random.default_rng(0).normal(size=x.shape[1]))
    is_copy = pd.DataFrame({"features": fingerprint.round(9), "target": train.y}).duplicated().to_numpy()
    kept = np.flatnonzero(~is_copy & (train.weight > 0))
    targets = standardised_targets(train.y[kept], MAX_TARGET_COLUMNS).astype(np.float32)
    return x[kept], targets, np.maximum(train.weight[kept], 1e-3)


def _batch(points: Array, random: np.random.Generator, *, nearby: bool) -> Index:
    if len(points) <= BATCH_ROWS:
        return np.arange(len(points))
    if not nearby:
        return random.choice(len(points), BATCH_ROWS, replace=False)
    centre = points[[random.integers(len(points))]]
    nearest = np.argpartition(Anchors(centre).squared_distances(points)[:, 0], NEIGHBOURS)[:NEIGHBOURS]
    return np.union1d(nearest, random.choice(len(points), BATCH_ROWS - NEIGHBOURS, replace=False))


def likelihood_gradients(kernel: Kernel, points: Array, targets: Array, noise: Array) -> tuple[Array, float]:
    """The gradients of the log marginal likelihood, by each point and by the logarithm of the noise."""
    squared = Anchors(points).squared_distances(points)
    gram = similarity(kernel, squared.copy())
    steep = steepness(kernel, squared, gram)
    np.fill_diagonal(gram, 1 + noise)
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    solved = cho_solve(factor, targets, check_finite=False)
    inverse = np.triu(lapack.spotri(factor[0], overwrite_c=True)[0])
    inverse += np.triu(inverse, 1).T
    # The signal's variance has a closed-form optimum, so it needs no learning.
    precision = len(points) / max((solved * targets).sum(), 1e-6)
    by_gram = (solved * precision) @ solved.T - inverse  # twice the derivative by each entry of the kernel matrix
    by_noise = float(by_gram.diagonal() @ noise) / 2
    by_gram *= steep
    np.fill_diagonal(by_gram, 0)
    return 2 * (by_gram @ points - points * by_gram.sum(axis=1)[:, None]), by_noise
