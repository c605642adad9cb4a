"""The contract of a model family."""

import copy
from abc import ABC, abstractmethod
from typing import ClassVar

from ngauto.data.rows import Rows, Sample
from ngauto.features.problem import Fitting, Problem, Shape
from ngauto.knobs import Knob, Settings
from ngauto.utils.arrays import Scores

__all__ = ["Family", "Fitting", "Predictor", "Problem", "Shape"]


class Predictor(ABC):
    """A fitted model."""

    length: int | None = None  # the rounds or epochs that early stopping settled on

    @abstractmethod
    def scores(self, rows: Rows) -> Scores:
        """One column of values for regression, one of log-odds for two classes, and else one for each class."""


class Family(ABC):
    """A kind of model: its hyperparameters, its costs, and how to fit it. Remedies know a family by these alone."""

    name: ClassVar[str]
    calibrated: ClassVar[bool] = True  # false: class scores are on some other scale than log-odds
    length_knob: str | None = None  # the hyperparameter that early stopping chooses, when `stop` is true
    length_growth: ClassVar[float] = 0.0  # the best length grows with the rows to this power
    overfits_with_length: bool = True  # false: more of its length knobs, such as trees, only costs time
    varies_by_seed: ClassVar[bool] = False  # so much that a delivered model should average a few fits
    nonlinear: bool = False  # so polynomial features are unlikely to help it
    helpful_steps: ClassVar[tuple[str, ...]] = ()  # the steps that tend to suit it, which remedies try sooner
    learns_from_one_class: ClassVar[bool] = False
    fixed_columns: ClassVar[str | None] = None  # why a step that changes the columns is of no use to it
    wraps_user_model: ClassVar[bool] = False  # it gets the target as it is, and its predictions are left as they are
    reads_table: bool = False  # it takes the table as read, so no step may touch the columns

    @abstractmethod
    def knobs(self, shape: Shape) -> dict[str, Knob]:
        """The hyperparameters that remedies may tune, each with its role and range."""

    @abstractmethod
    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        """Good first settings that differ from each other, best first, sized for a fit of about `seconds`."""

    @abstractmethod
    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        """Classes arrive numbered from 0 with none missing, and there are at least two of them."""

    def typical(self, shape: Shape, seconds: float) -> Settings:
        """Values that work well on most tables. A model that the user names is tried at these first."""
        return self.starts(shape, seconds)[0]

    def hyperparameters(self, shape: Shape) -> set[str]:
        """Every name that a recipe may set. The class's own knobs count even where the user has replaced them."""
        stopping = {"stop"} if self.length_knob else set()
        return {*self.starts(shape, 1.0)[0], *self.knobs(shape), *type(self).knobs(self, shape), *stopping}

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

    def with_knobs(self, knobs: dict[str, Knob]) -> Family:
        """This family with the user's table of knobs instead of its own."""
        family = copy.copy(self)
        vars(family)["knobs"] = lambda shape: knobs
        return family
