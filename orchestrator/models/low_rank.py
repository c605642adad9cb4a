"""Matrix factorisation for ratings: an offset and a few factors for each value of two identifier columns."""

import numpy as np
from scipy import sparse

from ngauto.data.rows import Rows, Sample
from ngauto.features.arrays import positions_in
from ngauto.features.storable import Storable
from ngauto.features.target_encoding import repeated_columns
from ngauto.features.target_scaling import TargetScale
from ngauto.knobs import Knob, Settings, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Array, Index, Scores

SWEEPS = 8  # of alternating least squares
# It is tried unasked where each identifier has this many values, and few other columns would go unread.
MIN_VALUES, MAX_COLUMNS = 30, 8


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
        return float(shape.rows * (100 + 8 * (params["rank"] + 1) ** 2))

    def unsuitable(self, shape: Shape) -> str | None:
        if len(shape.repeated) < 2 or shape.problem.outputs > 1:
            return "it needs two identifier columns whose values recur, and a numeric or two-class target"
        return super().unsuitable(shape)

    def worth_trying(self, shape: Shape) -> bool:
        return shape.repeated[1] >= MIN_VALUES and shape.columns <= MAX_COLUMNS and not shape.words

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Factors(params, train, fitting.seed)


class Factors(Predictor, Storable, kind="matrix_factors"):
    columns: Index  # the two identifiers
    values: list[Array]  # the sorted values of each
    tables: list[Array]  # for each, a row per value and a last one for any other: an offset, and then the factors
    target: TargetScale

    def __init__(self, params: Settings, train: Sample, seed: int) -> None:
        self.columns = repeated_columns(train.rows)[:2]
        if len(self.columns) < 2:
            raise ValueError("these rows lack two identifier columns whose values recur")
        self.values = [np.unique(train.rows.x[:, column]) for column in self.columns]
        self.target = TargetScale(float(np.average(train.y, weights=train.weight)), float(train.y.std()) or 1.0)
        y, codes = self.target.scaled(train.y.astype(np.float64)), self._codes(train.rows)
        random = np.random.default_rng(seed)
        self.tables = [random.normal(0, 0.1, (len(values) + 1, params["rank"] + 1)) for values in self.values]
        penalty = np.diag([params["offset_lambda"], *[params["lambda"]] * params["rank"]])
        shape = (len(self.tables[0]), len(self.tables[1]))
        weights = sparse.csr_matrix((train.weight, codes), shape)
        weighted_ratings = sparse.csr_matrix((train.weight * y, codes), shape)
        for _ in range(SWEEPS):
            self.tables[0] = _least_squares(weights, weighted_ratings, self.tables[1], penalty)
            self.tables[1] = _least_squares(weights.T, weighted_ratings.T, self.tables[0], penalty)

    def _codes(self, rows: Rows) -> tuple[Index, ...]:
        pairs = zip(self.columns, self.values, strict=True)
        return tuple(positions_in(values, rows.x[:, column]) for column, values in pairs)

    def scores(self, rows: Rows) -> Scores:
        left, right = (table[code] for table, code in zip(self.tables, self._codes(rows), strict=True))
        rating = left[:, 0] + right[:, 0] + (left[:, 1:] * right[:, 1:]).sum(axis=1)
        return self.target.restored(rating[:, None])


def _least_squares(weights: sparse.spmatrix, weighted_ratings: sparse.spmatrix, other: Array, penalty: Array) -> Array:
    """One identifier's table, by a ridge regression for each of its values, with the other's table held fixed."""
    offsets, size = other[:, :1], other.shape[1]
    design = np.column_stack([np.ones(len(other)), other[:, 1:]])
    gram = weights @ np.einsum("ni,nj->nij", design, design).reshape(len(other), -1)
    moments = weighted_ratings @ design - weights @ (design * offsets)
    table: Array = np.linalg.solve(gram.reshape(-1, size, size) + penalty, moments[..., None])[..., 0]
    return table
