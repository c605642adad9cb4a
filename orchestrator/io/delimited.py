"""CSV and its relatives, plain or compressed. Arrow splits the text into cells, a block of lines at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv

from ngauto.errors import InputError
from ngauto.io.cells import is_blank, listed
from ngauto.io.footer_rows import data_rows
from ngauto.io.header import TOP_ROWS, find_top, named_row
from ngauto.io.limits import MAX_CELL_BYTES, check_size
from ngauto.io.schema import Reading
from ngauto.io.source import Columns, Expected, Source

SEPARATORS = ",;\t|"
ENCODING_SAMPLE_BYTES = 2**22
BLOCK_CHARACTERS = 2**22
COLUMNS_PER_BLOCK = 400  # each column of a block has a fixed cost, so wider tables take up to 8 blocks at once
LONGEST_BLOCK = 2**27  # that is searched for a closing quote
TOP_CHARACTERS = 2**17  # in a wide table, the header is looked for in fewer rows than TOP_ROWS
MIN_TOP_ROWS = 12
MAX_TITLE_ROWS = 5  # with the empty line below them
END = "\x1eend"  # a row added to each block: it comes back as a row only if no quote is left open


def open_delimited(path: Path, expected: Expected, reading: Reading) -> Source:
    label, encoding = path.name, _encoding(path, reading.encoding)
    with _open_text(path, encoding) as file:
        text = _top_lines(file)
    if "\0" in text:
        raise InputError(f"{label} holds NUL bytes, so it is not plain text. Save it as CSV, Parquet or .xlsx.")
    if text.lstrip().startswith(("{", "[{", "[\n", "<?xml", "<!DOCTYPE", "<html")):
        raise InputError(f"{label} is not a table in a known format: CSV, TSV, Parquet or a spreadsheet.")
    separator, rows = _choose_separator(text, expected, reading, label)
    top = find_top(rows, expected, label)
    lines_above = sum(1 + "".join(row).count("\n") for row in rows[: top.start])
    # Rows that all end in a separator have one cell more than there are names.
    usual_length = max(len(top.names), _usual_length(rows[top.start :])[0])
    notes: list[str] = []
    if not encoding.startswith("utf") and not reading.encoding:
        notes.append(f"{label} is not UTF-8 and is read as Windows-1252. If letters look wrong, set data.encoding.")

    def note(remark: str) -> None:
        notes.append(f"{label}: {remark}")

    def blocks() -> Iterator[Columns]:
        with _open_text(path, encoding) as file:
            for _ in range(lines_above):
                file.readline()
            for columns, lengths in _blocks(file, separator, usual_length, expected.growing, label):
                yield _fitted_to_header(columns, lengths, len(top.names), separator, label, note)

    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        return data_rows(blocks(), top, wanted, expected, note)

    sample = pa.array({cell for row in rows[top.start :] for cell in row}, pa.string())
    return Source(label, top.names, read, sample, notes, header=top.header, separator=separator)


def _open_bytes(path: Path) -> Any:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"{path.name} holds {len(names)} files, not one. Unpack the table.")
            return archive.open(names[0])
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": pa.input_stream}
    return openers[path.suffix.lower()](path) if path.suffix.lower() in openers else path.open("rb")


def _open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open_bytes(path), "utf-8-sig" if encoding == "utf_8" else encoding)


def _encoding(path: Path, configured: str | None) -> str:
    """The file's encoding if that is Unicode, and otherwise data.encoding, whose default is Windows-1252."""
    try:
        other = codecs.lookup(configured or "cp1252").name.replace("-", "_")
    except LookupError:
        raise InputError(f'data.encoding: {configured!r} is unknown. Examples: "utf-8", "cp1250", "gbk".') from None
    with _open_bytes(path) as file:
        sample = file.read(ENCODING_SAMPLE_BYTES)
    while len(sample) > ENCODING_SAMPLE_BYTES / 2 and sample[-1] >= 0x80:  # end on a whole character
        sample = sample[:-4]
    candidates = ["utf_32", "utf_16", "utf_16_le" if sample[1:2] == b"\0" else "utf_8"]
    # With a threshold, the library would reject text that looks like noise, as a table may.
    unicode = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=math.inf).best()
    return unicode.encoding if unicode and not (configured and sample.isascii()) else other


def _top_lines(file: io.TextIOWrapper) -> str:
    """The lines in which the header is looked for. An empty one gets a space, since Arrow would skip it."""
    text = ""
    for count in range(TOP_ROWS):
        if count < MIN_TOP_ROWS or len(text) < TOP_CHARACTERS:
            text += _next_lines(file, 0)
    return re.sub(r"(?m)^\n", " \n", text)


def _choose_separator(text: str, expected: Expected, reading: Reading, label: str) -> tuple[str, list[list[str]]]:
    """The separator that shows the expected column names, or else gives most rows one length; and the rows."""
    split = {mark: _rows(text, mark, label) for mark in SEPARATORS if mark in text or mark in ",;"}

    def merit(separator: str) -> tuple[int, ...]:
        rows = split[separator]
        length, rows_of_that_length = _usual_length(_below_any_title(rows))
        if header := named_row(rows, expected.names):
            return header.known, len(rows[header.position]), rows_of_that_length
        is_decimal_mark = separator == reading.decimal
        return 0, rows_of_that_length if length > 1 else 0, not is_decimal_mark, length

    best = max(split, key=merit)
    known, regular_rows, *_ = merit(best)
    is_tied = any(merit(other)[:2] == (0, regular_rows) for other in ";\t" if other in split)
    if best == "," and not known and regular_rows and is_tied:
        raise InputError(
            f"{label}: every row has commas and also semicolons or tabs, and either could separate the columns. "
            'Set data.decimal = "," if the commas are decimal marks, or remove any title above the table.'
        )
    return best, split[best]


def _below_any_title(rows: list[list[str]]) -> list[list[str]]:
    empty = [position for position, row in enumerate(rows[:-1][:MAX_TITLE_ROWS]) if not "".join(row).strip()]
    return rows[max(empty, default=0) :]


def _rows(text: str, separator: str, label: str) -> list[list[str]]:
    # The text may end inside a quoted cell.
    columns, lengths = _split(text, separator, 1, label) or _split(text + '"', separator, 1, label) or ([], np.empty(0))
    rows = zip(*(cells.to_pylist() for cells in columns), strict=True)
    return [[cell or "" for cell in row[: int(length)]] for row, length in zip(rows, lengths, strict=True)]


def _usual_length(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    lengths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(lengths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _blocks(
    file: io.TextIOWrapper, separator: str, length: int, growing: bool, label: str
) -> Iterator[tuple[Columns, np.ndarray]]:
    size = BLOCK_CHARACTERS * min(1 + length // COLUMNS_PER_BLOCK, 8)
    text = _next_lines(file, size)
    while True:
        if growing and not text.endswith("\n"):
            yield _split(text[: text.rfind("\n") + 1], separator, length, label) or _unclosed_quote(label)
            return
        block, more = _split(text, separator, length, label), _next_lines(file, size)
        if block is not None:
            yield block
            if not more:
                return
            text = more
        elif more and len(text) < LONGEST_BLOCK:
            text += more
        else:
            _unclosed_quote(label)


def _unclosed_quote(label: str) -> Any:
    raise InputError(f'{label}: a cell opens with a quote (") that is never closed.')


def _next_lines(file: io.TextIOWrapper, size: int) -> str:
    """Whole lines of about this many characters, if possible with every quote closed."""
    lines = [file.read(size), file.readline(LONGEST_BLOCK)]
    quotes, extra = sum(line.count('"') for line in lines if '"' in line), 0
    while quotes % 2 and extra < MAX_CELL_BYTES and (line := file.readline(LONGEST_BLOCK)):
        lines.append(line)
        quotes, extra = quotes + line.count('"'), extra + len(line)
    return "".join(lines)


def _split(text: str, separator: str, length: int, label: str) -> tuple[Columns, np.ndarray] | None:
    """The columns, padded to the longest row, and each row's number of cells. None if the text ends inside quotes.

    Arrow reads the rows that have `length` cells and hands back the others, which are padded and read again.
    """
    if '"' in text and f'{separator} "' in text:  # Arrow would keep these quotes as part of the cell
        text = re.sub(rf'(?m)(?:^|(?<=[{separator}])) *("(?:[^"]|"")*+")', r"\1", text)
    table, others = _read_csv(f"{text}\n{END}{separator * length}\n", separator, length)
    if not others or not others.pop().text.startswith(END):
        return None
    lengths = np.full(len(table) + len(others), length)
    if others:
        positions = np.array([row.number - 1 for row in others])
        lengths[positions] = [row.actual_columns for row in others]
        longest = max(int(lengths.max()), length)
        check_size(label, len(lengths), longest)
        padded = "".join(f"{row.text}{separator * (longest - row.actual_columns)}\n" for row in others)
        table = pa.concat_tables([table, _read_csv(padded, separator, longest)[0]], promote_options="default")
        table = table.take(np.argsort(np.concatenate([np.flatnonzero(lengths == length), positions])))
    return [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns], lengths


def _read_csv(text: str, separator: str, length: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    names, encoded = [str(index) for index in range(length)], text.encode()
    others: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(encoded),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    return table, others


def _fitted_to_header(
    columns: Columns, lengths: np.ndarray, width: int, separator: str, label: str, note: Callable[[str], None]
) -> Columns:
    """Refuses rows with more cells than the header has names, notes those with fewer, and drops blank lines."""

    def shown(row: np.integer) -> str:
        return listed([separator.join(cells[row].as_py() or "" for cells in columns[: lengths[row]])])

    for spare in columns[width:]:
        if len(long := np.flatnonzero(~is_blank(spare))):
            raise InputError(
                f"{label}: the row {shown(long[0])} has {lengths[long[0]]} cells, but there are {width} columns. "
                f"Name every column, and put quotes around cells that hold {separator!r}."
            )
    if len(short := np.flatnonzero((lengths > 1) & (lengths < width))):
        note(f"rows such as {shown(short[0])} end early; the rest is read as missing.")
    if width > 1 and (lengths == 1).any():
        is_row = (lengths > 1) | ~is_blank(columns[0])
        return [cells.filter(is_row) for cells in columns[:width]]
    return columns[:width]
