"""features.keep: only the most important columns."""

import math
from dataclasses import dataclass

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import rank_features
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Index


class Selection(Step):
    """Its value is the share of the columns to keep."""

    name = "features.keep"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        best_first = np.argsort(-rank_features(train).importance, kind="stable")
        count = math.ceil(recipe.get(self.name) * len(best_first))
        return SelectedColumns(np.sort(best_first[:count]))

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.narrowed(recipe.get(self.name))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.04 + 8e-5 * shape.columns


@dataclass
class SelectedColumns(Storable, kind="selected_columns"):
    columns: Index

    def __call__(self, rows: Rows) -> Rows:
        return rows.only(self.columns)
