"""What a recipe will cost in time and memory, known before it is fitted."""

import math
from collections.abc import Iterable, Mapping
from statistics import geometric_mean

from ngauto.data.split import Split
from ngauto.models.base import Family, Shape
from ngauto.models.cost import fit_memory, fit_seconds, ranking_seconds, sampled_for_time
from ngauto.models.fitted import TWO_STAGES
from ngauto.recipe import Recipe
from ngauto.record.events import Trial

WORKER_BYTES = 2e8  # of an idle worker
BYTES_PER_CELL = 4
RECENT_FITS = 4  # of a family, that correct its estimates
# A two-stage recipe fits its source model about once for each worker, and a small model for each fold.
SOURCE_STAGE_FITS, SECOND_STAGE_FITS = 1.5, 0.2
MAX_SLOWNESS = 2.0  # past this, the estimates are more likely off than the machine is slow
FITTING_SHARE = 0.8  # of a trial's seconds; the rest is predicting


class CostModel:
    """Each family's own estimate, scaled by how its latest fits compared with that estimate."""

    def __init__(
        self, families: Mapping[str, Family], shape: Shape, split: Split, workers: int, trials: Iterable[Trial]
    ) -> None:
        self.families, self.split, self.workers = families, split, workers
        self.shape = shape.with_rows(split.sizes.train)  # of one fold
        self._final_shape = shape.with_rows(split.sizes.everything)
        self._work: dict[str, float] = {}
        self._ratios: dict[str, list[float]] = {}
        self._per_row: dict[str, float] = {}
        for trial in trials:
            self.learn(trial)

    def learn(self, trial: Trial) -> None:
        if trial.fit_cost and trial.recipe.get("adapt.way") not in TWO_STAGES:
            ratios = self._ratios.get(trial.recipe.family, [])
            self._ratios[trial.recipe.family] = [*ratios, trial.fit_cost / self.work(trial.recipe)][-RECENT_FITS:]
            self._per_row[trial.recipe.family] = trial.score_cost

    def work(self, recipe: Recipe) -> float:
        """Seconds for one fold's fit on a typical core. It is the same on every machine."""
        if recipe.key not in self._work:
            self._work[recipe.key] = fit_seconds(recipe, self.families[recipe.family], self.shape)
        return self._work[recipe.key]

    def fit(self, recipe: Recipe) -> float:
        """Seconds for one fold's fit here."""
        return self.work(recipe) * geometric_mean(self._ratios.get(recipe.family, [1.0]))

    @property
    def slowness(self) -> float:
        """How many times slower than a typical core this machine now is, by the fits of built-in families."""
        ratios = [it for name, own in self._ratios.items() if not self.families[name].wraps_user_model for it in own]
        return min(max(geometric_mean(ratios or [1.0]), 1.0), MAX_SLOWNESS)

    def trial(self, recipe: Recipe) -> float:
        """Seconds for all its folds, on one worker."""
        fits = float(len(self.split.folds(adapted=recipe.adapted)))
        if recipe.get("adapt.way") in TWO_STAGES:
            fits = min(fits, SOURCE_STAGE_FITS + SECOND_STAGE_FITS * fits)
        return fits * self.fit(recipe) + self._per_row.get(recipe.family, 0.0) * len(self.split.scored)

    def wall(self, recipe: Recipe) -> float:
        """Seconds for all its folds, on all workers."""
        return self.trial(recipe) / min(self.workers, len(self.split.folds(adapted=recipe.adapted)))

    def memory(self, recipe: Recipe, *, final: bool = False) -> float:
        shape = self._final_shape if final else self.shape
        rows = BYTES_PER_CELL * shape.rows * shape.columns
        return WORKER_BYTES + rows + fit_memory(recipe, self.families[recipe.family], shape)

    def sampled(self, recipe: Recipe, seconds: float) -> Recipe:
        return sampled_for_time(recipe, self.families[recipe.family], self.shape, seconds)

    def settled(self, trial: Trial) -> Recipe:
        """The trial's recipe for the final fit: as long as early stopping found best, with no rows set aside."""
        family = self.families[trial.recipe.family]
        if not trial.length or not family.length_knob:
            return trial.recipe
        length = math.ceil(trial.length * self._growth**family.length_growth)
        return trial.recipe.changed({family.length_knob: length, "stop": False})

    def refit_scale(self, recipe: Recipe) -> float:
        """How many times longer the final fit takes than one fold's."""
        family = self.families[recipe.family]
        longer = self._growth**family.length_growth if recipe.get("stop") else 1.0
        return float(fit_seconds(recipe, family, self._final_shape) / self.work(recipe) * longer)

    def refit(self, trial: Trial) -> float:
        """Seconds for one final fit."""
        once = max(trial.fit_cost, FITTING_SHARE * trial.seconds / trial.fits)  # under max_trials only this is measured
        if trial.recipe.get("adapt.way") in TWO_STAGES:  # its first stage may have come from a cache
            once = max(once, self.fit(trial.recipe))
        return once * self.refit_scale(trial.recipe) + ranking_seconds(trial.recipe, self.shape)

    @property
    def _growth(self) -> float:
        return self.split.sizes.everything / self.split.sizes.train
