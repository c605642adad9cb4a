"""The user's model once fitted, and how its outputs are read as scores."""

from typing import Any, Literal, Self

import numpy as np
import sklearn

from ngauto.data.rows import Rows
from ngauto.features.storable import Storable
from ngauto.knobs import Settings
from ngauto.metrics.scores import from_probabilities
from ngauto.models.base import Predictor
from ngauto.models.user.inputs import Inputs, ScaledMatrix, Table
from ngauto.models.user.parts import final_step, lineage
from ngauto.utils.arrays import Array, Scores

Output = Literal["labels", "probabilities", "logits"]
WRONG_LABEL_PROBABILITY = 0.001  # for a model that gives only labels, so that its log loss is finite
# The part of scikit-learn's configuration that changes what a fitted model computes.
CONFIG_FOR_PREDICTION = ("transform_output", "enable_metadata_routing", "assume_finite")


class FittedEstimator(Predictor, Storable, kind="user_estimator"):
    """The user's fitted estimator, or what their training function returned."""

    estimator: Any
    inputs: Inputs
    labels: list[Any]  # what it was given for each class; empty for regression
    output: Output  # what its `predict` gives for classes
    sklearn_config: Settings
    length: int | None

    def __init__(
        self, estimator: Any, inputs: Inputs, labels: Array, output: Output = "labels", length: int | None = None
    ) -> None:
        self.estimator, self.inputs, self.labels = estimator, inputs, labels.tolist()
        self.output, self.length = output, length
        self.sklearn_config = {name: sklearn.get_config()[name] for name in CONFIG_FOR_PREDICTION}

    @classmethod
    def from_format_1(cls, old: Settings) -> Self:
        inputs: Inputs = Table()
        if old["encoders"] is not None:
            scaler, words = old["encoders"]
            inputs = ScaledMatrix.from_fields(scaler=scaler, words=words, floor=old["floor"], dtype="float64")
        fitted = cls(old["estimator"], inputs, np.asarray(old["labels"]), length=old.get("length"))
        fitted.sklearn_config = {"transform_output": "default"}  # its workers had no other
        return fitted

    def scores(self, rows: Rows) -> Scores:
        with sklearn.config_context(**self.sklearn_config):
            return self.scores_of(self.estimator, self.inputs(rows))

    def scores_of(self, model: Any, x: Any) -> Scores:
        """The scores that this model, or a copy of it, gives for `x`."""
        if not self.labels:
            return predictions(model, x).astype(np.float64).reshape(len(x), 1)
        output, values = self._class_output(model, x)
        if output == "labels":
            return from_probabilities(values.reshape(-1, 1) == np.array(self.labels), floor=WRONG_LABEL_PROBABILITY)
        values = values.astype(np.float64).reshape(len(x), -1)
        if values.shape[1] == 1:  # for the second of two classes
            values = np.hstack([1 - values if output == "probabilities" else 0 * values, values])
        if values.shape[1] != len(self.labels):
            raise ValueError(f"the model gives {values.shape[1]} {output} for a row, not {len(self.labels)}")
        theirs = list(getattr(model, "classes_", sorted(self.labels)))
        values = values[:, [theirs.index(label) for label in self.labels]]
        if output == "probabilities":
            return from_probabilities(values)
        return values[:, 1:] - values[:, :1] if len(self.labels) == 2 else values

    def _class_output(self, model: Any, x: Any) -> tuple[Output, Array]:
        if hasattr(model, "predict_proba"):
            return "probabilities", _as_array(model.predict_proba(x))
        by_pairs = len(self.labels) > 2 and getattr(final_step(model), "decision_function_shape", None) == "ovo"
        if hasattr(model, "decision_function") and not by_pairs:
            return "logits", _as_array(model.decision_function(x))
        return self.output, predictions(model, x)


def is_torch_module(model: Any) -> bool:
    return "Module" in lineage(model) and hasattr(model, "forward")


def predictions(model: Any, x: Any) -> Array:
    """What the model's `predict` gives. A PyTorch module or a function that has none is called."""
    if hasattr(model, "predict"):
        return _as_array(model.predict(x))
    if not is_torch_module(model):
        return _as_array(model(x))
    import torch

    weights = next(model.parameters())
    with torch.no_grad():
        return _as_array(model(torch.tensor(np.asarray(x), dtype=weights.dtype, device=weights.device)))


def _as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
