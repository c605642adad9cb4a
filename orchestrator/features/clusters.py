"""features.clusters: distances to k-means centres."""

from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.problem import Fitting, Shape
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array

MAX_ROWS = 4000  # enough to place a few dozen centres


class Clusters(Step):
    """Its value is the number of centres."""

    name = "features.clusters"

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        return ClusterDistances(train, recipe.get(self.name), fitting.seed)

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.05 + 1e-4 * shape.columns


class ClusterDistances(Storable, kind="cluster_distances"):
    scaler: Scaler
    centres: Array

    def __init__(self, train: Sample, count: int, seed: int) -> None:
        self.scaler = Scaler(train.rows, "soft")
        scaled = self.scaler(train.at_most(MAX_ROWS).rows)
        k_means = KMeans(min(count, len(scaled)), n_init=3, max_iter=30, random_state=seed)
        self.centres = k_means.fit(scaled).cluster_centers_

    def __call__(self, rows: Rows) -> Rows:
        return rows.plus(cdist(self.scaler(rows), self.centres))
