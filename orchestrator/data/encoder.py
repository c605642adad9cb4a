"""Turns new rows into `Rows` for a fitted model: from a file, a folder, a DataFrame, a dict or a list of dicts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows, stack_rows
from ngauto.data.user_table import given_columns
from ngauto.errors import InputError
from ngauto.io.categories import spell_category
from ngauto.io.cells import MISSING, written
from ngauto.io.limits import MAX_CELL_BYTES
from ngauto.io.parse_numbers import TRUTH_VALUES
from ngauto.io.schema import Column, Schema
from ngauto.io.tables import Table, read_like, stream_tables
from ngauto.utils.arrays import Array

FEW_ROWS = 50  # up to here, visiting each cell in Python is quicker than setting up Arrow and pandas
ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:\d\d)?)?")
NUMBER_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_})


class _NotPlain(Exception):
    """A cell needs the full reader, which also words any error."""


@dataclass(frozen=True)
class Encoded:
    rows: Rows
    unseen: dict[str, Counter[str]]  # by column, the values that training never met. They count as missing
    _kept: pd.DataFrame | None = None

    @property
    def kept(self) -> pd.DataFrame:
        """The columns that were asked for, as written."""
        return pd.DataFrame(index=pd.RangeIndex(len(self.rows))) if self._kept is None else self._kept


class RowEncoder:
    """Build one for a model and keep it: it prepares the look-ups that make a single row quick."""

    def __init__(self, schema: Schema, layout: Layout) -> None:
        self.schema, self.layout = schema, layout
        self._columns = {column.name: column for column in schema.columns}
        self._own = [name for name, dtype in layout.dtypes.items() if dtype.own]
        self._levels, self._encode_numbers = layout.levels, layout.number_encoder()
        self._codes = {name: layout.codes(name) for name in layout.categories}
        self._derived_from = [self._columns[name] for name in layout.derived_from]
        self._has_fast_path = not (layout.as_read or layout.images or layout.vectors)

    def encode(self, source: Any) -> Rows:
        return stack_rows([batch.rows for batch in self.batches(source)])

    def batches(self, source: Any, keep: Sequence[str] = ()) -> Iterator[Encoded]:
        """The rows in order, in one batch or more. A file is read in constant memory."""
        source = [source] if isinstance(source, Mapping) else source
        if self._has_fast_path and not keep and (encoded := self._few_plain_rows(source)):
            yield encoded
            return
        if isinstance(source, list | tuple):
            source = self._as_frame(source)
        kept = list(dict.fromkeys([*keep, *self._own]))
        for table in stream_tables(source, self.schema, kept, self._codes.values()):
            rows = self.layout.rows(table.frame, given_columns(table))
            yield Encoded(rows, self._unseen(table.frame, rows), table.kept[list(keep)] if keep else None)

    def read(self, source: Any, base: Path, key: str, keep: Sequence[str] = ()) -> tuple[Table, Rows]:
        """A whole labelled table, and its rows encoded."""
        table = read_like(source, self.schema, base, key, keep=list(dict.fromkeys([*keep, *self._own])))
        return table, self.layout.rows(table.frame, given_columns(table))

    def _as_frame(self, records: Sequence[Any]) -> pd.DataFrame:
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("A list of rows must hold dicts, each from column names to values.")
        # As objects, so that a missing value does not turn a column of long integers into floats.
        return pd.DataFrame(list(records), columns=None if records else list(self._columns), dtype=object)

    def _unseen(self, frame: pd.DataFrame, rows: Rows) -> dict[str, Counter[str]]:
        layout, unseen = self.layout, {}
        is_blank = np.isnan(rows.x[:, len(layout.numbers) :][:, : len(layout.categories)])
        for name, blank in zip(layout.categories, is_blank.T, strict=True):
            if name not in layout.patterns and blank.any():
                unseen[name] = Counter(frame[name][blank].value_counts().to_dict())
        for name, pattern in layout.patterns.items():
            counts = frame[name].value_counts().items()
            unseen[name] = Counter({cell: count for cell, count in counts if pattern.parse(cell) is None})
        return {name: counts for name, counts in unseen.items() if counts}

    def _few_plain_rows(self, source: Any) -> Encoded | None:
        """Encodes a few rows of ordinary values without pandas or Arrow. None means that the full reader must."""
        if not isinstance(source, list | tuple | pd.DataFrame) or not 0 < len(source) <= FEW_ROWS:
            return None
        if isinstance(source, pd.DataFrame):
            labels = [label if isinstance(label, str) else str(label) for label in source.columns.tolist()]
            if len(set(labels)) < len(labels):
                return None
            source = [dict(zip(labels, row, strict=True)) for row in source.to_numpy(object).tolist()]
        try:
            return self._encode_records(source)
        except (_NotPlain, KeyError, TypeError, ValueError, OverflowError):
            return None

    def _encode_records(self, records: Sequence[Mapping[str, Any]]) -> Encoded:
        layout, unseen = self.layout, dict[str, Counter[str]]()
        x = np.empty((len(records), len(self._levels)), dtype=np.float32)
        x[:, : len(layout.numbers)] = self._encode_numbers(self._numbers(records))
        for position, (name, codes) in enumerate(self._codes.items(), start=len(layout.numbers)):
            for row, record in enumerate(records):
                value = _text(record[name], self._columns[name])
                x[row, position] = codes.get(value or "", np.nan)
                if value is not None and value not in codes and name not in layout.patterns:
                    unseen.setdefault(name, Counter())[value] += 1
        cells = {}
        for column in self._derived_from:
            parse, dtype = (_date, "datetime64[us]") if column.kind == "date" else (_text, "object")
            cells[column.name] = np.array([parse(record[column.name], column) for record in records], dtype=dtype)
        for name, pattern in layout.patterns.items():
            if any(cell is not None and pattern.parse(cell) is None for cell in cells[name]):
                raise _NotPlain
        return Encoded(layout.finish(x, self._levels, cells), unseen)

    def _numbers(self, records: Sequence[Mapping[str, Any]]) -> Array:
        names = self.layout.numbers
        values = [record[name] for record in records for name in names]
        if not NUMBER_TYPES.issuperset(map(type, values)):
            columns = [self._columns[name] for name in names] * len(records)
            values = [_number(value, column) for value, column in zip(values, columns, strict=True)]
        return np.array(values, dtype=np.float64).reshape(len(records), len(names))


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def _number(value: Any, column: Column) -> Any:
    if _is_missing(value) or isinstance(value, int | float | np.number | np.bool_):
        return None if _is_missing(value) else value
    if column.boolean and isinstance(value, str):
        return TRUTH_VALUES[value.lower()]
    raise _NotPlain


def _text(value: Any, column: Column) -> str | None:
    if _is_missing(value):
        return column.blank
    if not isinstance(value, str):
        if not isinstance(value, int | float) or len(column.digits) > 1:
            raise _NotPlain
        value = written(value)
    if len(value) > MAX_CELL_BYTES / 4:
        raise _NotPlain
    text: str = value.strip()
    if text in MISSING and text not in column.words:
        return column.blank
    return text if column.kind == "text" else spell_category(text, column)


def _date(value: Any, column: Column) -> datetime | date | None:
    if _is_missing(value):
        return None
    if isinstance(value, str) and ISO_DATE.fullmatch(value):
        value = datetime.fromisoformat(value)
    if not isinstance(value, date):
        raise _NotPlain
    is_zoned = isinstance(value, datetime) and value.tzinfo is not None
    if column.zoned not in (None, is_zoned):
        raise _NotPlain
    return value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) and is_zoned else value
