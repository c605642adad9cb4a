"""Removes the rows of a text file or a sheet that are not data: empty rows, repeated headers, totals and footnotes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.io.cells import as_text, is_blank, is_text, listed
from ngauto.io.header import Top

TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
Columns = list[pa.Array]


def data_rows(
    blocks: Iterable[Columns], top: Top, wanted: Sequence[int], note: Callable[[str], None]
) -> Iterator[tuple[int, Columns]]:
    """Rows of bare separators between rows of data stay: to pandas they are rows, with every value missing."""
    if top.titles:
        note("the rows above the table are left out.")
    held: Columns | None = None
    for block in blocks:
        block = _without_headers(block, top, note)
        if held is not None and _empty_rows(block).all():
            block = [pa.concat_arrays(pair) for pair in zip(held, block, strict=True)]
        elif held is not None:
            yield len(held[0]), [held[index] for index in wanted]
        held = block
    if held is not None:
        rows = _end(held, note)
        yield rows, [held[index][:rows] if rows < len(held[0]) else held[index] for index in wanted]


def _empty_rows(columns: Columns) -> np.ndarray:
    empty = np.ones(len(columns[0]), bool)
    for cells in columns:
        if not empty.any():
            break
        empty &= is_blank(cells)
    return empty


def _without_headers(columns: Columns, top: Top, note: Callable[[str], None]) -> Columns:
    if not top.header or len(columns) == 1:
        return columns
    repeated = np.ones(len(columns[0]), bool)
    for name, cells in list(zip(top.names, columns, strict=True))[-3:]:
        if not is_text(cells):
            return columns
        repeated &= np.asarray(pc.equal(as_text(cells), name).fill_null(False))
        if not repeated.any():
            return columns
    note("rows that repeat the header are left out.")
    return [cells.filter(~repeated) for cells in columns]


def _end(columns: Columns, note: Callable[[str], None]) -> int:
    """The number of rows above the empty rows, totals and footnotes at the bottom."""
    first = columns[0]
    if len(columns) == 1:
        return len(first)
    for row in np.flatnonzero(~_empty_rows(columns))[::-1]:
        cell = str(first[row].as_py()).strip()
        if not is_text(first) or not (TOTAL.fullmatch(cell) or _is_footnote(cell, columns, row)):
            return int(row) + 1
        if pc.equal(first, first[row]).true_count > 1:  # one of the column's values
            return int(row) + 1
        note(f"the closing row {listed([cell])} is left out.")
    return 0


def _is_footnote(cell: str, columns: Columns, row: int) -> bool:
    """A phrase alone in its row, under a column that holds no phrases."""
    if (": " not in cell and cell.count(" ") < 2) or not _empty_rows(
        [cells[row : row + 1] for cells in columns[1:]]
    ).all():
        return False
    above = columns[0][:row].filter(~_empty_rows(columns[1:])[:row])
    spaces = pc.max(pc.count_substring(as_text(above), " ")).as_py()
    return spaces is not None and cell.count(" ") > spaces
