"""What the fits of a trial's folds come to: its calibrated scores, its losses, and what it cost."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.data.split import Fold, Rung
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.metrics.calibration import calibrated, fit_calibration
from ngauto.models.fitted import rows_used
from ngauto.recipe import Recipe
from ngauto.record.events import Calibration, Trial
from ngauto.utils.arrays import Scores
from ngauto.workers.tasks import FitResult

CLEAR_MARGIN = 0.005  # of the loss, beyond one standard error


@dataclass(frozen=True)
class FoldResults:
    oof: OutOfFoldPredictions
    costs: CostModel
    recipe: Recipe
    fits: list[tuple[Fold, FitResult]]  # of the first folds, or of all

    @cached_property
    def scores(self) -> Scores:
        """NaN for the rows of other folds."""
        for_source, for_dev = self._calibrations
        first_dev = self.oof.split.slots["dev"].start
        return np.vstack([calibrated(self._raw[:first_dev], for_source), calibrated(self._raw[first_dev:], for_dev)])

    def behind(self, rival: Trial) -> float | None:
        """By how much these first folds trail the rival's on the same rows, if that is clear."""
        oof, dev = self.oof, self.oof.split.slots["dev"]
        ours = self.scores[dev]
        theirs = np.where(np.isnan(ours), np.nan, oof.store.scores(rival)[dev])
        our_loss, their_loss = (oof.measure(part, "dev", oof.own_threshold(part)) for part in (ours, theirs))
        behind = our_loss - their_loss
        return behind.value if behind.value > behind.error + CLEAR_MARGIN * abs(their_loss.value) else None

    def findings(self) -> dict[str, Any]:
        """The fields of a finished trial."""
        oof, slots = self.oof, self.oof.split.slots
        threshold = oof.own_threshold(self.scores[slots["dev"]])
        train, dev = (oof.measure(self.scores[slots[rung]], rung, threshold).value for rung in ("train", "dev"))
        lengths = [result.length for _, result in self.fits if result.length]
        return {
            "loss": dev,
            "train": oof.metric.shown(train) if math.isfinite(train) else None,
            "dev": oof.metric.shown(dev),
            "length": round(median(lengths)) if lengths else None,
            "calibration": self._calibrations[1],
            "model_bytes": sum(len(result.model) for _, result in self.fits) // 10**6 * 10**6,
        }

    def costs_by(self, clock: Clock) -> dict[str, Any]:
        fitting = [result.fit_seconds for _, result in self.fits]
        scoring = sum(result.score_seconds for _, result in self.fits)
        rows = sum(len(fold.slots) for fold, _ in self.fits)
        return {
            "fits": len(self.fits),
            "seconds": sum(fitting) + scoring,
            "fit_cost": clock.cost(measured=max(fitting), estimated=self.costs.work(self.recipe)),
            "score_cost": clock.cost(measured=scoring / rows, estimated=0.0),
        }

    @cached_property
    def _raw(self) -> Scores:
        split, outputs = self.oof.split, self.costs.shape.problem.outputs
        scores = np.full((len(split.scored), outputs), np.nan, dtype=np.float64 if outputs == 1 else np.float32)
        for fold, result in self.fits:
            scores[fold.slots] = result.scores
            if self.recipe.get("rows.share") < 1:  # rows that it did not fit say nothing of train error
                train = fold.slots[fold.slots < split.slots["train"].stop]
                scores[train[~np.isin(split.scored[train], rows_used(self.recipe, fold)[0])]] = np.nan
        return scores

    @cached_property
    def _calibrations(self) -> tuple[Calibration | None, Calibration | None]:
        """For source rows and for dev. Only a recipe that adapts may take its calibration from deployment rows."""
        if not self.costs.shape.problem.classes or self.costs.families[self.recipe.family].calibrated:
            return None, None
        on_dev = self._fitted_on("dev")
        for_source = self._fitted_on("train_dev") or on_dev
        return for_source, on_dev if self.recipe.adapted else for_source

    def _fitted_on(self, rung: Rung) -> Calibration | None:
        scores = self._raw[self.oof.split.slots[rung]]
        known = ~np.isnan(scores[:, 0])
        truth = self.oof.split.truth(rung).take(known)
        return fit_calibration(truth, scores[known]) if len(np.unique(truth.y)) > 1 else None
