"""A small builder of ONNX graphs, in which each operator is one call."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 3}  # 20 has the operators on strings that read dates; onnxruntime runs it from 1.17
IR_VERSION = 9
ROWS = "rows"


class Value(str):
    """The name of a tensor in the graph, as opposed to a constant that is text."""

    __slots__ = ()


class Graph:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._names = (Value(f"ngauto/{number}") for number in count())

    def input(self, name: str, element: int) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, element, [ROWS, 1]))
        return Value(name)

    def output(self, name: str, value: Value, element: int, width: int | None) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element, [ROWS] if width is None else [ROWS, width]))

    def apply(self, operator: str, *operands: Any, domain: str = "", outputs: int = 1, **attributes: Any) -> Value:
        """Add a node, and return its first output. An operand that is no `Value` becomes a constant."""
        inputs = [operand if isinstance(operand, Value) else self._constant(operand) for operand in operands]
        results = [next(self._names) for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))
        return results[0]

    def columns(self, value: Value, start: int, stop: int) -> Value:
        return self.apply("Slice", value, [start], [stop], [1])

    def side_by_side(self, values: Sequence[Value]) -> Value:
        return self.apply("Concat", *values, axis=1)

    def to_model(self, metadata: Mapping[str, str]) -> ModelProto:
        graph = helper.make_graph(self._nodes, "ngauto", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="ngauto")
        helper.set_model_props(model, dict(metadata))
        return model

    def _constant(self, value: Any) -> Value:
        array, name = np.asarray(value), next(self._names)
        self._constants.append(
            numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)
        )
        return name
