"""Reads a source's rows that have a target, and collects their targets, positions and kept columns on the way."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ngauto.errors import InputError
from ngauto.io.cells import as_text, counted, is_blank, is_numeric, to_pandas
from ngauto.io.frames import side_by_side, stack_frames
from ngauto.io.limits import check_size
from ngauto.io.source import Batch, Source
from ngauto.utils.arrays import Index


class LabelledRows:
    """With no target's name, every row counts. What is collected is there once `batches` has been read to its end."""

    def __init__(self, source: Source, target: str | None, keep: Sequence[str]) -> None:
        self.source = source
        self.target_name = target
        self.keep = keep
        self.target: pd.Series | None = None
        self.file_rows: Index = np.arange(0)
        self.kept = pd.DataFrame()

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        name, label = self.target_name, self.source.label
        targets, has_target, kept, rows = [], [], [], 0
        for batch in self.source.batches(list(dict.fromkeys([*names, *self.keep, *([name] if name else [])]))):
            has_target.append(np.ones(batch.rows, bool))
            if name:
                cells = batch.cells(name)
                has_target[-1] = ~is_blank(cells)
                if not has_target[-1].all():
                    batch, cells = batch.filter(has_target[-1]), cells.filter(has_target[-1])
                targets.append(cells if is_numeric(cells) else as_text(cells))
            kept.append(side_by_side({column: batch.as_written(column) for column in self.keep}, batch.rows))
            rows += batch.rows
            check_size(label, rows, len(names))
            yield batch
        left_out = sum(map(len, has_target)) - rows
        if not rows:
            raise InputError(f"{label} has no rows{f' with a value for {name!r}' if left_out else ''}.")
        if left_out:
            self.source.notes.append(f"{label}: left out {counted(left_out, 'row')} with no {name!r}.")
        self.target = to_pandas(pa.chunked_array(targets)).rename(name) if name else None
        self.file_rows, self.kept = np.flatnonzero(np.concatenate(has_target)), stack_frames(kept)
