"""Support vector machines, with the playbook's rule for the first kernel."""

from typing import Any

from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from ngauto.data.rows import Rows, Sample
from ngauto.features.scaling import Scaler
from ngauto.features.text import Words, beside
from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.base import Family, Fitting, Predictor, Shape
from ngauto.utils.arrays import Scores

MAX_ROWS_FOR_A_KERNEL = 10_000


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
        linear = {"kernel": "linear", "C": 0.5 if shape.words else 0.03, "width": 1.0}
        gaussian, polynomial = ({"kernel": kernel, "C": 2.0, "width": 1.0} for kernel in ("gaussian", "polynomial"))
        many_features = shape.width > shape.rows / 3
        linear_first = many_features or shape.rows > MAX_ROWS_FOR_A_KERNEL
        return (
            [linear]
            if shape.words
            else [linear, gaussian, polynomial]
            if linear_first
            else [gaussian, linear, polynomial]
        )

    def seconds(self, params: Settings, shape: Shape) -> float:
        width = shape.width + 4 * shape.words
        if params["kernel"] == "linear":
            return 0.005 + 6e-8 * shape.rows * width * shape.problem.outputs
        return 0.005 + shape.rows**2 * (1e-8 + 2e-10 * width + 2e-9 * shape.words) * (
            6 if params["kernel"] == "polynomial" else 1
        )

    def memory(self, params: Settings, shape: Shape) -> float:
        return 28.0 * shape.rows * shape.width + 2e8

    def worth_trying(self, shape: Shape) -> bool:
        # Votes among many classes make poor probabilities, and on many rows kernel ridge does the same job sooner.
        return shape.problem.outputs == 1 and (shape.rows < 3000 or shape.words > 0)

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        return Machine(params, train, fitting)


class Machine(Predictor):
    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.scaler, self.words, self.classes = Scaler(train.rows), Words(train.rows), fitting.problem.classes
        x = self._matrix(train.rows)
        self.origin = 0.0 if self.classes else float(train.y.mean())
        self.unit = 1.0 if self.classes else float(train.y.std()) or 1.0
        if params["kernel"] == "linear":
            options = {} if self.classes else {"loss": "squared_epsilon_insensitive"}
            model = (LinearSVC if self.classes else LinearSVR)(C=params["C"], random_state=fitting.seed, **options)
        else:
            spread = len(self.words.kept) or float(x.var(axis=0).sum()) or 1.0
            kernel = {"gaussian": "rbf", "polynomial": "poly"}[params["kernel"]]
            options = {"kernel": kernel, "gamma": 1 / spread / params["width"] ** 2, "coef0": 1.0}  # type: ignore[dict-item]
            model = (SVC if self.classes else SVR)(C=params["C"], max_iter=200 * len(train), **options)
        y = train.y if self.classes else (train.y - self.origin) / self.unit
        self.model = model.fit(x, y, sample_weight=train.uneven_weight)

    def _matrix(self, rows: Rows) -> Any:
        return beside(self.scaler(rows) / 4, self.words(rows)) if self.words.kept else self.scaler(rows)

    def scores(self, rows: Rows) -> Scores:
        raw = (self.model.decision_function if self.classes else self.model.predict)(self._matrix(rows))
        scores: Scores = raw.reshape(len(rows), -1) * self.unit + self.origin
        return scores
