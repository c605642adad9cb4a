"""Joins columns and DataFrames, keeping their dtypes."""

from collections.abc import Mapping, Sequence

import pandas as pd


def side_by_side(columns: Mapping[str, pd.Series], rows: int) -> pd.DataFrame:
    """A frame of these columns, without copying them. It has its rows even if there is no column."""
    return pd.DataFrame(dict(columns), index=pd.RangeIndex(rows), copy=False)


def stack_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Like `pandas.concat`, but a categorical stays one where later frames have more categories."""
    if len(frames) == 1:
        return frames[0]
    stacked = pd.concat(frames, ignore_index=True)
    for position, (dtype, now) in enumerate(zip(frames[0].dtypes, stacked.dtypes, strict=False)):
        if isinstance(dtype, pd.CategoricalDtype) and now != dtype:
            values = stacked.iloc[:, position]
            added = pd.Index(values.dropna().unique()).difference(dtype.categories, sort=False)
            stacked.isetitem(position, pd.Categorical(values, dtype.categories.append(added), dtype.ordered))
    return stacked
