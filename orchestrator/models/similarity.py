"""Kernels: how alike two rows are, from the squared distance between them."""

from typing import Literal

import numpy as np

from ngauto.utils.arrays import Array

Kernel = Literal["gaussian", "matern", "laplace"]
# Squared distances are capped, which keeps products of similarities clear of the slow, subnormal floats.
FURTHEST = {"gaussian": 14, "matern": 90, "laplace": 200}


def squared_distances(x: Array, others: Array) -> Array:
    """By one product, since adding the lengths afterwards would take longer than the product does."""
    left = np.column_stack([-2 * x, np.einsum("ij,ij->i", x, x), np.ones(len(x), x.dtype)])
    right = np.column_stack([others, np.ones(len(others), others.dtype), np.einsum("ij,ij->i", others, others)])
    squared: Array = left @ right.T
    return squared


def similarity(kernel: Kernel, squared: Array) -> Array:
    """It overwrites `squared`."""
    falls = squared.clip(0, FURTHEST[kernel], out=squared)
    if kernel == "matern":
        falls *= 3
    if kernel != "gaussian":
        np.sqrt(falls, out=falls)
    lift = falls + 1 if kernel == "matern" else None
    alike: Array = np.exp(np.negative(falls, out=falls), out=falls)
    return alike if lift is None else np.multiply(alike, lift, out=alike)


def steepness(kernel: Kernel, squared: Array, alike: Array) -> Array:
    """How fast each similarity falls as its squared distance grows."""
    distance = np.sqrt(squared.clip(0, FURTHEST[kernel]))
    if kernel == "laplace":  # it has no slope at its peak
        return alike / np.where(distance < 2e-3, np.inf, 2 * distance)
    return 1.5 * alike / (1 + 3**0.5 * distance) if kernel == "matern" else alike.copy()
