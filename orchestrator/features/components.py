"""features.pca and features.rotated: principal components, in place of the columns or beside them."""

from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.problem import Fitting, Shape
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

MAX_COMPONENTS = 200  # the step exists to make a very wide table narrow
MAX_ROWS = 5000  # the leading components barely change with more
MIN_RELATIVE_SPREAD = 1e-4  # a component fainter than this, beside the first, is float32 rounding


class PrincipalComponents(Step):
    """Replaces all columns. Its value is the share of the variance to keep."""

    name = "features.pca"

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        return Projection(train, recipe.get(self.name), fitting.seed)

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return replace(shape, numeric=min(shape.numeric // 2 + 1, MAX_COMPONENTS), categories=())

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.1 + 2e-4 * shape.columns


class Projection(Storable, kind="projection"):
    scaler: Scaler
    axes: Array  # (scaled columns, components)

    def __init__(self, train: Sample, share: float, seed: int) -> None:
        self.scaler = Scaler(train.rows)
        scaled = self.scaler(train.at_most(MAX_ROWS).rows)
        pca = PCA(min(MAX_COMPONENTS, *scaled.shape), svd_solver="randomized", iterated_power=2, random_state=seed)
        count = int(np.searchsorted(pca.fit(scaled).explained_variance_ratio_.cumsum(), share)) + 1
        self.axes = pca.components_[:count].T

    def __call__(self, rows: Rows) -> Rows:
        x = self.scaler(rows) @ self.axes
        return replace(rows, x=x, levels=np.zeros(x.shape[1], dtype=np.int64), joint=x.shape[1])


class Rotation(Step):
    """Adds whitened components of the numeric columns, so that faint directions show. Its value is how many."""

    name = "features.rotated"

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        return WhitenedComponents(train, recipe.get(self.name))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(min(shape.numeric, recipe.get(self.name)))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.01 + 2e-5 * shape.columns


class WhitenedComponents(Storable, kind="whitened_components"):
    numeric: Index
    scaler: Scaler
    axes: Array  # (scaled columns, components)

    def __init__(self, train: Sample, count: int) -> None:
        self.numeric = train.rows.numeric
        self.scaler = Scaler(train.rows.only(self.numeric))
        scaled = self.scaler(train.at_most(MAX_ROWS).rows.only(self.numeric))
        pca = PCA(min(count, *scaled.shape), random_state=0).fit(scaled.astype(np.float64))
        spreads = np.sqrt(pca.explained_variance_)
        real = spreads > MIN_RELATIVE_SPREAD * spreads[0]
        self.axes = pca.components_[real].T / spreads[real]

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(self.scaler(rows.only(self.numeric)) @ self.axes)
