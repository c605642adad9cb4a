"""The file's inputs, one for each raw column, and the nodes that turn them into the features of `Rows.x`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto

from ngauto.data.derived import REAL_DAYS
from ngauto.data.rows import LARGEST
from ngauto.delivery.decoding import in_users_units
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
        self.left_out = {
            name: layout.patterns[name].description if name in layout.patterns else column.kind
            for name, column in self.columns.items()
            if name not in carried
        }
        self.renamed = {name: f"{name} (input)" for name in self.names if name in (PREDICTION, PROBABILITIES)}

    def add_features(self, graph: Graph) -> Value:
        """Add the inputs, in the order of the user's table, and return the float32 matrix that models read."""
        layout, features = self.layout, dict[str, list[Value]]()
        for name in self.names:
            element = TensorProto.STRING if self._is_text(name) else TensorProto.DOUBLE
            cells = graph.input(self.renamed.get(name, name), element)
            if name in layout.numbers:
                features[name] = [self._number(graph, name, cells)]
            elif name in layout.categories:
                features[name] = self._category(graph, name, cells)
            else:
                features[name] = self._date(graph, name, cells)
        empty = graph.apply("Mul", features[self.names[0]][0], np.nan)
        in_order = [features[name].pop(0) if features.get(name) else empty for name in layout.sources]
        return graph.apply("Cast", graph.side_by_side(in_order), to=TensorProto.FLOAT)

    def _is_text(self, name: str) -> bool:
        return name not in self.layout.numbers or self.columns[name].spelt is not None

    def _number(self, graph: Graph, name: str, cells: Value) -> Value:
        layout = self.layout
        if words := self.columns[name].spelt:
            spellings = [{word, word.lower(), word.upper(), word.title(), str(bit)} for bit, word in enumerate(words)]
            return _looked_up(
                graph, cells, {text: bit for bit, texts in enumerate(spellings) for text in sorted(texts)}
            )
        value = graph.apply("Sub", cells, layout.origins[name]) if name in layout.origins else cells
        value = graph.apply("Div", value, layout.scales[name]) if name in layout.scales else value
        if name in layout.logged:  # onnxruntime has no Asinh for doubles
            size = graph.apply("Abs", value)
            root = graph.apply("Sqrt", graph.apply("Add", graph.apply("Mul", size, size), 1.0))
            logged = graph.apply(
                "Log", graph.apply("Add", size, graph.apply("Min", root, graph.apply("Add", size, 1.0)))
            )
            value = graph.apply("Mul", graph.apply("Sign", value), logged)
        place = layout.numbers.index(name)
        lowest, highest = (layout.lowest[place], layout.highest[place]) if layout.lowest else (-LARGEST, LARGEST)
        value = graph.apply("Where", graph.apply("GreaterOrEqual", value, LARGEST), highest, value)
        return graph.apply("Where", graph.apply("LessOrEqual", value, -LARGEST), lowest, value)

    def _category(self, graph: Graph, name: str, cells: Value) -> list[Value]:
        """The code, and where the categories follow a pattern such as "103 bhp", each one's parts."""
        spellings, features = self._spellings(name), []
        if pattern := self.layout.patterns.get(name):
            parts = pattern.encode(np.array(self.layout.categories[name], dtype=object)).T
            features = [
                _looked_up(graph, cells, {text: part[code] for text, code in spellings.items()}) for part in parts
            ]
        return [_looked_up(graph, cells, spellings), *features]

    def _date(self, graph: Graph, name: str, cells: Value) -> list[Value]:
        layout, parts = self.layout, date_parts(graph, cells)
        days = parts.pop("days")
        if limits := layout.date_limits.get(name):  # a placeholder such as 9999-12-31 counts as the nearer limit
            early = graph.apply("LessOrEqual", days, float(REAL_DAYS[0]))
            late = graph.apply("GreaterOrEqual", days, float(REAL_DAYS[1]))
            days = graph.apply("Where", early, limits[0], graph.apply("Where", late, limits[1], days))
            is_placeholder = graph.apply("Or", early, late)
            parts = {part: graph.apply("Where", is_placeholder, np.nan, value) for part, value in parts.items()}
        parts["days"] = graph.apply("Sub", days, layout.origins[name])
        return [parts[part] for part in layout.dates[name]]

    def _spellings(self, name: str) -> dict[str, int]:
        """Each way to write a category, with its code."""
        codes = self.layout.codes(name)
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
            values = in_users_units(layout, name, x[:, sources.index(name)])
            if words := layout.categories.get(name) or self.columns[name].spelt:
                table[name] = np.array([*words, None], dtype=object)[np.nan_to_num(values, nan=-1).astype(np.int64)]
            elif name in layout.dates:  # to the minute, since float32 blurs the seconds
                table[name] = np.round(values * MINUTES_PER_DAY).astype("datetime64[m]").astype("datetime64[s]")
            else:
                table[name] = values
        return pd.DataFrame(table)

    def feed(self, table: pd.DataFrame) -> dict[str, Array]:
        """A table as onnxruntime takes it."""

        def column(name: str) -> Array:
            cells = table[name]
            if self._is_text(name):
                cells = cells.astype(str).astype(object).where(cells.notna(), "")
            return np.asarray(cells)[:, None]

        return {self.renamed.get(name, name): column(name) for name in self.names}


def _looked_up(graph: Graph, cells: Value, values: Mapping[str, float]) -> Value:
    """NaN for a text that is not among the keys."""
    table: dict[str, Any] = {"keys_strings": list(values), "values_floats": [float(value) for value in values.values()]}
    found = graph.apply("LabelEncoder", cells, domain=ML, default_float=np.nan, **table)
    return graph.apply("Cast", found, to=TensorProto.DOUBLE)
