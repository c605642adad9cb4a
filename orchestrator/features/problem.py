"""What steps and families are told about the task, the size of the data, and the fit at hand."""

# Without this, inspect.signature fails on the names that only type checkers import.
from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ngauto.data.rows import Sample
from ngauto.features.scaling import MAX_LEVELS
from ngauto.metrics.objective import Objective

if TYPE_CHECKING:
    from ngauto.features.base import Step


@dataclass(frozen=True)
class Problem:
    """What all the fits of a run have in common."""

    objective: Objective
    labels: tuple[Any, ...] = ()  # of the classes, as the user has them
    image_shape: tuple[int, ...] | None = None
    monotone: tuple[int, ...] = ()  # a direction for each leading column, where any is constrained
    columns: tuple[str, ...] = ()  # the name of each column of `Rows.x`, before any step
    user_steps: tuple[Step, ...] = ()  # those that the user's remedies bring
    time_columns: tuple[int, ...] = ()  # those of `Rows.x` that come from data.time; the first rises with it

    @property
    def classes(self) -> int:
        """The number of classes, or 0 for regression."""
        return len(self.labels)

    @property
    def outputs(self) -> int:
        """The number of scores that a model gives for a row."""
        return self.classes if self.classes > 2 else 1


@dataclass(frozen=True)
class Shape:
    """The size and kind of the data that one fit learns from."""

    problem: Problem
    rows: int
    numeric: int  # the number of numeric columns
    categories: tuple[int, ...] = ()  # the number of levels of each category column
    words: float = 0  # distinct words and word pairs in a typical row
    characters: float = 0  # distinct character n-grams in a typical row, where they are counted
    repeated: tuple[int, ...] = ()  # the distinct values of each column that could be an identifier, most first
    rarest: float = 1.0  # the rarest class's share of the rows; 0 if training holds only one class
    skewed_target: bool = False  # never negative, with a long upper tail
    texts: int = 0  # the number of text columns
    images: int = 0  # the number of columns of image files
    vectors: int = 0  # how many of the numeric columns came from a pretrained encoder

    @property
    def columns(self) -> int:
        return self.numeric + len(self.categories)

    @property
    def width(self) -> int:
        """The number of columns after one-hot encoding."""
        return max(self.numeric + sum(min(levels, MAX_LEVELS) for levels in self.categories), 1)

    def with_rows(self, rows: float) -> Shape:
        return replace(self, rows=max(int(rows), 1))

    def plus(self, columns: int) -> Shape:
        """With this many more numeric columns."""
        return replace(self, numeric=self.numeric + columns)

    def narrowed(self, share: float) -> Shape:
        """With this share of the columns."""
        categories = self.categories[: math.ceil(len(self.categories) * share)]
        return replace(self, numeric=math.ceil(self.numeric * share), categories=categories)


@dataclass(frozen=True)
class Fitting:
    """The circumstances of one fit."""

    problem: Problem
    seed: int = 0
    threads: int = 1
    stop: Sample | None = None  # validation rows for early stopping, given when the hyperparameter `stop` is true
    deadline: float = math.inf  # on the monotonic clock; a model that trains in rounds or epochs should end by then
    # Told each epoch's number, training loss and validation loss. It raises to prune the fit.
    on_epoch: Callable[[int, float | None, float | None], None] | None = None

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self.deadline
