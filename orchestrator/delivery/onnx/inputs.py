"""The file's inputs, one for each raw column, and the nodes that turn them into the features of `Rows.x`."""

from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto

from ngauto.data.layout import LARGEST
from ngauto.delivery.manifest import Manifest
from ngauto.delivery.onnx.dates import date_parts
from ngauto.delivery.onnx.graph import ML, Graph, Value
from ngauto.delivery.onnx.scores import PREDICTION, PROBABILITIES
from ngauto.utils.arrays import Array

MINUTES_PER_DAY = 24 * 60


class Inputs:
    def __init__(self, manifest: Manifest) -> None:
        self.layout = layout = manifest.layout
        self.columns = {column.name: column for column in manifest.columns.columns}
        carried = {*layout.numbers, *layout.categories, *layout.dates}
        self.names = [name for name in self.columns if name in carried]
        self.left_out = {name: str(column.kind) for name, column in self.columns.items() if name not in carried}
        self.renamed = {name: f"{name} (input)" for name in self.names if name in (PREDICTION, PROBABILITIES)}

    def add_features(self, graph: Graph) -> Value:
        """Add the inputs, in the order of the user's table, and return the float32 matrix that models read."""
        layout, features = self.layout, dict[str, list[Value]]()
        for name in self.names:
            is_number = name in layout.numbers
            cells = graph.input(self.renamed.get(name, name), TensorProto.DOUBLE if is_number else TensorProto.STRING)
            if is_number:
                features[name] = [self._number(graph, name, cells)]
            elif name in layout.categories:
                features[name] = [_codes(graph, cells, self._spellings(name))]
            else:
                parts = date_parts(graph, cells)
                parts["days"] = graph.apply("Sub", parts["days"], layout.origins[name])
                features[name] = [parts[part] for part in layout.dates[name]]
        empty = graph.apply("Mul", features[self.names[0]][0], np.nan)
        in_order = [features[name].pop(0) if features.get(name) else empty for name in layout.sources]
        return graph.apply("Cast", graph.side_by_side(in_order), to=TensorProto.FLOAT)

    def _number(self, graph: Graph, name: str, cells: Value) -> Value:
        shifted = graph.apply("Sub", cells, self.layout.origins[name]) if name in self.layout.origins else cells
        return graph.apply("Clip", shifted, -LARGEST, LARGEST)

    def _spellings(self, name: str) -> dict[str, int]:
        """Each way to write a category, with its code."""
        codes = {category: code for code, category in enumerate(self.layout.categories[name])}
        # A DataFrame holds the code 7 as 7.0 if its column has a gap, and 007 as 7.
        whole = {str(int(text)): code for text, code in codes.items() if text.isascii() and text.isdigit()}
        blank = self.columns[name].blank
        blanks = dict.fromkeys(("", "nan"), codes[blank]) if blank in codes else {}
        return {f"{text}.0": code for text, code in whole.items()} | whole | blanks | codes

    def raw_table(self, x: Array) -> pd.DataFrame:
        """The raw columns that these features stand for. Columns that the file leaves out are empty."""
        layout, sources, table = self.layout, self.layout.sources, dict[str, Any]()
        for name in self.columns:
            if name in self.left_out:
                table[name] = pd.Series([None] * len(x), dtype=object)
                continue
            values = x[:, sources.index(name)].astype(np.float64) + layout.origins.get(name, 0.0)
            if name in layout.categories:
                categories = np.array([*layout.categories[name], None], dtype=object)
                table[name] = categories[np.nan_to_num(values, nan=-1).astype(np.int64)]
            elif name in layout.dates:  # to the minute, since float32 blurs the seconds
                table[name] = np.round(values * MINUTES_PER_DAY).astype("datetime64[m]").astype("datetime64[s]")
            else:
                table[name] = values
        return pd.DataFrame(table)

    def feed(self, table: pd.DataFrame) -> dict[str, Array]:
        """A table as onnxruntime takes it."""

        def column(name: str) -> Array:
            cells = table[name]
            if name not in self.layout.numbers:
                cells = cells.astype(str).astype(object).where(cells.notna(), "")
            return np.asarray(cells)[:, None]

        return {self.renamed.get(name, name): column(name) for name in self.names}


def _codes(graph: Graph, cells: Value, spellings: dict[str, int]) -> Value:
    keys, values = list(spellings), [float(code) for code in spellings.values()]
    codes = graph.apply("LabelEncoder", cells, domain=ML, keys_strings=keys, values_floats=values, default_float=np.nan)
    return graph.apply("Cast", codes, to=TensorProto.DOUBLE)
