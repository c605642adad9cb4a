"""Converts the columns that a tree model would refuse, and keeps every column in its place.

This module imports nothing of ngauto, since it may travel inside estimator.pkl.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

LARGEST = float(np.finfo(np.float32).max)  # XGBoost refuses more, and to a tree this is as good as infinity


def convert_columns(table: pd.DataFrame, conversions: dict[str, Any], names: list[Any]) -> pd.DataFrame:
    """The columns `names`, under names that boosters allow. `conversions` has a way and any levels, by position."""
    table = table[names].rename(columns=_allowed_names(names))
    for position, (way, levels) in conversions.items():
        table.isetitem(int(position), _converted(table.iloc[:, int(position)], way, levels))
    return table


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell as a string, or missing. A whole number is spelt alike whether or not a gap has made it a float."""
    codes, distinct = pd.factorize(cells)
    words = [str(int(it) if isinstance(it, float) and it.is_integer() else it) for it in distinct]
    return pd.Series(np.array([*words, None], dtype=object)[codes], index=cells.index, dtype=object)


def _converted(cells: pd.Series, way: str, levels: list[Any]) -> Any:
    if way == "number":
        return cells.to_numpy(np.float64, na_value=np.nan).clip(-LARGEST, LARGEST)
    if way == "levels":  # XGBoost refuses a category that it has not met
        return cells.astype("category").cat.set_categories(levels)
    if way == "zero":
        return np.zeros(len(cells))
    if way == "days":
        since = cells if cells.dtype.kind == "m" else pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
        return (since / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan)
    if way == "text":
        return as_text(cells).where(cells.notna(), "")
    codes = pd.Index(levels, dtype=object).get_indexer(as_text(cells))
    return np.where(codes < 0, np.nan, codes) if way == "code" else pd.Categorical.from_codes(codes, levels)


def _allowed_names(names: list[Any]) -> dict[Any, str]:
    """XGBoost and LightGBM refuse some marks in a name. The position keeps a changed name distinct."""
    marks = re.compile(r'[\[\]<>{}":,]')
    return {name: f"{marks.sub('_', name)}_{place}" for place, name in enumerate(names) if marks.search(str(name))}
