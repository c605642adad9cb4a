"""Writes predictions in the format that the output's name asks for: CSV, TSV, Parquet or .xlsx."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ngauto.errors import InputError
from ngauto.io.cells import from_pandas, is_text

Writer = Callable[[Iterable[pd.DataFrame], Path], None]

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
COMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": lambda path: gzip.open(path, "wb", compresslevel=6),  # noqa: SIM115
    ".bz2": lambda path: bz2.open(path, "wb"),  # noqa: SIM115
    ".xz": lambda path: lzma.open(path, "wb"),  # noqa: SIM115
    ".zst": lambda path: pa.output_stream(path, compression="zstd"),
}
SHEET_ROWS = 1_048_576  # Excel's limits, the header included
SHEET_COLUMNS = 16_384
SHEET_DIGITS = 15  # of a number; Excel rounds away any more

# What a spreadsheet would compute: anything after =, and after + - or @ a call, a link, a cell or an operation.
# Labels such as "-" or "+ve" compute nothing, and stay as written.
FORMULA = r"""(?s)^\s*(?:=.|[@+-].*(?:[(|!{"]|[A-Za-z]\$?\d|[\w%]\s*[-+*/^&=<>:]\s*[-+=>\s]*[\w$.]))"""
NUMBER = r"^\s*[+-][\d.,]+(?:[eE][+-]?\d+)?\s*$"


def check_output_name(name: str) -> None:
    """Refuses a file name whose format cannot be written."""
    _writer_for(name)


def write_predictions(tables: Iterable[pd.DataFrame], path: Path, name: str) -> int:
    """Writes the tables one below the other, and returns the number of rows.

    `name` decides the format, since `path` may be a temporary file.
    """
    rows = 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for table in tables:
            rows += len(table)
            yield table

    _writer_for(name)(counted(), path)
    return rows


def _writer_for(name: str) -> Writer:
    def last_suffix(text: str) -> str:
        return text[text.rindex(".") :].lower() if "." in text else ""

    suffix = last_suffix(name)
    if suffix in (".parquet", ".pq"):
        return _write_parquet
    if suffix == ".xlsx":
        return _write_sheet
    compression = suffix if suffix in (*COMPRESSORS, ".zip") else ""
    inner_name = name[: len(name) - len(compression)]
    if last_suffix(inner_name) not in SEPARATORS:
        raise InputError(
            f"--output: {name} names no format that can be written. End it in .csv or .tsv (to which .gz, .bz2, .xz, "
            ".zst or .zip may be added), .parquet or .xlsx."
        )
    return partial(_write_text, inner_name=inner_name, separator=SEPARATORS[last_suffix(inner_name)], kind=compression)


def _write_text(tables: Iterable[pd.DataFrame], path: Path, inner_name: str, separator: str, kind: str) -> None:
    with _compressed(path, kind, inner_name) as file:
        for number, table in enumerate(tables):
            columns = [_without_formulas(from_pandas(values)) for _, values in table.items()]
            names = _without_formulas(pa.array(map(str, table.columns), pa.string())).to_pylist()
            options = csv.WriteOptions(delimiter=separator, include_header=number == 0)
            csv.write_csv(pa.table(columns, names=names), file, options)


@contextmanager
def _compressed(path: Path, kind: str, inner_name: str) -> Iterator[Any]:
    if kind == ".zip":
        archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED)
        with archive, archive.open(inner_name, "w", force_zip64=True) as file:
            yield file
    else:
        with COMPRESSORS[kind](path) if kind else pa.output_stream(path, compression=None) as file:
            yield file


def _without_formulas(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before each text that a spreadsheet would run as a formula."""
    if not is_text(cells):
        return cells
    is_formula = pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def _write_parquet(tables: Iterable[pd.DataFrame], path: Path) -> None:
    from pyarrow import parquet

    batches = (pa.Table.from_pandas(table, preserve_index=False) for table in tables)
    first = next(batches)
    # A text column that is empty throughout the first batch has no type yet.
    fields = [field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in first.schema]
    schema = pa.schema(fields)
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch.cast(schema))


def _write_sheet(tables: Iterable[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def as_cell(value: Any) -> Any:
        too_long = isinstance(value, int) and abs(value) >= 10**SHEET_DIGITS
        is_zoned = getattr(value, "tzinfo", None) is not None
        if not (isinstance(value, str) or too_long or is_zoned):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        cell.data_type = "s"  # openpyxl would take text that starts with = for a formula
        return cell

    rows = 1
    for number, table in enumerate(tables):
        rows += len(table)
        if rows > SHEET_ROWS or table.shape[1] > SHEET_COLUMNS:
            raise InputError(
                f"--output: a sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. "
                "Write .csv or .parquet."
            )
        if number == 0:
            sheet.append([as_cell(str(name)) for name in table.columns])
        for row in zip(*(from_pandas(values).to_pylist() for _, values in table.items()), strict=True):
            sheet.append([as_cell(value) for value in row])
    book.save(path)
