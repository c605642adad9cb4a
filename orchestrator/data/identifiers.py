"""Finds row numbers and per-row labels. They say where a row stood in the file, which new rows will not repeat."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ngauto.data.leaks import fingerprints, with_labels
from ngauto.data.patterns import Pattern, has_worded_unit
from ngauto.data.rows import random_rows
from ngauto.io.schema import Column
from ngauto.io.tables import NAMED_AS_ID
from ngauto.utils.arrays import Array

# A table with a row for each year, week or age counts up like a row number, but that is its trend.
NAMED_AS_TIME = re.compile(
    r"(?i)(^|[\W_])(years?|yr|fy|jahr|ann[ée]e|a[ñn]o|season|quarter|months?|weeks?|days?|date|hours?|minutes?|seconds?"
    r"|time|period|t|age)($|[\W_])"
)
YEARS = (1500, 2200)
MIN_ROWS = 20  # among fewer, any column's values may well differ
SAMPLE = 200  # rows that rule most columns out
# An identifier may have blanks, and a few rows may be in the table twice.
MIN_DISTINCT_OF_FILLED = 0.95
MIN_DISTINCT_OF_ROWS = 0.6
MIN_DISTINCT_IN_SAMPLE = 0.9
COLUMNS_COMPARED = 40  # to tell whether whole rows repeat
PASTED_SHARE = (0.04, 0.85)  # with fewer repeats identifiers still show, and with more the rows are coarse by nature
MIN_COLUMNS_TO_TELL_COPIES = 4


def find(frame: pd.DataFrame, y: Array, columns: Sequence[Column], patterns: Mapping[str, Pattern]) -> list[str]:
    frame = _without_pasted_rows(frame, y)
    if len(frame) < MIN_ROWS:
        return []
    numbers = [column.name for column in columns if column.kind == "number"]
    sample = np.sort(frame.iloc[random_rows(len(frame), SAMPLE)][numbers].to_numpy(np.float64), axis=0)
    is_whole = ((sample == np.round(sample)) | np.isnan(sample)).all(axis=0)
    distinct, filled = 1 + (sample[1:] > sample[:-1]).sum(axis=0), (~np.isnan(sample)).sum(axis=0)
    is_plausible = is_whole & (distinct > MIN_DISTINCT_IN_SAMPLE * filled)
    found = [name for name, maybe in zip(numbers, is_plausible, strict=True) if maybe and _numbers_rows(frame[name])]
    labels = [column.name for column in columns if column.kind == "category" and is_unique(frame[column.name])]
    return found + [name for name in labels if name not in patterns or _is_code(frame[name], patterns[name])]


def is_unique(cells: pd.Series) -> bool:
    """Whether nearly every row has a value of its own."""
    return bool(cells.nunique() > max(MIN_DISTINCT_OF_FILLED * cells.count(), MIN_DISTINCT_OF_ROWS * len(cells)))


def _numbers_rows(cells: pd.Series) -> bool:
    distinct = np.unique(cells.dropna().to_numpy())
    if not is_unique(cells) or (distinct != np.round(distinct)).any():
        return False
    if NAMED_AS_ID.search(str(cells.name)):
        return True
    if NAMED_AS_TIME.search(str(cells.name)) or YEARS[0] <= distinct[0] <= distinct[-1] <= YEARS[1]:
        return False
    # Measurements that filled their range this densely would collide, and a quarter of them would repeat.
    steps = np.diff(distinct)
    return bool(np.median(steps) <= 2 or np.ptp(steps) == 0)


def _is_code(cells: pd.Series, pattern: Pattern) -> bool:
    """555-0143 and 1001A have the shape of amounts, but no unit or a number that counts the rows."""
    if pattern.kind != "amounts" or (NAMED_AS_TIME.search(str(cells.name)) and not NAMED_AS_ID.search(str(cells.name))):
        return False
    if NAMED_AS_ID.search(str(cells.name)) or not has_worded_unit(pattern.parts):
        return True
    numbers = pattern.encode(cells.to_numpy(object, na_value=None))
    return any(_numbers_rows(pd.Series(values, name=cells.name)) for values in (*numbers.T, np.fmax.reduce(numbers.T)))


def _without_pasted_rows(frame: pd.DataFrame, y: Array) -> pd.DataFrame:
    """Looks past whole rows that were pasted in again, identifier and all."""
    if frame.shape[1] < MIN_COLUMNS_TO_TELL_COPIES:
        return frame

    def share_repeated(columns: int) -> float:
        return float(pd.Series(with_labels(fingerprints(frame.iloc[:, :columns]), y)).duplicated().mean())

    if share_repeated(MIN_COLUMNS_TO_TELL_COPIES) <= PASTED_SHARE[0]:  # a quick look settles most tables
        return frame
    return frame[~frame.duplicated()] if PASTED_SHARE[0] < share_repeated(COLUMNS_COMPARED) < PASTED_SHARE[1] else frame


def could_identify(cells: pd.Series) -> bool:
    """Whether an ignored column is of use to name a row by: text or whole numbers, and each row its own."""
    is_label = cells.dtype.kind in "iu" or pd.api.types.infer_dtype(cells) == "string"
    return is_label and is_unique(cells)
