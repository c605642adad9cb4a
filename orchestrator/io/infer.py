"""Decides a training column's type from all of its cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.config import ColumnType
from ngauto.errors import InputError
from ngauto.io.categories import describe_categories, is_free_text
from ngauto.io.cells import GAPS, NUMBER_GAPS, as_text, counted, is_date, is_numeric, listed, matches, without
from ngauto.io.dates import DATE, parse_dates, shown_order
from ngauto.io.parse_numbers import Parsed, are_codes, parse_numbers, spells_booleans
from ngauto.io.schema import Column
from ngauto.io.source import Source

SAMPLE = 500
FEW_VALUES = 10  # up to here, numbers mixed with words ("1", "2", "3+") are plausible categories
FEW_WORDS = 3
RARE = 0.05


def number_column(name: str, *pieces: np.ndarray) -> Column:
    boolean = not any(((values != 0) & (values != 1) & ~np.isnan(values)).any() for values in pieces)
    # A column that is empty in training teaches nothing, so nothing in it can be wrong later.
    empty = boolean and all(np.isnan(values).all() for values in pieces)
    return Column(name=name, kind="number", boolean=boolean, lenient=empty)


def infer_column(
    name: str, cells: pa.Array, declared: ColumnType | None, source: Source, day_first: bool | None
) -> Column:
    """`day_first` is the order for dates that show none themselves."""
    if declared == "text":
        return Column(name=name, kind="text")
    if declared != "category" and (column := _measure(name, cells, declared, source, day_first)):
        return column
    if declared is None and is_free_text(without(as_text(cells), GAPS)):
        return Column(name=name, kind="text")
    column, remark = describe_categories(name, cells)
    if remark:
        source.notes.append(f"{source.where(name)} {remark}")
    return column


def holds_dates(cells: pa.Array) -> bool:
    return is_date(cells) or (not is_numeric(cells) and _mostly(cells, DATE))


def _measure(
    name: str, cells: pa.Array, declared: ColumnType | None, source: Source, day_first: bool | None
) -> Column | None:
    """The column as numbers or dates, if that is what it holds."""
    where = source.where(name)
    if declared == "date" or (declared is None and holds_dates(cells)):
        shown = shown_order(cells)
        if declared is None and shown is None and day_first is None and not _could_be_dates(cells, where):
            return None
        column = Column(name=name, kind="date", day_first=day_first if shown is None else shown)
        return _with_strays(column, parse_dates(cells, column.day_first, where), declared, source)
    if not is_numeric(cells) and spells_booleans(
        pc.unique(without(as_text(cells), NUMBER_GAPS - {"None"})).drop_null()
    ):
        # Another answer in a later table is an unseen category, not a broken number.
        return Column(name=name, kind="number", boolean=True, lenient=True)
    if (
        declared is None
        and not is_numeric(cells)
        and not _mostly(cells, r"[^A-Za-z]*\d[^A-Za-z]*(?:[eE][+-]?\d+)?", 0.2)
    ):
        return None
    parsed = parse_numbers(cells, source.decimal, where)
    if declared is None and are_codes(cells, parsed.values):
        return None
    return _with_strays(number_column(name, parsed.values), parsed, declared, source)


def _could_be_dates(cells: pa.Array, where: str) -> bool:
    """Codes such as 40-47-84 have the shape of dates, but no order makes dates of them."""
    return len(parse_dates(cells, True, where).strays) <= len(cells) / 2


def _mostly(cells: pa.Array, pattern: str, share: float = 0.5) -> bool:
    filled = cells.drop_null()
    sample = without(as_text(filled[:: max(1, len(filled) // SAMPLE)]), NUMBER_GAPS).drop_null()
    # Most text has no digits, and compiling a long pattern for each column adds up.
    return all(matches(sample, it).sum() > share * len(sample) for it in (r".*\d.*", pattern))


def _with_strays(column: Column, parsed: Parsed, declared: ColumnType | None, source: Source) -> Column | None:
    """Settles what unreadable cells mean: gaps, mistakes, or that the column holds categories."""
    if not len(parsed.strays):
        return column
    where, words = source.where(column.name), pc.unique(parsed.strays)
    read = parsed.values[~np.isnan(parsed.values)]
    share = len(parsed.strays) / (len(parsed.strays) + len(read))
    examples = listed(words[:50].to_pylist()) if len(words) <= 50 else listed(words[:3].to_pylist()) + " and more"
    found = f"{where} has {counted(len(parsed.strays), 'cell')} with no {column.kind} ({examples})"
    if declared:
        if share > 0.5:
            raise InputError(f"{found}, although the config asks for a {column.kind}. Check data.types.")
        source.notes.append(f"{found}, read as missing.")
        return column.but(lenient=True)
    if len(np.unique(read)) <= FEW_VALUES and not (read.dtype.kind == "M" and share <= RARE):
        return None
    if len(words) <= FEW_WORDS and not matches(words, r".*\pN.*").any():
        source.notes.append(f"{found}, read as missing.")
        return column.but(gaps=tuple(words.to_pylist()))
    choice = f'data.types = {{ "{column.name}" = "{column.kind}" }}'
    if share <= RARE:
        raise InputError(f'{found}. Mend them, set {choice} to read them as missing, or set "category" there.')
    if share <= 0.5:
        source.notes.append(f"{found}, so it is not read as {column.kind}s. {choice} reads those cells as missing.")
    return None
