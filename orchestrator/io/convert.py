"""Turns a source's cells into the types of known columns."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.categories import parse_categories
from ngauto.io.cells import is_text, listed, to_pandas, without
from ngauto.io.dates import parse_dates, shown_order
from ngauto.io.limits import MAX_CELL_BYTES
from ngauto.io.parse_numbers import Parsed, parse_numbers
from ngauto.io.schema import Column
from ngauto.io.source import Source

Piece = Any  # one batch of one column: a NumPy array of numbers or dates, or an Arrow array of text


class Converter:
    def __init__(self, source: Source, day_first: bool | None) -> None:
        self.source = source
        self.day_first = day_first
        self.orders: dict[str, bool] = {}  # the first order used for a column holds for the whole source

    def convert(self, column: Column, cells: pa.Array) -> Piece:
        where = self.source.where(column.name)
        if column.kind == "number":
            return self._checked(column, parse_numbers(cells, self.source.decimal, where, boolean=column.boolean))
        if column.kind == "date":
            return self._checked(column, parse_dates(cells, self._order(column, cells), where))
        if is_text(cells) and cells.nbytes > MAX_CELL_BYTES < (pc.max(pc.binary_length(cells)).as_py() or 0):
            raise InputError(f"{where} has a cell above the limit of {MAX_CELL_BYTES:,} bytes. Is a quote left open?")
        return parse_categories(cells, column, where)

    def _order(self, column: Column, cells: pa.Array) -> bool | None:
        if column.name not in self.orders:
            for order in (shown_order(cells), column.day_first, self.day_first):
                if order is not None:
                    self.orders[column.name] = order
                    break
        return self.orders.get(column.name)

    def _checked(self, column: Column, parsed: Parsed) -> np.ndarray:
        if len(parsed.strays) and len(strays := without(parsed.strays, frozenset(column.gaps)).drop_null()):
            found = f"{self.source.where(column.name)} holds {listed(pc.unique(strays)[:3].to_pylist())}"
            if not column.lenient:
                raise InputError(
                    f"{found}, but in training it held {column.kind}s. Mend such cells, or train with "
                    f'data.types = {{ "{column.name}" = "{column.kind}" }} to read them as missing.'
                )
            self.source.notes.append(f"{found}, read as missing.")
        return parsed.values


def assemble(columns: Sequence[Column], pieces: Mapping[str, list[Piece]], rows: int) -> pd.DataFrame:
    """The frame, with neighbouring numbers in one block. Empties `pieces` as it goes, to keep the peak low."""
    parts = []
    for is_number, run in groupby(columns, lambda column: column.kind == "number"):
        names = [column.name for column in run]
        if is_number:
            block = np.empty((len(names), rows))
            for values, name in zip(block, names, strict=True):
                np.concatenate(pieces[name], out=values)
                pieces[name].clear()
            parts.append(pd.DataFrame(block.T, columns=names, copy=False))
        else:
            parts.append(pd.DataFrame({name: _joined(pieces[name]) for name in names}, copy=False))
    if not parts:
        return pd.DataFrame(index=pd.RangeIndex(rows))
    return pd.concat(parts, axis=1) if len(parts) > 1 else parts[0]


def _joined(pieces: list[Piece]) -> Any:
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else to_pandas(pa.chunked_array(pieces))
