"""The time that is kept back for the end of a run: to refit the champion, score the test rows and write the report."""

from dataclasses import dataclass

from ngauto.record.events import Trial
from ngauto.session.state import RunState, ranked

CLOSING_SECONDS = 0.55  # for the last analysis, the report and the interpreter's exit
MAX_TIME_TO_FINISH = 0.35  # of the budget
SHARE_FOR_REPEATS = 0.05  # of the budget, for each member
MAX_REPEATS = 4
REPEATS_PREDICT_IN = 1e-5  # seconds a row, together; a longer run puts accuracy first, and allows more
LIKELY_MEMBERS = 3  # of a blend that is yet to be made


@dataclass(frozen=True)
class Ending:
    state: RunState

    @property
    def closing_seconds(self) -> float:
        return CLOSING_SECONDS + min(0.005 * self.state.budget.seconds, 30) + 1e-6 * len(self.state.dataset.sample)

    @property
    def importance_seconds(self) -> float:
        return min(0.01 * self.state.budget.seconds, 10)

    @property
    def most_for_refits(self) -> float:
        budget = self.state.budget
        return max(min(budget.left - self.closing_seconds, MAX_TIME_TO_FINISH * budget.seconds), 1e-3)

    def repeats(self, trial: Trial) -> int:
        """How many refits of this member are averaged."""
        budget, costs = self.state.budget, self.state.bench.costs
        if not costs.families[trial.recipe.family].varies_by_seed:
            return 1
        once = costs.work(trial.recipe) if budget.counted else costs.refit(trial)
        row_seconds = REPEATS_PREDICT_IN * min(max(budget.seconds / 60, 1), 5)
        affordable = min(SHARE_FOR_REPEATS * budget.seconds / once, row_seconds / (trial.score_cost + 1e-12))
        return min(max(int(affordable), 1), MAX_REPEATS)

    def search_deadline(self) -> float:
        """It leaves time to finish the champion, or the blend that may yet replace it."""
        state, champion = self.state, self.state.history.champion
        needed = self._finishing([state.bench.evidence.trial(recipe) for recipe in champion.recipes])
        if state.setup.may_blend and len(champion.members) < LIKELY_MEMBERS:
            best = {trial.recipe.family: trial for trial in reversed(state.leaders())}
            needed = max(needed, 0.8 * self._finishing(ranked(best.values())[:LIKELY_MEMBERS]))
        return state.budget.seconds - min(needed, MAX_TIME_TO_FINISH * state.budget.seconds) - self.closing_seconds

    def _finishing(self, trials: list[Trial]) -> float:
        state, history = self.state, self.state.history
        refits = [state.bench.costs.refit(trial) * state.setup.config.run.refit for trial in trials]
        refitting = sum(seconds * self.repeats(trial) for seconds, trial in zip(refits, trials, strict=True))
        scoring = history.sizes.test * sum(trial.score_cost * trial.fits for trial in [*trials, history.start_trial])
        return 1.2 * max(*refits, (refitting + scoring + self.importance_seconds) / state.workers)
