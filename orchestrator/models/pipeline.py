"""A family's fitted model with a recipe's steps around it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.augment import oversampled
from ngauto.features.base import Transform
from ngauto.features.steps import steps_of
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import LogTarget
from ngauto.metrics.objective import Objective
from ngauto.metrics.scores import for_all_classes
from ngauto.models.base import Family, Fitting, Predictor
from ngauto.models.booster import Booster, PlainTrees
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Scores

ROWS_FOR_CORRECTION = 2000  # of the bias that `target.log` leaves in the mean


class FittedPipeline(Predictor, Storable, kind="pipeline"):
    """Runs the steps, hands the family a target that it can learn, and maps its scores back."""

    reads_characters: bool
    transforms: list[Transform]
    predictor: Predictor | None  # None where training held a single class
    classes: int
    seen_classes: Array  # those that training held, which the family gets numbered from 0
    offset: Array | float  # added to the scores, to undo oversampling
    relative_objective: dict[str, object] | None  # the fields of an objective that changed the target, as RMSLE does
    log_target: LogTarget | None
    bounds: tuple[float, float] | None  # on a regression model's predictions

    def __init__(self, recipe: Recipe, family: Family, train: Sample, fitting: Fitting) -> None:
        self.classes, self.seen_classes = fitting.problem.classes, np.arange(fitting.problem.classes)
        self.offset, self.relative_objective, self.log_target, self.bounds = 0.0, None, None, None
        train, fitting = self._fit_steps(recipe, train, fitting)
        if self.classes:
            train, fitting = self._prepare_classes(recipe, family, train, fitting)
        else:
            train, fitting = self._prepare_values(recipe, family, train, fitting)
        self.predictor = None if len(self.seen_classes) == 1 else family.fit(recipe.params, train, fitting)
        if self.predictor is not None:
            self.length = self.predictor.length
            if self.log_target and fitting.problem.objective.kind == "squared":
                self.log_target = _corrected(self.log_target, self.predictor, train.at_most(ROWS_FOR_CORRECTION))

    def _fit_steps(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[Sample, Fitting]:
        self.reads_characters, self.transforms = recipe.get("features.characters"), []
        train = replace(train, rows=self._transformed(train.rows))
        for step in steps_of(recipe, fitting.problem):
            transform, train = step.fit_transform(recipe, train, fitting)
            if transform is not None:
                self.transforms.append(transform)
        return train, _with_stop(fitting, lambda stop: replace(stop, rows=self._transformed(stop.rows)))

    def _prepare_classes(
        self, recipe: Recipe, family: Family, train: Sample, fitting: Fitting
    ) -> tuple[Sample, Fitting]:
        if recipe.get("augment.oversample") > 1:
            train, self.offset = oversampled(train, recipe.get("augment.oversample"), self.classes)
        seen = np.unique(train.y[train.weight > 0])
        if family.learns_from_one_class or len(seen) == self.classes:
            return train, fitting

        def renumbered(sample: Sample) -> Sample:
            sample = sample.take(np.flatnonzero(np.isin(sample.y, seen)))
            return replace(sample, y=np.searchsorted(seen, sample.y))

        self.seen_classes = seen
        problem = replace(fitting.problem, labels=tuple(fitting.problem.labels[number] for number in seen))
        return renumbered(train), _with_stop(replace(fitting, problem=problem), renumbered)

    def _prepare_values(
        self, recipe: Recipe, family: Family, train: Sample, fitting: Fitting
    ) -> tuple[Sample, Fitting]:
        objective = fitting.problem.objective
        if not family.wraps_user_model:
            # Many columns that are each within their range can still add up to a wild prediction.
            low, high = float(train.y.min()), float(train.y.max())
            self.bounds = (low - (high - low), high + (high - low))
        if objective.relative and not family.wraps_user_model:
            self.relative_objective = objective.model_dump()

            def for_fitting(sample: Sample) -> Sample:
                _, y, weight = objective.for_fitting(sample.y, sample.weight)
                return replace(sample, y=y, weight=weight)

            problem = replace(fitting.problem, objective=objective.but(relative=False))
            return for_fitting(train), _with_stop(replace(fitting, problem=problem), for_fitting)
        if recipe.get("target.log") and (log_target := LogTarget.of(train.y)):
            self.log_target = log_target

            def logged(sample: Sample) -> Sample:
                return replace(sample, y=log_target.logged(sample.y))

            return logged(train), _with_stop(fitting, logged)
        return train, fitting

    def trees(self) -> PlainTrees | None:
        target_changed = self.log_target or self.relative_objective or len(self.seen_classes) < self.classes
        if self.transforms or target_changed or not isinstance(self.predictor, Booster):
            return None
        return self.predictor.trees(self.offset)

    def _transformed(self, rows: Rows) -> Rows:
        if rows.characters is not None and not self.reads_characters:
            rows = replace(rows, characters=None)
        for transform in self.transforms:
            rows = transform(rows)
        return rows

    def scores(self, rows: Rows) -> Scores:
        scores = np.zeros((len(rows), 1)) if self.predictor is None else self.predictor.scores(self._transformed(rows))
        if self.classes:
            return for_all_classes(scores, self.seen_classes, self.classes) + self.offset
        if self.log_target:
            scores = self.log_target.restored(scores)
        if self.relative_objective:
            scores = Objective.model_validate(self.relative_objective).restored(scores)
        return scores if self.bounds is None else np.minimum(np.maximum(scores, self.bounds[0]), self.bounds[1])


def _with_stop(fitting: Fitting, change: Callable[[Sample], Sample]) -> Fitting:
    """With its early-stopping rows changed as the training rows were. If none remain, it has none."""
    return replace(fitting, stop=change(fitting.stop) or None) if fitting.stop else fitting


def _corrected(log_target: LogTarget, predictor: Predictor, logged: Sample) -> LogTarget:
    """With the factor that makes the predictions for these training rows add up to their targets."""
    actual = logged.weight @ log_target.restored(logged.y)
    predicted = logged.weight @ log_target.restored(predictor.scores(logged.rows))[:, 0]
    return replace(log_target, correction=float(actual / predicted)) if actual and predicted else log_target
