"""Kernel functions: how alike two rows are, from the squared distance between them."""

from typing import Literal

import numpy as np

from ngauto.utils.arrays import Array

Kernel = Literal["gaussian", "matern", "laplace"]
# Squared distances are capped where the similarity is about 1e-6, which keeps products clear of slow, subnormal floats.
MAX_SQUARED_DISTANCE = {"gaussian": 14, "matern": 90, "laplace": 200}
SAME_POINT = 2e-3  # a smaller distance is float32 rounding


class Anchors:
    """Points that many others are measured against, laid out so that squared distances take one matrix product.

    Adding the squared lengths afterwards would take longer than the product does.
    """

    def __init__(self, points: Array) -> None:
        self._extended = np.vstack([-2 * points.T, np.ones(len(points), points.dtype), _squared_lengths(points)])

    def squared_distances(self, points: Array, first: int | None = None) -> Array:
        """From each of these points to each anchor, or to the `first` anchors only."""
        extended = np.ones((len(points), points.shape[1] + 2), points.dtype)
        extended[:, :-2], extended[:, -2] = points, _squared_lengths(points)
        squared: Array = extended @ self._extended[:, :first]
        return squared


def _squared_lengths(points: Array) -> Array:
    lengths: Array = np.einsum("ij,ij->i", points, points)
    return lengths


def similarity(kernel: Kernel, squared: Array) -> Array:
    """The kernel's value at each squared distance. It works in place, and so overwrites `squared`."""
    exponent = squared.clip(0, MAX_SQUARED_DISTANCE[kernel], out=squared)
    if kernel == "gaussian":
        return _decayed(exponent)
    if kernel == "laplace":
        return _decayed(np.sqrt(exponent, out=exponent))
    exponent *= 3  # Matérn 3/2: (1 + √3 d) exp(-√3 d)
    values: Array = np.sqrt(exponent, out=exponent) + 1
    values *= _decayed(exponent)
    return values


def _decayed(exponent: Array) -> Array:
    decayed: Array = np.exp(np.negative(exponent, out=exponent), out=exponent)
    return decayed


def steepness(kernel: Kernel, squared: Array, values: Array) -> Array:
    """Minus the derivative of each of the kernel's values by its squared distance."""
    if kernel == "gaussian":
        return values.copy()
    distance = np.sqrt(squared.clip(0, MAX_SQUARED_DISTANCE[kernel]))
    if kernel == "laplace":  # it has no derivative at its peak
        return values / np.where(distance < SAME_POINT, np.inf, 2 * distance)
    steep: Array = 1.5 * values / (1 + 3**0.5 * distance)
    return steep
