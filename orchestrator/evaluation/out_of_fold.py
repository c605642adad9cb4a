"""What stored predictions say about any champion on one split. Nothing here fits a model."""

from collections.abc import Mapping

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
from ngauto.remedy import Predictions
from ngauto.utils.arrays import Array, Scores


class OutOfFoldPredictions:
    def __init__(self, split: Split, metric: Metric, store: Store, trials: Mapping[str, Trial]) -> None:
        self.split, self.metric, self.store, self.trials = split, metric, store, trials
        self.version = split.plan.version
        self._own: dict[str, Estimate] = {}

    def find(self, recipe: Recipe) -> Trial | None:
        return self.trials.get(f"{self.version}-{recipe.key}")

    def trial(self, recipe: Recipe) -> Trial:
        return self.trials[f"{self.version}-{recipe.key}"]

    def stored(self, rung: Rung = "dev", rows: Array | None = None) -> Predictions:
        part, truth = self.split.slots[rung], self.split.truth(rung)
        if rows is None:
            return Predictions(truth, self.metric, lambda recipe: self.store.scores(self.trial(recipe))[part])
        return Predictions(
            truth.take(rows), self.metric, lambda recipe: self.store.scores(self.trial(recipe))[part][rows]
        )

    def estimate(self, champion: Champion, rung: Rung = "dev") -> Estimate:
        return self.measure(self.stored(rung).scores(champion), rung, champion.threshold)

    def measure(self, scores: Scores, rung: Rung, threshold: float | None) -> Estimate:
        """Rows that were not scored, or for the train rung not fitted, are NaN and left out."""
        truth, known = self.split.truth(rung), ~np.isnan(scores[:, 0])
        if not known.all():
            truth, scores = truth.take(known), scores[known]
        return self.metric.estimate(truth, scores, threshold) if len(truth) else Estimate.exact(np.nan)

    def own_threshold(self, dev_scores: Scores) -> float | None:
        """Where the threshold decides everything, models are ranked at their best one."""
        if not self.metric.needs_threshold or dev_scores.shape[1] > 1:
            return None
        known = ~np.isnan(dev_scores[:, 0])
        return self.metric.best_threshold(self.split.truth("dev").take(known), dev_scores[known])

    def optimism(self, champion: Champion, searched: list[Trial], inherited: float) -> Interval:
        """How much the choices made on these dev rows, and those carried over from earlier ones, flatter dev error."""
        estimates = {}
        for trial in filter(self.store.has_scores, searched):
            if trial.key not in self._own:
                scores = self.store.scores(trial)[self.split.slots["dev"]]
                self._own[trial.key] = self.measure(scores, "dev", self.own_threshold(scores))
            estimates[trial.key] = self._own[trial.key]
        self._own = estimates
        among, fitted = optimism(list(estimates.values())), champion.optimism + inherited
        return Interval(value=among.value + fitted, low=among.low, high=among.high + 2 * fitted)

    def constant(self, truth: Truth) -> Scores:
        """The best guess that ignores the columns, from the training rows."""
        sample, objective = self.split.dataset.sample, self.metric.objective
        rows = self.split.folds()[0].train
        y, weight, classes = sample.y[rows], sample.weight[rows], len(self.split.dataset.target.classes)
        if classes:
            shares = np.bincount(y, weight, classes) + 0.5
            guess = from_probabilities(shares[None] / shares.sum())
        elif objective.kind in ("absolute", "quantile"):
            guess = np.quantile(y, [[objective.level]])
        else:
            guess = np.full((1, 1), np.average(y, weights=weight))
        return np.repeat(guess, len(truth), axis=0)
