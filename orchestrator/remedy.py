"""The contract between the loop and its remedies. It is all that a remedy needs to import.

A remedy looks at a `Situation`, and either declines with a reason or proposes. It fits nothing and touches no file.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.findings import LearningCurve
from ngauto.diagnosis.gaps import Diagnosis, GapName, round_up
from ngauto.features.base import Step
from ngauto.knobs import Knob, Role, Settings, one_of, span
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.models.base import Family, Shape
from ngauto.models.cost import sampled_for_time, shape_after_steps
from ngauto.pretrained.options import EncoderOptions
from ngauto.recipe import Champion, Member, Recipe
from ngauto.record.events import Reserved, Trial
from ngauto.utils.arrays import Array, Scores

__all__ = [
    "Array", "Branch", "Champion", "Combine", "Decline", "Family", "Fit", "Knob", "Member", "Predictions", "Proposal",
    "Recipe", "Remedy", "Resplit", "Settings", "Shape", "Situation", "Step", "Trial", "one_of", "round_up", "span",
]  # fmt: skip

Bounds = tuple[float | None, float | None]

ROTATED_COLUMNS = 24
ADDING_COLUMNS = tuple(f"features.{it}" for it in ("derived", "local_means", "crosses", "aggregates", "lags"))
MIN_SHARE_AS_PROOF = 0.15  # of a blend
BEFORE_TUNING = 3  # times the prior, for a first round that may replace the model, and so make tuning it in vain
SAMPLED_FIT_ALLOWANCES = 2  # what a fit is cut down to, by sampling its rows
ROUND_SHARE = 0.1  # of the time that the search looks ahead
# How far a study's first trials turn a knob, as shares of its range: a step, a leap, and a step the other way, since
# the gap's direction is only a guess. The leap is also long enough to show that a knob changes nothing.
STEP, LEAP, STEP_BACK = 0.2, 0.5, -0.15
WIDE_GAP = 5  # thresholds: an untuned model with such a gap leaves no doubt of the direction, and is far from its best
# A named model gains more from a remedy, the farther that remedy's knobs are from typical values, in shares of their
# ranges. These are factors on the prior.
WHEN_TYPICAL, PER_RANGE_FROM_TYPICAL = 0.5, 3.0
FAR_FROM_TYPICAL = 0.2
NEARLY_ALL_ROUNDS = 0.95
LEARNING_TO_THE_END = 0.8  # of the epochs, after which the lowest dev loss came


@dataclass(frozen=True)
class Decline:
    reason: str


@dataclass(frozen=True)
class Branch:
    """A recipe, and the hyperparameters of it that a study may tune."""

    base: Recipe
    knobs: Mapping[str, Knob] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    """Search for a new recipe, as an Optuna study."""

    reason: str
    promise: float  # the share of dev loss that a first round usually gains
    branches: tuple[Branch, ...]
    starts: tuple[Recipe, ...]  # queued first, in this order
    brief: bool = False  # while any start is untried, a round tries just the starts
    time_share: float = ROUND_SHARE
    at_once: bool = False  # it changes what every later round works on, so it goes before all others
    alternates: bool = False  # the further starts of a family that has run take turns with sampled trials


@dataclass(frozen=True)
class Predictions:
    """The trials' out-of-fold predictions for some rows, with those rows' labels."""

    truth: Truth
    metric: Metric
    scores_of: Callable[[Recipe], Scores]
    bounds: Bounds = (None, None)

    def scores(self, champion: Champion) -> Scores:
        first, *others = (member.weight * self.scores_of(member.recipe) for member in champion.members)
        blended = sum(others, first)
        return blended if self.bounds == (None, None) else np.clip(blended, *self.bounds)

    def with_best_threshold(self, champion: Champion) -> Champion:
        return champion.but(threshold=self.metric.best_threshold(self.truth, self.scores(champion)))


@dataclass(frozen=True)
class Combine:
    """Make a champion from out-of-fold predictions. To be judged fairly, `combine` is also run on parts of dev."""

    reason: str
    promise: float
    combine: Callable[[Predictions], Champion]
    at_once: bool = False


@dataclass(frozen=True)
class Resplit:
    """Split the rows anew, and cross-validate the leading recipes again."""

    reason: str
    promise: float
    plan: SplitPlan
    at_once: bool = False


Proposal = Fit | Combine | Resplit


@dataclass(frozen=True)
class Situation:
    # What the remedy is asked.
    gap: GapName
    subject: Recipe  # the champion's member to change
    prior: float  # the share of dev loss that this remedy has gained under this diagnosis, in other runs

    # What the run has found.
    champion: Champion
    diagnosis: Diagnosis
    curve: LearningCurve | None
    shift: Shift | None
    trials: tuple[Trial, ...]  # of all finished rounds
    leaders: tuple[Trial, ...]  # those on this split whose fold models are stored, best first
    latest: tuple[Trial, ...]  # those of the study that is being judged; empty between rounds
    tried: frozenset[str]  # keys of recipes
    trials_since: Mapping[str, int]  # for each remedy that has run, the trials since its last round
    inert_knobs: Callable[[Recipe], set[str]]  # those that are seen to change none of this recipe's predictions

    # The problem.
    metric: Metric
    shape: Shape
    families: Mapping[str, Family]  # those that the run may use
    families_are_given: bool  # by model.families, so each is to be tried
    plan: SplitPlan
    sizes: SplitSizes
    two_distributions: bool
    ordered_in_time: bool
    folds_are_given: bool  # by data.folds, and so are not to be drawn again
    reserve: tuple[Reserved, ...]  # batches not yet used
    encoders: EncoderOptions
    named: bool  # the user chose the starting model
    may_replace: bool
    may_blend: bool

    # What the budget allows.
    workers: int
    seconds_left: float  # for searching
    fit_seconds: float  # what one fit may take
    horizon: float  # the seconds that the search looks ahead: the budget, or the first part of a long one
    is_long: bool  # that is past its first minute, so accuracy goes before the time to predict
    encoding_seconds: Callable[[Recipe], float]  # for a pretrained encoder's vectors that are not cached yet
    refit_load: Callable[[Trial], float]  # the share that a trial's final fit takes of the time left for those

    @property
    def family(self) -> Family:
        return self.families[self.subject.family]

    @property
    def length(self) -> int | None:
        """The rounds or epochs that the subject's folds trained for."""
        return next((trial.length for trial in self.leaders if trial.recipe == self.subject), None)

    @property
    def is_cut_short(self) -> bool:
        """Whether the subject, which stops early, used nearly all the rounds or epochs that it was allowed."""
        most = self.subject.get(self.family.length_knob or "")
        return bool(self.subject.get("stop") and most and (self.length or 0) >= NEARLY_ALL_ROUNDS * most)

    @property
    def times_longer_allowed(self) -> float:
        """How many times as long as the subject's fits a fit may take."""
        cost = next((trial.fit_cost for trial in self.leaders if trial.recipe == self.subject), 0.0)
        return self.fit_seconds / cost if cost else 1.0

    @property
    def is_still_learning(self) -> bool:
        """Whether the dev loss that the subject reported by epoch was still falling when its training ended."""
        epochs = next((trial.epochs for trial in self.leaders if trial.recipe == self.subject), ())
        losses = [dev for _, dev in epochs if dev is not None]
        return bool(losses) and np.argmin(losses).item() + 1 >= LEARNING_TO_THE_END * len(losses)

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
        if self.family.fixed_columns:
            return Decline(self.family.fixed_columns)
        if self.shape.problem.monotone:
            return Decline("changing the columns could break the monotone constraints")
        return None

    @property
    def rotation(self) -> Settings:
        """The step that adds principal components, or nothing where there are no numbers to rotate."""
        suits = self.shape.numeric > 2 and not self.shape.problem.image_shape and not self.shape.words
        return {"features.rotated": ROTATED_COLUMNS} if suits else {}

    @property
    def proven_steps(self) -> Settings:
        """The steps that add columns to the champion's members. What helped one model is likely to help another."""
        members = (recipe for recipe in self.champion.recipes if self.champion.share(recipe) >= MIN_SHARE_AS_PROOF)
        return {name: it for recipe in members for name, it in recipe.steps.items() if name in ADDING_COLUMNS}

    def shape_after(self, recipe: Recipe) -> Shape:
        """What its family will be given, once its steps have run."""
        return shape_after_steps(recipe, self.shape)

    def within_time(self, recipe: Recipe) -> Recipe:
        """The recipe on as many of the rows as time allows."""
        seconds = SAMPLED_FIT_ALLOWANCES * self.fit_seconds
        return sampled_for_time(recipe, self.families[recipe.family], self.shape, seconds)

    def knobs(self, *roles: Role) -> dict[str, Knob]:
        """The subject's hyperparameters with these roles, without any that change none of its predictions."""
        knobs, inert = self.family.knobs(self.shape), self.inert_knobs(self.subject)
        return {name: knob for name, knob in knobs.items() if knob.role in roles and name not in inert}

    def no_knob(self, role: Role) -> Decline:
        if inert := [name for name, knob in self.family.knobs(self.shape).items() if knob.role == role]:
            return Decline(f"turning {' and '.join(inert)} changes no prediction")
        return Decline(f"the model has no knob with the role {role}")

    def turned(self, knobs: Mapping[str, Knob], by: float) -> Settings:
        """The subject's values of these knobs, each moved by this share of its range."""
        return {name: knob.turned(self.subject.get(name), by) for name, knob in knobs.items()}

    def steps_along(self, knobs: Mapping[str, Knob], direction: int) -> list[Settings]:
        """First trials for these knobs, in the given direction: together, and then singly."""
        gap = self.diagnosis.gaps[self.gap]
        is_wide = self.named and gap.verdict == "open" and gap.excess > WIDE_GAP
        # ngauto's own starts are seldom a leap from their best.
        turns = (LEAP, STEP) if is_wide else (STEP, LEAP, STEP_BACK) if self.named else (STEP, STEP_BACK)
        together = [self.turned(knobs, direction * by) for by in turns]
        singly = direction * (LEAP if self.named else STEP)
        return [*together, *(self.turned({name: knob}, singly) for name, knob in knobs.items())]

    def towards_typical(self, knobs: Mapping[str, Knob]) -> tuple[Settings, float]:
        """Typical values for those of a named model's knobs that err on the side of the gap, and a factor on the prior.

        There are no values where the knobs are near to typical already.
        """
        typical = self.family.typical(self.shape, self.fit_seconds) if self.named else {}
        known = {name: knob for name, knob in knobs.items() if name in typical and knob.holds(typical[name])}
        moves = {}
        for name, knob in known.items():
            move = knob.position(typical[name]) - knob.position(self.subject.get(name))
            stronger = move if knob.inverse == (knob.role == "lambda") else -move
            is_a_rate = knob.role == "length" and knob.inverse  # too high or too low, it may cause either gap
            if stronger * self.direction > 0 or is_a_rate:
                moves[name] = move
        distance = math.hypot(*moves.values())
        values = {name: typical[name] for name in moves if distance > FAR_FROM_TYPICAL}
        return values, WHEN_TYPICAL + PER_RANGE_FROM_TYPICAL * distance if known else 1.0

    def from_typical(self, study: Fit) -> Fit:
        """Cuts a study of a model that is far from typical values down to two trials, of which one has those values.

        Such a leap moves the gaps, so it pays to diagnose again before any finer search.
        """
        values, factor = self.towards_typical(study.branches[0].knobs)
        if not values:
            return replace(study, promise=factor * study.promise)
        if (start := self.subject.changed(values)).key in self.tried:
            return study
        return replace(study, promise=factor * study.promise, starts=(start, *study.starts[:1]), brief=True)

    def search(
        self, reason: str, promise: float, knobs: Mapping[str, Knob], starts: Iterable[Settings], *, brief: bool = False
    ) -> Fit:
        """A study over these hyperparameters of the subject."""
        return Fit(reason, promise, (Branch(self.subject, knobs),), tuple(map(self.subject.changed, starts)), brief)

    def compare(self, reason: str, promise: float, options: Iterable[Settings]) -> Fit:
        """A study that tries each of these changes to the subject."""
        recipes = tuple(map(self.subject.changed, options))
        return Fit(reason, promise, tuple(map(Branch, recipes)), recipes)


class Remedy(ABC):
    name: ClassVar[str]
    gaps: ClassVar[tuple[GapName, ...]]
    steps: ClassVar[tuple[Step, ...]] = ()  # feature steps of its own, which its recipes may turn on
    per_member: ClassVar[bool] = True  # asked about each member of a blend; otherwise once, about the heaviest
    # It is also asked at the end of each study. A `Combine` that it proposes then competes as part of that round.
    follows_studies: ClassVar[bool] = False

    @abstractmethod
    def propose(self, situation: Situation) -> Proposal | Decline: ...
