"""An opened table of any format: its column names, and its cells in batches."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ngauto.io.cells import from_pandas, simplified, to_pandas
from ngauto.io.schema import Mark

Columns = list[Any]  # Arrow arrays, or from a DataFrame its own Series


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is opened."""

    names: frozenset[str]  # of columns that it should have
    header: bool | None
    target: str | None = None  # the name for a folder's classes
    image_column: str | None = None  # and for its paths
    # For prediction, where every row counts: the categories that training met, any of which may be called "Total".
    categories: Collection[Collection[str]] | None = None
    growing: bool = False  # it may still be being written, so a last line with no line end is left out


@dataclass(frozen=True)
class Batch:
    rows: int
    columns: dict[str, Any]

    def cells(self, name: str) -> pa.Array:
        column = self.columns[name]
        return from_pandas(column) if isinstance(column, pd.Series) else simplified(column)

    def as_written(self, name: str) -> pd.Series:
        """The column in the source's own type, which for a text file is text."""
        column = self.columns[name]
        return column.reset_index(drop=True) if isinstance(column, pd.Series) else to_pandas(column)

    def filter(self, kept: np.ndarray) -> Batch:
        columns = {
            name: column[kept] if isinstance(column, pd.Series) else column.filter(kept)
            for name, column in self.columns.items()
        }
        return Batch(int(kept.sum()), columns)


@dataclass
class Source:
    label: str  # what messages call it
    names: list[str]
    # Each call reads the columns at these positions from the top, in one batch or more: the row count and the cells.
    read: Callable[[Sequence[int]], Iterator[tuple[int, Columns]]]
    sample: pa.Array  # some cells that are text, from which to tell the decimal mark
    notes: list[str] = field(default_factory=list)
    header: bool = True
    separator: str | None = None
    decimal: Mark | None = None  # for cells such as 1.234 that could have either mark
    folder: Path = Path()  # that paths in its cells are relative to
    # Only DataFrames and Parquet files have the following.
    has_dtypes: bool = False
    categorical: frozenset[str] = frozenset()  # the columns that it types as categories
    index: frozenset[str] = frozenset()  # the named levels of its index, which come last in `names`
    labels: dict[str, Any] = field(default_factory=dict)  # by name, each column label that is not just that name

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        position = {name: index for index, name in enumerate(self.names)}
        for rows, columns in self.read([position[name] for name in names]):
            yield Batch(rows, dict(zip(names, columns, strict=True)))

    def where(self, name: str) -> str:
        return f"{self.label}: column {name!r}"
