"""Synthetic training rows. They are made inside a training fold, and never scored."""

from dataclasses import replace

import numpy as np

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.features.arrays import filled
from ngauto.features.base import Step
from ngauto.features.images import moved
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

MAX_ROWS_FOR_MOMENTS = 20_000
TRIMMED_SHARE = 0.005  # of the values at each end, which would otherwise decide a column's spread


class Copies(Step):
    """Adds altered copies of the training rows. Its value is how many of each."""

    name = "augment.copies"
    options = ("augment.noise", "augment.mix", "augment.shift", "augment.turn")

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> None:
        """Rows to be predicted stay as they are."""

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[None, Sample]:
        random, image_shape = np.random.default_rng(fitting.seed), fitting.problem.image_shape
        grown = train.take(np.tile(np.arange(len(train)), 1 + recipe.get(self.name)))
        x, y, numeric = grown.rows.x[len(train) :], grown.y[len(train) :], train.rows.numeric  # views of the copies
        shift, turn = recipe.get("augment.shift"), recipe.get("augment.turn")
        if image_shape and (shift or turn):
            pixels = x[:, : train.rows.joint]
            pixels[:] = moved(pixels, image_shape, shift, turn, random)
        if mix := recipe.get("augment.mix"):
            partner, pull = _partners(y, random), random.uniform(0, mix, (len(y), 1))
            x[:, numeric] += pull * filled(x[partner][:, numeric] - x[:, numeric])
            if y.dtype.kind == "f":
                y += pull[:, 0] * (y[partner] - y)
        if noise := recipe.get("augment.noise"):
            _, spread = _trimmed_moments(train.rows)
            x[:, numeric] += noise * spread * random.standard_normal((len(y), len(numeric)), np.float32)
        return None, grown

    def is_on(self, recipe: Recipe) -> bool:
        return self.name in recipe.steps

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.with_rows(shape.rows * (1 + recipe.get(self.name)))


def _partners(y: Array, random: np.random.Generator) -> Array:
    """For each row, a random one of the same class, or of a near value."""
    order = np.lexsort((random.random(len(y)), y))
    partner = np.empty(len(y), dtype=np.int64)
    partner[order] = np.concatenate([order[1:2], order[:-1]]) if len(y) > 1 else order
    return partner if y.dtype.kind == "f" else np.where(y[partner] == y, partner, np.arange(len(y)))


def oversampled(sample: Sample, factor: float, classes: int) -> tuple[Sample, Array]:
    """Repeat the rows of rare classes. Also return the shift in log-odds that keeps the probabilities calibrated."""
    counts = np.bincount(sample.y, minlength=classes)
    to_balance = counts.max() // np.maximum(counts, 1)
    repeats = np.maximum(np.minimum(round(factor), to_balance), 1)
    repeated = sample.take(np.repeat(np.arange(len(sample)), repeats[sample.y]))
    correction = -np.log(repeats)
    return repeated, correction[1:] - correction[0] if classes == 2 else correction


class Resemble(Storable, kind="resemble"):
    """Shifts and stretches the numbers of source rows, so that they have the mean and spread of deployment rows."""

    numeric: Index
    centre: Array
    stretch: Array
    new_centre: Array

    def __init__(self, source: Rows, deployment: Rows) -> None:
        self.numeric = source.numeric
        self.centre, spread = _trimmed_moments(source)
        self.new_centre, new_spread = _trimmed_moments(deployment)
        both_vary = (spread > 0) & (new_spread > 0)
        self.stretch = np.divide(new_spread, spread, out=np.ones_like(spread), where=both_vary)

    def __call__(self, rows: Rows, is_source: Array) -> Rows:
        if not is_source.any():
            return rows
        x, cells = rows.x.copy(), np.ix_(np.flatnonzero(is_source), self.numeric)
        x[cells] = (x[cells] - self.centre) * self.stretch + self.new_centre
        return replace(rows, x=x)


def _trimmed_moments(rows: Rows) -> tuple[Array, Array]:
    """Each numeric column's mean and standard deviation, without its most extreme values."""
    values = rows.x[np.ix_(random_rows(len(rows), MAX_ROWS_FOR_MOMENTS), rows.numeric)].astype(np.float64)
    values[:, np.isnan(values).all(axis=0)] = 0
    values = np.sort(np.where(np.isnan(values), np.nanmedian(values, axis=0), values), axis=0)
    cut = int(TRIMMED_SHARE * len(values))
    trimmed = values[cut : len(values) - cut]
    return trimmed.mean(axis=0), trimmed.std(axis=0)
