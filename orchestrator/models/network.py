"""A fitted multilayer perceptron, with its inputs and its early stopping."""

import math
from functools import cached_property, partial

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.piecewise_linear import PiecewiseLinear
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.features.text import Words
from ngauto.knobs import Settings
from ngauto.metrics.objective import Objective
from ngauto.models.base import Fitting, Predictor
from ngauto.models.network_training import TINY, Dropout, Layers, Trainer, batch_rows
from ngauto.utils.arrays import Array, Scores

MAX_WORDS = 1000  # they are made dense
WORD_STRENGTH = 4  # a row's words have length 1 together, and this makes each about as large as a scaled column
# Training stops once it has gone this many steps, and this share of the steps to its best epoch, without a gain.
PATIENCE_STEPS, PATIENCE_SHARE = 150, 0.3


class Network(Predictor, Storable, kind="network"):
    scaler: Scaler
    words: Words
    bins: PiecewiseLinear
    sizes: list[int]  # of the input, each hidden layer and the output
    weights: Array  # each layer's matrix and then its bias, flattened
    target: TargetScale

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        problem, random = fitting.problem, np.random.default_rng(fitting.seed)
        self.scaler, self.words = Scaler(train.rows, params["scaling"]), Words(train.rows, MAX_WORDS)
        self.target = TargetScale.of(train.y, problem.objective)
        x = self._matrix(train.rows)
        self.bins = PiecewiseLinear(x[:, : len(self.scaler.sources)], params["bins"])
        self.sizes = [x.shape[1] + len(self.bins), *[params["units"]] * params["layers"], problem.outputs]
        layers = Layers(self.sizes)
        layers.randomise(random)
        if problem.classes:
            layers.biases[-1][:] = _prior_scores(train)
        self.weights = layers.flat.copy()
        self._train(layers, params, x, train, fitting, random)

    def _train(
        self, layers: Layers, params: Settings, x: Array, train: Sample, fitting: Fitting, random: np.random.Generator
    ) -> None:
        objective, stop = fitting.problem.objective, fitting.stop
        y, weight = self.target.scaled(train.y), train.weight / train.weight.mean()
        stop_x = self._matrix(stop.rows) if stop else x[:0]
        size = batch_rows(len(x))
        batches = math.ceil(len(x) / size)
        dropout = Dropout(params["dropout"], size * params["units"], random) if params["dropout"] else None
        trainer = Trainer(layers, params["learning_rate"], params["weight_decay"], dropout)
        best_loss, self.length = math.inf, 1
        for epoch in range(1, params["epochs"] + 1):
            for batch in np.array_split(random.permutation(len(x)), batches):
                trainer.step(self.bins.beside(x[batch]), partial(self._gradient, objective, y[batch], weight[batch]))
            loss = 0.0
            if stop:
                predicted = self.target.linked(trainer.average.forward_in_chunks(stop_x, self.bins.beside))
                loss = float(objective.losses(self.target.scaled(stop.y), predicted) @ stop.weight)
            if loss < best_loss or not stop:
                best_loss, self.length, self.weights = loss, epoch, trainer.average.flat.copy()
            steps_to_best, steps_since = self.length * batches, (epoch - self.length) * batches
            if steps_since > PATIENCE_STEPS + PATIENCE_SHARE * steps_to_best or fitting.overdue:
                break

    def _gradient(self, objective: Objective, y: Array, weight: Array, output: Array) -> Array:
        """The derivative of a batch's mean loss by the network's output."""
        predicted = self.target.linked(output)
        _, gradient = objective.with_slopes(y, predicted)
        if self.target.log_link:
            gradient = gradient * predicted
        weighted: Array = (gradient + TINY) * (weight / len(y))[:, None]
        return weighted.astype(np.float32)

    def _matrix(self, rows: Rows) -> Array:
        scaled = self.scaler(rows)
        return np.hstack([scaled, WORD_STRENGTH * self.words(rows).toarray()]) if self.words.kept else scaled

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.sizes, self.weights)

    def scores(self, rows: Rows) -> Scores:
        return self.target.restored(self._layers.forward_in_chunks(self._matrix(rows), self.bins.beside))


def _prior_scores(train: Sample) -> Array:
    """The scores of a model that knows only how common each class is."""
    logged: Array = np.log(np.bincount(train.y, train.weight) + 1e-3)
    centred: Array = logged[1:] - logged[0] if len(logged) == 2 else logged - logged.mean()
    return centred
