"""The columns that are derived from a date, a text, a vector or an image. A missing cell is NaT or None.

Libraries that only texts and images need are imported on first use, so that other predictions start quickly.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.data.rows import LARGEST
from ngauto.errors import InputError
from ngauto.io.vectors import unpack
from ngauto.utils.arrays import Array

TEXT_PARTS = {"length": r"(?s).", "digits": r"\d", "capitals": r"[A-Z]"}  # each counts what matches
LIST_SUMMARY = ("length", "mean", "min", "max", "first", "last")  # for lists of varying length
HASHED_TOKENS = 2**18
# In days since 1970. Dates outside 1100 to 2900 stand for "never" or "unknown", as 9999-12-31 and 0001-01-01 do.
REAL_DAYS = (-317_761, 339_676)
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday


def days_since_1970(dates: Array) -> Array:
    days: Array = (dates - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return days


def date_columns(dates: Array, parts: tuple[str, ...], origin: float, limits: tuple[float, float] | None) -> Array:
    """With `limits`, a placeholder counts as the nearer of them, and has no month, day or hour."""
    days = days_since_1970(dates)
    is_real = (days > REAL_DAYS[0]) & (days < REAL_DAYS[1]) if limits else ~np.isnan(days)
    day, month = dates.astype("datetime64[D]"), dates.astype("datetime64[M]")
    columns = np.empty((len(dates), len(parts)))
    columns[:, 0] = (np.where(is_real, days, days.clip(*limits)) if limits else days) - origin
    for position, part in enumerate(parts[1:], start=1):
        if part == "month":
            columns[:, position] = month.view(np.int64) % 12 + 1
        elif part == "day":
            columns[:, position] = (day - month).view(np.int64) + 1
        elif part == "day_of_week":
            columns[:, position] = (day.view(np.int64) + EPOCH_WEEKDAY) % 7
        else:
            columns[:, position] = dates.astype("datetime64[h]").view(np.int64) % 24
    columns[~is_real, 1:] = np.nan
    return columns


def text_columns(texts: Array) -> Array:
    cells = pa.array(texts, pa.large_string())
    counts = [pc.count_substring_regex(cells, pattern) for pattern in TEXT_PARTS.values()]
    return np.column_stack([count.to_numpy(zero_copy_only=False) for count in counts])


def word_counts(columns: Iterable[Array]) -> Any:
    return _hashed_counts(columns, _vectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]"))


def character_counts(columns: Iterable[Array]) -> Any:
    return _hashed_counts(columns, _vectorizer(ngram_range=(2, 4), analyzer="char"))


@cache
def _vectorizer(**tokens: Any) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    # Hashing learns nothing, so it is done once for all folds.
    return HashingVectorizer(n_features=HASHED_TOKENS, alternate_sign=False, norm=None, dtype=np.float32, **tokens)


def _hashed_counts(columns: Iterable[Array], vectorizer: Any) -> Any:
    from scipy import sparse

    # The vectorizer refuses a column with no rows.
    counts = [vectorizer.transform(texts) if len(texts) else vectorizer.transform([""])[:0] for texts in columns]
    return counts[0] if len(counts) == 1 else sparse.hstack(counts, format="csr")


def vector_parts(length: int) -> tuple[str, ...]:
    return tuple(map(str, range(length))) if length else LIST_SUMMARY


def vector_columns(cells: Array, length: int, name: str) -> Array:
    columns = np.full((len(cells), len(vector_parts(length))), np.nan, dtype=np.float32)
    for row, cell in enumerate(cells):
        if cell is None:
            continue
        values = unpack(cell).clip(-LARGEST, LARGEST)
        if length and len(values) != length:
            raise InputError(f"The column {name!r} holds a list of {len(values)} numbers, and in training of {length}.")
        if length:
            columns[row] = values
        elif len(values):
            columns[row] = len(values), values.mean(), values.min(), values.max(), values[0], values[-1]
        else:
            columns[row, 0] = 0
    return columns


def image_parts() -> tuple[str, ...]:
    from ngauto.io.images import SUMMARY_NAMES

    return tuple(SUMMARY_NAMES)


def image_columns(paths: Array) -> Array:
    from ngauto.io.images import summaries

    return summaries(paths.tolist())
