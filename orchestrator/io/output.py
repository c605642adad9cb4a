"""Writes predictions as CSV, TSV or Parquet."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

# A spreadsheet would run such a cell as a formula. Plain numbers, and labels such as "-" or "+ve", are left alone.
FORMULA = r"(?s)[\t\r ]*(?:=.+|[@+-].*[(|!].*)"


def write_predictions(tables: Iterator[pd.DataFrame], path: Path, suffix: str) -> int:
    for_spreadsheets = suffix != ".parquet"
    batches = (
        pa.Table.from_pandas(_defused(table) if for_spreadsheets else table, preserve_index=False) for table in tables
    )
    first, rows = next(batches), 0
    options = csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
    writer = (
        csv.CSVWriter(path, first.schema, write_options=options)
        if for_spreadsheets
        else parquet.ParquetWriter(path, first.schema)
    )
    with writer:
        for batch in chain([first], batches):
            writer.write_table(batch.cast(first.schema))
            rows += len(batch)
    return rows


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    def as_text(cells: pd.Series) -> pd.Series:
        cells = cells.astype("str")
        return cells.mask(cells.str.fullmatch(FORMULA), "'" + cells)

    texts = {name: as_text(cells) for name, cells in table.items() if cells.dtype.kind == "O"}
    return table.assign(**texts).set_axis(as_text(pd.Series(table.columns)), axis=1)
