"""Dates and times as people write them."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.cells import MISSING_NUMBER, as_text, is_date, matches, present, without
from ngauto.io.parse_numbers import Parsed

# Of day, month and year, in a date that is all digits and does not start with a four-digit year.
Order = Literal["dmy", "mdy", "ymd"]

CLOCK = r"(?:(?:T|,? +| at )\d\d?:\d\d.{0,24})?"
MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
YEAR = r"(?:[12]\d{3}|[3-9]000|[3-9]999|9998|8888|4712|0001)"  # with those that databases use for "never"
FULL_YEAR_FIRST = rf"[12]\d{{3}}-\d\d|{YEAR}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?{CLOCK}"
NEEDS_ORDER = rf"(?:\d\d?(?:/\d\d?/|-\d\d?-)(?:\d\d|{YEAR})|\d\d?\.\d\d?\.{YEAR}|\d\d\.\d\d\.\d\d){CLOCK}"
WORDED = (
    rf"(?:[A-Za-z]{{3,9}},? )?(?:{DAY}[ /-]?{MONTH},?[ /-]?|{MONTH}[ /-]{DAY},?[ /-])(?:\d\d|\d{{4}}){CLOCK}"
    rf"|{MONTH}[ -]\d{{4}}"
)
DATE = f"{FULL_YEAR_FIRST}|{NEEDS_ORDER}|{WORDED}"
COMPACT = r"[12]\d{3}(?:\d{4}(?:T?\d{6}Z?)?)?"  # read only in a column that is known to hold dates
PARTS = r"^(?P<first>\d+)(?P<mark>[./-])(?P<second>\d+)[./-](?P<third>\d+)(?P<clock>.*)$"
FAR_YEAR = r"^(?P<before>(?:[^:]*[^\d:])?)(?P<year>0001|1[0-6]\d\d|2[3-9]\d\d|[3-9]\d{3})(?P<after>\D|$)"
TIME = r"\d:\d\d|T\d{6}"
ZONE = r"(?:\d:\d\d|T\d{6}).*(?:Z$|UTC|GMT|[+-]\d)"
UNIT = "datetime64[us]"
FIRST_YEAR_OF_1900S = 69  # as in POSIX: 68 is 2068
MONTH_EDGES = {1, 28, 29, 30, 31}  # the only days of a monthly table


def shown_order(cells: pa.Array, year_first: bool | None = None) -> Order | None:
    """The order that these cells prove, if they prove one. `year_first` is what is known of dates like 21-01-04."""
    if is_date(cells):
        return None
    text = as_text(pc.unique(cells))
    parts = pc.extract_regex(text.filter(matches(text, NEEDS_ORDER)), PARTS)
    if not len(parts):
        return None
    first, second, third = (np.asarray(parts.field(name).cast(pa.int64())) for name in ("first", "second", "third"))
    mark = parts.field("mark")[0].as_py()
    has_two_digits = pc.min(pc.utf8_length(parts.field("first"))).as_py() == 2
    if year_first is not False and has_two_digits and _are_months_and_days(second, third):
        if year_first or not _are_months_and_days(second, first) or _look_like_days(third, first):
            return "ymd"
        # With slashes and dots the year is usually last, unless that scatters the dates over more years.
        if not _look_like_days(first, third) and (mark == "-" or np.ptp(first) < np.ptp(third) > 1):
            return None
    days_first, days_second = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
    if days_first or days_second:
        return "dmy" if days_first >= days_second else "mdy"
    return "dmy" if mark == "." else None  # no country writes month.day.year


def _are_months_and_days(months: np.ndarray, days: np.ndarray) -> bool:
    """A mistyped cell or a placeholder in a hundred does not count against them."""
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).mean() >= 0.99)


def _look_like_days(days: np.ndarray, years: np.ndarray) -> bool:
    """Days reach the end of the month, and take more values than years do."""
    distinct_years = set(np.unique(years).tolist())
    return bool(days.max() >= 30 and len(np.unique(days)) > len(distinct_years) and distinct_years - MONTH_EDGES)


def zoned_and_plain(cells: pa.Array) -> tuple[str | None, str | None]:
    """An example of a time with a zone, and of one without. A date with no time of day is neither."""
    if pa.types.is_timestamp(cells.type):
        example = next((str(value) for value in cells.drop_null()[:1].to_pylist()), None)
        return (example, None) if cells.type.tz else (None, example)
    if is_date(cells):
        return None, None
    text = as_text(cells)
    times = text.filter(pc.match_substring_regex(text, TIME))
    has_zone = pc.match_substring_regex(times, ZONE)
    zoned, plain = (times.filter(chosen)[:1].to_pylist() for chosen in (has_zone, pc.invert(has_zone)))
    return next(iter(zoned), None), next(iter(plain), None)


def parse_dates(cells: pa.Array, order: Order | None, where: str) -> Parsed:
    """Naive times, in UTC where a zone is given."""
    if is_date(cells):
        return Parsed(np.asarray(cells.cast(pa.timestamp("us"), safe=False)), pa.array([], pa.string()))
    text = without(as_text(cells), MISSING_NUMBER)
    distinct = pc.unique(text)
    needs_order = matches(distinct, NEEDS_ORDER)
    shaped = pc.if_else(needs_order | matches(distinct, f"{FULL_YEAR_FIRST}|{WORDED}|{COMPACT}"), distinct, None)
    if needs_order.any():
        shaped = pc.replace_with_mask(shaped, needs_order, _as_iso(distinct.filter(needs_order), order, where))
    values = _parse_any_year(shaped)
    values = values[np.asarray(pc.index_in(text, distinct))]
    return Parsed(values, text.filter(np.isnat(values) & present(text)))


def _parse_any_year(text: pa.Array) -> np.ndarray:
    """pandas 2 reads no year before 1677 or after 2262, so such a date is read in the year 2000 and then moved."""
    found = pc.extract_regex(text, FAR_YEAR)
    if found.null_count == len(found):
        return _parse(text)
    is_far = present(found)
    values = _parse(pc.replace_substring_regex(text, FAR_YEAR, r"\12000\3", max_replacements=1))
    years = np.asarray(found.filter(is_far).field("year").cast(pa.int64()))
    months = values[is_far].astype("datetime64[M]")
    values[is_far] = months + (12 * (years - 2000)).astype("timedelta64[M]") + (values[is_far] - months)
    return values


def _parse(text: pa.Array) -> np.ndarray:
    values = _times(text, "ISO8601")
    rest = np.isnat(values) & present(text)
    if rest.any():
        # The general parser would swap an impossible month with the day, and take GMT+2 for two hours behind.
        rest &= ~matches(text, r"\d{4}[./-](?:1[3-9]|[2-9]\d).*|\d+")
        values[rest] = _times(pc.replace_substring_regex(text.filter(rest), "(?:GMT|UTC)([+-])", r"\1"), "mixed")
    return values


def _as_iso(text: pa.Array, order: Order | None, where: str) -> pa.Array:
    parts = pc.extract_regex(text, PARTS)
    first, second, third = (pc.utf8_lpad(parts.field(name), 2, "0") for name in ("first", "second", "third"))
    if order is None and len(unclear := text.filter(pc.not_equal(first, second))):
        is_short = matches(unclear[:1], r"\d\d\D\d\d?\D\d\d(?:\D.*)?")[0]
        raise InputError(
            f"{where} holds dates such as {unclear[0].as_py()!r}, whose order of day, month and year is unclear. Set "
            f"data.day_first to true or false{', or data.year_first to true' if is_short else ''}, or write the dates "
            "like 2024-12-31."
        )
    orders = {"ymd": (first, second, third), "dmy": (third, second, first), "mdy": (third, first, second)}
    year, month, day = orders[order or "mdy"]
    century = pc.if_else(pc.less(year, str(FIRST_YEAR_OF_1900S)), "20", "19")
    year = pc.if_else(pc.equal(pc.utf8_length(year), 2), pc.binary_join_element_wise(century, year, ""), year)
    return pc.binary_join_element_wise(pc.binary_join_element_wise(year, month, day, "-"), parts.field("clock"), "")


def _times(text: pa.Array, form: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # unreadable cells are reported by the caller
        times = pd.to_datetime(text.to_pandas(), format=form, utc=True, errors="coerce")
    return np.array(times.dt.tz_localize(None), dtype=UNIT)
