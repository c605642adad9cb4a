"""Linear and logistic regression, with a penalty and a polynomial degree."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge, TweedieRegressor

from ngauto.data.rows import Rows, Sample
from ngauto.features.arrays import rounded
from ngauto.features.polynomial import Polynomial, polynomial_terms
from ngauto.features.sparse_design import SparseDesign
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.features.text import MAX_WORDS
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.metrics.objective import Objective
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Array, Scores

MAX_DEGREE = 8
MAX_TERMS = 1500  # that a degree over 2 may add: past this, a kernel does the same for less
MAX_COLUMNS_TO_SQUARE = 30  # in a first trial, which then has under 500 terms
MAX_FLOAT64_CELLS = 4_000_000  # float64 keeps a high degree solvable; a larger table has rows enough to do without
MAX_ITERATIONS = 300


class Linear(Family):
    name = "linear"
    helpful_steps = ("target.log", "features.characters", "features.derived")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = {"lambda": span("lambda", 1e-4, 1e4), "scaling": one_of("other", "standard", "soft", "rank")}
        if shape.numeric:
            max_terms = min(max(shape.rows, 100), MAX_TERMS)
            degrees = [it for it in range(3, MAX_DEGREE + 1) if polynomial_terms(shape.numeric, it) <= max_terms]
            knobs["degree"] = span("degree", 1, max(degrees, default=2))
        return knobs

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        plain: Settings = {"lambda": 1.0, "degree": 1, "scaling": "standard"}
        if shape.words or shape.vectors:  # such a row has length 1, so it needs a far weaker penalty
            # Each of many classes has fewer rows to pull its coefficients from 0.
            strength = 0.05 if shape.words else rounded(0.5 / math.sqrt(max(shape.problem.classes, 2)))
            return [plain | {"lambda": strength}, plain | {"lambda": strength / 10, "scaling": "soft"}]
        quadratic, cautious = plain | {"degree": 2, "scaling": "soft"}, plain | {"lambda": 20.0, "scaling": "soft"}
        return [plain, quadratic, cautious] if 1 < shape.numeric <= MAX_COLUMNS_TO_SQUARE else [plain, cautious]

    def seconds(self, params: Settings, shape: Shape) -> float:
        width, kind = _cells_per_row(params, shape), shape.problem.objective.kind
        if kind == "quantile":  # a linear program
            return 0.01 + 2e-9 * shape.rows**2 * (width + 20)
        passes = 1 + min(width, shape.rows) / 50
        if kind == "log_loss":  # powers are so collinear that the solver needs many more steps
            passes = (5 + shape.problem.outputs) * params["degree"] ** 2.5
        per_row = width * (5e-9 + 1.5e-9 * passes) + 5e-7 * shape.problem.outputs
        vocabulary = min(30 * math.sqrt(shape.rows * shape.words), MAX_WORDS)  # by Heaps' law
        solver = 7e-6 * vocabulary * shape.problem.outputs if kind == "log_loss" else 0.0
        return 0.005 + shape.rows * per_row + solver

    def memory(self, params: Settings, shape: Shape) -> float:
        bytes_per_cell = 12.0 if params["degree"] == 1 else 28.0
        return bytes_per_cell * shape.rows * _cells_per_row(params, shape)

    def unsuitable(self, shape: Shape) -> str | None:
        return "it cannot keep monotone constraints" if shape.problem.monotone else None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        objective = fitting.problem.objective
        polynomial = Polynomial(train, params["degree"]) if params["degree"] > 1 else None
        rows = polynomial(train.rows) if polynomial else train.rows
        design, target = SparseDesign(rows, params["scaling"]), TargetScale.of(train.y, objective)
        x = design(rows)
        if not fitting.problem.classes and x.size < MAX_FLOAT64_CELLS:
            x = x.astype(np.float64)
        estimator = _estimator(objective, params["lambda"], len(train), has_words=bool(design.words.kept))
        estimator.fit(x, target.scaled(train.y), sample_weight=train.uneven_weight)
        return LinearModel.of(estimator, design, target, polynomial)


def _cells_per_row(params: Settings, shape: Shape) -> float:
    """A sparse cell costs about as much as four dense ones."""
    return float(shape.width + 4 * shape.words + polynomial_terms(shape.numeric, params["degree"]))


def logistic_regression(strength: float, **options: Any) -> Any:
    """scikit-learn 1.10 takes the penalty as alpha, and earlier versions as its inverse, C."""
    estimator, strength = LogisticRegression(**options), max(strength, 1e-12)
    return estimator.set_params(**{"alpha": strength} if "alpha" in estimator.get_params() else {"C": 1 / strength})


def _estimator(objective: Objective, strength: float, rows: int, *, has_words: bool) -> Any:
    """`strength` weighs the penalty against the loss summed over the rows, whichever the loss."""
    if objective.kind == "log_loss":
        tolerance = 3e-5 if has_words else 1e-4  # a rare word's gradient is small from the start
        return logistic_regression(strength, max_iter=MAX_ITERATIONS, tol=tolerance)
    if objective.kind == "tweedie":
        return TweedieRegressor(power=objective.level, link="log", alpha=strength / rows, max_iter=MAX_ITERATIONS)
    if objective.kind == "quantile":
        return QuantileRegressor(quantile=objective.level, alpha=strength / rows)
    return Ridge(alpha=strength, copy_X=False)


@dataclass
class LinearModel(Predictor, Storable, kind="linear"):
    polynomial: Polynomial | None
    design: SparseDesign
    coefficients: Array  # (columns of the design, outputs)
    intercepts: Array
    target: TargetScale

    @classmethod
    def of(
        cls, estimator: Any, design: SparseDesign, target: TargetScale, polynomial: Polynomial | None = None
    ) -> LinearModel:
        """From a fitted linear estimator of scikit-learn's."""
        coefficients = np.ascontiguousarray(np.atleast_2d(estimator.coef_).T)
        return cls(polynomial, design, coefficients, np.atleast_1d(estimator.intercept_), target)

    def scores(self, rows: Rows) -> Scores:
        rows = self.polynomial(rows) if self.polynomial else rows
        return self.target.restored(self.design.times(rows, self.coefficients) + self.intercepts)
