"""Dense SiLU layers with dropout, their backpropagation, and AdamW.

They are written on numpy because scikit-learn's network has no dropout, no weight averaging and no way to stop early
on given rows, and PyTorch is too large a dependency.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ngauto.features.arrays import chunks
from ngauto.utils.arrays import Array

BATCHES_PER_EPOCH, MIN_BATCH_ROWS, MAX_BATCH_ROWS = 60, 64, 512
CHUNK_ROWS = 512  # their activations stay in the processor's cache
WARMUP_STEPS = 30
MOMENTUM_DECAY, VARIANCE_DECAY, EPSILON = 0.9, 0.98, 1e-7  # Adam's
TINY = 1e-12  # added to gradients, so that those of idle weights do not decay into slow, subnormal floats
# The average of the weights covers about the last twelfth of the steps, and is updated every few of them to save time.
AVERAGED_SHARE, AVERAGE_EVERY, AVERAGE_WARMUP_STEPS = 1 / 12, 4, 40


def batch_rows(rows: int) -> int:
    power_of_two = 2 ** round(math.log2(rows / BATCHES_PER_EPOCH + 1))
    return int(np.clip(power_of_two, MIN_BATCH_ROWS, MAX_BATCH_ROWS))


class Layers:
    """Each layer's matrix and bias, as views of one flat vector, so that the optimiser updates them all at once."""

    def __init__(self, sizes: Sequence[int], flat: Array | None = None) -> None:
        shapes = list(pairwise(sizes))
        ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in shapes])
        self.sizes = sizes
        self.flat = np.zeros(ends[-1], dtype=np.float32) if flat is None else flat
        blocks = [
            part.reshape(-1, shape[1]) for part, shape in zip(np.split(self.flat, ends[:-1]), shapes, strict=True)
        ]
        self.matrices, self.biases = [block[:-1] for block in blocks], [block[-1] for block in blocks]

    def copy(self) -> Layers:
        return Layers(self.sizes, self.flat.copy())

    def randomise(self, random: np.random.Generator, *, output_too: bool = False) -> None:
        for matrix in self.matrices if output_too else self.matrices[:-1]:
            matrix[:] = random.normal(0, math.sqrt(1 / len(matrix)), matrix.shape)

    def forward_in_chunks(self, x: Array, widened: Callable[[Array], Array]) -> Array:
        """`widened` makes the first layer's input, which can be many times the size of `x`."""
        return np.vstack([self.forward(widened(x[chunk])) for chunk in chunks(len(x), CHUNK_ROWS)])

    def forward(self, x: Array) -> Array:
        for matrix, bias in zip(self.matrices[:-1], self.biases[:-1], strict=True):
            x = x @ matrix
            x += bias
            x *= _sigmoid(x)
        output: Array = x @ self.matrices[-1] + self.biases[-1]
        return output


def _sigmoid(z: Array) -> Array:
    """Through tanh, which is quicker than exp and cannot overflow."""
    sigmoid: Array = z * 0.5
    np.tanh(sigmoid, out=sigmoid)
    sigmoid += 1
    sigmoid *= 0.5
    return sigmoid


class Dropout:
    """Windows into one long random mask, which cost far less than a fresh mask at each step."""

    def __init__(self, rate: float, largest: int, random: np.random.Generator) -> None:
        is_kept = random.random(4 * largest, dtype=np.float32) >= rate
        self._mask, self._random = is_kept / np.float32(1 - rate), random

    def mask_like(self, values: Array) -> Array:
        start = self._random.integers(len(self._mask) - values.size)
        mask: Array = self._mask[start : start + values.size].reshape(values.shape)
        return mask


class Trainer:
    """Trains layers by AdamW. `average` holds a moving average of their weights, which predicts better than they do."""

    def __init__(self, layers: Layers, learning_rate: float, weight_decay: float, dropout: Dropout | None) -> None:
        self.average, self._layers, self._gradient = layers.copy(), layers, Layers(layers.sizes)
        self._learning_rate, self._weight_decay, self._dropout = learning_rate, weight_decay, dropout
        self._momentum, self._variance = np.zeros_like(layers.flat), np.zeros_like(layers.flat)
        self._steps = 0

    def step(self, x: Array, loss_gradient: Callable[[Array], Array]) -> None:
        """Learn from one batch. `loss_gradient` maps the network's output to the loss's derivative by it."""
        self._backpropagate(x, loss_gradient)
        self._steps += 1
        self._update()
        if self._steps % AVERAGE_EVERY == 0 or self._steps < AVERAGE_EVERY:
            pull = AVERAGE_EVERY / (AVERAGED_SHARE * (self._steps + AVERAGE_WARMUP_STEPS))
            self.average.flat += min(pull, 1) * (self._layers.flat - self.average.flat)

    def _backpropagate(self, x: Array, loss_gradient: Callable[[Array], Array]) -> None:
        matrices, biases = self._layers.matrices, self._layers.biases
        inputs, derivatives = [x], []
        for matrix, bias in zip(matrices[:-1], biases[:-1], strict=True):
            activation = inputs[-1] @ matrix + bias
            derivative = _sigmoid(activation)
            activation *= derivative  # SiLU
            derivative += activation * (1 - derivative)
            if self._dropout:
                mask = self._dropout.mask_like(activation)
                activation *= mask
                derivative *= mask
            inputs.append(activation)
            derivatives.append(derivative)
        delta = loss_gradient(inputs[-1] @ matrices[-1] + biases[-1])
        for depth in reversed(range(len(matrices))):
            np.matmul(inputs[depth].T, delta, out=self._gradient.matrices[depth])
            delta.sum(axis=0, out=self._gradient.biases[depth])
            if depth:
                delta = np.dot(delta, matrices[depth].T) * derivatives[depth - 1]

    def _update(self) -> None:
        weights, gradient = self._layers.flat, self._gradient.flat
        rate = self._learning_rate * min(self._steps / WARMUP_STEPS, 1)
        gradient += TINY
        self._momentum += (1 - MOMENTUM_DECAY) * (gradient - self._momentum)
        self._variance += (1 - VARIANCE_DECAY) * (gradient * gradient - self._variance)
        bias_correction = math.sqrt(1 - VARIANCE_DECAY**self._steps) / (1 - MOMENTUM_DECAY**self._steps)
        weights *= 1 - rate * self._weight_decay
        weights -= rate * bias_correction * self._momentum / (np.sqrt(self._variance) + EPSILON)
