"""One family's model with a recipe's steps around it."""

from dataclasses import replace

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features import augment
from ngauto.features.base import Transform
from ngauto.features.steps import steps_of
from ngauto.metrics.scores import for_all_classes
from ngauto.models.base import Family, Fitting, Predictor
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Scores


class FittedPipeline(Predictor):
    def __init__(self, recipe: Recipe, family: Family, train: Sample, fitting: Fitting) -> None:
        problem = fitting.problem
        self.classes, self.characters = problem.classes, recipe.get("features.characters")
        self.steps: list[Transform] = []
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
        problem = fitting.problem
        train = replace(train, rows=self._mapped(train.rows))
        for step in steps_of(recipe, problem):
            transform, train = step.fit_transform(recipe, train, fitting)
            if transform is not None:
                self.steps.append(transform)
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
