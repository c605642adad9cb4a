"""`model.train`: the user's function `train(X, y, **params)`, which returns a fitted model."""

import inspect
import math
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import sklearn

from ngauto.config import ModelConfig
from ngauto.data.rows import Sample
from ngauto.errors import InputError, did_you_mean
from ngauto.knobs import Settings
from ngauto.models.base import Fitting, Predictor
from ngauto.models.user.family import UserModel
from ngauto.models.user.fitted_estimator import FittedEstimator, Output, is_torch_module, predictions
from ngauto.models.user.inputs import Inputs, ScaledMatrix, Table
from ngauto.models.user.known_knobs import TYPICAL_ARGUMENTS, argument_knobs
from ngauto.utils.arrays import Array

SUPPLIED = ("dev", "report", "sample_weight")  # the arguments that ngauto passes to a function that names them
SEEDS = ("seed", "random_state")
DEV_SHARE = 0.15  # of a training fold so small that the split has set no rows aside
ROWS_TO_READ_OUTPUT = 500  # enough for logits to show that they are no probabilities
SUM_TOLERANCE = 1e-2  # half-precision probabilities add up to 1 no better


class TrainingFunction(UserModel):
    """The function is given `dev`, `report`, `sample_weight` and a seed only if it names them."""

    nonlinear = True  # most are neural networks

    def __init__(self, function: Callable[..., Any], model: ModelConfig) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        parameters = _parameters_after_x_and_y(function, name)
        named = {it.name: it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)}
        self.supplied = {name for name in SUPPLIED if name in named}
        own = {name: it.default for name, it in named.items() if it.default is not it.empty and name not in SUPPLIED}
        own |= model.params
        self.seeds = [name for name in SEEDS if name in named and own.get(name) is None]
        knobs = argument_knobs(own) if model.knobs is None else model.knobs

        takes_any = any(it.kind == it.VAR_KEYWORD for it in parameters)
        for key, given in (("model.params", model.params), ("model.knobs", knobs)):
            for argument in given:
                if argument in SUPPLIED:
                    raise InputError(f"{key}: ngauto passes {argument!r} to {name} by itself. Remove it.")
                if argument not in named and not takes_any:
                    raise InputError(f"{key}: {name} has no parameter {argument!r}. {did_you_mean(argument, named)}")
        for argument in named.keys() - {*own, *knobs, *SUPPLIED, *SEEDS}:
            raise InputError(f"model.params: {name} needs {argument!r}. Give it there, or under model.knobs.")

        # A knob with no value of the user's starts in the middle of its range.
        middles = {argument: knob.at(0.5) for argument, knob in knobs.items() if argument not in own}
        super().__init__(name, own, knobs, middles)
        self.function, self.fixed = function, middles | model.params
        self.typical_values = TYPICAL_ARGUMENTS
        self.title = f"{name}()"
        self.takes_weights = "sample_weight" in self.supplied
        self.reads_table = model.preprocess is False
        if "dev" in self.supplied:
            self.current["stop"] = True  # so that every fold, and the last fit, sets early-stopping rows aside

    def fit(self, params: Settings, train: Sample, fitting: Fitting) -> Predictor:
        options = dict.fromkeys(self.seeds, fitting.seed) | self.fixed | self.changes(params)
        dev = fitting.stop
        if "dev" in self.supplied and dev is None:
            train, dev = _set_aside(train)
        # With the matrix comes a target that PyTorch takes as it is: float32 values, or classes numbered from 0.
        inputs: Inputs = Table() if self.reads_table else ScaledMatrix(train.rows, dtype="float32")
        labels = np.array(fitting.problem.labels)
        labels = labels if self.reads_table else labels.argsort().argsort()

        def as_given(sample: Sample) -> tuple[Any, Array]:
            y = labels[sample.y] if len(labels) else sample.y.astype(np.float64 if self.reads_table else np.float32)
            return inputs(sample.rows), y

        if "dev" in self.supplied and dev is not None:
            options["dev"] = as_given(dev)
        if "report" in self.supplied:
            options["report"] = _reporter(fitting.on_epoch)
        if self.takes_weights:
            options["sample_weight"] = train.weight.astype(np.float32)
        with sklearn.config_context(**self.sklearn_config):
            model = self.function(*as_given(train), **options)
            if not (hasattr(model, "predict") or callable(model)):
                raise TypeError(f"{self.title} returned a {type(model).__name__}, which has no predict method")
            if is_torch_module(model):
                model.eval()
            output: Output = "labels"
            if len(labels) and not hasattr(model, "predict_proba"):
                output = _output_of(predictions(model, inputs(train.at_most(ROWS_TO_READ_OUTPUT).rows)), model)
            return FittedEstimator(model, inputs, labels, output)


def _parameters_after_x_and_y(function: Any, name: str) -> list[inspect.Parameter]:
    if not callable(function) or hasattr(function, "fit"):
        raise InputError(f"model.train: {name} is no training function. For an estimator, use model.estimator.")
    parameters = list(inspect.signature(function).parameters.values())
    if len([it for it in parameters[:2] if it.kind <= it.POSITIONAL_OR_KEYWORD and it.name not in SUPPLIED]) < 2:
        raise InputError(f"model.train: {name} must take X and y as its first two arguments.")
    return parameters[2:]


def _set_aside(train: Sample) -> tuple[Sample, Sample]:
    """Training rows, and early-stopping rows that share no group with them. The fold is in random order."""
    last = np.isin(train.unit, train.unit[-math.ceil(DEV_SHARE * len(train)) :])
    if last.all():
        last = train.unit == train.unit[-1]
    # Each class keeps its first row in training, since the function may size its output by the classes that it sees.
    if train.y.dtype.kind != "f" or last.all():
        last[np.unique(train.y, return_index=True)[1][: len(train) - 1]] = False
    return train.take(np.flatnonzero(~last)), train.take(np.flatnonzero(last))


def _reporter(on_epoch: Callable[[int, float | None, float | None], None] | None) -> Callable[..., None]:
    epochs = count()

    def report(*misplaced: Any, train_loss: Any = None, dev_loss: Any = None, **unknown: Any) -> None:
        """The names are required, since an epoch's number taken for a loss would prune the wrong trials."""
        if misplaced or unknown:
            raise TypeError("call report(train_loss=..., dev_loss=...) once after each epoch; either may be left out")
        if on_epoch is not None:
            on_epoch(next(epochs), *(None if loss is None else float(loss) for loss in (train_loss, dev_loss)))

    return report


def _output_of(values: Array, model: Any) -> Output:
    """What a classifier's predictions are, judged by those for its training rows."""
    values = values.reshape(len(values), -1)
    if values.dtype.kind != "f":
        return "labels"
    in_unit_range = bool(((values >= 0) & (values <= 1)).all())
    if values.shape[1] > 1:
        adds_up = np.allclose(values.sum(axis=1), 1, atol=SUM_TOLERANCE)
        return "probabilities" if in_unit_range and adds_up else "logits"
    if (values == values.round()).all() and not is_torch_module(model):
        return "labels"
    return "probabilities" if in_unit_range else "logits"
