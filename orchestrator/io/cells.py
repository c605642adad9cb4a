"""One column's cells as an Arrow array: text from a text file, any type from other sources."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.io.sampling import random_rows

# Spellings of a missing value. They include all that pandas.read_csv knows, so that a file and its DataFrame agree.
MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "<NA>", "#NA", "#N/A", "#N/A N/A", "NaT", "None", "\\N"}
    | {"NaN", "nan", "NAN", "-NaN", "-nan", "NULL", "null", "Null", "(null)", "1.#IND", "-1.#IND", "1.#QNAN"}
    | {"-1.#QNAN", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among categories these may mean something; among numbers and dates they cannot.
MISSING_NUMBER = (
    MISSING
    | {"?", "-", "--", "–", "—", ".", "..", "na", "none", "NONE", "nil", "missing"}
    | {"0000-00-00", "0000-00-00 00:00:00", "00/00/0000", "00.00.0000", "9999-99-99", "99/99/9999", "99.99.9999"}
    | {"1/0/1900", "00/01/1900", "00.01.1900"}  # how Excel shows 0 as a date
)
TEXT_DTYPE = pd.Series([""]).dtype  # str since pandas 3, object before
MAX_SHOWN_CHARACTERS = 60  # of one value in a message


def is_text(cells: pa.Array) -> bool:
    return bool(cells.type == pa.string())


def is_numeric(cells: pa.Array) -> bool:
    kind = cells.type
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind)
    )


def is_date(cells: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def is_list(cells: pa.Array) -> bool:
    kind = cells.type
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def written(value: Any) -> str:
    """A typed value as a text file would hold it.

    >>> written(3.0), written(2.5), written(True)
    ('3', '2.5', 'True')
    """
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value)


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as text, with no spaces around them."""
    if is_text(cells):
        return pc.utf8_trim_whitespace(cells)
    if is_list(cells):
        return _each_written(cells)
    distinct = pc.unique(cells.drop_null())
    if not len(distinct):
        return pa.nulls(len(cells), pa.string())
    spelt = pa.array([written(value) for value in distinct.to_pylist()], pa.string())
    return spelt.take(pc.index_in(cells, distinct))


def without(text: pa.Array, words: frozenset[str]) -> pa.Array:
    """The text with these words made missing."""
    found = pc.is_in(text, _word_list(words))
    return pc.if_else(found, pa.scalar(None, pa.string()), text) if found.true_count else text


def is_blank(cells: pa.Array) -> np.ndarray:
    blank = pc.equal(as_text(cells), "").fill_null(True) if is_text(cells) else cells.is_null(nan_is_null=True)
    return np.asarray(blank)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match in full. Missing cells do not."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def present(cells: pa.Array) -> np.ndarray:
    return np.asarray(cells.is_valid())


def sample_of(cells: pa.Array, count: int) -> pa.Array:
    """A random sample of the cells that are not null."""
    filled = cells.drop_null()
    return filled.take(random_rows(len(filled), count))


def to_pandas(cells: pa.Array) -> pd.Series:
    """The cells as a Series. Integers with a missing value stay integers, since floats would round long ones."""
    if is_text(cells) and np.dtype(object) != TEXT_DTYPE:
        return pd.Series(pd.array(cells.cast(pa.large_string()), dtype=TEXT_DTYPE))
    if pa.types.is_integer(cells.type) and cells.null_count:
        nullable = pd.UInt64Dtype() if pa.types.is_uint64(cells.type) else pd.Int64Dtype()
        return cells.to_pandas(types_mapper=lambda _: nullable)
    return cells.to_pandas()


def from_pandas(values: pd.Series) -> pa.Array:
    try:
        cells = pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # values of several types
        cells = pa.array(values.astype(object).map(written, na_action="ignore"), pa.string(), from_pandas=True)
    return simplified(cells)


def simplified(cells: pa.Array) -> pa.Array:
    """The cells in one piece, as text, numbers, dates or lists of numbers."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return simplified(cells.dictionary_decode())
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return cells.cast(pa.string())
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float64())
    if pa.types.is_duration(kind):
        return pa.array(cells.to_pandas().dt.total_seconds(), from_pandas=True)
    if is_text(cells) or is_numeric(cells) or is_date(cells) or (is_list(cells) and is_numeric(cells.flatten())):
        return cells
    return _each_written(cells)


def _each_written(cells: pa.Array) -> pa.Array:
    return pa.array([None if value is None else written(value) for value in cells.to_pandas()], pa.string())


def listed(values: Iterable[str], most: int = 3) -> str:
    """A few values for a message."""
    limit = MAX_SHOWN_CHARACTERS
    shown = [repr(value if len(value) <= limit else value[:limit] + "…") for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@cache
def _word_list(words: frozenset[str]) -> pa.Array:
    return pa.array(words, pa.string())
