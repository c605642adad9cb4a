"""Infers a training column's type from all of its cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.categories import describe_categories, is_free_text
from ngauto.io.cells import (
    MISSING,
    MISSING_NUMBER,
    as_text,
    counted,
    is_date,
    is_numeric,
    is_text,
    listed,
    matches,
    sample_of,
    without,
)
from ngauto.io.dates import DATE, Order, parse_dates, zoned_and_plain
from ngauto.io.parse_numbers import Parsed, are_codes, boolean_words, parse_numbers
from ngauto.io.schema import Column, Kind
from ngauto.io.source import Source
from ngauto.io.vectors import holds_vectors

SAMPLE = 500
FEW_VALUES = 10  # up to here, numbers mixed with words ("1", "2", "3+") are plausible categories
FEW_WORDS = 3  # up to here, words among numbers are the table's own spellings of a missing value
RARE = 0.05  # up to this share, other cells among numbers are mistakes
NUMBER_LIKE = r"[^A-Za-z]*\d[^A-Za-z]*(?:[eE][+-]?\d+)?"
MIN_NUMBER_LIKE = 0.2  # with a lower share of such cells, the column is not worth parsing


def number_column(name: str, *pieces: np.ndarray) -> Column:
    boolean = not any(((values != 0) & (values != 1) & ~np.isnan(values)).any() for values in pieces)
    # A column that is empty in training teaches nothing, so nothing in it can be wrong later.
    empty = boolean and all(np.isnan(values).all() for values in pieces)
    return Column(name=name, kind="number", boolean=boolean, lenient=empty)


def infer_column(name: str, cells: pa.Array, declared: Kind | None, source: Source, order: Order | None) -> Column:
    """`declared` is the type that the config or the source gives, and `order` is for dates."""
    if declared in ("text", "image"):
        return Column(name=name, kind=declared)
    if declared is None and holds_vectors(cells):
        return Column(name=name, kind="vector")
    if declared is None and _holds_images(cells, source):
        return Column(name=name, kind="image")
    if declared == "date" or (declared is None and holds_dates(cells)):
        column = _as_dates(name, cells, declared, source, order)
    else:
        column = None if declared == "category" else _as_numbers(name, cells, declared, source)
    if column:
        return column
    if declared is None and is_free_text(without(as_text(cells), MISSING)):
        return Column(name=name, kind="text")
    column, remark = describe_categories(name, cells)
    if remark:
        source.notes.append(f"{source.where(name)} {remark}")
    return column


def holds_dates(cells: pa.Array) -> bool:
    return is_date(cells) or (is_text(cells) and _share_matching(cells, DATE) > 0.5)


def _holds_images(cells: pa.Array, source: Source) -> bool:
    if not is_text(cells):
        return False
    sample = without(as_text(sample_of(cells, SAMPLE)), MISSING).drop_null()
    if not len(sample) or not matches(sample, r".+\.\pL{3,4}").all():
        return False
    from ngauto.io import images

    return images.plainly_images(sample.to_pylist(), source.folder)


def _as_dates(name: str, cells: pa.Array, declared: Kind | None, source: Source, order: Order | None) -> Column | None:
    where = source.where(name)
    # Codes such as 40-47-84 have the shape of dates, but no order makes dates of them.
    if declared is None and order is None and len(parse_dates(cells, "dmy", where).unreadable) > len(cells) / 2:
        return None
    column = Column(
        name=name,
        kind="date",
        day_first={"dmy": True, "mdy": False}.get(order or ""),
        year_first=order == "ymd",
        zoned=zoned_and_plain(cells)[0] is not None,
    )
    return _settle_unreadable(column, parse_dates(cells, order, where), declared, source)


def _as_numbers(name: str, cells: pa.Array, declared: Kind | None, source: Source) -> Column | None:
    if not is_numeric(cells):
        if spelt := boolean_words(pc.unique(without(as_text(cells), MISSING_NUMBER - {"None"})).drop_null()):
            # Another answer in a later table is an unseen category, not a broken number.
            return Column(name=name, kind="number", boolean=True, spelt=spelt, lenient=True)
        if declared is None and _share_matching(cells, NUMBER_LIKE) <= MIN_NUMBER_LIKE:
            return None
    parsed = parse_numbers(cells, source.decimal, source.where(name))
    if declared is None and are_codes(cells, parsed.values):
        return None
    return _settle_unreadable(number_column(name, parsed.values), parsed, declared, source)


def _share_matching(cells: pa.Array, pattern: str) -> float:
    """The share of a sample of the filled cells that match a pattern, which must need a digit."""
    sample = without(as_text(sample_of(cells, SAMPLE)), MISSING_NUMBER).drop_null()
    # Most text has no digits, and compiling a long pattern for each column adds up.
    return float(matches(sample, pattern).mean()) if matches(sample, r".*\d.*").any() else 0.0


def _settle_unreadable(column: Column, parsed: Parsed, declared: Kind | None, source: Source) -> Column | None:
    """Decides what unreadable cells mean: missing values, mistakes, or (None) that the column holds categories."""
    if not len(parsed.unreadable):
        return column
    words, read = pc.unique(parsed.unreadable), parsed.values[~np.isnan(parsed.values)]
    share = len(parsed.unreadable) / (len(parsed.unreadable) + len(read))
    examples = listed(words[:3].to_pylist()) + (" and more" if len(words) > 3 else "")
    count = counted(len(parsed.unreadable), "cell")
    found = f"{source.where(column.name)} has {count} with no {column.kind} ({examples})"
    if declared:
        if share > 0.5:
            raise InputError(f"{found}, although the config asks for a {column.kind}. Check data.types.")
        source.notes.append(f"{found}, read as missing.")
        return column.but(lenient=True)
    if len(np.unique(read)) <= FEW_VALUES and not (column.kind == "date" and share <= RARE):
        return None
    if len(words) <= FEW_WORDS and not matches(words, r".*\pN.*").any():
        source.notes.append(f"{found}, read as missing.")
        return column.but(gaps=tuple(words.to_pylist()))
    choice = f'data.types = {{ "{column.name}" = "{column.kind}" }}'
    if share <= RARE:
        raise InputError(f'{found}. Correct them, set {choice} to read them as missing, or set "category" there.')
    if share <= 0.5:
        source.notes.append(f"{found}, so it is not read as {column.kind}s. {choice} reads those cells as missing.")
    return None
