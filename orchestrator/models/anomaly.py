"""Anomaly detection: a Gaussian density fitted on the normal rows alone."""

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.knobs import Knob, Settings, one_of
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Array, Scores

# With more positives than this, a classifier does better.
MAX_POSITIVES, MAX_POSITIVE_SHARE = 50, 0.05
MIN_VARIANCE = 1e-6  # along any axis, so that collinear columns do not make the density singular
EXTRAPOLATION = 100.0  # training ranges: a value far outside them is just what this family looks for


class Anomaly(Family):
    name = "anomaly"
    calibrated = False
    nonlinear = True
    learns_from_one_class = True

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        # At 1 the columns are independent; at 0 the density is fully multivariate.
        return {"independence": one_of("lambda", 0.0, 0.1, 0.5, 1.0), "scaling": one_of("other", "standard", "soft")}

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        return [{"independence": independence, "scaling": "standard"} for independence in (1.0, 0.0)]

    def seconds(self, params: Settings, shape: Shape) -> float:
        covariance, eigenvectors = 1e-10 * shape.rows * shape.width**2, 1e-9 * shape.width**3
        return 0.003 + covariance + eigenvectors

    def unsuitable(self, shape: Shape) -> str | None:
        return "it needs two classes" if shape.problem.classes != 2 else super().unsuitable(shape)

    def worth_trying(self, shape: Shape) -> bool:
        return shape.rarest < MAX_POSITIVE_SHARE and shape.rarest * shape.rows < MAX_POSITIVES

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Density(params, train.take(np.flatnonzero(train.y == 0)))


class Density(Predictor, Storable, kind="gaussian_density"):
    scaler: Scaler
    mean: Array
    whitening: Array

    def __init__(self, params: Settings, normal: Sample) -> None:
        self.scaler = Scaler(normal.rows, params["scaling"], EXTRAPOLATION)
        x = self.scaler(normal.rows).astype(np.float64)
        self.mean = np.average(x, axis=0, weights=normal.weight)
        covariance = np.atleast_2d(np.cov(x, rowvar=False, aweights=normal.weight, bias=True))
        covariance += params["independence"] * (np.diag(np.diag(covariance)) - covariance)
        variances, axes = np.linalg.eigh(covariance)
        self.whitening = axes / np.sqrt(np.maximum(variances, MIN_VARIANCE))

    def scores(self, rows: Rows) -> Scores:
        """The logarithm of the squared Mahalanobis distance, which rises as the density falls."""
        whitened = (self.scaler(rows) - self.mean) @ self.whitening
        scores: Scores = np.log1p((whitened**2).sum(axis=1, keepdims=True))
        return scores
