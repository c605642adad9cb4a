"""The time that is kept back for the end of a run: the final fits, the test score and the report."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.budget.final_fits import SHARE_FOR_MORE_ROWS, FinalFit, wall_seconds
from ngauto.recipe import Recipe
from ngauto.record.events import Trial

# For the last analyses, the report without its charts, and the interpreter's exit.
CLOSING_SECONDS = 0.55
CLOSING_SHARE, MAX_CLOSING_SECONDS = 0.005, 30.0  # a longer run has a longer log, and a larger report
CLOSING_SECONDS_PER_ROW = 1e-6
AFTER_THE_FITS = 0.75  # of those seconds: the rest is spent while the workers still fit
EXIT_SECONDS = 0.35  # after the charts, on a typical core
PYTORCH_EXIT_SECONDS = 0.5  # more, in a process that has loaded it

# For all charts, or else for the ledger's two. A run that can afford neither draws what its spare time allows.
CHART_SECONDS, MAX_CHARTS_SHARE = (2.0, 0.15), (0.035, 0.015)
IMPORTANCE_SHARE, MAX_IMPORTANCE_SECONDS = 0.01, 10.0  # for permutation importance
LATENCY_SHARE = 0.08  # under goal.max_latency, for trying smaller blends and for distilling

MAX_ENDING_SHARE = 0.35  # of the budget: past this, fold models are delivered rather than the search cut further
ENDING_MARGIN = 1.15  # the estimate of a final fit is about this uncertain
# A late fit costs more where there is no mean of fold models to fall back on, as for the user's own model, and where it
# would have added the test rows to a few deployment rows. It is short fits that the coordinator's own work delays.
EXTRA_MARGIN, MAX_EXTRA_SECONDS = 0.45, 10.0
MIN_TEST_SHARE = 0.06  # of the rows: a second fit that adds fewer gains too little to keep time back for

# A model that varies by its seed is delivered as the mean of a few, as far as fitting and predicting stay cheap.
MAX_SEEDS = 4
SEEDS_SHARE, ALL_SEEDS_SHARE = 0.05, 0.2  # of the budget: for each member, and for all of a large blend's
SEEDS_SECONDS_PER_ROW = 1e-5  # to predict with all of them, for each minute of the budget...
MAX_SEEDS_MINUTES = 5  # ...up to this many: a longer run puts accuracy first

LIKELY_MEMBERS = 3  # of a blend that is yet to be made
BLEND_CHANCE = 0.8  # that it is


@dataclass(frozen=True)
class Ending:
    clock: Clock
    costs: CostModel
    refit: bool  # run.refit
    has_latency_limit: bool
    members: int = 1  # of the champion

    @property
    def copies(self) -> int:
        """The final fits of a member that time is kept for: one without the carved-out test rows, and one with."""
        parts, sizes = self.costs.split.parts, self.costs.split.sizes
        rows_like_them = sizes.pool + sizes.test if parts.two_distributions else sizes.everything
        return 2 if parts.test_is_carved and sizes.test > MIN_TEST_SHARE * rows_like_them else 1

    @property
    def closing_seconds(self) -> float:
        by_budget = min(CLOSING_SHARE * self.clock.budget, MAX_CLOSING_SECONDS)
        by_rows = CLOSING_SECONDS_PER_ROW * len(self.costs.split.dataset.sample)
        return self.costs.slowness * (CLOSING_SECONDS + by_rows) + by_budget + self._slow_exit + self._chart_seconds

    @property
    def _slow_exit(self) -> float:
        return PYTORCH_EXIT_SECONDS if "torch" in sys.modules else 0.0

    @property
    def _chart_seconds(self) -> float:
        options = zip(CHART_SECONDS, MAX_CHARTS_SHARE, strict=True)
        return next((seconds for seconds, share in options if seconds <= share * self.clock.budget), 0.0)

    @property
    def has_time_for_charts(self) -> bool:
        return self._chart_seconds > 0

    @property
    def seconds_for_charts(self) -> float:
        return self.clock.left - self.costs.slowness * EXIT_SECONDS - self._slow_exit

    @property
    def importance_seconds(self) -> float:
        return min(IMPORTANCE_SHARE * self.clock.budget, MAX_IMPORTANCE_SECONDS)

    @property
    def has_time_for_importance(self) -> bool:
        return self.seconds_for_last_fits > self.importance_seconds

    @property
    def latency_seconds(self) -> float:
        return LATENCY_SHARE * self.clock.budget if self.has_latency_limit else 0.0

    @property
    def seconds_for_last_fits(self) -> float:
        """From now, for the fits whose models need only be stored."""
        return self.clock.left - AFTER_THE_FITS * (self.closing_seconds - self._chart_seconds) - self._chart_seconds

    def seconds_for_fits(self, members: Sequence[Trial]) -> float:
        """From now, for the fits whose models must then predict the test rows."""
        return self.seconds_for_last_fits - self._scoring(members) - self.latency_seconds

    def refit_load(self, trial: Trial) -> float:
        """The share that this trial's final fits would take of all the time that there is for such fits."""
        if not self.refit:
            return 0.0
        seconds = min(self.clock.left - self.closing_seconds, MAX_ENDING_SHARE * self.clock.budget)
        fits = self.copies if trial.recipe.adapted else 1  # only then is the second worth a member of the blend
        load = fits * self.costs.refit(trial) / self.costs.workers / max(seconds, 1e-3)
        return self.clock.cost(measured=load, estimated=0.0)

    def seconds_to_refit(self, recipe: Recipe) -> float:
        """What would have to be kept back, should this untried recipe become the champion."""
        turns = math.ceil(self.copies / self.costs.workers) if self.refit else 0
        return self._with_margin(recipe, turns * self.costs.fit(recipe) * self.costs.refit_scale(recipe))

    def _with_margin(self, recipe: Recipe, seconds: float) -> float:
        must_end = recipe.adapted or self.costs.families[recipe.family].wraps_user_model
        return ENDING_MARGIN * seconds + (min(EXTRA_MARGIN * seconds, MAX_EXTRA_SECONDS) if must_end else 0.0)

    def final_fit(self, trial: Trial) -> FinalFit:
        return FinalFit(trial.recipe, self.costs.settled(trial), self._seeds(trial), self.costs.refit(trial))

    def search_deadline(self, members: Sequence[Trial], could_blend: Sequence[Trial]) -> float:
        """When the search must stop, to leave time for the champion or for a blend that may yet replace it.

        `could_blend` is the best trial of each family, best first.
        """
        needed = self._seconds_for(members, on_all_rows=True)
        if could_blend and len(members) < LIKELY_MEMBERS:
            needed = max(needed, BLEND_CHANCE * self._seconds_for(could_blend[:LIKELY_MEMBERS], on_all_rows=False))
        kept_back = min(needed, MAX_ENDING_SHARE * self.clock.budget) + self.latency_seconds + self.closing_seconds
        return self.clock.budget - kept_back

    def _seconds_for(self, members: Sequence[Trial], *, on_all_rows: bool) -> float:
        """`on_all_rows` keeps time to fit on all of them what the search could afford only on a sample."""
        fits, share = [self.final_fit(trial) for trial in members if self.refit], 1.0
        if on_all_rows and any(fit.is_sampled for fit in fits):
            fits = [fit.on_more_rows(self.costs, math.inf) if fit.is_sampled else fit for fit in fits]
            share = SHARE_FOR_MORE_ROWS
        fitting = wall_seconds(fits, self.costs.workers, self.copies)
        scoring = (self._scoring(members) + self.importance_seconds) / self.costs.workers
        return self._with_margin(members[0].recipe, (fitting + scoring) / share)

    def _scoring(self, members: Sequence[Trial]) -> float:
        """Seconds to predict the test rows."""
        models = (self._seeds(trial) if self.refit else trial.fits for trial in members)
        return self.costs.split.sizes.test * sum(
            it.score_cost * count for it, count in zip(members, models, strict=True)
        )

    def _seeds(self, trial: Trial) -> int:
        if not self.costs.families[trial.recipe.family].varies_by_seed:
            return 1
        once = self.clock.cost(measured=self.costs.refit(trial), estimated=self.costs.work(trial.recipe))
        minutes = min(max(self.clock.budget / 60, 1), MAX_SEEDS_MINUTES)
        by_fitting = min(SEEDS_SHARE, ALL_SEEDS_SHARE / self.members) * self.clock.budget / once
        by_predicting = SEEDS_SECONDS_PER_ROW * minutes / (trial.score_cost + 1e-12)
        return min(max(int(min(by_fitting, by_predicting)), 1), MAX_SEEDS)
