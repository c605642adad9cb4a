"""What the next round may spend: time, trials and memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.budget.ending import Ending
from ngauto.recipe import Recipe

FEW_FITS = 80  # a budget that buys fewer is planned as for a slow model
BLEND_SECONDS = 0.5  # a blend gains more than the final fits lose by waiting, so it starts if this much is left
SLACK_SHARE, MAX_SLACK_SECONDS = 0.01, 1.0  # for a trial that is nearly done at the deadline
TRIAL_MARGIN = 1.1  # on a trial's expected time, before it is let to start

# A recipe is too slow to try if one fit passes both of these.
MAX_FIT_ALLOWANCES = 3
MAX_TIMES_SUBJECT = 2.1  # a little over a doubling, so that twice the rounds or the rows may always be tried

# A round lasts long enough for a trial of its subject, and for a slow model long enough to compare a few.
MIN_ROUND_TRIALS, MIN_SLOW_ROUND_TRIALS = 1.2, 3.0

# Choosing and judging a round, beside its fits.
ROUND_OVERHEAD, ROUND_OVERHEAD_SHARE, MAX_ROUND_OVERHEAD = 0.05, 0.002, 0.25
COMBINE_OVERHEAD = 0.25  # of that, for a round with no study
RESPLIT_MARGIN = 1.5  # a new split is worth nothing unless the champion is measured to the end
RIVALS_SHARE = 0.1  # of the budget, for measuring other leaders again on a new split


@dataclass(frozen=True)
class RoundBudget:
    clock: Clock
    costs: CostModel
    ending: Ending
    horizon: float  # the seconds that rounds and fits are sized for: the budget, or the first part of a long one
    search_deadline: float
    trials_left: int
    memory: float  # bytes that one fit may need
    lead: Recipe  # the champion's heaviest member
    blends: bool  # a blend may follow, and needs time and a trial kept for it
    backlog: Callable[[], float]  # seconds by which the trials in flight would hold a new one up
    encoding: Callable[[Sequence[Recipe]], float]  # seconds for the pretrained vectors that these lack

    @property
    def looks_short(self) -> bool:
        return self.horizon < self.clock.budget

    @property
    def seconds_left(self) -> float:
        """For searching."""
        return self.clock.cost(measured=self.deadline - self.clock.spent, estimated=self.clock.budget)

    @property
    def slack(self) -> float:
        return min(SLACK_SHARE * self.clock.budget, MAX_SLACK_SECONDS)

    @property
    def deadline(self) -> float:
        """For fits. They end a little early, so that what the last of them found can still be blended."""
        return self.search_deadline - (self.slack if self.blends else 0.0)

    @property
    def trials_for_a_study(self) -> int:
        return self.trials_left - 1 if self.blends and self.trials_left > 1 else self.trials_left

    @property
    def fit_allowance(self) -> float:
        return self.clock.fit_allowance(self.costs.workers, self.costs.split.plan.folds, self.horizon)

    @property
    def is_slow(self) -> bool:
        """Whether the budget buys only a few fits of the champion."""
        return self.clock.budget * self.costs.workers < FEW_FITS * self.costs.fit(self.lead)

    def objection(self, recipe: Recipe, subject: Recipe) -> str | None:
        """Why this recipe is too large to try at all, if it is."""
        if (needed := self.costs.memory(recipe)) > self.memory:
            return f"it would need {needed / 1e9:,.1f} GB, over the {self.memory / 1e9:,.1f} GB of run.memory"
        longest = max(MAX_FIT_ALLOWANCES * self.fit_allowance, MAX_TIMES_SUBJECT * self.costs.fit(subject))
        if (seconds := self.costs.fit(recipe)) > longest:
            return f"one fit would take about {seconds:,.0f} s, too much of the budget"
        return None

    def allows(self, seconds: float) -> bool:
        return self.trials_left > 0 and self.clock.spent + seconds < self.deadline

    def allows_trial(self, recipe: Recipe) -> bool:
        """Whether there is time for its trial and, should it win, for its final fit."""
        refit = self.ending.seconds_to_refit(recipe)
        kept_back = self.clock.budget - self.ending.closing_seconds - self.deadline
        trial = self.encoding([recipe]) + TRIAL_MARGIN * self.costs.wall(recipe)
        return self.allows(self.backlog() + trial + max(refit - kept_back, 0))

    def round_deadline(self, time_share: float, subject: Recipe) -> float:
        """When a study that starts now should stop asking for trials."""
        trials = MIN_SLOW_ROUND_TRIALS if self.is_slow else MIN_ROUND_TRIALS
        return self.clock.soft_deadline(max(time_share * self.horizon, trials * self.costs.wall(subject)))

    def price_study(self, time_share: float, trials: Sequence[Recipe]) -> tuple[float, bool]:
        """The seconds that a round of these trials would take, and whether there is time for one."""
        longest = max(time_share * self.horizon, min(map(self.costs.wall, trials)))
        seconds = min(sum(map(self.costs.trial, trials)) / self.costs.workers, longest)
        return self._overhead + self.encoding(trials) + seconds, any(map(self.allows_trial, trials))

    def price_combination(self) -> tuple[float, bool]:
        in_time = (
            self.trials_left > 0 and self.ending.seconds_for_last_fits - self.ending.latency_seconds > BLEND_SECONDS
        )
        return COMBINE_OVERHEAD * self._overhead, in_time

    def price_resplit(self, members: Sequence[Recipe], growth: float) -> tuple[float, bool]:
        """`growth` is how many times dearer a trial becomes. As much again is counted for the rivals."""
        seconds = growth * sum(map(self.costs.trial, members)) / self.costs.workers
        return self._overhead + 2 * seconds, self.allows(RESPLIT_MARGIN * seconds) and self.trials_left >= len(members)

    def affordable_rivals(self, trial_seconds: float) -> int:
        return int(RIVALS_SHARE * self.clock.budget * self.costs.workers / max(trial_seconds, 1e-3))

    @property
    def _overhead(self) -> float:
        return min(ROUND_OVERHEAD + ROUND_OVERHEAD_SHARE * self.clock.budget, MAX_ROUND_OVERHEAD)
