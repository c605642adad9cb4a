"""Sources whose cells have types of their own: DataFrames, Parquet files and spreadsheets."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ngauto.errors import InputError, did_you_mean
from ngauto.io.cells import from_pandas, is_text, simplified, written
from ngauto.io.footer_rows import Columns, data_rows
from ngauto.io.header import TOP_ROWS, Expected, clean_name, clean_names, find_top
from ngauto.io.source import Source

BATCH_CELLS = 2**22


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 16), 1_000)


def open_frame(frame: pd.DataFrame, label: str) -> Source:
    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        # In one piece, so that a column of Python objects gets one type.
        chosen = frame.iloc[:, list(wanted)]
        yield len(frame), [from_pandas(values) for _, values in chosen.items()]

    names, kinds = clean_names(frame.columns.tolist()), frame.dtypes.tolist()
    worded = [index for index, kind in enumerate(kinds) if kind.kind == "O"]
    top = frame.iloc[:TOP_ROWS, worded].to_numpy(object).ravel() if worded else ()
    sample = pa.array([cell for cell in top if isinstance(cell, str)], pa.string())
    categorical = frozenset(names[index] for index in worded if isinstance(kinds[index], pd.CategoricalDtype))
    return Source(label, names, read, sample, categorical=categorical)


def open_parquet(path: Path) -> Source:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        layout = file.schema_arrow
    fields = [field for field in layout if not field.name.startswith("__index_level_")]

    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        names = [fields[index].name for index in wanted]
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            if not file.metadata.num_rows:
                yield 0, [simplified(pa.array([], fields[index].type)) for index in wanted]
            for batch in file.iter_batches(batch_rows(len(names)), columns=names):
                yield batch.num_rows, [simplified(batch[name]) for name in names]

    worded = [index for index, field in enumerate(fields) if "string" in str(field.type)]
    top = [cells[:TOP_ROWS] for cells in next(read(worded))[1] if is_text(cells)] if worded else []
    sample = pa.concat_arrays([pa.array([], pa.string()), *top])
    categorical = frozenset(clean_name(field.name) for field in fields if pa.types.is_dictionary(field.type))
    return Source(path.name, clean_names([field.name for field in fields]), read, sample, categorical=categorical)


def open_sheet(path: Path, expected: Expected, sheet: str | None) -> Source:
    sheet, rows, several = _choose_sheet(path, expected, sheet)
    label, top = path.name, find_top(_top_text(rows), expected, path.name)
    notes = [f"{label}: sheet {sheet!r} is read; data.sheet names another."] if several else []
    body = [row for row in rows[top.start :] if any(cell != "" for cell in row)]
    columns = [_sheet_column([row[index] for row in body]) for index in range(len(top.names))]

    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        return data_rows([columns], top, wanted, lambda remark: notes.append(f"{label}: {remark}"))

    sample = pa.array({cell for row in body[:TOP_ROWS] for cell in row if isinstance(cell, str)}, pa.string())
    return Source(label, top.names, read, sample, notes, header=top.header)


def _choose_sheet(path: Path, expected: Expected, configured: str | None) -> tuple[str, list[list[Any]], bool]:
    """The configured sheet, else the one with the expected columns; and whether that was a choice."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            if configured in book.sheet_names:
                names = [configured]
            elif configured is not None and len(names) > 1:
                raise InputError(
                    f"data.sheet: {path.name} has no sheet {configured!r}. {did_you_mean(configured, names)}"
                )
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a spreadsheet: {error}.") from None
    filled = {name: rows for name, rows in sheets.items() if rows}
    if not filled:
        raise InputError(f"{path.name} is empty.")
    fit = {
        name: max((len(expected.names.intersection(map(clean_name, row))), len(row) > 1) for row in _top_text(rows))
        for name, rows in filled.items()
    }
    best = [name for name in fit if fit[name] == max(fit.values())]
    if len(best) > 1:
        raise InputError(f"{path.name}: the table could be on sheet {' or '.join(map(repr, best))}. Set data.sheet.")
    return best[0], filled[best[0]], len(filled) > 1


def _top_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[written(cell) for cell in row] for row in rows[:TOP_ROWS]]


def _sheet_column(cells: list[Any]) -> pa.Array:
    # Midnight comes as a date, other times as datetimes.
    values = [None if cell == "" else datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return from_pandas(pd.Series(values, dtype=object))
