"""The contract of a model family."""

import copy
import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ngauto.data.rows import Rows, Sample
from ngauto.knobs import Knob, Settings
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Scores


@dataclass(frozen=True)
class Problem:
    objective: Objective
    labels: tuple[Any, ...] = ()  # of the classes, as the user has them
    image_shape: tuple[int, ...] | None = None
    monotone: tuple[int, ...] = ()  # a direction for each leading column, where any is constrained

    @property
    def classes(self) -> int:
        """0 for regression."""
        return len(self.labels)

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1


@dataclass(frozen=True)
class Shape:
    """The size and kind of what one fit learns from."""

    problem: Problem
    rows: int
    numeric: int  # columns
    categories: tuple[int, ...] = ()  # the levels of each category column
    words: float = 0  # distinct words and word pairs in a typical row
    characters: float = 0  # distinct runs of characters, where they are counted
    repeated: tuple[int, ...] = ()  # the distinct values of each column that could be an identifier, most first
    rarest: float = 1.0  # the rarest class's share of the rows; 0 if training holds only one class
    skewed_target: bool = False  # never negative, with a long upper tail

    @property
    def columns(self) -> int:
        return self.numeric + len(self.categories)

    @property
    def width(self) -> int:
        """Columns, once each common category has its own."""
        return max(self.numeric + sum(min(levels, 48) for levels in self.categories), 1)

    def with_rows(self, rows: float) -> "Shape":
        return replace(self, rows=max(int(rows), 1))

    def narrowed(self, share: float) -> "Shape":
        """With this share of the columns."""
        categories = self.categories[: math.ceil(len(self.categories) * share)]
        return replace(self, numeric=math.ceil(self.numeric * share), categories=categories)


@dataclass(frozen=True)
class Fitting:
    """The circumstances of one fit."""

    problem: Problem
    seed: int = 0
    threads: int = 1
    stop: Sample | None = None  # rows to stop early on, given when the parameter `stop` is true
    deadline: float = math.inf  # on the monotonic clock; a model that trains in steps should end by then

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self.deadline


class Predictor(ABC):
    length: int | None = None  # the rounds or epochs that early stopping settled on

    @abstractmethod
    def scores(self, rows: Rows) -> Scores: ...


class Family(ABC):
    """Classes reach `fit` numbered from 0 with none missing, and at least two of them."""

    name: ClassVar[str]
    calibrated: ClassVar[bool] = True  # false: class scores are on some other scale than log-odds
    length_knob: str | None = None  # the parameter that `stop = true` chooses
    length_growth: ClassVar[float] = 0.0  # the best length grows with the rows to this power
    varies_by_seed: ClassVar[bool] = False  # so much that a delivered model should average a few fits
    learns_from_one_class: ClassVar[bool] = False
    reads_table: bool = False  # it takes the table as read, so no step may touch the columns

    @abstractmethod
    def knobs(self, shape: Shape) -> dict[str, Knob]: ...

    @abstractmethod
    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        """Good first settings that differ from each other, best first, sized for a fit of about `seconds`."""

    @abstractmethod
    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor: ...

    def seconds(self, params: Settings, shape: Shape) -> float:
        """A rough time for one fit on one core. Measured fits correct its scale."""
        return 0.01 + 1e-6 * shape.rows * shape.width

    def memory(self, params: Settings, shape: Shape) -> float:
        """Bytes that one fit needs."""
        return 16.0 * shape.rows * shape.width

    def unsuitable(self, shape: Shape) -> str | None:
        """Why this family cannot serve the problem, if it cannot."""
        if shape.problem.monotone:
            return "it cannot keep monotone constraints"
        if not shape.problem.objective.fits_the_mean:
            return f"it cannot train on the {shape.problem.objective.kind} loss"
        return None

    def worth_trying(self, shape: Shape) -> bool:
        """Whether `architecture` should spend time on it unasked."""
        return True

    def with_knobs(self, knobs: dict[str, Knob]) -> "Family":
        """This family with the user's table of knobs instead of its own."""
        family = copy.copy(self)
        vars(family)["knobs"] = lambda shape: knobs
        return family
