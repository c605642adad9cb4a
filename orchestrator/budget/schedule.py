"""What still fits in the budget, the trial limit and the memory."""

import sys

from ngauto.budget.ending import Ending
from ngauto.recipe import Recipe
from ngauto.session.state import RunState

FEW_FITS = 80  # a budget that buys fewer is planned as for a slow model
BLEND_SECONDS = 0.15


class Room:
    def __init__(self, state: RunState) -> None:
        self.state, self.costs = state, state.bench.costs
        budget, history, ending = state.budget, state.history, Ending(state)
        self.blends = any(remedy.name == "blend" for remedy in state.setup.remedies) and state.setup.may_blend
        self.combine_deadline = ending.search_deadline() + BLEND_SECONDS
        # Fits end a little sooner, so that what the last of them found can still be blended.
        self.deadline = self.combine_deadline - BLEND_SECONDS - min(0.01 * budget.seconds, 1.0) * self.blends
        self._set_aside = budget.seconds - ending.closing_seconds - self.deadline
        self.grace = min(0.01 * budget.seconds, 1.0)  # for a trial that is nearly done
        self.trials = sys.maxsize if budget.max_trials is None else budget.max_trials - history.trials_used
        self.trials_for_a_search = self.trials - (self.blends and self.trials > 1)
        self.slow = budget.seconds * state.workers < FEW_FITS * self.costs.fit(history.champion.lead)
        self._longest_fit, self._memory = 3 * state.fit_seconds, state.worker_memory

    def objection(self, recipe: Recipe, subject: Recipe) -> str | None:
        """Why this recipe is too large to try at all."""
        if (needed := self.costs.memory(recipe)) > self._memory:
            return f"it would need {needed / 1e9:,.1f} GB, over a worker's {self._memory / 1e9:,.1f} GB of run.memory"
        if (seconds := self.costs.fit(recipe)) > max(self._longest_fit, 2.1 * self.costs.fit(subject)):
            return f"one fit would take about {seconds:,.0f} s, too much of the budget"
        return None

    def has_time_for(self, recipe: Recipe) -> bool:
        """For its trial and, should it win, its refit."""
        refit = self.costs.fit(recipe) * self.costs.refit_scale(recipe) * self.state.setup.config.run.refit
        return self.in_time(
            self.state.bench.evaluator.backlog + 1.1 * self.costs.wall(recipe) + max(refit - self._set_aside, 0)
        )

    def in_time(self, seconds: float) -> bool:
        return self.trials > 0 and self.state.budget.spent + seconds < self.deadline
