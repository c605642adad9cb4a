"""Ratings: an offset and a few factors for each value of two identifier columns, by alternating least squares."""

import numpy as np
from scipy import sparse

from ngauto.data.rows import Rows, Sample
from ngauto.features.target_encoding import repeated_columns
from ngauto.knobs import Knob, Settings, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Array, Scores

SWEEPS = 8


class LowRank(Family):
    name = "low_rank"
    calibrated = False
    fixed_columns = "low_rank reads two identifier columns and nothing else"

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "rank": span("capacity", 1, 32),
            "lambda": span("lambda", 0.3, 100.0),
            "offset_lambda": span("lambda", 0.3, 100.0),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        return [{"rank": 4, "lambda": 15.0, "offset_lambda": 8.0}, {"rank": 8, "lambda": 3.0, "offset_lambda": 3.0}]

    def seconds(self, params: Settings, shape: Shape) -> float:
        return float(0.01 + SWEEPS * shape.rows * (6e-8 + 2e-9 * (params["rank"] + 1) ** 2))

    def memory(self, params: Settings, shape: Shape) -> float:
        return float(100 * shape.rows + 8 * shape.rows * (params["rank"] + 1) ** 2)

    def unsuitable(self, shape: Shape) -> str | None:
        if len(shape.repeated) < 2 or shape.problem.outputs > 1:
            return "it needs two identifier columns whose values recur, and a numeric or two-class target"
        return super().unsuitable(shape)

    def worth_trying(self, shape: Shape) -> bool:
        return shape.repeated[1] >= 30 and shape.columns <= 8 and not shape.words

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Factors(params, train, fitting.seed)


class Factors(Predictor):
    def __init__(self, params: Settings, train: Sample, seed: int) -> None:
        self.columns = repeated_columns(train.rows)[:2]
        if len(self.columns) < 2:
            raise ValueError("these rows lack two identifier columns whose values recur")
        self.values = [np.unique(train.rows.x[:, column]) for column in self.columns]
        self.mean, self.unit = np.average(train.y, weights=train.weight), train.y.std() or 1.0
        y, codes, size = (train.y - self.mean) / self.unit, self._codes(train.rows), params["rank"] + 1
        random = np.random.default_rng(seed)
        # Column 0 is the offset. The last row, which stays 0, stands for values that training never met.
        self.tables = [random.normal(0, 0.1, (len(values) + 1, size)) for values in self.values]
        ridge = np.diag([params["offset_lambda"], *[params["lambda"]] * params["rank"]])
        shape = (len(self.tables[0]), len(self.tables[1]))
        weights, rated = (sparse.csr_matrix((cells, codes), shape) for cells in (train.weight, train.weight * y))
        for _ in range(SWEEPS):
            for side, (weight, rating) in enumerate(((weights, rated), (weights.T, rated.T))):
                other = self.tables[1 - side]
                design = np.column_stack([np.ones(len(other)), other[:, 1:]])
                gram = weight @ np.einsum("ni,nj->nij", design, design).reshape(len(other), -1)
                moment = rating @ design - weight @ (design * other[:, :1])
                self.tables[side] = np.linalg.solve(gram.reshape(-1, size, size) + ridge, moment[..., None])[..., 0]

    def _codes(self, rows: Rows) -> tuple[Array, Array]:
        def code(cells: Array, values: Array) -> Array:
            place = np.searchsorted(values, cells).clip(max=len(values) - 1)
            return np.where(values[place] == cells, place, len(values))

        return code(rows.x[:, self.columns[0]], self.values[0]), code(rows.x[:, self.columns[1]], self.values[1])

    def scores(self, rows: Rows) -> Scores:
        left, right = (table[code] for table, code in zip(self.tables, self._codes(rows), strict=True))
        rating = left[:, 0] + right[:, 0] + (left[:, 1:] * right[:, 1:]).sum(axis=1)
        scores: Scores = (rating * self.unit + self.mean)[:, None]
        return scores
