"""The run's clock: how much of the budget is spent, and what a piece of work is taken to cost.

A run normally goes by measured seconds. Under `run.max_trials` it goes by estimates that are the same on every
machine, so that a seed fixes every choice. That is the only difference between the two clocks here.
"""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

# One fit should take no more than these shares of the budget, which then buys a few dozen trials and the final fit.
TRIAL_SHARE = 0.05  # of all workers' time, for all folds of a trial
FIT_SHARE = 0.08  # of the wall time, however many workers there are

# A long run is planned a stretch at a time, so that its first minute gains what a one-minute run does.
FIRST_HORIZON, HORIZON_GROWTH = 60.0, 4
MIN_HORIZON_TRIALS = 5  # of the starting model, that the first stretch holds

# The default time limit of a fit. It is far past any honest misjudgement of the cost, yet a hang cannot eat the night.
TIMEOUT_FACTOR, TIMEOUT_SLACK = 30, 10.0  # times the expected seconds, plus these seconds
MIN_TIMEOUT_FACTOR, MIN_TIMEOUT = 4, 2.0
MAX_TIMEOUT_SHARE = 0.2  # of the budget

# A longer search tries more models on dev, so it needs more dev rows to stay honest: the root of its length.
DEV_ROWS_PER_ROOT_SECOND = 3000 / math.sqrt(30)
DEV_ROWS_UNDER_MAX_TRIALS = 20_000


@dataclass
class Clock(ABC):
    budget: float  # seconds, summed over all sessions of the run
    started: float  # this session, by `now`
    earlier: float = 0.0  # seconds spent in earlier sessions
    now: Callable[[], float] = time.monotonic

    reproducible: ClassVar[bool]  # trials must be started and collected in a fixed order

    @property
    def spent(self) -> float:
        return self.earlier + self.now() - self.started

    @property
    def left(self) -> float:
        return self.budget - self.spent

    def fit_allowance(self, workers: int, folds: int, horizon: float | None = None) -> float:
        """The seconds that one fit should take, in a search that is planned for this long or else for the budget."""
        return (horizon or self.budget) * min(TRIAL_SHARE * workers / folds, FIT_SHARE)

    def fit_timeout(self, expected: float) -> float:
        """The seconds after which a fit is taken to hang."""
        generous = min(TIMEOUT_FACTOR * expected + TIMEOUT_SLACK, MAX_TIMEOUT_SHARE * self.budget)
        return max(generous, MIN_TIMEOUT_FACTOR * expected, MIN_TIMEOUT)

    @abstractmethod
    def horizon(self, trial_seconds: float, effort: int) -> float:
        """The seconds that rounds and fits are sized for. `effort` is how often every remedy has come to rest."""

    @abstractmethod
    def cost(self, *, measured: float, estimated: float) -> float:
        """Which of two figures for the same work the run's choices go by."""

    @abstractmethod
    def soft_deadline(self, seconds: float) -> float:
        """When something that should take about this long from now is to stop starting work."""

    @abstractmethod
    def trials_left(self, used: int) -> int: ...

    @abstractmethod
    def dev_rows_wanted(self, workers: int) -> float: ...


class WallClock(Clock):
    reproducible = False

    def horizon(self, trial_seconds: float, effort: int) -> float:
        # It grows in steps, so that the recipes which are sized by it stay the same for a while.
        reached = max(self.spent, MIN_HORIZON_TRIALS * trial_seconds, FIRST_HORIZON) / FIRST_HORIZON
        steps = max(math.ceil(math.log(reached, HORIZON_GROWTH)), effort)
        return float(min(FIRST_HORIZON * HORIZON_GROWTH**steps, self.budget))

    def cost(self, *, measured: float, estimated: float) -> float:
        return measured

    def soft_deadline(self, seconds: float) -> float:
        return self.spent + seconds

    def trials_left(self, used: int) -> int:
        return sys.maxsize

    def dev_rows_wanted(self, workers: int) -> float:
        return DEV_ROWS_PER_ROOT_SECOND * math.sqrt(self.budget * workers)


@dataclass(kw_only=True)
class TrialClock(Clock):
    """Under `run.max_trials`. The budget is still a deadline, but nothing else depends on how fast the machine is."""

    max_trials: int

    reproducible = True

    def horizon(self, trial_seconds: float, effort: int) -> float:
        return self.budget

    def cost(self, *, measured: float, estimated: float) -> float:
        return estimated

    def soft_deadline(self, seconds: float) -> float:
        return math.inf

    def trials_left(self, used: int) -> int:
        return self.max_trials - used

    def dev_rows_wanted(self, workers: int) -> float:
        return DEV_ROWS_UNDER_MAX_TRIALS

    def fit_timeout(self, expected: float) -> float:
        # The estimate is not corrected by measured fits, so it may be far too low.
        return max(super().fit_timeout(expected), MAX_TIMEOUT_SHARE * self.budget)


def start_clock(
    budget: float, max_trials: int | None, started: float | None = None, now: Callable[[], float] = time.monotonic
) -> Clock:
    started = now() if started is None else started
    if max_trials is None:
        return WallClock(budget, started, now=now)
    return TrialClock(budget, started, now=now, max_trials=max_trials)
