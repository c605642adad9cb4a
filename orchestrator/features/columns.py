"""Steps that add or remove columns. Each is fitted on a sample, and then maps rows to rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import PolynomialFeatures

from ngauto.data.rows import Rows, Sample
from ngauto.features.feature_ranking import rank_features
from ngauto.features.scaling import Scaler
from ngauto.utils.arrays import Array

Step = Callable[[Rows], Rows]
OPERATIONS: list[Callable[[Array, Array], Array]] = [np.divide, np.subtract, np.multiply, np.add]
PAIRED_COLUMNS = 10
MAX_COMPONENTS = 200


class Keep:
    """The share of the columns that matter most."""

    def __init__(self, sample: Sample, share: float) -> None:
        order = np.argsort(-rank_features(sample).importance, kind="stable")
        self.columns = np.sort(order[: math.ceil(share * len(order))])

    def __call__(self, rows: Rows) -> Rows:
        return rows.only(self.columns)


class Derived:
    """The ratios, differences, products and sums of two columns that best explain what a small model missed."""

    def __init__(self, sample: Sample, count: int) -> None:
        found = rank_features(sample)
        leading = sorted(sample.rows.numeric, key=lambda column: -found.importance[column])[:PAIRED_COLUMNS]
        pairs = [(operation, a, b) for a, b in combinations(leading, 2) for operation in OPERATIONS]
        gains = [_explained(found.residuals, _derive(found.sample.rows.x, *pair)) for pair in pairs]
        self.pairs = [pairs[place] for place in np.argsort(gains, kind="stable")[::-1][:count]]

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(np.column_stack([_derive(rows.x, *pair) for pair in self.pairs])) if self.pairs else rows


def _derive(x: Array, operation: Callable[[Array, Array], Array], a: int, b: int) -> Array:
    with np.errstate(all="ignore"):
        return operation(x[:, a], x[:, b])


def _explained(residuals: Array, column: Array) -> float:
    edges = np.sort(column)[:: max(len(column) // 8, 1)][1:]
    bins = np.searchsorted(edges, column)
    sizes = np.bincount(bins)
    return sum(float((np.bincount(bins, residual) ** 2 / (sizes + 20)).sum()) for residual in residuals.T)


class Clusters:
    """Distances to k-means centres."""

    def __init__(self, sample: Sample, count: int, seed: int) -> None:
        self.scaler = Scaler(sample.rows, "soft")
        dense = self.scaler(sample.at_most(4000).rows)
        self.means = KMeans(min(count, len(dense)), n_init=3, max_iter=30, random_state=seed).fit(dense)

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(self.means.transform(self.scaler(rows)))


class Polynomial:
    """Powers and products of the numeric columns."""

    def __init__(self, sample: Sample, degree: int) -> None:
        self.numeric = sample.rows.numeric
        numbers = sample.rows.only(self.numeric)
        self.scaler = Scaler(numbers)
        scaled = self._scaled(numbers)
        self.range = scaled.min(axis=0), scaled.max(axis=0)  # beyond it, powers would run away
        self.powers = PolynomialFeatures((2, degree), include_bias=False).fit(scaled[:1])

    def _scaled(self, numbers: Rows) -> Array:
        return self.scaler(numbers)[:, : max(len(self.numeric), 1)]

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(self.powers.transform(self._scaled(rows.only(self.numeric)).clip(*self.range)))


def polynomial_terms(columns: int, degree: int) -> int:
    return math.comb(columns + degree, degree) - 1 - columns


class Components:
    """The principal components that hold this share of the variance."""

    def __init__(self, sample: Sample, share: float, seed: int) -> None:
        self.scaler = Scaler(sample.rows)
        dense = self.scaler(sample.at_most(5000).rows)
        pca = PCA(min(MAX_COMPONENTS, *dense.shape), svd_solver="randomized", iterated_power=2, random_state=seed)
        count = int(np.searchsorted(pca.fit(dense).explained_variance_ratio_.cumsum(), share)) + 1
        self.axes = pca.components_[:count].T

    def __call__(self, rows: Rows) -> Rows:
        x = self.scaler(rows) @ self.axes
        return replace(rows, x=x, levels=np.zeros(x.shape[1], dtype=np.int64), joint=x.shape[1])


class Rotated:
    """Adds the principal components of the numeric columns, each at full size, so that faint directions show."""

    def __init__(self, sample: Sample, count: int) -> None:
        self.numeric = sample.rows.numeric
        numbers = sample.at_most(5000).rows.only(self.numeric)
        self.scaler = Scaler(numbers)
        dense = self.scaler(numbers)
        pca = PCA(min(count, *dense.shape), random_state=0).fit(dense.astype(np.float64))
        spreads = np.sqrt(pca.explained_variance_)
        real = spreads > 1e-4 * spreads[0]  # the rest is rounding
        self.axes = pca.components_[real].T / spreads[real]

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(self.scaler(rows.only(self.numeric)) @ self.axes)
