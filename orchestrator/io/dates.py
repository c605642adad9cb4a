"""Dates and times as people write them."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.cells import NUMBER_GAPS, as_text, is_date, matches, present, without
from ngauto.io.parse_numbers import Parsed

CLOCK = r"(?:(?:T|,? +| at )\d\d?:\d\d.{0,24})?"
MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
YEAR_FIRST = rf"[12]\d{{3}}(?:-\d\d|(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?{CLOCK})|9999-12-31{CLOCK}"
YEAR_LAST = rf"(?:\d\d?(?:/\d\d?/|-\d\d?-)(?:\d\d|[12]\d{{3}})|\d\d?\.\d\d?\.[12]\d{{3}}|\d\d\.\d\d\.\d\d){CLOCK}"
WORDED = (
    rf"(?:[A-Za-z]{{3,9}},? )?(?:{DAY}[ /-]?{MONTH},?[ /-]?|{MONTH}[ /-]{DAY},?[ /-])(?:\d\d|\d{{4}}){CLOCK}"
    rf"|{MONTH}[ -]\d{{4}}"
)
DATE = f"{YEAR_FIRST}|{YEAR_LAST}|{WORDED}"
COMPACT = r"[12]\d{3}(?:\d{4}(?:T?\d{6}Z?)?)?"  # read only in a column that is known to hold dates
PARTS = r"^(?P<first>\d+)(?P<mark>[./-])(?P<second>\d+)[./-](?P<year>\d+)(?P<clock>.*)$"
UNIT = "datetime64[us]"


def shown_order(cells: pa.Array) -> bool | None:
    """Whether the day comes before the month, if these cells prove it either way."""
    if is_date(cells):
        return None
    text = as_text(pc.unique(cells))
    parts = pc.extract_regex(text.filter(matches(text, YEAR_LAST)), PARTS)
    first, second = (np.asarray(parts.field(name).cast(pa.int64())) for name in ("first", "second"))
    days_first, days_second = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
    if days_first or days_second:
        return bool(days_first >= days_second)
    return True if pc.equal(parts.field("mark"), ".").true_count else None  # no country writes month.day.year


def parse_dates(cells: pa.Array, day_first: bool | None, where: str) -> Parsed:
    """Naive times, in UTC where a zone is given."""
    if is_date(cells):
        return Parsed(np.asarray(cells.cast(pa.timestamp("us"), safe=False)), pa.array([], pa.string()))
    text = without(as_text(cells), NUMBER_GAPS)
    distinct = pc.unique(text)
    year_last = matches(distinct, YEAR_LAST)
    shaped = pc.if_else(year_last | matches(distinct, f"{YEAR_FIRST}|{WORDED}|{COMPACT}"), distinct, None)
    if year_last.any():
        shaped = pc.replace_with_mask(shaped, year_last, _year_first(distinct.filter(year_last), day_first, where))
    values = _times(shaped, "ISO8601")
    rest = np.isnat(values) & present(shaped)
    # The general parser would swap an impossible month with the day.
    rest &= ~matches(shaped, r"\d{4}[./-](?:1[3-9]|[2-9]\d).*|\d+")
    # It would also take GMT+2 for two hours behind.
    values[rest] = _times(pc.replace_substring_regex(shaped.filter(rest), "(?:GMT|UTC)([+-])", r"\1"), "mixed")
    values = values[np.asarray(pc.index_in(text, distinct))]
    return Parsed(values, text.filter(np.isnat(values) & present(text)))


def _year_first(text: pa.Array, day_first: bool | None, where: str) -> pa.Array:
    parts = pc.extract_regex(text, PARTS)
    first, second = (pc.utf8_lpad(parts.field(name), 2, "0") for name in ("first", "second"))
    if day_first is None and len(unclear := text.filter(pc.not_equal(first, second))):
        raise InputError(
            f"{where} holds dates such as {unclear[0].as_py()!r}, where the day or the month could come first. "
            "Set data.day_first to true or false, or write the dates like 2024-12-31."
        )
    year = np.asarray(parts.field("year").cast(pa.int64()))
    year = year + np.select([year < 69, year < 100], [2000, 1900])  # the pivot of POSIX
    day, month = (first, second) if day_first else (second, first)
    date = pc.binary_join_element_wise(pa.array(year).cast(pa.string()), month, day, "-")
    return pc.binary_join_element_wise(date, parts.field("clock"), "")


def _times(text: pa.Array, form: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # unreadable cells are reported by the caller
        times = pd.to_datetime(text.to_pandas(), format=form, utc=True, errors="coerce")
    return np.array(times.dt.tz_localize(None), dtype=UNIT)
