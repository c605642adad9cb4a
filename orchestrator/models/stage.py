"""One family's model with a recipe's steps around it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features import augment, columns, target_encoding
from ngauto.features.images import CELLS, DIRECTIONS, Gradients
from ngauto.metrics.scores import for_all_classes
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Scores


class FittedPipeline(Predictor):
    def __init__(self, recipe: Recipe, family: Family, train: Sample, fitting: Fitting) -> None:
        problem = fitting.problem
        self.classes, self.characters = problem.classes, recipe.get("features.characters")
        self.steps: list[columns.Step] = []
        self.offset: Array | float = 0.0
        train = self._grown_and_mapped(recipe, train, fitting)
        stop = replace(fitting.stop, rows=self._mapped(fitting.stop.rows)) if fitting.stop else None
        self.seen = (
            np.unique(train.y[train.weight > 0])
            if self.classes and not family.learns_from_one_class
            else np.arange(self.classes)
        )
        if len(self.seen) < self.classes:
            train, stop = _renumbered(train, self.seen), _renumbered(stop, self.seen) if stop else None
            problem = replace(problem, labels=tuple(problem.labels[number] for number in self.seen))
        self.log_unit = float(np.median(train.y[train.y > 0])) / 10 if recipe.get("target.log") else 0.0
        if self.log_unit:
            train, stop = self._logged(train), self._logged(stop) if stop else None
        self.predictor: Predictor | None = None
        self.rescale, self.ceiling = 1.0, float(train.y.max()) + 1
        if len(self.seen) != 1:
            self.predictor = family.fit(recipe.params, train, replace(fitting, problem=problem, stop=stop or None))
            self.length = self.predictor.length
        if self.predictor and self.log_unit:
            # A mean of logs falls short of the mean.
            some = train.at_most(1000)
            self.rescale = float(
                np.expm1(some.y).sum() / np.expm1(self.predictor.scores(some.rows).clip(0, self.ceiling)).sum()
            )

    def _grown_and_mapped(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Sample:
        problem, seed = fitting.problem, fitting.seed
        train = replace(train, rows=self._mapped(train.rows))
        if recipe.get("augment.copies"):
            train = augment.with_copies(train, recipe, problem.image_shape, seed)
        makers: dict[str, Callable[[Any], columns.Step]] = {
            "features.gradients": lambda _: Gradients(problem.image_shape or ()),
            "features.keep": lambda share: columns.Keep(train, share),
            "features.target_encode": lambda _: target_encoding.TargetEncoder(
                train, zip(target_encoding.repeated_columns(train.rows))
            ),
            "features.crosses": lambda count: target_encoding.TargetEncoder(
                train, target_encoding.best_crosses(train, count)
            ),
            "features.derived": lambda count: columns.Derived(train, count),
            "features.rotated": lambda count: columns.Rotated(train, count),
            "features.degree": lambda degree: columns.Polynomial(train, degree),
            "features.clusters": lambda count: columns.Clusters(train, count, seed),
            "features.pca": lambda share: columns.Components(train, share, seed),
        }
        for name in (name for name in makers if name in recipe.settings):
            step = makers[name](recipe.get(name))
            rows = (
                step.cross_fitted(train) if isinstance(step, target_encoding.TargetEncoder) else train.rows.mapped(step)
            )
            train = replace(train, rows=rows)
            self.steps.append(step)
        if recipe.get("augment.oversample") > 1:
            train, self.offset = augment.oversampled(train, recipe.get("augment.oversample"), problem.classes)
        return train

    def _mapped(self, rows: Rows) -> Rows:
        rows = rows if self.characters else replace(rows, characters=None)
        for step in self.steps:
            rows = step(rows)
        return rows

    def _logged(self, sample: Sample) -> Sample:
        return replace(sample, y=np.log1p(np.maximum(sample.y, 0) / self.log_unit))

    def scores(self, rows: Rows) -> Scores:
        scores = self.predictor.scores(self._mapped(rows)) if self.predictor else np.zeros((len(rows), 1))
        if self.log_unit:
            scores = np.expm1(scores.clip(0, self.ceiling)) * self.log_unit * self.rescale
        return for_all_classes(scores, self.seen, self.classes) + self.offset


def _renumbered(sample: Sample, seen: Array) -> Sample:
    sample = sample.take(np.flatnonzero(np.isin(sample.y, seen)))
    return replace(sample, y=np.searchsorted(seen, sample.y))


def shape_after_steps(recipe: Recipe, shape: Shape) -> Shape:
    """What the family will be given. It is worked out before anything is allocated."""
    pixels_replaced = replace(shape, numeric=CELLS * CELLS * DIRECTIONS) if recipe.get("features.gradients") else shape
    kept = pixels_replaced.narrowed(recipe.get("features.keep"))
    numeric, categories = kept.numeric, kept.categories
    numeric += min(numeric, recipe.get("features.rotated"))
    numeric += recipe.get("features.target_encode") * len(shape.repeated) + recipe.get("features.crosses")
    numeric += recipe.get("features.derived")
    numeric += columns.polynomial_terms(numeric, recipe.get("features.degree")) + recipe.get("features.clusters")
    if recipe.get("features.pca"):
        numeric, categories = min(numeric // 2 + 1, columns.MAX_COMPONENTS), ()
    growth = (1 + recipe.get("augment.copies")) * (1 + min(shape.rarest * (recipe.get("augment.oversample") - 1), 1))
    words = shape.words + shape.characters * recipe.get("features.characters")
    resized = shape.with_rows(shape.rows * recipe.get("rows.share") * growth)
    return replace(resized, numeric=numeric, categories=categories, words=words)
