"""The out-of-fold predictions of the trials on one split, and the loss that they give any champion.

Nothing here fits a model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ngauto.data.split import Rung, Split
from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.selection import optimism
from ngauto.evaluation.store import Store
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate, Truth
from ngauto.metrics.scores import from_probabilities
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Trial
from ngauto.remedy import Bounds, Predictions
from ngauto.utils.arrays import Array, Scores


@dataclass
class OutOfFoldPredictions:
    split: Split
    version: str  # of the split
    metric: Metric
    bounds: Bounds  # that predictions of the target are clipped to
    store: Store
    trials: Mapping[str, Trial]  # of the whole run, by key
    _dev_losses: dict[str, Estimate] = field(default_factory=dict)  # a cache, by trial key

    @property
    def held_out_rung(self) -> Rung:
        """The unseen rows of the training distribution."""
        return "train_dev" if self.split.parts.two_distributions else "dev"

    def find(self, recipe: Recipe) -> Trial | None:
        return self.trials.get(f"{self.version}-{recipe.key}")

    def trial(self, recipe: Recipe) -> Trial:
        return self.trials[f"{self.version}-{recipe.key}"]

    def has(self, recipe: Recipe) -> bool:
        trial = self.find(recipe)
        return trial is not None and self.store.has_scores(trial)

    def predictions(self, rung: Rung = "dev", rows: Array | None = None) -> Predictions:
        """For all the rows of a rung, or for some."""
        slots, truth = self.split.slots[rung], self.split.truth(rung)

        def scores_of(recipe: Recipe) -> Scores:
            scores = self.store.scores(self.trial(recipe))[slots]
            return scores if rows is None else scores[rows]

        return Predictions(truth if rows is None else truth.take(rows), self.metric, scores_of, self.bounds)

    def estimate(self, champion: Champion, rung: Rung = "dev") -> Estimate:
        return self.measure(self.predictions(rung).scores(champion), rung, champion.threshold)

    def measure(self, scores: Scores, rung: Rung, threshold: float | None) -> Estimate:
        """Rows that were not scored, or for the train rung not fitted, are NaN and left out."""
        truth, known = self.split.truth(rung), ~np.isnan(scores[:, 0])
        if not known.all():
            truth, scores = truth.take(known), scores[known]
        return self.metric.estimate(truth, scores, threshold) if len(truth) else Estimate.exact(np.nan)

    def own_threshold(self, dev_scores: Scores) -> float | None:
        """Where the decision threshold decides everything, as for F1, models are ranked at their best one."""
        if not self.metric.needs_threshold or dev_scores.shape[1] > 1:
            return None
        known = ~np.isnan(dev_scores[:, 0])
        return self.metric.best_threshold(self.split.truth("dev").take(known), dev_scores[known])

    def alone(self, recipe: Recipe) -> Champion:
        """The recipe as a model of its own, at the threshold that it is ranked by."""
        return Champion.of(recipe).but(threshold=self.own_threshold(self.predictions().scores_of(recipe)))

    def optimism(self, champion: Champion, searched: list[Trial], inherited: float) -> Interval:
        """How much the choices made on these dev rows, and those carried over from earlier ones, flatter dev loss."""
        self._dev_losses = {
            trial.key: self._dev_losses.get(trial.key) or self.estimate(self.alone(trial.recipe))
            for trial in filter(self.store.has_scores, searched)
        }
        by_selection, by_fitting = optimism(list(self._dev_losses.values())), champion.optimism + inherited
        # What fitting weights on dev adds is itself an estimate, and may be off by as much again.
        return by_selection.but(value=by_selection.value + by_fitting, high=by_selection.high + 2 * by_fitting)

    def constant(self, truth: Truth) -> Scores:
        """The best guess that ignores the columns, from the training rows."""
        sample, objective = self.split.dataset.sample, self.metric.objective
        rows = self.split.folds()[0].train
        y, weight, classes = sample.y[rows], sample.weight[rows], len(self.split.dataset.target.classes)
        if classes:
            shares = np.bincount(y, weight, classes) + 0.5  # Jeffreys' prior, for a class that the fold lacks
            guess = from_probabilities(shares[None] / shares.sum())
        elif objective.kind in ("absolute", "quantile"):
            guess = np.quantile(y, [[objective.level]])
        else:
            guess = np.full((1, 1), np.average(y, weights=weight))
        return np.repeat(guess, len(truth), axis=0)
