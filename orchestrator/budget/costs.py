"""What a recipe will cost, known before it is fitted."""

import math
from collections.abc import Iterable, Mapping
from statistics import geometric_mean

from ngauto.data.split import Split
from ngauto.models.base import Family, Shape
from ngauto.models.fitted import TWO_STAGES
from ngauto.models.stage import shape_after_steps
from ngauto.recipe import Recipe
from ngauto.record.events import Trial

WORKER_BYTES = 2e8  # of an idle worker
STEP_SECONDS = {
    "features.derived": 0.08,
    "features.keep": 0.04,
    "features.clusters": 0.05,
    "features.pca": 0.1,
    "features.crosses": 0.1,
    "features.rotated": 0.01,
}
SURVEYING = {"features.keep", "features.derived", "features.crosses"}
SURVEY_SECONDS_PER_COLUMN = 5e-4
MIN_ROWS = 500  # that a model is cut down to for lack of time


def work(recipe: Recipe, family: Family, shape: Shape) -> float:
    """Seconds for one fit, on a typical core. It is the same on every machine."""
    after = shape_after_steps(recipe, shape)
    steps = sum(STEP_SECONDS.get(name, 0.0) for name in recipe.steps) * (1 + shape.columns / 500)
    if recipe.steps.keys() - {"rows.share"}:
        steps += 2e-8 * after.rows * (after.width + shape.width)
    return family.seconds(recipe.params, after) + steps


def on_fewer_rows(recipe: Recipe, family: Family, shape: Shape, seconds: float) -> Recipe:
    while work(recipe, family, shape) > seconds and shape.rows * recipe.get("rows.share") > 2 * MIN_ROWS:
        recipe = recipe.changed({"rows.share": recipe.get("rows.share") / 2})
    return recipe


class CostModel:
    """Each family's own estimate, scaled by how its latest fits compared with that estimate."""

    def __init__(
        self, families: Mapping[str, Family], shape: Shape, split: Split, workers: int, trials: Iterable[Trial]
    ) -> None:
        self.families, self.split, self.workers = families, split, workers
        self.shape = shape.with_rows(split.sizes.train)
        self._work: dict[str, float] = {}
        self._ratios: dict[str, list[float]] = {}
        self._per_row: dict[str, float] = {}
        for trial in trials:
            self.learn(trial)

    def work(self, recipe: Recipe) -> float:
        if recipe.key not in self._work:
            self._work[recipe.key] = work(recipe, self.families[recipe.family], self.shape)
        return self._work[recipe.key]

    def learn(self, trial: Trial) -> None:
        if trial.fit_cost and trial.recipe.get("adapt.way") not in TWO_STAGES:
            ratios = self._ratios.setdefault(trial.recipe.family, [])
            ratios[:] = [*ratios[-3:], trial.fit_cost / self.work(trial.recipe)]
            self._per_row[trial.recipe.family] = trial.score_cost

    def fit(self, recipe: Recipe) -> float:
        return self.work(recipe) * geometric_mean(self._ratios.get(recipe.family, [1.0]))

    def trial(self, recipe: Recipe) -> float:
        """Of all its folds, on one worker."""
        fits = float(len(self.split.folds(adapted=recipe.adapted)))
        if recipe.get("adapt.way") in TWO_STAGES:
            fits = min(fits, 1.5 + 0.2 * fits)
        return fits * self.fit(recipe) + self._per_row.get(recipe.family, 0.0) * len(self.split.scored)

    def wall(self, recipe: Recipe) -> float:
        return self.trial(recipe) / min(self.workers, len(self.split.folds(adapted=recipe.adapted)))

    def memory(self, recipe: Recipe) -> float:
        after = shape_after_steps(recipe, self.shape)
        return (
            WORKER_BYTES
            + 4.0 * self.shape.rows * self.shape.columns
            + self.families[recipe.family].memory(recipe.params, after)
        )

    def settled(self, trial: Trial) -> Recipe:
        """The trial's recipe for a fit on all rows: as long as the folds found best, with no rows set aside."""
        family = self.families[trial.recipe.family]
        if not trial.length or not family.length_knob:
            return trial.recipe
        return trial.recipe.changed(
            {family.length_knob: math.ceil(trial.length * self._growth**family.length_growth), "stop": False}
        )

    @property
    def _growth(self) -> float:
        return self.split.sizes.everything / self.split.sizes.train

    def refit_scale(self, recipe: Recipe) -> float:
        """How much longer a fit on all rows takes than one on a fold."""
        family = self.families[recipe.family]
        scale = work(recipe, family, self.shape.with_rows(self.split.sizes.everything)) / self.work(recipe)
        return float(scale * self._growth ** (family.length_growth * bool(recipe.get("stop"))))

    def refit(self, trial: Trial) -> float:
        once = max(trial.fit_cost, 0.8 * trial.seconds / trial.fits)  # under max_trials only the latter is measured
        if trial.recipe.get("adapt.way") in TWO_STAGES:  # its first stage may have come from a cache
            once = max(once, self.fit(trial.recipe))
        surveys = trial.recipe.settings.keys() & SURVEYING or trial.recipe.get("focus")  # trials share one; this cannot
        return once * self.refit_scale(trial.recipe) + bool(surveys) * SURVEY_SECONDS_PER_COLUMN * self.shape.columns
