"""The contract between the loop and its remedies. It is all that a remedy needs to import.

A remedy looks at a `Situation`, and either declines with a reason or proposes. It fits nothing and touches no file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.findings import LearningCurve
from ngauto.diagnosis.gaps import Diagnosis, GapName, round_up
from ngauto.knobs import Knob, Role, Settings, one_of, span
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.models.base import Family, Shape
from ngauto.recipe import Champion, Member, Recipe
from ngauto.record.events import Reserved, Trial
from ngauto.utils.arrays import Array, Scores

__all__ = [
    "Array",
    "Branch",
    "Champion",
    "Combine",
    "Decline",
    "Family",
    "Fit",
    "Knob",
    "Member",
    "Predictions",
    "Proposal",
    "Recipe",
    "Remedy",
    "Resplit",
    "Settings",
    "Situation",
    "Trial",
    "one_of",
    "round_up",
    "span",
]  # fmt: skip

ROTATED_COLUMNS = 24


@dataclass(frozen=True)
class Decline:
    reason: str


@dataclass(frozen=True)
class Branch:
    """A recipe, and the settings of it that a study may turn."""

    base: Recipe
    knobs: Mapping[str, Knob] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    """Search for a new recipe."""

    reason: str
    promise: float  # the share of dev loss that a first round usually gains
    branches: tuple[Branch, ...]
    starts: tuple[Recipe, ...]  # tried first, in this order
    brief: bool = False  # a round ends with the starts, while any is untried
    time_share: float = 0.1  # of the budget, for one round


@dataclass(frozen=True)
class Predictions:
    """Predictions that trials made on some of the dev rows."""

    truth: Truth
    metric: Metric
    scores_of: Callable[[Recipe], Scores]

    def scores(self, champion: Champion) -> Scores:
        first, *others = (member.weight * self.scores_of(member.recipe) for member in champion.members)
        return sum(others, first)

    def with_best_threshold(self, champion: Champion) -> Champion:
        return champion.but(threshold=self.metric.best_threshold(self.truth, self.scores(champion)))


@dataclass(frozen=True)
class Combine:
    """Make a champion from stored predictions. To be judged fairly, `combine` is also run on parts of dev."""

    reason: str
    promise: float
    combine: Callable[[Predictions], Champion]


@dataclass(frozen=True)
class Resplit:
    """Split the rows anew, and measure the leaders again."""

    reason: str
    promise: float
    plan: SplitPlan


Proposal = Fit | Combine | Resplit


@dataclass(frozen=True)
class Situation:
    gap: GapName  # the one that the remedy is asked to work
    subject: Recipe  # the champion's member to change
    champion: Champion
    diagnosis: Diagnosis
    curve: LearningCurve | None
    shift: Shift | None
    metric: Metric
    shape: Shape
    families: Mapping[str, Family]
    leaders: tuple[Trial, ...]  # finished trials whose models are kept, best first
    tried: frozenset[str]  # keys of recipes
    fits_since: Mapping[str, int]  # for each remedy that has run, the trials since its last round
    plan: SplitPlan
    sizes: SplitSizes
    two_distributions: bool
    ordered_in_time: bool
    reserve: tuple[Reserved, ...]  # batches not yet used
    fit_seconds: float  # what one fit may take
    within_time: Callable[[Recipe], Recipe]  # the recipe on as many rows as that allows
    refit_load: Callable[[Trial], float]  # the share that a trial's refit takes of the time left for refits
    named: bool  # the user chose the starting model, so its settings may be far from good
    may_replace: bool
    may_blend: bool

    @property
    def family(self) -> Family:
        return self.families[self.subject.family]

    @property
    def length(self) -> int | None:
        """The rounds or epochs that the subject's folds trained for."""
        return next((trial.length for trial in self.leaders if trial.recipe == self.subject), None)

    @property
    def dev_loss(self) -> float:
        return abs(self.metric.shown(self.diagnosis.errors.dev or 0.0))

    @property
    def direction(self) -> int:
        """1 where the gap calls for a stronger model, and -1 where it calls for a plainer one."""
        return 1 if self.gap == "bias" else -1

    @property
    def columns_are_fixed(self) -> Decline | None:
        """Why no step may add, drop or alter columns, if none may."""
        if self.family.reads_table:
            return Decline("your estimator takes the table as read, so its columns and rows stay as they are")
        if self.subject.family == "low_rank":
            return Decline("low_rank reads two identifier columns and nothing else")
        if self.shape.problem.monotone:
            return Decline("changing the columns could break the monotone constraints")
        return None

    @property
    def rotation(self) -> Settings:
        """The step that adds principal components, or nothing where there are no numbers to rotate."""
        suits = self.shape.numeric > 2 and not self.shape.problem.image_shape and not self.shape.words
        return {"features.rotated": ROTATED_COLUMNS} if suits else {}

    def knobs(self, *roles: Role) -> dict[str, Knob]:
        return {name: knob for name, knob in self.family.knobs(self.shape).items() if knob.role in roles}

    def turned(self, knobs: Mapping[str, Knob], by: float) -> Settings:
        return {name: knob.turned(self.subject.get(name), by) for name, knob in knobs.items()}

    def steps_along(self, knobs: Mapping[str, Knob], direction: int) -> list[Settings]:
        """First trials for these knobs: mostly in the given direction, together and singly, but once against it."""
        together = [self.turned(knobs, direction * by) for by in (0.2, 0.5, -0.15)]
        singly = [self.turned({name: knob}, direction * 0.3) for name, knob in knobs.items()]
        return [*together, *singly, self.turned(knobs, direction * 0.7)]

    def search(
        self, reason: str, promise: float, knobs: Mapping[str, Knob], starts: Iterable[Settings], *, brief: bool = False
    ) -> Fit:
        """A study over these settings of the subject."""
        return Fit(reason, promise, (Branch(self.subject, knobs),), tuple(map(self.subject.changed, starts)), brief)

    def compare(self, reason: str, promise: float, options: Iterable[Settings]) -> Fit:
        """A study that tries each of these changes to the subject."""
        recipes = tuple(map(self.subject.changed, options))
        return Fit(reason, promise, tuple(map(Branch, recipes)), recipes)


class Remedy(ABC):
    name: ClassVar[str]
    gaps: ClassVar[tuple[GapName, ...]]
    per_member: ClassVar[bool] = True  # asked about each member of a blend; otherwise once, about the heaviest

    @abstractmethod
    def propose(self, situation: Situation) -> Proposal | Decline: ...
