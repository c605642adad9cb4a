"""Spreadsheets: finds the sheet that holds the table, and reads it whole."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ngauto.errors import InputError, did_you_mean
from ngauto.io.cells import from_pandas, written
from ngauto.io.footer_rows import data_rows
from ngauto.io.header import TOP_ROWS, clean_name, find_top
from ngauto.io.source import Columns, Expected, Source

Sheet = list[list[Any]]


def open_sheet(path: Path, expected: Expected, configured: str | None) -> Source:
    label, sheets = path.name, _filled_sheets(path, configured)
    name = _sheet_with_the_table(sheets, expected, label)
    top = find_top(_top_text(sheets[name]), expected, label)
    notes = [f"{label}: sheet {name!r} is read; data.sheet names another."] if len(sheets) > 1 else []
    body = [row for row in sheets[name][top.start :] if any(cell != "" for cell in row)]
    columns = [_column([row[index] for row in body]) for index in range(len(top.names))]

    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        return data_rows([columns], top, wanted, expected, lambda remark: notes.append(f"{label}: {remark}"))

    sample = pa.array({cell for row in body[:TOP_ROWS] for cell in row if isinstance(cell, str)}, pa.string())
    return Source(label, top.names, read, sample, notes, header=top.header)


def _filled_sheets(path: Path, configured: str | None) -> dict[str, Sheet]:
    """The configured sheet, or else all that are visible and not empty."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            if configured in book.sheet_names:
                names = [configured]
            elif configured is not None and len(names) > 1:
                advice = did_you_mean(configured, names)
                raise InputError(f"data.sheet: {path.name} has no sheet {configured!r}. {advice}")
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a spreadsheet: {error}.") from None
    if not any(sheets.values()):
        raise InputError(f"{path.name} is empty.")
    return {name: rows for name, rows in sheets.items() if rows}


def _sheet_with_the_table(sheets: dict[str, Sheet], expected: Expected, label: str) -> str:
    """The one with the most expected names in a row, or else the only one with several columns."""
    merit = {
        name: max((len(expected.names.intersection(map(clean_name, row))), len(row) > 1) for row in _top_text(rows))
        for name, rows in sheets.items()
    }
    best = [name for name in merit if merit[name] == max(merit.values())]
    if len(best) > 1:
        raise InputError(f"{label}: the table could be on sheet {' or '.join(map(repr, best))}. Set data.sheet.")
    return best[0]


def _top_text(rows: Sheet) -> list[list[str]]:
    return [[written(cell) for cell in row] for row in rows[:TOP_ROWS]]


def _column(cells: list[Any]) -> pa.Array:
    # Midnight comes as a date, other times as datetimes.
    values = [None if cell == "" else datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return from_pandas(pd.Series(values, dtype=object))
