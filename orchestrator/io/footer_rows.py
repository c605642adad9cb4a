"""Removes the rows of a text file or a sheet that are not data: empty rows, repeated headers, totals and footnotes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.io.cells import MISSING_NUMBER, as_text, is_blank, is_text, listed, matches, without
from ngauto.io.header import Top
from ngauto.io.parse_numbers import parse_numbers, shown_mark
from ngauto.io.source import Columns, Expected

TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
ROUNDING = 1e-3  # a sum's relative error, where its terms are shown rounded
MANY_ROWS = 100  # no single row outweighs this many together
NAMES_COMPARED = 3  # to find a repeated header: the last ones, since the first may have a byte-order mark


def data_rows(
    blocks: Iterable[Columns], top: Top, wanted: Sequence[int], expected: Expected, note: Callable[[str], None]
) -> Iterator[tuple[int, Columns]]:
    """Each block's row count and wanted columns.

    Rows of bare separators between rows of data stay: to pandas they are rows, with every value missing.
    """
    if top.titles:
        note("the rows above the table are left out.")
    last: Columns | None = None  # held back until it is known whether the table ends in it
    for block in blocks:
        block = _without_headers(block, top, note)
        if last is not None and _empty_rows(block).all():
            block = [pa.concat_arrays(pair) for pair in zip(last, block, strict=True)]
        elif last is not None:
            yield len(last[0]), [last[index] for index in wanted]
        last = block
    if last is not None:
        rows = _rows_above_footer(last, expected, note)
        yield rows, [last[index][:rows] for index in wanted]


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
    for name, cells in list(zip(top.names, columns, strict=True))[-NAMES_COMPARED:]:
        if not is_text(cells):
            return columns
        repeated &= np.asarray(pc.equal(as_text(cells), name).fill_null(False))
        if not repeated.any():
            return columns
    note("rows that repeat the header are left out.")
    return [cells.filter(~repeated) for cells in columns]


def _rows_above_footer(columns: Columns, expected: Expected, note: Callable[[str], None]) -> int:
    first = columns[0]
    if len(columns) == 1:
        return len(first)
    for row in map(int, np.flatnonzero(~_empty_rows(columns))[::-1]):
        cell = str(first[row].as_py()).strip()
        is_footer = is_text(first) and (_is_total(cell, columns, row, expected) or _is_footnote(cell, columns, row))
        if not is_footer or _is_a_value(cell, first, expected):
            return row + 1
        note(f"the closing row {listed([cell])} is left out.")
    return 0


def _is_a_value(cell: str, first: pa.Array, expected: Expected) -> bool:
    recurs = pc.equal(as_text(first), cell).true_count > 1
    return recurs or any(cell in categories for categories in expected.categories or ())


def _is_total(cell: str, columns: Columns, row: int, expected: Expected) -> bool:
    """The word alone proves nothing, since a brand or a category may be called Total."""
    if not TOTAL.fullmatch(cell) or row == 0:
        return False
    above = without(as_text(columns[0][:row]), MISSING_NUMBER).drop_null()
    if len(above) and not matches(above, r"\pL.*|.*\pL\pL.*").any():  # it stands below numbers or dates
        return True
    if any(_is_sum(cells[: row + 1]) for cells in columns[1:]):
        return True
    # In training, a row that lacks what all others have is no loss. For prediction, every row counts.
    return expected.categories is None and any(
        blank[row] and not blank[:row].any() for blank in map(is_blank, columns[1:])
    )


def _is_sum(cells: pa.Array) -> bool:
    """Whether the last cell adds up those above it, which may be only the end of a long file."""
    values = parse_numbers(cells, shown_mark(as_text(cells)) or ".", "").values
    terms, last = np.nan_to_num(values[:-1]), values[-1]
    if np.count_nonzero(terms) < 2:
        return False
    return bool(np.isclose(last, terms.sum(), rtol=ROUNDING) or (len(terms) > MANY_ROWS and last > abs(terms).sum()))


def _is_footnote(cell: str, columns: Columns, row: int) -> bool:
    """A phrase alone in its row, under a column that holds no phrases."""

    def is_phrase(text: pa.Array) -> np.ndarray:
        return matches(text, "(?s).*: .*|.* .* .*")

    if not is_phrase(pa.array([cell]))[0]:
        return False
    is_alone = _empty_rows(columns[1:])
    above = as_text(columns[0][:row].filter(~is_alone[:row]))
    return bool(is_alone[row] and len(above) and not is_phrase(above).any())
