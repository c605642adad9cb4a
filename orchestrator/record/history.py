"""A run's state: the replay of its log."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.diagnosis.findings import LearningCurve
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import (
    Began,
    Chosen,
    Event,
    Finished,
    Opened,
    Planned,
    Probed,
    Refitted,
    Reserved,
    Round,
    Trial,
)


@dataclass
class History:
    sessions: list[Opened] = field(default_factory=list)
    planned: Planned | None = None
    began: Began | None = None
    trials: dict[str, Trial] = field(default_factory=dict)
    probes: list[Probed] = field(default_factory=list)
    reserve: list[Reserved] = field(default_factory=list)
    chosen: Chosen | None = None  # of the latest round, finished or not
    rounds: list[Round] = field(default_factory=list)
    endings: list[Finished] = field(default_factory=list)
    finished: Finished | None = None  # None again once the run is continued
    refitted: Refitted | None = None
    spent: float = 0.0
    _diagnosis: Diagnosis | None = None

    def apply(self, event: Event) -> None:
        self.spent = event.at
        match event:
            case Opened():
                self.sessions.append(event)
                self.finished = None
            case Planned():
                self.planned = event
            case Trial():
                self.trials[event.key] = event
            case Began():
                self.began, self._diagnosis = event, event.diagnosis
            case Probed():
                self.probes.append(event)
                self._diagnosis = event.diagnosis or self._diagnosis
            case Reserved():
                self.reserve.append(event)
            case Chosen():
                self.chosen = event
            case Round():
                self.rounds.append(event)
                self._diagnosis = event.after
            case Finished():
                self.finished = event
                self.endings.append(event)
            case Refitted():
                self.refitted = event

    @property
    def start(self) -> Began:
        assert self.began is not None
        return self.began

    @property
    def champion(self) -> Champion:
        return self.rounds[-1].champion if self.rounds else self.start.champion

    @property
    def diagnosis(self) -> Diagnosis:
        assert self._diagnosis is not None
        return self._diagnosis

    @property
    def _split(self) -> Round | Planned:
        assert self.planned is not None
        return self.rounds[-1] if self.rounds else self.planned

    @property
    def plan(self) -> SplitPlan:
        return self._split.plan

    @property
    def version(self) -> str:
        """Of the split in use. Predictions are compared only within a version."""
        return self._split.version

    @property
    def sizes(self) -> SplitSizes:
        return self._split.sizes

    @property
    def curve(self) -> LearningCurve | None:
        return next((probe.curve for probe in reversed(self.probes) if probe.curve), None)

    @property
    def unfinished(self) -> Chosen | None:
        return self.chosen if self.chosen and self.chosen.number > len(self.rounds) else None

    @property
    def inherited_optimism(self) -> float:
        return self.rounds[-1].inherited_optimism if self.rounds else 0.0

    @property
    def champions(self) -> list[tuple[Champion, list[Trial]]]:
        """The starting model and each accepted round's champion, with the trials of its members."""
        assert self.planned is not None
        steps = [(self.start.champion, self.planned.version)]
        steps += [(past.champion, past.version) for past in self.rounds if past.accepted]
        return [(it, [self.trials[f"{version}-{recipe.key}"] for recipe in it.recipes]) for it, version in steps]

    @property
    def trials_used(self) -> int:
        return sum(past.trials for past in self.rounds)

    def version_of(self, plan: SplitPlan) -> str:
        """As it was recorded, where this split has been used: format 1 named its splits in another way."""
        used = (it.version for it in (self.planned, *self.rounds) if it and it.plan == plan)
        return next(used, plan.version)

    @property
    def inherited_recipes(self) -> tuple[str, ...]:
        """The keys of the recipes that were tried by the run that this one starts from."""
        return self.planned.inherited.tried if self.planned and self.planned.inherited else ()

    @property
    def tried(self) -> frozenset[str]:
        """The keys of the recipes that have competed, on any split."""
        recipes = [*self.start.champion.recipes, *self.champion.recipes]
        recipes += [recipe for past in self.rounds for recipe in self.tried_in(past)]
        return frozenset({*self.inherited_recipes, *(recipe.key for recipe in recipes)})

    def tried_in(self, past: Round) -> list[Recipe]:
        return [self.trials[key].recipe for key in past.tried]

    def searched(self) -> list[Trial]:
        """The trials on the current split that competed to be champion, best first."""
        keys = {key for past in self.rounds for key in past.tried}
        members = self.champion.recipes
        return ranked(trial for trial in self.settled_trials() if trial.key in keys or trial.recipe in members)

    def settled_trials(self) -> list[Trial]:
        """On the current split, without those of an unfinished round: a resumed round starts from what it first did."""
        version, rounds = self.version, len(self.rounds)
        return [trial for trial in self.trials.values() if trial.version == version and trial.round <= rounds]


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """By dev loss, best first, with failures last."""
    return sorted(trials, key=lambda trial: (math.inf if trial.loss is None else trial.loss, trial.key))
