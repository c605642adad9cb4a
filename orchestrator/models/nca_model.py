"""A fitted nearest-neighbour model, on a distance that a small network learns.

The network is trained as in neighbourhood components analysis: each row of a batch is predicted from the others,
weighted by the exponential of minus their distance.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.features.arrays import chunks
from ngauto.features.feature_ranking import stretch_by_importance
from ngauto.features.piecewise_linear import PiecewiseLinear
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.knobs import Settings
from ngauto.metrics.scores import from_probabilities
from ngauto.models.base import Fitting, Predictor
from ngauto.models.network_training import TINY, Dropout, Layers, Trainer
from ngauto.models.similarity import Anchors
from ngauto.utils.arrays import Array, Index, Scores

DIMENSIONS = 24  # of the space that distances are taken in
MAX_POINTS = 30_000  # training rows that are kept to predict from, since a prediction is measured against each
BLOCK_ENTRIES = 130_000  # a block of distances this large stays in the processor's cache
MIN_SQUARED_DISTANCE = 1e-3  # less is float32 rounding, and the distance has no derivative at 0
MAX_DISTANCE = 30.0  # beyond the nearest row's, which keeps products clear of slow, subnormal floats
FAR = 1e12  # a squared distance that stands for a row which may not be used
SMOOTHING = 1e-4  # added to each class's share, so that none is 0
# Early stopping checks the loss on a sample, after this many steps or this share of the steps so far.
CHECK_STEPS, CHECK_SHARE, CHECKED_ROWS, CHECKED_POINTS = 10, 0.15, 1000, 4000
PATIENCE_STEPS, PATIENCE_SHARE = 60, 0.4


def batch_rows(rows: int, most: int) -> int:
    return min(most, max(rows // 2, min(rows, 64)))


class NeighbourModel(Predictor, Storable, kind="nca"):
    scaler: Scaler
    bins: PiecewiseLinear
    stretch: Array  # a factor on each of the network's inputs
    sizes: list[int]  # of the input, each hidden layer and the output
    weights: Array
    points: Array  # the training rows, embedded
    votes: Array  # for each point: its class flags or its target, times its weight, and then that weight
    target: TargetScale | None  # None for classes

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        problem, random = fitting.problem, np.random.default_rng(fitting.seed)
        self.scaler = Scaler(train.rows, params["scaling"])
        self.target = None if problem.classes else TargetScale.of(train.y, problem.objective)
        x, votes = self.scaler(train.rows), self._votes(train, problem.classes)
        self.bins = PiecewiseLinear(x[:, : len(self.scaler.sources)], params["bins"])
        stretch = stretch_by_importance(train, self.scaler.sources, params["focus"])
        stretch = np.concatenate([stretch, stretch[self.bins.columns]])
        self.stretch = (stretch / np.sqrt(np.mean(stretch**2))).astype(np.float32)
        self.sizes = [len(self.stretch), *[params["units"]] * params["layers"], DIMENSIONS]
        self._train(params, x, votes, train.unit, fitting, random)
        kept = random_rows(len(x), MAX_POINTS)
        self.points, self.votes = self._embedded(self._layers, x[kept]), votes[kept]

    def _votes(self, sample: Sample, classes: int) -> Array:
        targets = self.target.scaled(sample.y)[:, None] if self.target else np.eye(classes, dtype=bool)[sample.y]
        weight = np.maximum(sample.weight / sample.weight.mean(), 1e-6)[:, None]
        return np.hstack([targets * weight, weight], dtype=np.float32)

    def _train(
        self, params: Settings, x: Array, votes: Array, unit: Index, fitting: Fitting, random: np.random.Generator
    ) -> None:
        layers, size = Layers(self.sizes), batch_rows(len(x), params["batch_rows"])
        layers.randomise(random, output_too=True)
        dropout = Dropout(params["dropout"], size * params["units"], random) if params["dropout"] else None
        trainer = Trainer(layers, params["learning_rate"], params["weight_decay"], dropout)
        stop_loss = self._loss_on(fitting.stop, x, votes, fitting.problem.classes) if fitting.stop else None
        best_loss, self.length, next_check = math.inf, 0, CHECK_STEPS
        for step in range(1, params["steps"] + 1):
            batch = random.choice(len(x), size, replace=False)
            trainer.step(self._inputs(x[batch]), partial(self._gradient, votes[batch], unit[batch]))
            if step < next_check and step < params["steps"] and not fitting.overdue:
                continue
            next_check = step + max(CHECK_STEPS, int(CHECK_SHARE * step))
            loss = stop_loss(trainer.average) if stop_loss else 0.0
            if loss < best_loss or not stop_loss or not self.length:
                best_loss, self.length, self.weights = loss, step, trainer.average.flat.copy()
            if step - self.length > PATIENCE_STEPS + PATIENCE_SHARE * self.length or fitting.overdue:
                break

    def _loss_on(self, stop: Sample, x: Array, votes: Array, classes: int) -> Callable[[Layers], float]:
        stop, some = stop.at_most(CHECKED_ROWS), random_rows(len(x), CHECKED_POINTS)
        stop_x, own = self.scaler(stop.rows), self._votes(stop, classes)

        def loss(layers: Layers) -> float:
            anchors = Anchors(self._embedded(layers, x[some]))
            return self._loss(_mean_vote(self._embedded(layers, stop_x), anchors, votes[some]), own)[0]

        return loss

    def _loss(self, predicted: Array, own: Array) -> tuple[float, Array]:
        """The weighted sum of squared errors or of log losses, and its derivative by the predictions."""
        targets, weight = own[:, :-1], own[:, -1:]
        if self.target:
            errors = predicted - targets / weight
            return float((weight * errors**2).sum()), 2 * weight * errors
        smoothed = predicted + SMOOTHING
        return float(-(targets * np.log(smoothed)).sum()), -targets / smoothed

    def _gradient(self, votes: Array, unit: Index, points: Array) -> Array:
        """The derivative of a batch's mean loss by its points. Each `by_` name is a derivative by that thing."""
        anchors, gradient = Anchors(points), np.zeros_like(points)
        with_ones = np.hstack([points, np.ones_like(points[:, :1])])  # one product then gives the plain sums too
        for block in chunks(len(points), BLOCK_ENTRIES // len(points)):
            squared = anchors.squared_distances(points[block])
            squared[unit[block, None] == unit] = FAR  # a new row will have no copy, nor its group, to lean on
            distances = _distances(squared)
            closeness = _closeness(distances)
            sums = closeness @ votes
            predicted = sums[:, :-1] / sums[:, -1:]
            _, by_predicted = self._loss(predicted, votes[block])
            by_sums = np.hstack([by_predicted, -(by_predicted * predicted).sum(axis=1, keepdims=True)]) / sums[:, -1:]
            pull = by_sums @ votes.T
            pull *= closeness
            pull /= distances
            for rows, pulled in ((block, pull @ with_ones), (slice(None), pull.T @ with_ones[block])):
                gradient[rows] += pulled[:, :-1] - points[rows] * pulled[:, -1:]
        mean: Array = gradient / len(points) + np.float32(TINY)
        return mean

    def _embedded(self, layers: Layers, x: Array) -> Array:
        return layers.forward_in_chunks(x, self._inputs)

    def _inputs(self, x: Array) -> Array:
        inputs: Array = self.bins.beside(x) * self.stretch
        return inputs

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.sizes, self.weights)

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.points)

    def scores(self, rows: Rows) -> Scores:
        mean = _mean_vote(self._embedded(self._layers, self.scaler(rows)), self._anchors, self.votes)
        return self.target.restored(mean) if self.target else from_probabilities(mean.astype(np.float64) + SMOOTHING)


def _distances(squared: Array) -> Array:
    distances: Array = np.sqrt(np.maximum(squared, MIN_SQUARED_DISTANCE, out=squared), out=squared)
    return distances


def _closeness(distances: Array) -> Array:
    """1 for each row's nearest neighbour, and falling exponentially from there."""
    closeness: Array = distances.min(axis=1, keepdims=True) - distances
    np.exp(np.maximum(closeness, -MAX_DISTANCE, out=closeness), out=closeness)
    return closeness


def _mean_vote(points: Array, anchors: Anchors, votes: Array) -> Array:
    sums = np.empty((len(points), votes.shape[1]), dtype=np.float32)
    for block in chunks(len(points), max(BLOCK_ENTRIES // len(votes), 16)):
        sums[block] = _closeness(_distances(anchors.squared_distances(points[block]))) @ votes
    mean: Array = sums[:, :-1] / sums[:, -1:]
    return mean
