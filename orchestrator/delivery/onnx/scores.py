"""From features to scores in ONNX, and from scores to the outputs. onnxmltools converts the trees."""

import re
from collections.abc import Sequence

import numpy as np
from lightgbm import Booster
from onnx import TensorProto, helper
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType

from ngauto.delivery.manifest import Manifest
from ngauto.delivery.model import Model
from ngauto.delivery.onnx.graph import ML, Graph, Value
from ngauto.delivery.student import Student
from ngauto.models.trees import rounded_down
from ngauto.utils.arrays import Array

PREDICTION, PROBABILITIES = "prediction", "probabilities"


def converts(model: Model) -> bool:
    """Whether the model is a student, or all its members are plain boosted trees."""
    return model.attachments.student is not None or all(fit.trees() for fits in model.fitted for fit in fits)


def add_scores(graph: Graph, features: Value, model: Model) -> Value:
    """`Model.scores`, for a model that `converts`."""
    student, (lowest, highest) = model.attachments.student, model.manifest.bounds
    scores = _blend(graph, features, model) if student is None else _student(graph, features, student)
    scores = scores if lowest is None else graph.apply("Max", scores, float(lowest))
    return scores if highest is None else graph.apply("Min", scores, float(highest))


def add_outputs(graph: Graph, scores: Value, manifest: Manifest) -> None:
    if not manifest.target.classes:
        graph.output(PREDICTION, scores, TensorProto.DOUBLE, 1)
        return
    labels = manifest.target.labels()
    if manifest.target.task == "binary":
        is_positive = graph.apply("Reshape", graph.apply("Greater", scores, float(manifest.threshold)), [-1])
        chosen = graph.apply("Cast", is_positive, to=TensorProto.INT64)
        scores = graph.apply("MatMul", scores, [[0.0, 1.0]])
    else:
        chosen = graph.apply("ArgMax", scores, axis=1, keepdims=0)
    graph.output(PREDICTION, graph.apply("Gather", labels, chosen), helper.np_dtype_to_tensor_dtype(labels.dtype), None)
    sorting = np.argsort(labels, kind="stable")
    chances = graph.apply("Gather", graph.apply("Softmax", scores, axis=1), sorting, axis=1)
    graph.output(PROBABILITIES, chances, TensorProto.DOUBLE, len(labels))


def _blend(graph: Graph, features: Value, model: Model) -> Value:
    terms = []
    for part, fits in zip(model.manifest.parts, model.fitted, strict=True):
        scale, shift = part.calibration or (1.0, 0.0)
        for fit in fits:
            trees = fit.trees()
            assert trees is not None
            raw = _trees(graph, features, trees.booster)
            own = _affine(graph, graph.apply("Exp", raw) if trees.exponential else raw, trees.scale, trees.shift)
            terms.append(_affine(graph, own, scale * part.weight / len(fits), shift * part.weight / len(fits)))
    return _sum(graph, terms)


def _student(graph: Graph, features: Value, student: Student) -> Value:
    linear, doubles = student.linear, graph.apply("Cast", features, to=TensorProto.DOUBLE)
    filled = graph.apply("Where", graph.apply("IsNaN", features), linear.fill, doubles)
    within = graph.apply("Min", graph.apply("Max", filled, linear.low), linear.high)
    sloped = graph.apply("MatMul", graph.apply("Sub", within, linear.fill), linear.coefficients)
    total = _sum(
        graph, [sloped, _affine(graph, _trees(graph, features, student.trees.booster), student.unit, linear.intercept)]
    )
    return graph.apply("Exp", total) if student.exponential else total


def _trees(graph: Graph, features: Value, booster: Booster) -> Value:
    """The booster's raw scores. The converter ends on probabilities, so only its node of trees is taken."""
    outputs = booster.num_model_per_iteration()
    prepared = _prepared(booster, f"multiclass num_class:{outputs}" if outputs > 1 else "regression")
    converted = convert_lightgbm(
        prepared, initial_types=[("x", FloatTensorType([None, booster.num_feature()]))], zipmap=False, target_opset=15
    )
    (node,) = (node for node in converted.graph.node if node.op_type.startswith("TreeEnsemble"))
    attributes = {
        attribute.name.replace("class_", "target_"): helper.get_attribute_value(attribute)
        for attribute in node.attribute
        if attribute.name.startswith(("nodes_", "class_", "target_")) and attribute.name != "nodes_hitrates"
    }
    raw = graph.apply("TreeEnsembleRegressor", features, domain=ML, n_targets=outputs, **attributes)
    return graph.apply("Cast", raw, to=TensorProto.DOUBLE)


def _prepared(booster: Booster, objective: str) -> Booster:
    """A copy for the converter: under an objective that it knows, and with thresholds that float32 holds exactly.

    Left to be rounded to the nearest float32, a threshold could rise to meet a value that lay just above it.
    """

    def as_float32(line: re.Match[str]) -> str:
        thresholds = rounded_down(np.array(line[1].split(), dtype=np.float64))
        return "\nthreshold=" + " ".join(map(repr, thresholds.tolist()))

    header, trees = booster.model_to_string().split("feature_names=", 1)
    header = re.sub(r"objective=.*\n", "", header)
    trees = re.sub(r"\nthreshold=(.*)", as_float32, re.sub(r"\ntree_sizes=.*", "", trees))  # the sizes would be stale
    prepared = Booster(model_str=f"{header}objective={objective}\nfeature_names={trees}")
    prepared.params = {}
    return prepared


def _affine(graph: Graph, value: Value, scale: float, shift: float | Array) -> Value:
    return graph.apply("Add", graph.apply("Mul", value, float(scale)), np.asarray(shift, dtype=np.float64))


def _sum(graph: Graph, values: Sequence[Value]) -> Value:
    return graph.apply("Sum", *values)
