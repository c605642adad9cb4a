"""Reads a source's rows that have a target, and collects the targets on the way."""

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa

from ngauto.errors import InputError
from ngauto.io.cells import as_text, counted, is_blank, is_text
from ngauto.io.limits import check_size
from ngauto.io.source import Batch, Source


class LabelledRows:
    """With no target's name, every row counts."""

    def __init__(self, source: Source, target: str | None) -> None:
        self.source = source
        self.name = target
        self.count = 0
        self._targets: list[pa.Array] = []

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        self.count, self._targets, left_out = 0, [], 0
        for batch in self.source.batches([*names, self.name] if self.name else names):
            if self.name:
                if (blank := is_blank(batch.cells[self.name])).any():
                    left_out += int(blank.sum())
                    batch = batch.filter(pa.array(~blank))
                cells = batch.cells[self.name]
                self._targets.append(as_text(cells) if is_text(cells) else cells)
            self.count += batch.rows
            check_size(self.source.label, self.count, len(names))
            yield batch
        if not self.count:
            raise InputError(
                f"{self.source.label} has no rows{f' with a value for {self.name!r}' if left_out else ''}."
            )
        if left_out:
            self.source.notes.append(f"{self.source.label}: left out {counted(left_out, 'row')} with no {self.name!r}.")

    def target(self) -> pd.Series | None:
        return pa.chunked_array(self._targets).to_pandas().rename(self.name) if self.name else None
