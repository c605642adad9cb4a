"""Support vector machines."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.utils.extmath import row_norms

from ngauto.data.rows import Rows, Sample
from ngauto.features.arrays import chunks
from ngauto.features.sparse_design import SparseDesign
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.models.linear import LinearModel
from ngauto.utils.arrays import Array, Scores

MAX_ROWS_FOR_A_KERNEL = 10_000  # libsvm's time grows with the square of the rows
MAX_ROWS_UNASKED = 3000  # on more, kernel ridge does the same job sooner
MIN_ROWS_PER_COLUMN = 3  # with fewer, a linear model is already flexible enough
MAX_ITERATIONS_PER_ROW = 200  # libsvm can take hours to converge under a large C
KERNEL_CACHE_BYTES = 2e8  # libsvm's default
CHUNK_ROWS = 128


class SVM(Family):
    name = "svm"
    calibrated = False
    helpful_steps = ("features.characters",)

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return {
            "C": span("lambda", 0.001, 1000.0, inverse=True),
            "width": span("capacity", 0.05, 10.0, inverse=True),
            "kernel": one_of("other", "linear", "gaussian", "polynomial"),
        }

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        has_unit_length = shape.words or shape.vectors  # such rows need a far weaker penalty
        linear = {"kernel": "linear", "C": 0.5 if has_unit_length else 0.03, "width": 1.0}
        gaussian, polynomial = ({"kernel": kernel, "C": 2.0, "width": 1.0} for kernel in ("gaussian", "polynomial"))
        if shape.words:
            return [linear]
        if shape.rows < MIN_ROWS_PER_COLUMN * shape.width or shape.rows > MAX_ROWS_FOR_A_KERNEL:
            return [linear, gaussian, polynomial]
        return [gaussian, linear, polynomial]

    def seconds(self, params: Settings, shape: Shape) -> float:
        width = shape.width + 4 * shape.words
        if params["kernel"] == "linear":
            return 0.005 + 6e-8 * shape.rows * width * shape.problem.outputs
        per_pair = 1e-8 + 2e-10 * width + 2e-9 * shape.words
        slow_convergence = 6 if params["kernel"] == "polynomial" else 1
        return 0.005 + shape.rows**2 * per_pair * slow_convergence

    def memory(self, params: Settings, shape: Shape) -> float:
        return 28.0 * shape.rows * shape.width + KERNEL_CACHE_BYTES

    def worth_trying(self, shape: Shape) -> bool:
        """Not for many classes, among which votes make poor probabilities."""
        return shape.problem.outputs == 1 and (shape.rows < MAX_ROWS_UNASKED or shape.words > 0)

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        design, target = SparseDesign(train.rows), TargetScale.of(train.y, fitting.problem.objective)
        x, y, has_classes = design(train.rows), target.scaled(train.y), bool(fitting.problem.classes)
        if params["kernel"] == "linear":
            linear = LinearSVC() if has_classes else LinearSVR(loss="squared_epsilon_insensitive")
            linear.set_params(C=params["C"], random_state=fitting.seed)
            return LinearModel.of(linear.fit(x, y, sample_weight=train.uneven_weight), design, target)
        gamma = 1 / (_total_variance(x) or 1.0) / params["width"] ** 2
        machine = (SVC if has_classes else SVR)(
            C=params["C"],
            kernel={"gaussian": "rbf", "polynomial": "poly"}[params["kernel"]],
            gamma=gamma,
            coef0=1.0,
            max_iter=MAX_ITERATIONS_PER_ROW * len(train),
        ).fit(x, y, sample_weight=train.uneven_weight)
        return KernelMachine.of(machine, machine.n_support_, design, target)


def _total_variance(x: Any) -> float:
    mean = np.asarray(x.mean(axis=0, dtype=np.float64)).ravel()
    return max(float(row_norms(x, squared=True).mean(dtype=np.float64) - mean @ mean), 0.0)


@dataclass
class KernelMachine(Predictor, Storable, kind="support_vectors"):
    """With more than two classes, there is one machine for each pair of them."""

    design: SparseDesign
    kernel: str  # "rbf", or "poly" for (gamma x·y + 1)³
    gamma: float
    vectors: Any  # the support vectors, dense or sparse, sorted by class
    vectors_per_class: Array
    dual_coefficients: Array  # in libsvm's layout
    intercepts: Array  # of each machine
    target: TargetScale

    @classmethod
    def of(cls, machine: Any, vectors_per_class: Array, design: SparseDesign, target: TargetScale) -> KernelMachine:
        """From a fitted SVC or SVR. The vectors are rows of a float32 matrix, so that type loses nothing."""
        vectors, dual = machine.support_vectors_.astype(np.float32), machine.dual_coef_
        vectors = sparse.csr_matrix(vectors) if sparse.issparse(vectors) else vectors
        dual = dual.toarray() if sparse.issparse(dual) else dual
        return cls(design, machine.kernel, machine.gamma, vectors, vectors_per_class, dual, machine.intercept_, target)

    def scores(self, rows: Rows) -> Scores:
        x = self.design(rows).astype(np.float64)  # a large C leaves sums that float32 would cancel to noise
        margins = np.vstack([self._similarities(x[chunk]) @ self._weights for chunk in chunks(len(rows), CHUNK_ROWS)])
        margins += self.intercepts
        return self._votes(margins) if margins.shape[1] > 1 else self.target.restored(margins)

    def _similarities(self, x: Any) -> Array:
        transposed, squared_lengths = self._vectors
        products: Array = (x @ transposed).toarray() if sparse.issparse(x) else x @ transposed
        if self.kernel == "poly":
            base = self.gamma * products + 1
            cubed: Array = base * base * base
            return cubed
        squared = row_norms(x, squared=True)[:, None] + squared_lengths - 2 * products
        similarities: Array = np.exp(-self.gamma * squared)
        return similarities

    @cached_property
    def _vectors(self) -> tuple[Any, Array]:
        vectors = self.vectors.astype(np.float64)
        return vectors.T.tocsr() if sparse.issparse(vectors) else vectors.T, row_norms(vectors, squared=True)

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.vectors_per_class)), 2))

    @cached_property
    def _weights(self) -> Array:
        """The dual coefficients as (support vectors, machines)."""
        if len(self.intercepts) == 1:
            return self.dual_coefficients.T
        vector_class = np.repeat(np.arange(len(self.vectors_per_class)), self.vectors_per_class)
        dual = self.dual_coefficients
        columns = [np.select([vector_class == a, vector_class == b], [dual[b - 1], dual[a]]) for a, b in self._pairs]
        return np.column_stack(columns)

    def _votes(self, margins: Array) -> Scores:
        """Each class's wins, with ties broken by its summed margins, as in scikit-learn's decision function."""
        first, second = np.eye(len(self.vectors_per_class))[np.transpose(self._pairs)]
        wins = (margins >= 0) @ first + (margins < 0) @ second
        summed = margins @ (first - second)
        votes: Scores = wins + summed / (3 * (np.abs(summed) + 1))
        return votes
