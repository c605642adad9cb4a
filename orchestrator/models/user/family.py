"""What the user's estimator and the user's training function have in common."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import sklearn

from ngauto.features.polynomial import polynomial_terms
from ngauto.knobs import Knob, Settings
from ngauto.models.base import Family, Shape

DEVICE_PARAMETERS = ("device", "device_type", "task_type", "accelerator")
SECONDS_PER_CELL = 1e-6  # any scale would do: the first measured fits replace it
BYTES_PER_CELL = 16  # a float64 matrix, and one copy of it
# An unknown model has some cost per row however narrow the table is, and few have a cost in step with a wide one.
COLUMNS_OF_OVERHEAD, MAX_COSTLY_COLUMNS = 10, 100


class UserModel(Family):
    """A model that the user brought. Remedies start from its own hyperparameters."""

    name = "estimator"
    wraps_user_model = True
    length_growth = 0.5  # a booster's best number of rounds grows about as the square root of the rows

    title: str  # what the user calls it, such as "XGBClassifier"
    takes_weights: bool
    kind: str | None = None  # "classifier" or "regressor", where it says
    by_position: bool = False  # it picks columns by their places, so none may be dropped or moved

    def __init__(self, type_name: str, own: Settings, knobs: Mapping[str, Knob], defaults: Settings) -> None:
        """`own` has the hyperparameters as the user set them, and `defaults` what the library uses for a None there."""
        self.table = dict(knobs)
        values = {name: defaults.get(name) if own.get(name) is None else own[name] for name in knobs}
        self.current: Settings = json.loads(json.dumps(values, default=repr), parse_constant=str)
        self.typical_values: Settings = {}
        self.degrees: Settings = {}  # the degrees of its polynomial features, by hyperparameter
        self.on_gpu = any(_names_a_gpu(name, value) for name, value in own.items())
        self.words = frozenset(_strings(list(own.values())))  # any of them may name a column
        # A nested estimator's own hyperparameters are listed beside it, so its class is enough.
        plain = {name: type(value).__name__ if hasattr(value, "get_params") else value for name, value in own.items()}
        self.signature = (type_name, plain)  # a run resumes only while this stays the same
        self.sklearn_config = sklearn.get_config()  # workers do not inherit it

    def changes(self, params: Settings) -> Settings:
        """The hyperparameters that differ from the user's own."""
        return {name: value for name, value in params.items() if name != "stop" and value != self.current.get(name)}

    def knobs(self, shape: Shape) -> dict[str, Knob]:
        return self.table

    def hyperparameters(self, shape: Shape) -> set[str]:
        return {*self.signature[1], *self.current}

    def starts(self, shape: Shape, seconds: float) -> list[Settings]:
        return [self.current]

    def typical(self, shape: Shape, seconds: float) -> Settings:
        return self.typical_values

    def seconds(self, params: Settings, shape: Shape) -> float:
        """Only the proportions are known: time grows with the rows, and with each count of rounds or epochs."""
        counts = [
            (params.get(name), self.current[name])
            for name, knob in self.table.items()
            if knob.role == "length" and not knob.inverse
        ]
        longer = math.prod(
            new / own for new, own in counts if isinstance(new, int) and isinstance(own, int) and own > 0
        )
        columns = COLUMNS_OF_OVERHEAD + min(shape.width, MAX_COSTLY_COLUMNS)
        return float(SECONDS_PER_CELL * shape.rows * columns * (longer if longer > 0 else 1))

    def memory(self, params: Settings, shape: Shape) -> float:
        changed = [params.get(name) for name, own in self.degrees.items() if params.get(name) != own]
        degree = max((value for value in changed if isinstance(value, int)), default=1)
        return BYTES_PER_CELL * shape.rows * (shape.width + polynomial_terms(shape.numeric, degree))

    def unsuitable(self, shape: Shape) -> str | None:
        if shape.problem.monotone:
            return "model.monotone cannot be set on your own model; use the model's own constraints"
        return None


def _names_a_gpu(name: str, value: Any) -> bool:
    return name.rpartition("__")[2] in DEVICE_PARAMETERS and str(value).lower().startswith(("cuda", "gpu", "mps"))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value:
            yield from _strings(item)
