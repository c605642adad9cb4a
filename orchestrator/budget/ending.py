"""The time that is kept back for the end of a run: the final fit, the test score and the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.record.events import Trial

# For the last analyses, the report and the interpreter's exit.
CLOSING_SECONDS = 0.55
CLOSING_SHARE, MAX_CLOSING_SECONDS = 0.005, 30.0  # a longer run has a longer log, and a larger report
CLOSING_SECONDS_PER_ROW = 1e-6

IMPORTANCE_SHARE, MAX_IMPORTANCE_SECONDS = 0.01, 10.0  # for permutation importance
MAX_ENDING_SHARE = 0.35  # of the budget: past this, fold models are delivered rather than the search cut further
ENDING_MARGIN = 1.2  # the estimate of a final fit is about this uncertain

# A model that varies by its seed is delivered as the mean of a few, as far as fitting and predicting stay cheap.
MAX_SEEDS = 4
SEEDS_SHARE = 0.05  # of the budget, for each member
SEEDS_SECONDS_PER_ROW = 1e-5  # to predict with all of them, for each minute of the budget...
MAX_SEEDS_MINUTES = 5  # ...up to this many: a longer run puts accuracy first

LIKELY_MEMBERS = 3  # of a blend that is yet to be made
BLEND_CHANCE = 0.8  # that it is


@dataclass(frozen=True)
class Ending:
    clock: Clock
    costs: CostModel
    refit: bool  # run.refit
    rows: int  # of the whole dataset

    @property
    def closing_seconds(self) -> float:
        by_budget = min(CLOSING_SHARE * self.clock.budget, MAX_CLOSING_SECONDS)
        return CLOSING_SECONDS + by_budget + CLOSING_SECONDS_PER_ROW * self.rows

    @property
    def importance_seconds(self) -> float:
        return min(IMPORTANCE_SHARE * self.clock.budget, MAX_IMPORTANCE_SECONDS)

    def refit_load(self, trial: Trial) -> float:
        """The share that this trial's final fit would take of all the time that there is for final fits."""
        if not self.refit:
            return 0.0
        seconds = min(self.clock.left - self.closing_seconds, MAX_ENDING_SHARE * self.clock.budget)
        load = self.costs.refit(trial) / self.costs.workers / max(seconds, 1e-3)
        return self.clock.cost(measured=load, estimated=0.0)

    def seeds(self, trial: Trial) -> int:
        """How many final fits of this member are averaged."""
        if not self.costs.families[trial.recipe.family].varies_by_seed:
            return 1
        once = self.clock.cost(measured=self.costs.refit(trial), estimated=self.costs.work(trial.recipe))
        minutes = min(max(self.clock.budget / 60, 1), MAX_SEEDS_MINUTES)
        by_fitting = SEEDS_SHARE * self.clock.budget / once
        by_predicting = SEEDS_SECONDS_PER_ROW * minutes / (trial.score_cost + 1e-12)
        return min(max(int(min(by_fitting, by_predicting)), 1), MAX_SEEDS)

    def search_deadline(self, members: Sequence[Trial], start: Trial, could_blend: Sequence[Trial]) -> float:
        """When the search must stop, to leave time for the champion or for a blend that may yet replace it.

        `could_blend` is the best trial of each family, best first.
        """
        needed = self._seconds_for(members, start)
        if could_blend and len(members) < LIKELY_MEMBERS:
            needed = max(needed, BLEND_CHANCE * self._seconds_for(could_blend[:LIKELY_MEMBERS], start))
        return self.clock.budget - min(needed, MAX_ENDING_SHARE * self.clock.budget) - self.closing_seconds

    def _seconds_for(self, members: Sequence[Trial], start: Trial) -> float:
        refits = [self.costs.refit(trial) if self.refit else 0.0 for trial in members]
        refitting = sum(seconds * self.seeds(trial) for seconds, trial in zip(refits, members, strict=True))
        scoring = self.costs.split.sizes.test * sum(trial.score_cost * trial.fits for trial in [*members, start])
        return ENDING_MARGIN * max(*refits, (refitting + scoring + self.importance_seconds) / self.costs.workers)
