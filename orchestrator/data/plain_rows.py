"""A shortcut to `Rows` for dicts and DataFrames whose cells need no parsing, as a web service's usually do.

Setting up Arrow and pandas costs the full reader about a millisecond a column. Here each distinct value is looked at
once, in Python. Anything unusual is left to the full reader, which gives the same values and words any error.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows
from ngauto.io.categories import spell_category
from ngauto.io.cells import MISSING, MISSING_NUMBER, written
from ngauto.io.limits import MAX_CELL_BYTES
from ngauto.io.parse_numbers import TRUTH_VALUES
from ngauto.io.schema import Column, Schema
from ngauto.io.typed import batch_rows
from ngauto.utils.arrays import Array

Unseen = dict[str, Counter[str]]  # by column, the values that training never met. They count as missing

FEW_ROWS = 50  # up to here, a visit to each cell is quicker than finding a column's distinct values
MAX_DISTINCT = 2_000  # in a column. With more, the full reader is quicker
MAX_CELL_CHARACTERS = MAX_CELL_BYTES // 4  # a character takes up to 4 bytes
ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:\d\d)?)?")
NUMBER_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_})


class _NotPlain(Exception):
    """A cell needs the full reader."""


class PlainRows:
    def __init__(self, schema: Schema, layout: Layout) -> None:
        self.layout = layout
        self.codes = {name: layout.codes(name) for name in layout.categories}
        self._columns = {column.name: column for column in schema.columns}
        self._levels, self._encode_numbers = layout.levels, layout.number_encoder()
        self._derived_from = [self._columns[name] for name in layout.derived_from]
        self._applies = not (layout.as_read or layout.images or layout.vectors)

    def encode(self, source: Any) -> tuple[Rows, Unseen] | None:
        """None means that the full reader must do it."""
        if not self._applies or not isinstance(source, list | tuple | pd.DataFrame) or not len(source):
            return None
        try:
            if not isinstance(source, pd.DataFrame):
                return self._from_records(source) if len(source) <= FEW_ROWS else None
            labels = list(map(str, source.columns.tolist()))
            if len(set(labels)) < len(labels) or len(source) > batch_rows(len(labels)):
                return None
            if len(source) > FEW_ROWS:
                return self._from_frame(source, {label: position for position, label in enumerate(labels)})
            return self._from_records([dict(zip(labels, row, strict=True)) for row in source.to_numpy(object).tolist()])
        except _NotPlain, KeyError, TypeError, ValueError, OverflowError:  # a missing column, or a cell of no use
            return None

    def _from_records(self, records: Sequence[Mapping[str, Any]]) -> tuple[Rows, Unseen]:
        names = self.layout.numbers
        numbers = [record[name] for record in records for name in names]
        if not NUMBER_TYPES.issuperset(map(type, numbers)):
            columns = [self._columns[name] for name in names] * len(records)
            numbers = [_number(value, column) for value, column in zip(numbers, columns, strict=True)]
        matrix = np.array(numbers, dtype=np.float64).reshape(len(records), len(names))
        return self._rows(matrix, lambda name: ([record[name] for record in records], slice(None)))

    def _from_frame(self, frame: pd.DataFrame, position: Mapping[str, int]) -> tuple[Rows, Unseen]:
        def factorized(name: str) -> tuple[list[Any], Array]:
            which, distinct = frame.iloc[:, position[name]].factorize()
            if len(distinct) > MAX_DISTINCT and self._columns[name].kind != "text":
                raise _NotPlain
            return [*distinct.tolist(), None], which  # a missing value's -1 picks the None

        names, dtypes = self.layout.numbers, frame.dtypes.tolist()
        is_ready = np.array([dtypes[position[name]].kind in "fiub" for name in names], dtype=bool)
        matrix = np.empty((len(frame), len(names)), order="F")
        ready = frame.take([position[names[index]] for index in np.flatnonzero(is_ready)], axis=1)
        matrix[:, is_ready] = ready.to_numpy(np.float64, na_value=np.nan)
        for index in np.flatnonzero(~is_ready):
            values, which = factorized(names[index])
            matrix[:, index] = np.array([_number(it, self._columns[names[index]]) for it in values], np.float64)[which]
        return self._rows(matrix, factorized)

    def _rows(self, numbers: Array, values_of: Callable[[str], tuple[list[Any], Any]]) -> tuple[Rows, Unseen]:
        """`values_of` gives a list of a column's values, and the index that picks each row's from it."""
        layout, unseen = self.layout, Unseen()
        x = np.empty((len(numbers), len(self._levels)), dtype=np.float32)
        x[:, : len(layout.numbers)] = self._encode_numbers(numbers)
        for position, (name, codes) in enumerate(self.codes.items(), start=len(layout.numbers)):
            values, which = values_of(name)
            texts = [_text(value, self._columns[name]) for value in values]
            x[:, position] = np.array([codes.get(text or "", np.nan) for text in texts])[which]
            if name not in layout.patterns and any(text and text not in codes for text in texts):
                unseen[name] = Counter(it for it in np.array(texts, dtype=object)[which] if it and it not in codes)
        cells = {}
        for column in self._derived_from:
            values, which = values_of(column.name)
            if column.kind == "date":
                cells[column.name] = np.array([_date(value, column) for value in values], "datetime64[us]")[which]
                continue
            texts, pattern = [_text(value, column) for value in values], layout.patterns.get(column.name)
            if pattern and any(text and pattern.parse(text) is None for text in texts):
                raise _NotPlain
            cells[column.name] = np.array(texts, dtype=object)[which]
        return layout.finish(x, self._levels, cells), {name: counts for name, counts in unseen.items() if counts}


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def _number(value: Any, column: Column) -> Any:
    if _is_missing(value) or (isinstance(value, str) and value in MISSING_NUMBER):
        return None
    if isinstance(value, int | float | np.number | np.bool_):
        return value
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
    if len(value) > MAX_CELL_CHARACTERS:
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
