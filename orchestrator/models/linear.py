"""Linear and logistic regression, with lambda and polynomial degree."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge, TweedieRegressor
from sklearn.preprocessing import OneHotEncoder

from ngauto.data.rows import Rows, Sample
from ngauto.features.polynomial import Polynomial, polynomial_terms
from ngauto.features.scaling import MAX_LEVELS, Scaler
from ngauto.features.text import Words, beside
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Scores

MAX_TERMS = 1500  # that a degree over 2 may add: past this, a kernel does the same for less
MAX_DOUBLES = 4_000_000


class Linear(Family):
    name = "linear"
    helpful_steps = ("target.log", "features.characters", "features.derived")

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        knobs = {"lambda": span("lambda", 1e-4, 1e4), "scaling": one_of("other", "standard", "soft", "rank")}
        most = min(max(shape.rows, 100), MAX_TERMS)
        highest = max((degree for degree in range(3, 9) if polynomial_terms(shape.numeric, degree) <= most), default=2)
        return knobs | ({"degree": span("degree", 1, highest)} if shape.numeric else {})

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        plain = {"lambda": 0.05 if shape.words else 1.0, "degree": 1, "scaling": "standard"}
        curved = [plain | {"degree": 2, "scaling": "soft"}] if 1 < shape.numeric <= 30 and not shape.words else []
        return [plain, *curved, plain | {"lambda": 0.005 if shape.words else 20.0, "scaling": "soft"}]

    def _width(self, params: Settings, shape: Shape) -> float:
        return float(shape.width + 4 * shape.words + polynomial_terms(shape.numeric, params["degree"]))

    def seconds(self, params: Settings, shape: Shape) -> float:
        width, kind = self._width(params, shape), shape.problem.objective.kind
        if kind == "quantile":
            return 0.01 + 2e-9 * shape.rows**2 * (width + 20)
        passes = 1 + min(width, shape.rows) / 50
        if kind == "log_loss":  # powers are so alike that the solver needs many more steps
            passes = (5 + shape.problem.outputs) * params["degree"] ** 2.5
        return 0.005 + shape.rows * (width * (5e-9 + 1.5e-9 * passes) + 5e-7 * shape.problem.outputs)

    def memory(self, params: Settings, shape: Shape) -> float:
        return (12.0 if params["degree"] == 1 else 28.0) * shape.rows * self._width(params, shape)

    def unsuitable(self, shape: Shape) -> str | None:
        return "it cannot keep monotone constraints" if shape.problem.monotone else None

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return LinearModel(params, train, fitting)


class LinearModel(Predictor):
    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.polynomial = Polynomial(train, params["degree"]) if params["degree"] > 1 else None
        rows = self.polynomial(train.rows) if self.polynomial else train.rows
        self.large = np.flatnonzero(rows.levels > MAX_LEVELS)
        self.small = np.flatnonzero(rows.levels <= MAX_LEVELS)
        self.scaler, self.words = (
            Scaler(rows.only(self.small) if len(self.large) else rows, params["scaling"]),
            Words(rows),
        )
        self.coder = OneHotEncoder(handle_unknown="ignore").fit(rows.x[:, self.large]) if len(self.large) else None
        self.classes, objective, strength = fitting.problem.classes, fitting.problem.objective, params["lambda"]
        x = self._matrix(rows)
        if self.classes:
            model = LogisticRegression(C=1 / max(strength, 1e-12), max_iter=300, tol=3e-5 if self.words.kept else 1e-4)
        elif objective.kind == "tweedie":
            model = TweedieRegressor(power=objective.level, link="log", alpha=strength / len(train), max_iter=300)
        elif objective.kind == "quantile":
            model = QuantileRegressor(quantile=objective.level, alpha=strength / len(train))
        else:
            model = Ridge(alpha=strength, copy_X=False)
        # float64 keeps a high degree solvable; a large table has rows enough to do without.
        self.origin = 0 if self.classes or objective.kind == "tweedie" else train.y.mean()
        x = x.astype(np.float64) if not self.classes and x.size < MAX_DOUBLES else x
        self.model = model.fit(x, train.y - self.origin, sample_weight=train.uneven_weight)

    def _matrix(self, rows: Rows) -> Any:
        coded = [self.coder.transform(rows.x[:, self.large])] if self.coder else []
        dense = self.scaler(rows.only(self.small) if self.coder else rows)
        # A row's words have length 1 together, so each other column is made about as strong as a few words.
        return beside(dense / 4, self.words(rows), *coded) if self.words.kept else beside(dense, *coded)

    def scores(self, rows: Rows) -> Scores:
        x = self._matrix(self.polynomial(rows) if self.polynomial else rows)
        raw = self.model.decision_function(x) if self.classes else self.model.predict(x)
        scores: Scores = raw.reshape(len(rows), -1).astype(np.float64) + self.origin
        return scores
