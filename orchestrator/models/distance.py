"""A distance between rows, learnt by raising a Gaussian process's marginal likelihood.

Each column is bent, then scaled, and then the columns are mixed. The likelihood is taken on a few hundred rows at a
time, so the cost does not grow with the table.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, lapack

from ngauto.data.rows import Sample
from ngauto.features.feature_ranking import contrasts
from ngauto.features.piecewise_linear import PiecewiseLinear
from ngauto.features.scaling import Scaler
from ngauto.knobs import Settings
from ngauto.models.base import Fitting
from ngauto.models.similarity import Kernel, similarity, squared_distances, steepness
from ngauto.utils.arrays import Array, Index

BATCH_ROWS = 384
NEIGHBOURS = 270  # of one row, in the batches that show how the target varies at close range
MAX_CELLS = 1_000_000  # of the table, that batches are drawn from
MAX_MIXED_COLUMNS = 250
CHUNK_ROWS = 2000
FIRST_NOISE, MIN_NOISE = 0.1, 3e-4  # as shares of the signal's variance


class Learnt:
    """Numbers that start at 0 and climb by Adam, against a normal prior of this precision."""

    def __init__(self, shape: int | tuple[int, int], precision: float, pace: float = 1.0) -> None:
        self.value: Array = np.zeros(shape, dtype=np.float32)
        self.precision, self.pace = precision, pace
        self._momentum: Array | float = 0.0
        self._energy: Array | float = 0.0
        self._steps = 0

    def climb(self, slope: Array, rate: float, share_of_rows: float) -> None:
        slope = slope - self.precision * share_of_rows * self.value
        self._steps += 1
        self._momentum = 0.6 * self._momentum + 0.4 * slope
        # A matrix moves as one, or each of its many idle entries would wander as far as those that matter.
        as_one = self.value.ndim > 1
        self._energy = 0.9 * self._energy + 0.1 * ((slope * slope).mean() if as_one else slope * slope)
        typical = np.sqrt(self._energy / (1 - 0.9**self._steps)) + (1e-6 if as_one else 0.5)
        self.value += rate * self.pace * self._momentum / (1 - 0.6**self._steps) / typical


class Distance:
    """Maps scaled rows to points whose plain distance is the learnt one."""

    def __init__(self, scaler: Scaler, params: Settings, train: Sample, fitting: Fitting) -> None:
        x, targets, weight = _distinct(scaler, train)
        columns, restraint = x.shape[1], params["restraint"]
        self.ramps = PiecewiseLinear(x[:: len(x) // 3000 + 1], params["bins"])
        self.ramp_columns = np.eye(columns, dtype=np.float32)[self.ramps.columns] if self.ramps else None
        self.first_scale = np.float32(1 / (1.5 * math.sqrt(2 * x.var(axis=0).sum()) or 1.0))
        self.bends, self.scales = Learnt(len(self.ramps), 2 * restraint), Learnt(columns, 1.5 * restraint)
        self.zoom, self.log_noise = Learnt(1, 0), Learnt(1, 0)
        self.mix = (
            Learnt((columns, columns), 4 * restraint * columns, pace=0.6 / math.sqrt(columns))
            if columns <= MAX_MIXED_COLUMNS
            else None
        )
        random, points = np.random.default_rng(fitting.seed), x
        for step in range(params["steps"] if targets.any() else 0):
            if fitting.overdue:
                break
            if step % 6 == 1 and len(x) > BATCH_ROWS:
                points = self(x)
            rows = _batch(points, targets, random, local=step % 3 > 0)
            rate = 0.35 * (1 - 0.85 * step / params["steps"])
            self._climb(params["kernel"], x[rows], targets[rows], weight[rows], rate, len(rows) / len(x))

    @property
    def noise(self) -> float:
        return FIRST_NOISE * math.exp(self.log_noise.value[0]) + MIN_NOISE

    def __call__(self, x: Array) -> Array:
        chunks = (x[start : start + CHUNK_ROWS] for start in range(0, len(x), CHUNK_ROWS))
        return np.vstack([self._mixed(self._bent(chunk) * self._scale) for chunk in chunks])

    @property
    def _scale(self) -> Array:
        scale: Array = self.first_scale * np.exp(self.scales.value + self.zoom.value)
        return scale

    def _bent(self, x: Array) -> Array:
        if self.ramp_columns is None:
            return x
        bent: Array = x + (self.ramps(x) * (self.ramps.lengths * np.expm1(self.bends.value))) @ self.ramp_columns
        return bent

    def _mixed(self, x: Array) -> Array:
        return x if self.mix is None else x + x @ self.mix.value

    def _climb(self, kernel: Kernel, x: Array, targets: Array, weight: Array, rate: float, share: float) -> None:
        scaled = self._bent(x) * self._scale
        slopes = likelihood_slopes(kernel, self._mixed(scaled), targets, self.noise / weight)
        if slopes is None:
            self.log_noise.value += 1
            return
        by_point, by_noise = slopes
        by_scaled = by_point if self.mix is None else by_point + by_point @ self.mix.value.T
        by_scale = (scaled * by_scaled).sum(axis=0)
        by_ramp = ((by_scaled * self._scale)[:, self.ramps.columns] * self.ramps(x)).sum(axis=0)
        self.bends.climb(by_ramp * self.ramps.lengths * np.exp(self.bends.value), rate, share)
        self.scales.climb(by_scale, rate, share)
        self.zoom.climb(by_scale.sum(keepdims=True), rate, share)
        self.log_noise.climb(np.array([by_noise * (1 - MIN_NOISE / self.noise)]), rate, share)
        if self.mix:
            self.mix.climb(scaled.T @ by_point, rate, share)


def _distinct(scaler: Scaler, train: Sample) -> tuple[Array, Array, Array]:
    """Rows that repeat with the same target would pass for proof that there is no noise."""
    train = train.at_most(max(MAX_CELLS // max(len(scaler.sources), 50), 2000))
    x = scaler(train.rows)
    prints = x @ np.random.default_rng(0).normal(size=x.shape[1])
    kept = np.sort(np.unique(np.where(train.weight > 0, prints.round(9), np.inf), return_index=True)[1])
    return x[kept], contrasts(train.y[kept], most=6).astype(np.float32), np.maximum(train.weight[kept], 1e-3)


def _batch(points: Array, targets: Array, random: np.random.Generator, *, local: bool) -> Index:
    if len(points) <= BATCH_ROWS:
        return np.arange(len(points))
    if not local:
        return random.choice(len(points), BATCH_ROWS, replace=False)
    centre = points[[random.integers(len(points))]]
    near = np.argpartition(squared_distances(centre, points)[0], NEIGHBOURS)[:NEIGHBOURS]
    return np.union1d(near, random.choice(len(points), BATCH_ROWS - NEIGHBOURS, replace=False))


def likelihood_slopes(kernel: Kernel, points: Array, targets: Array, noise: Array) -> tuple[Array, float] | None:
    """Of the log likelihood, by each point and by the log of the noise. None where rounding spoils the kernel."""
    squared = squared_distances(points, points)
    gram = similarity(kernel, squared.copy())
    steep = steepness(kernel, squared, gram)
    np.fill_diagonal(gram, 1 + noise)
    with suppress(LinAlgError):
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        solved = cho_solve(factor, targets, check_finite=False)
        inverse = np.triu(lapack.spotri(factor[0], overwrite_c=True)[0])
        inverse += np.triu(inverse, 1).T
        # The signal's variance is at its best value, so it needs no learning.
        surprise = (solved * (len(points) / max((solved * targets).sum(), 1e-6))) @ solved.T - inverse
        by_noise = float(surprise.diagonal() @ noise) / 2
        surprise *= steep
        np.fill_diagonal(surprise, 0)
        return 2 * (surprise @ points - points * surprise.sum(axis=1)[:, None]), by_noise
    return None
