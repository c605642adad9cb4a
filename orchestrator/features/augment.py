"""Synthetic training rows. They are made inside a training fold, and never scored."""

from dataclasses import replace

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step
from ngauto.features.images import moved
from ngauto.features.problem import Fitting, Shape
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array


class Copies(Step):
    """Adds altered copies of the training rows. Its value is how many of each."""

    name = "augment.copies"
    options = ("augment.noise", "augment.mix", "augment.shift", "augment.turn")

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> None:
        """Rows to be predicted stay as they are."""

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[None, Sample]:
        return None, with_copies(train, recipe, fitting.problem.image_shape, fitting.seed)

    def is_on(self, recipe: Recipe) -> bool:
        return self.name in recipe.steps

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.with_rows(shape.rows * (1 + recipe.get(self.name)))


def with_copies(sample: Sample, recipe: Recipe, image_shape: tuple[int, ...] | None, seed: int) -> Sample:
    """The rows, and after them altered copies."""
    random, count = np.random.default_rng(seed), len(sample)
    grown = sample.take(np.tile(np.arange(count), 1 + recipe.get("augment.copies")))
    x, y, numeric = grown.rows.x[count:], grown.y[count:], sample.rows.numeric
    if image_shape and (recipe.get("augment.shift") or recipe.get("augment.turn")):
        pixels = x[:, : sample.rows.joint]
        pixels[:] = moved(pixels, image_shape, recipe.get("augment.shift"), recipe.get("augment.turn"), random)
    if mix := recipe.get("augment.mix"):
        partner, pull = _partners(y, random), random.uniform(0, mix, (len(y), 1))
        x[:, numeric] += pull * np.nan_to_num(x[partner][:, numeric] - x[:, numeric])
        if y.dtype.kind == "f":
            y += pull[:, 0] * (y[partner] - y)
    if noise := recipe.get("augment.noise"):
        x[:, numeric] += noise * _bulk(sample.rows)[1] * random.standard_normal((len(y), len(numeric)), np.float32)
    return grown


def _partners(y: Array, random: np.random.Generator) -> Array:
    """For each row, a random one of the same class, or of a near value."""
    order = np.lexsort((random.random(len(y)), y))
    partner = np.empty(len(y), dtype=np.int64)
    partner[order] = np.roll(order, 1)
    return partner if y.dtype.kind == "f" else np.where(y[partner] == y, partner, np.arange(len(y)))


def oversampled(sample: Sample, factor: float, classes: int) -> tuple[Sample, Array]:
    """Repeats the rows of rare classes. Also gives the shift in scores that keeps probabilities true."""
    counts = np.bincount(sample.y, minlength=classes)
    repeats = np.clip(np.minimum(round(factor), counts.max() // np.maximum(counts, 1)), 1, None)
    undo = -np.log(repeats)
    repeated = sample.take(np.repeat(np.arange(len(sample)), repeats[sample.y]))
    return repeated, undo[1:] - undo[0] if classes == 2 else undo


class Resemble:
    """Moves and stretches the numbers of source rows to where deployment rows have them."""

    def __init__(self, source: Rows, deployment: Rows) -> None:
        self.numeric = source.numeric
        (self.centre, spread), (self.new_centre, new_spread) = _bulk(source), _bulk(deployment)
        self.stretch = np.where((spread > 0) & (new_spread > 0), new_spread / np.maximum(spread, 1e-30), 1)

    def __call__(self, rows: Rows, is_source: Array) -> Rows:
        x, cells = rows.x.copy(), np.ix_(np.flatnonzero(is_source), self.numeric)
        x[cells] = (x[cells] - self.centre) * self.stretch + self.new_centre
        return replace(rows, x=x)


def _bulk(rows: Rows) -> tuple[Array, Array]:
    """Each numeric column's mean and spread, without its wildest values."""
    values = rows.x[:20_000, rows.numeric].astype(np.float64)
    values[:, np.isnan(values).all(axis=0)] = 0
    values = np.sort(np.where(np.isnan(values), np.nanmedian(values, axis=0), values), axis=0)
    trimmed = values[len(values) // 200 : len(values) - len(values) // 200]
    return trimmed.mean(axis=0), trimmed.std(axis=0)
