"""The contract of a feature step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from ngauto.data.rows import Rows, Sample
from ngauto.features.problem import Fitting, Shape
from ngauto.recipe import Recipe

Transform = Callable[[Rows], Rows]


class Step(ABC):
    """A change to the columns or rows that a family sees. It is fitted on each fold's training rows alone.

    A recipe turns it on with a setting of its name, whose value is `recipe.get(self.name)`.
    """

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()  # the names of any other settings that it reads
    ranks_features: ClassVar[bool] = False  # it calls `rank_features`, which only the first trial on a fold pays for

    @abstractmethod
    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform | None:
        """Return the function that maps any rows from here on, or None to leave them as they are."""

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[Transform | None, Sample]:
        """Fit, and map the training rows too. A step overrides this to cross-fit them, or to add rows."""
        transform = self.fit(recipe, train, fitting)
        return transform, train if transform is None else replace(train, rows=train.rows.mapped(transform))

    def is_on(self, recipe: Recipe) -> bool:
        return any(name in recipe.steps for name in (self.name, *self.options))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        """The shape that it turns this one into, from which the family's time and memory are estimated."""
        return shape

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        """A rough time for one fit on one core, beyond that of copying the rows."""
        return 0.0
