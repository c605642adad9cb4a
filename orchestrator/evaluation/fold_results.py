"""Aggregates a trial's per-fold results into out-of-fold scores, losses and costs."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any
from zlib import crc32

import numpy as np

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.data.split import Fold, Rung
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.metrics.calibration import calibrated, fit_calibration
from ngauto.metrics.estimate import Estimate
from ngauto.models.fitted import rows_used
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Calibration, Trial
from ngauto.utils.arrays import Scores
from ngauto.workers.tasks import FitResult

TRIED_SHARE = 0.15  # of a blend
MEGABYTE = 10**6  # sizes are recorded no finer, so that they cannot make two equal runs differ


@dataclass(frozen=True)
class FoldResults:
    oof: OutOfFoldPredictions
    costs: CostModel
    recipe: Recipe
    fits: list[tuple[Fold, FitResult]]  # of the first folds, or of all

    @cached_property
    def scores(self) -> Scores:
        """Calibrated, for every row of `Split.scored`. NaN for the rows of folds that have not run."""
        for_source, for_dev = self._calibrations
        first_dev = self.oof.split.slots["dev"].start
        return np.vstack([calibrated(self._raw[:first_dev], for_source), calibrated(self._raw[first_dev:], for_dev)])

    def behind(self, rival: Trial) -> Estimate:
        """This trial's dev loss minus the rival's, on the rows of the folds that have run."""
        dev = self.oof.split.slots["dev"]
        return self._loss_over(self.scores[dev], self.oof.store.scores(rival)[dev])

    def gain_in_blend(self, champion: Champion) -> Estimate:
        """What the champion would gain on those rows by giving this trial a small share."""
        ours, theirs = self.scores[self.oof.split.slots["dev"]], self.oof.predictions().scores(champion)
        return self._loss_over(theirs, theirs + TRIED_SHARE * (ours - theirs))

    def _loss_over(self, first: Scores, second: Scores) -> Estimate:
        oof, unknown = self.oof, np.isnan(first + second)
        both = (np.where(unknown, np.nan, scores) for scores in (first, second))
        first_loss, second_loss = (oof.measure(scores, "dev", oof.own_threshold(scores)) for scores in both)
        return first_loss - second_loss

    def findings(self) -> dict[str, Any]:
        """The fields of a finished `Trial` that say how good it is."""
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
            "model_bytes": sum(len(result.model) for _, result in self.fits) // MEGABYTE * MEGABYTE,
            "digest": crc32(self._raw.astype(np.float32).tobytes()),
        }

    def costs_by(self, clock: Clock) -> dict[str, Any]:
        """The fields of a `Trial` that say what it cost."""
        fitting = [result.fit_seconds for _, result in self.fits]
        scoring = sum(result.score_seconds for _, result in self.fits)
        rows = sum(len(fold.slots) for fold, _ in self.fits)
        costs = {"fits": len(self.fits), "seconds": sum(fitting) + scoring, "epochs": self.fits[0][1].epochs}
        if any(result.pruned for _, result in self.fits):  # a fit that was cut short says nothing of a whole one
            return costs
        return costs | {
            "fit_cost": clock.cost(measured=max(fitting), estimated=self.costs.work(self.recipe)),
            "score_cost": clock.cost(measured=scoring / rows, estimated=0.0),
        }

    @cached_property
    def _raw(self) -> Scores:
        split, outputs = self.oof.split, self.costs.shape.problem.outputs
        scores = np.full((len(split.scored), outputs), np.nan, dtype=np.float64 if outputs == 1 else np.float32)
        for fold, result in self.fits:
            scores[fold.slots] = result.scores
            if self.recipe.get("rows.share") < 1:  # rows that it did not fit say nothing of train loss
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
