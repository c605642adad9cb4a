"""Finds the column names among the first rows of a text file or a sheet."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from ngauto.errors import InputError
from ngauto.io.cells import NUMBER_GAPS

TOP_ROWS = 60
UNNAMED = re.compile(r"Unnamed: \d+")  # as pandas names them
NUMERIC = re.compile(r"[-+$€£(]*[.,]?\d[\d.,:/ T-]*(?:[eE][-+]?\d+)?[%)€]?")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Expected:
    """What is known of the header before the table is opened."""

    names: frozenset[str]
    header: bool | None


@dataclass(frozen=True)
class Top:
    names: list[str]
    header: bool
    titles: int  # rows above the table
    start: int  # the first row of data


def clean_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").strip()


def clean_names(names: Sequence[object]) -> list[str]:
    return [clean_name(name) or f"Unnamed: {index}" for index, name in enumerate(names)]


def numbered(count: int) -> list[str]:
    return [f"column_{position}" for position in range(1, count + 1)]


def find_top(rows: Rows, expected: Expected, label: str) -> Top:
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError(f"{label} is empty.")
    if (at := _named_row(rows, expected.names)) is not None:
        header = True
    else:
        # A title fills a cell or two, even where a spreadsheet has padded it with separators.
        widths = [_width(row) for row in rows]
        usual = median_low(filter(None, widths))
        at = next(row for row, width in enumerate(widths) if width >= usual)
        if expected.header is not None:
            header = expected.header
        else:
            header = bool(expected.names) or _is_header(rows[at], rows[at + 1 :], label)
    width = max(_width(row) for row in (rows[at : at + 1] if header else rows[at:]))
    if not header and at and any(NUMERIC.fullmatch(cell) for row in rows[:at] for cell in row):
        at = 0  # sparse rows of data, not titles
    names = clean_names(rows[at][:width]) if header else numbered(width)
    return Top(names, header, sum(map(bool, filled[:at])), at + header)


def _named_row(rows: Rows, names: frozenset[str]) -> int | None:
    """The row with the most of the expected names."""
    folded = {name.casefold() for name in names}
    best, most, inside = None, (0, 0), 0
    for index, row in enumerate(rows[: TOP_ROWS // 2]):
        cells, width = set(row) - {""}, _width(row)
        known = len(folded.intersection(clean_name(cell).casefold() for cell in cells))
        # One match right below rows as wide as itself is a value that happens to equal a name.
        if known > (inside >= width) and (known, len(cells)) > most:
            best, most = index, (known, len(cells))
        inside = max(inside, len(cells)) if cells else 0
    return best


def _width(row: Sequence[str]) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)


def _is_header(first: Sequence[str], below: Rows, label: str) -> bool:
    above_numbers, recurs = [], False
    for index, cell in enumerate(first):
        column = [row[index] for row in below if index < len(row) and row[index] not in NUMBER_GAPS]
        if cell in NUMBER_GAPS or not column:
            continue
        if all(map(NUMERIC.fullmatch, column)):
            above_numbers.append(cell)
        else:
            recurs |= cell in column
    if not all(map(NUMERIC.fullmatch, above_numbers)):
        return True
    # 0, 1, 2 or 2022, 2023, 2024 may well be names.
    steps = {int(cell) - index if cell.isdecimal() else None for index, cell in enumerate(above_numbers)}
    counts_up = len(above_numbers) > 1 and len(steps) == 1 and None not in steps
    if recurs or (above_numbers and not counts_up):
        return False
    raise InputError(f"{label}: the first row could be column names or data. Set data.header to true or false.")
