"""From the user's rows to `Rows`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows, stack_rows
from ngauto.io.schema import Schema
from ngauto.io.tables import stream_like


class Encoded(NamedTuple):
    rows: Rows
    kept: pd.DataFrame
    unseen: dict[str, Counter[str]]


class RowEncoder:
    def __init__(self, schema: Schema, layout: Layout) -> None:
        self.schema, self.layout = schema, layout

    def encode(self, source: Any) -> Rows:
        return stack_rows([batch.rows for batch in self.batches(source)])

    def batches(self, source: Any, keep: Sequence[str] = ()) -> Iterator[Encoded]:
        if isinstance(source, Mapping | list):
            source = pd.DataFrame([source] if isinstance(source, Mapping) else source)
        for frame, kept in stream_like(source, self.schema, keep):
            rows = self.layout.rows(frame)
            unseen = {
                name: Counter(frame[name][~frame[name].isin(self.layout.categories[name])].dropna())
                for name in self.layout.unseen(frame, rows)
            }
            yield Encoded(rows, kept, unseen)
