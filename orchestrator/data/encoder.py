"""Turns new rows into `Rows` for a fitted model: from a file, a folder, a DataFrame, a dict or a list of dicts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data.layout import Layout
from ngauto.data.plain_rows import PlainRows, Unseen
from ngauto.data.rows import Rows, stack_rows
from ngauto.data.user_table import given_columns
from ngauto.errors import InputError
from ngauto.io.schema import Schema
from ngauto.io.tables import Table, read_like, stream_tables


@dataclass(frozen=True)
class Encoded:
    rows: Rows
    unseen: Unseen
    _kept: pd.DataFrame | None = None

    @property
    def kept(self) -> pd.DataFrame:
        """The columns that were asked for, as written."""
        return pd.DataFrame(index=pd.RangeIndex(len(self.rows))) if self._kept is None else self._kept


class RowEncoder:
    """Build one for a model and keep it: it prepares the look-ups that make a single row quick."""

    def __init__(self, schema: Schema, layout: Layout) -> None:
        self.schema, self.layout = schema, layout
        self._own = [name for name, dtype in layout.dtypes.items() if dtype.own]
        self._plain = PlainRows(schema, layout)

    def encode(self, source: Any) -> Rows:
        return stack_rows([batch.rows for batch in self.batches(source)])

    def batches(self, source: Any, keep: Sequence[str] = ()) -> Iterator[Encoded]:
        """The rows in order, in one batch or more. A file is read in constant memory."""
        source = [source] if isinstance(source, Mapping) else source
        if not keep and (plain := self._plain.encode(source)):
            yield Encoded(*plain)
            return
        if isinstance(source, list | tuple):
            source = self._as_frame(source)
        kept = list(dict.fromkeys([*keep, *self._own]))
        for table in stream_tables(source, self.schema, kept, self._plain.codes.values()):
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
        return pd.DataFrame(list(records), columns=None if records else self.layout.inputs, dtype=object)

    def _unseen(self, frame: pd.DataFrame, rows: Rows) -> Unseen:
        layout, unseen = self.layout, {}
        is_blank = np.isnan(rows.x[:, len(layout.numbers) :][:, : len(layout.categories)])
        for name, blank in zip(layout.categories, is_blank.T, strict=True):
            if name not in layout.patterns and blank.any():
                unseen[name] = Counter(frame[name][blank].value_counts().to_dict())
        for name, pattern in layout.patterns.items():
            counts = frame[name].value_counts().items()
            unseen[name] = Counter({cell: count for cell, count in counts if pattern.parse(cell) is None})
        return {name: counts for name, counts in unseen.items() if counts}
