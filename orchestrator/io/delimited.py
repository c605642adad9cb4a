"""CSV and its relatives, read as text in blocks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.csv

from ngauto.errors import InputError
from ngauto.io.cells import listed
from ngauto.io.decoding import find_encoding, find_separator, open_text
from ngauto.io.footer_rows import Columns, data_rows
from ngauto.io.header import TOP_ROWS, Expected, Top, clean_name, find_top
from ngauto.io.limits import MAX_CELL_BYTES, check_size
from ngauto.io.schema import Reading
from ngauto.io.source import Source

BLOCK_CHARACTERS = 2**22
LONGEST_BLOCK = 2**27
END = "\x1eend"  # a row added to each block: it comes back as a row only if no quote is left open


def open_delimited(path: Path, expected: Expected, reading: Reading) -> Source:
    label, encoding = path.name, find_encoding(path, reading.encoding)
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_BLOCK))
    with open_text(path, encoding) as file:
        sample = _first_rows(file, expected, reading)
    if "\0" in sample:
        raise InputError(f"{label} holds NUL bytes, so it is not plain text. Save it as CSV, Parquet or .xlsx.")
    if sample.lstrip().startswith(("{", "[{", "[\n", "<?xml", "<!DOCTYPE", "<html")):
        raise InputError(f"{label} is not a table in a known format: CSV, TSV, Parquet or a spreadsheet.")
    if not sample.strip():
        raise InputError(f"{label} is empty.")
    try:
        separator = find_separator(sample)
    except duckdb.Error:
        raise InputError(f"{label} cannot be split into columns. Check its separators and quotes.") from None
    with open_text(path, encoding) as file:
        reader = _reader(file, separator)
        rows, lines = [], [0]
        for row in islice(reader, TOP_ROWS):
            check_size(label, 0, len(row))
            rows.append(row)
            lines.append(reader.line_num)
            if len(rows) >= 12 and len(rows) * len(row) > 10_000:
                break
    top = find_top(rows, expected, label)
    body = [row for row in rows[top.start :] if row]
    table_rows = ["".join(row) for row in rows[top.start - top.header :] if row]
    if separator == "," and any(all(other in row for row in table_rows) for other in ";\t"):
        raise InputError(
            f"{label}: every row has commas and also semicolons or tabs, and either could separate the columns. "
            'Set data.decimal = "," if the commas are decimal marks, or remove any title above the table.'
        )
    # Rows that all end in a separator have one field more than there are names.
    fields = max(len(top.names), Counter(map(len, body)).most_common(1)[0][0] if body else 0)
    notes: list[str] = []
    if not encoding.startswith("utf") and not reading.encoding:
        notes.append(f"{label} is not UTF-8 and is read as Windows-1252. If letters look wrong, set data.encoding.")
    table = _TextTable(path, encoding, separator, top, lines[top.start], fields, notes)
    cells = pa.array({cell for row in body for cell in row}, pa.string())
    return Source(label, top.names, table.read, cells, notes, header=top.header, separator=separator)


def _first_rows(file: io.TextIOWrapper, expected: Expected, reading: Reading) -> str:
    """The table's first two rows, without any title above them."""
    names = {name.casefold() for name in expected.names}
    rows: list[str] = []
    while len(rows) < TOP_ROWS // 2 and (row := _next_block(file, 0)):
        if names.intersection(clean_name(word).casefold() for word in set(re.split(r'[,;\t|"]', row))):
            return row + _next_block(file, 0)
        rows.append(row)
    # With no name to go by, a title is what stands above an empty line or has nothing to split.
    below = max((at for at, row in enumerate(rows[:6][:-1]) if not row.strip()), default=-1) + 1
    sample = "".join(([row for row in rows[below:] if re.search(r"[,;\t|]", row)] or rows)[:2])
    return re.sub(r"(?<=\d),(?=\d)", ".", sample) if reading.decimal == "," else sample


@dataclass(frozen=True)
class _TextTable:
    path: Path
    encoding: str
    separator: str
    top: Top
    lines_above: int
    fields: int
    notes: list[str]

    def read(self, wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        return data_rows(self._blocks(), self.top, wanted, self._note)

    def _note(self, remark: str) -> None:
        self.notes.append(f"{self.path.name}: {remark}")

    def _blocks(self) -> Iterator[Columns]:
        # Each column of each block has a fixed cost, so wide tables take larger blocks.
        size = BLOCK_CHARACTERS * min(1 + self.fields // 400, 8)
        with open_text(self.path, self.encoding) as file:
            for _ in range(self.lines_above):
                file.readline()
            text = _next_block(file, size)
            while True:
                columns = self._parse(text)
                more = _next_block(file, size)
                if columns is not None:
                    yield columns
                    if not more:
                        return
                    text = more
                elif more and len(text) < LONGEST_BLOCK:
                    text += more
                else:
                    raise InputError(f'{self.path.name}: a cell opens with a quote (") that is never closed.')

    def _parse(self, text: str) -> Columns | None:
        """The columns, or None if the text ends inside a quoted cell."""
        text = f"{text}\n{END}{self.separator * (self.fields - 1)}\n"
        width = len(self.top.names)
        columns = self._parse_regular(text)
        if columns is None or any(spare.null_count < len(spare) for spare in columns[width:]):
            columns = self._parse_ragged(text)
        if not len(columns[0]) or columns[0][-1].as_py() != END:
            return None
        return [cells[:-1] for cells in columns[:width]]

    def _parse_regular(self, text: str) -> Columns | None:
        if '"' in text and f'{self.separator} "' in text:  # Arrow would keep these quotes as part of the cell
            return None
        names, encoded = [str(index) for index in range(self.fields)], text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(encoded),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:  # rows of differing lengths
            return None
        return list(table.combine_chunks().to_batches()[0].columns)

    def _parse_ragged(self, text: str) -> Columns:
        width = len(self.top.names)
        rows = [row for row in _reader(io.StringIO(text), self.separator) if len(row) > 1 or "".join(row).strip()]
        for row in rows:
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(
                    f"{self.path.name}: the row {listed([self.separator.join(row)])} has {len(row)} cells, but there "
                    f"are {width} columns. Name every column, and put quotes around cells that hold {self.separator!r}."
                )
        if short := next((row for row in rows if 1 < len(row) < width and rows[-1][0] == END), None):
            self._note(f"rows such as {listed([self.separator.join(short)])} end early; the rest is read as missing.")
        padded = (row[:width] + [""] * (width - len(row)) for row in rows)
        return [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*padded, strict=True)]


def _reader(file: Iterable[str], separator: str) -> Any:
    return csv.reader(file, delimiter=separator, skipinitialspace=True)


def _next_block(file: io.TextIOWrapper, size: int) -> str:
    """Whole lines, if possible with every quote closed."""
    lines = [file.read(size), file.readline(LONGEST_BLOCK)]
    quotes, extra = sum(line.count('"') for line in lines if '"' in line), 0
    while quotes % 2 and extra < MAX_CELL_BYTES and (line := file.readline(LONGEST_BLOCK)):
        lines.append(line)
        quotes, extra = quotes + line.count('"'), extra + len(line)
    return "".join(lines)
