"""A neural network: SiLU layers with dropout, trained by AdamW, predicting with a running average of its weights.

It is written on numpy because scikit-learn's has no dropout, no averaging and no way to stop on given rows.
"""

import math
from itertools import pairwise

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.piecewise_linear import PiecewiseLinear
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Array, Scores

MAX_WORDS = 1000
CHUNK_ROWS = 512
AVERAGE_EVERY = 4  # steps
Layers = list[tuple[Array, Array]]
Batch = tuple[Array, Array, Array]  # inputs, targets and weights


class MLP(Family):
    name = "mlp"
    length_knob = "epochs"
    calibrated = False
    varies_by_seed = True
    nonlinear = True
    helpful_steps = ("target.log", "features.rotated", "features.target_encode", "features.pca")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = {
            "units": span("capacity", 16, 768),
            "layers": span("capacity", 1, 4),
            "weight_decay": span("lambda", 0.001, 3.0),
            "dropout": span("lambda", 0.0, 0.5, log=False),
            "epochs": span("length", 3, 1000),
            "learning_rate": span("other", 5e-4, 0.02),
            "scaling": one_of("other", "standard", "soft", "rank"),
        }
        return knobs | ({"bins": one_of("capacity", 0, 6, 16, 40)} if _can_bin(shape) else {})

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        rate = float(f"{0.005 * min(math.sqrt(30 / shape.width), 1):.1g}")
        usual = {"layers": 2, "weight_decay": 0.05, "dropout": 0.1, "learning_rate": rate, "bins": 0, "scaling": "soft"}
        binned = (
            [usual | {"bins": 16, "weight_decay": 0.2, "learning_rate": min(rate, 0.003)}] if _can_bin(shape) else []
        )
        cautious = usual | {"dropout": 0.3, "weight_decay": 0.5, "learning_rate": rate / 2}
        variants = [usual, *binned, cautious] if shape.problem.classes else [*binned, usual, cautious]
        return [self._sized(params | {"stop": True}, shape, seconds) for params in variants]

    def _sized(self, params: Settings, shape: Shape, seconds: float) -> Settings:
        """As wide as the time allows while leaving enough epochs."""
        wanted = _typical_epochs(shape)
        options = [units for units in (128, 192, 256, 384) if units**2 < 20 * shape.rows]
        fitting = (units for units in options if wanted * _epoch_seconds(params | {"units": units}, shape) < seconds)
        params = params | {"units": max(fitting, default=64 if shape.rows < 1500 else 96)}
        epochs = np.clip(1.5 * seconds / _epoch_seconds(params, shape), 3, 3 * wanted)
        return params | {"epochs": int(float(f"{epochs:.1g}"))}

    def seconds(self, params: Settings, shape: Shape) -> float:
        epochs = min(params["epochs"], 1.5 * _typical_epochs(shape) if params["stop"] else math.inf)
        return 0.005 + float(epochs) * _epoch_seconds(params, shape)

    def memory(self, params: Settings, shape: Shape) -> float:
        return 8.0 * shape.rows * _inputs(params | {"bins": 0}, shape)

    def unsuitable(self, shape: Shape) -> str | None:
        return "it cannot keep monotone constraints" if shape.problem.monotone else None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Network(params, train, fitting)


def _can_bin(shape: Shape) -> bool:
    return 0 < shape.numeric <= 60 and not shape.problem.image_shape


def _batch_rows(rows: int) -> int:
    return int(np.clip(2 ** round(math.log2(rows / 60 + 1)), 64, 512))


def _typical_epochs(shape: Shape) -> float:
    return float(np.clip(4000 / math.sqrt(shape.rows), 5, 120))


def _inputs(params: Settings, shape: Shape) -> int:
    return int(shape.width + params["bins"] * shape.numeric + (MAX_WORDS if shape.words else 0))


def _epoch_seconds(params: Settings, shape: Shape) -> float:
    units, layers, batch = params["units"], params["layers"], _batch_rows(shape.rows)
    weights = units * (_inputs(params, shape) + (layers - 1) * units + shape.problem.outputs)
    return float(
        shape.rows * (weights * (3e-11 + 7e-10 / batch) + 1.5e-9 * units * layers + 1.5e-5 * (layers + 1) / batch)
    )


class Network(Predictor):
    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.scaler, self.words = Scaler(train.rows, params["scaling"]), Words(train.rows, MAX_WORDS)
        self.ramps = PiecewiseLinear(self.scaler(train.at_most(5000).rows), params["bins"])
        self.objective, problem = fitting.problem.objective, fitting.problem
        self.exponential = self.objective.kind == "tweedie"
        self.origin = 0.0 if problem.classes or self.exponential else float(train.y.mean())
        self.unit = 1.0 if problem.classes else float(train.y.mean() if self.exponential else train.y.std()) or 1.0
        x, random = self._matrix(train.rows), np.random.default_rng(fitting.seed)
        self.sizes = [x.shape[1] + len(self.ramps), *[params["units"]] * params["layers"], problem.outputs]
        self.weights = np.zeros(sum((a + 1) * b for a, b in pairwise(self.sizes)), dtype=np.float32)
        for matrix, _ in self._layers(self.weights)[:-1]:
            matrix[:] = random.normal(0, math.sqrt(1 / len(matrix)), matrix.shape)
        if problem.classes:
            prior = np.log(np.bincount(train.y, train.weight) + 1e-3)
            self._layers(self.weights)[-1][1][:] = prior[1] - prior[0] if problem.classes == 2 else prior - prior.mean()
        self._train(params, x, train, fitting, random)

    def _train(self, params: Settings, x: Array, train: Sample, fitting: Fitting, random: np.random.Generator) -> None:
        live, average = self.weights.copy(), self.weights.copy()
        gradient, momentum, energy = (np.zeros_like(live) for _ in range(3))
        layers, slopes = self._layers(live), self._layers(gradient)
        y, weight = self._scaled(train.y), (train.weight / train.weight.mean()).astype(np.float32)
        held = self._matrix(fitting.stop.rows) if fitting.stop else x[:0]
        batches = math.ceil(len(x) / _batch_rows(len(x)))
        # Windows into one long random mask cost far less than a fresh mask at each step.
        kept = random.random(4 * _batch_rows(len(x)) * params["units"], dtype=np.float32) >= params["dropout"]
        mask = kept / np.float32(1 - params["dropout"]) if params["dropout"] else None
        step, best_loss, self.length = 0, math.inf, 1
        for epoch in range(1, params["epochs"] + 1):
            for batch in np.array_split(random.permutation(len(x)), batches):
                self._backward(layers, slopes, (x[batch], y[batch], weight[batch]), mask, random)
                step += 1
                rate = params["learning_rate"] * min(step / 30, 1)
                gradient += 1e-12  # keeps the moments of idle weights from decaying into slow, subnormal floats
                momentum += 0.1 * (gradient - momentum)
                energy += 0.02 * (gradient * gradient - energy)
                live *= 1 - rate * params["weight_decay"]
                live -= rate * math.sqrt(1 - 0.98**step) / (1 - 0.9**step) * momentum / (np.sqrt(energy) + 1e-7)
                if step % AVERAGE_EVERY == 0 or step < AVERAGE_EVERY:
                    average += min(12 * AVERAGE_EVERY / (step + 40), 1) * (live - average)
            loss = float(-epoch)
            if fitting.stop:
                losses = self.objective.losses(self._scaled(fitting.stop.y), self._forward(average, held))
                loss = float(losses @ fitting.stop.weight)
            if loss < best_loss:
                best_loss, self.length, self.weights = loss, epoch, average.copy()
            if (epoch - self.length) * batches > 150 + 0.3 * self.length * batches or fitting.overdue:
                break

    def _backward(
        self, layers: Layers, slopes: Layers, batch: Batch, mask: Array | None, random: np.random.Generator
    ) -> None:
        x, y, weight = batch
        inputs, gates = [self._with_ramps(x)], []
        for matrix, bias in layers[:-1]:
            z = inputs[-1] @ matrix + bias
            gate = 0.5 + 0.5 * np.tanh(0.5 * z)
            z *= gate
            gate += z * (1 - gate)
            if mask is not None:
                window = mask[random.integers(len(mask) - z.size) :][: z.size].reshape(z.shape)
                z *= window
                gate *= window
            inputs.append(z)
            gates.append(gate)
        output = self._linked(inputs[-1] @ layers[-1][0] + layers[-1][1])
        delta = self.objective.with_slopes(y, output)[1] * (output if self.exponential else 1)
        delta = ((delta + 1e-12) * (weight / len(y))[:, None]).astype(np.float32)
        for depth in reversed(range(len(layers))):
            np.matmul(inputs[depth].T, delta, out=slopes[depth][0])
            delta.sum(axis=0, out=slopes[depth][1])
            if depth:
                delta = np.dot(delta, layers[depth][0].T) * gates[depth - 1]

    def _forward(self, weights: Array, x: Array) -> Array:
        (*hidden, (last, last_bias)), outputs = self._layers(weights), []
        for start in range(0, len(x), CHUNK_ROWS):
            z = self._with_ramps(x[start : start + CHUNK_ROWS])
            for matrix, bias in hidden:
                z = z @ matrix + bias
                z *= 0.5 + 0.5 * np.tanh(0.5 * z)
            outputs.append(z @ last + last_bias)
        return self._linked(np.vstack(outputs))

    def _linked(self, output: Array) -> Array:
        return np.exp(output.clip(-15, 15)) if self.exponential else output

    def _scaled(self, y: Array) -> Array:
        return ((y - self.origin) / self.unit).astype(np.float32) if y.dtype.kind == "f" else y

    def _layers(self, flat: Array) -> Layers:
        """Views of one flat vector, so that the optimiser updates all layers at once."""
        parts = np.split(flat, np.cumsum([(a + 1) * b for a, b in pairwise(self.sizes)])[:-1])
        return [(part[:-b].reshape(a, b), part[-b:]) for part, (a, b) in zip(parts, pairwise(self.sizes), strict=True)]

    def _matrix(self, rows: Rows) -> Array:
        dense = self.scaler(rows)
        return np.hstack([dense, 4 * self.words(rows).toarray()]) if self.words.kept else dense

    def _with_ramps(self, x: Array) -> Array:
        """Made a batch at a time, since they can be many times the size of the data."""
        return np.hstack([x, self.ramps(x)]) if self.ramps else x

    def scores(self, rows: Rows) -> Scores:
        return self._forward(self.weights, self._matrix(rows)).astype(np.float64) * self.unit + self.origin
