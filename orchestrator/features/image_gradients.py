"""features.gradients: edge histograms in place of pixels."""

from dataclasses import replace

from ngauto.data.rows import Sample
from ngauto.features.base import Step, Transform
from ngauto.features.images import CELLS, DIRECTIONS, Gradients
from ngauto.features.problem import Fitting, Shape
from ngauto.recipe import Recipe


class ImageGradients(Step):
    name = "features.gradients"

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform:
        return Gradients(fitting.problem.image_shape or ())

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return replace(shape, numeric=CELLS * CELLS * DIRECTIONS)
