"""Finds the column names among the first rows of a text file or a sheet."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from ngauto.errors import InputError
from ngauto.io.cells import MISSING_NUMBER
from ngauto.io.source import Expected

TOP_ROWS = 60  # the header is looked for in the first half of these, and the rest show what data looks like
UNNAMED = re.compile(r"Unnamed: \d+")  # as pandas names them
NUMERIC = re.compile(r"[-+$€£(]*[.,]?\d[\d.,:/ T-]*(?:[eE][-+]?\d+)?[%)€]?")

TextRows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Top:
    """What stands above the data."""

    names: list[str]
    header: bool
    titles: int  # the number of rows with text above the table
    start: int  # the first row of data


class NamedRow(NamedTuple):
    position: int
    known: int  # how many of the expected names it holds


def clean_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").strip()


def clean_names(names: Sequence[object]) -> list[str]:
    return [clean_name(name) or f"Unnamed: {index}" for index, name in enumerate(names)]


def find_top(rows: TextRows, expected: Expected, label: str) -> Top:
    rows = [[cell.strip() for cell in row] for row in rows]
    widths = [_width(row) for row in rows]
    if not any(widths):
        raise InputError(f"{label} is empty.")
    if named := named_row(rows, expected.names):
        first, header = named.position, True
    else:
        # A title fills a cell or two, even where a spreadsheet has padded it with separators.
        usual = median_low(filter(None, widths))
        first = next(row for row, width in enumerate(widths) if width >= usual)
        if expected.header is not None:
            header = expected.header
        else:
            header = bool(expected.names) or _is_header(rows[first], rows[first + 1 :], label)
    if header:
        names = clean_names(rows[first][: widths[first]])
    else:
        names = [f"column_{number}" for number in range(1, max(widths[first:]) + 1)]
        if any(NUMERIC.fullmatch(cell) for row in rows[:first] for cell in row):
            first = 0  # sparse rows of data, not titles
    return Top(names, header, titles=sum(map(bool, widths[:first])), start=first + 1 if header else first)


def named_row(rows: TextRows, names: frozenset[str]) -> NamedRow | None:
    """The row with the most of the expected names, if any has one."""
    folded = {name.casefold() for name in names}
    best, best_merit, widest_above = None, (0, 0), 0
    for position, row in enumerate(rows[: TOP_ROWS // 2]):
        cells = {cell.strip() for cell in row} - {""}
        known = len(folded.intersection(clean_name(cell).casefold() for cell in cells))
        # One match right below rows as wide as itself is a value that happens to equal a name.
        needed = 2 if widest_above >= _width(row) else 1
        if known >= needed and (known, len(cells)) > best_merit:
            best, best_merit = NamedRow(position, known), (known, len(cells))
        widest_above = max(widest_above, len(cells)) if cells else 0
    return best


def _width(row: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)


def _is_header(first: Sequence[str], below: TextRows, label: str) -> bool:
    """A word above a column of numbers is a name. A number there, or a value that recurs below, is data."""
    above_numbers, recurs = [], False
    for index, cell in enumerate(first):
        column = [row[index] for row in below if index < len(row) and row[index] not in MISSING_NUMBER]
        if cell in MISSING_NUMBER or not column:
            continue
        if all(map(NUMERIC.fullmatch, column)):
            above_numbers.append(cell)
        else:
            recurs |= cell in column
    if not all(map(NUMERIC.fullmatch, above_numbers)):
        return True
    # 0, 1, 2 or 2022, 2023, 2024 may well be names.
    offsets = {int(cell) - index if cell.isdecimal() else None for index, cell in enumerate(above_numbers)}
    counts_up = len(above_numbers) > 1 and len(offsets) == 1 and None not in offsets
    if recurs or (above_numbers and not counts_up):
        return False
    raise InputError(f"{label}: the first row could be column names or data. Set data.header to true or false.")
