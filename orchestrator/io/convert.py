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
from ngauto.io.cells import MISSING, as_text, is_text, listed, to_pandas, without
from ngauto.io.dates import Order, parse_dates, shown_order, zoned_and_plain
from ngauto.io.limits import MAX_CELL_BYTES
from ngauto.io.parse_numbers import Parsed, parse_numbers
from ngauto.io.schema import Column, Reading
from ngauto.io.source import Source
from ngauto.io.vectors import parse_vectors

Piece = Any  # one batch of one column: an Arrow array of text, or a NumPy array of anything else


def order_of(keys: Column | Reading) -> Order | None:
    """The order of dates that `year_first` and `day_first` give."""
    if keys.year_first:
        return "ymd"
    return None if keys.day_first is None else "dmy" if keys.day_first else "mdy"


class Converter:
    def __init__(self, source: Source, reading: Reading) -> None:
        self.source = source
        self.reading = reading
        self.orders: dict[str, Order] = {}  # the first order used for a column holds for the whole source

    def convert(self, column: Column, cells: pa.Array) -> Piece:
        where = self.source.where(column.name)
        if column.kind == "number":
            return self._checked(column, parse_numbers(cells, self.source.decimal, where, boolean=column.boolean))
        if column.kind == "date":
            _check_zone(column, cells, where)
            return self._checked(column, parse_dates(cells, self._order(column, cells), where))
        if column.kind == "vector":
            return parse_vectors(cells, where)
        if column.kind == "image":
            from ngauto.io import images

            paths = images.locate(without(as_text(cells), MISSING).to_pylist(), self.source.folder)
            return pa.array(paths, pa.string())
        if is_text(cells) and cells.nbytes > MAX_CELL_BYTES < (pc.max(pc.binary_length(cells)).as_py() or 0):
            raise InputError(f"{where} has a cell above the limit of {MAX_CELL_BYTES:,} bytes. Is a quote left open?")
        return parse_categories(cells, column, where)

    def _order(self, column: Column, cells: pa.Array) -> Order | None:
        """The order that the cells show, or else the training table's, or else the config's."""
        if column.name not in self.orders:
            usual = order_of(column) or order_of(self.reading)
            year_first = self.reading.year_first if usual is None else usual == "ymd"
            if order := shown_order(cells, year_first) or usual:
                self.orders[column.name] = order
        return self.orders.get(column.name)

    def _checked(self, column: Column, parsed: Parsed) -> np.ndarray:
        if len(parsed.unreadable) and len(cells := without(parsed.unreadable, frozenset(column.gaps)).drop_null()):
            found = f"{self.source.where(column.name)} holds {listed(pc.unique(cells)[:3].to_pylist())}"
            if not column.lenient:
                raise InputError(
                    f"{found}, but in training it held {column.kind}s. Correct such cells, or train with "
                    f'data.types = {{ "{column.name}" = "{column.kind}" }} to read them as missing.'
                )
            self.source.notes.append(f"{found}, read as missing.")
        return parsed.values


def _check_zone(column: Column, cells: pa.Array, where: str) -> None:
    """Zoned times become UTC and plain ones stay as they are, so one hour of the day would get two values."""
    zoned, plain = zoned_and_plain(cells)
    if column.zoned and plain:
        raise InputError(
            f"{where} holds times with no time zone, such as {plain!r}, and the training table has times with one. "
            "Give every time its zone, such as +09:00 or Z, or none."
        )
    if column.zoned is False and zoned:
        raise InputError(
            f"{where} holds times with a time zone, such as {zoned!r}, but in training they had none. "
            "Write them as local times without the zone, as in training."
        )


def assemble(columns: Sequence[Column], pieces: Mapping[str, list[Piece]], rows: int) -> pd.DataFrame:
    """The frame, with neighbouring numbers in one block. Empties `pieces` as it goes, to keep peak memory low."""
    parts = []
    for is_number, neighbours in groupby(columns, lambda column: column.kind == "number"):
        names = [column.name for column in neighbours]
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
