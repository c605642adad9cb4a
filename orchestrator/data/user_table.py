"""The table as a user's own model or metric gets it: with the dtypes, values and column labels that they gave.

A DataFrame or a Parquet file has dtypes of its own. A text file's columns get those that pandas would give them, except
that categories are categoricals. The dtypes are stored with the model, so that prediction sees what training saw.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ngauto.io.categories import spell_category
from ngauto.io.cells import MISSING, TEXT_DTYPE, from_pandas, written
from ngauto.io.frames import side_by_side
from ngauto.io.parse_numbers import LARGEST_EXACT, are_codes, parse_numbers, shown_mark
from ngauto.io.schema import Column
from ngauto.io.tables import Table
from ngauto.io.vectors import unpack
from ngauto.utils.frozen import Frozen

Scalar = bool | int | float | str


class UserDtype(Frozen):
    name: str  # of the pandas dtype
    own: bool = False  # the source had this dtype, so its values are handed over untouched
    is_text: bool = False  # tells text from other Python objects
    label: Scalar | tuple[Scalar, ...] | None = None  # the column's label, if that is not its name
    # Categoricals
    categories: tuple[Scalar | tuple[Scalar, Scalar], ...] = ()  # an interval is a pair
    categories_dtype: str = "object"
    ordered: bool = False
    extensible: bool = False  # an unseen value becomes a further category, and not a missing value


def categorical(categories: pd.Index, **fields: Any) -> UserDtype:
    if isinstance(categories, pd.IntervalIndex):
        values: list[Any] = [(_scalar(interval.left), _scalar(interval.right)) for interval in categories]
    else:
        values = [_scalar(value) for value in categories]
    return UserDtype(name="category", categories=tuple(values), categories_dtype=str(categories.dtype), **fields)


def plan_dtypes(table: Table, names: Iterable[str], categories: Mapping[str, tuple[str, ...]]) -> dict[str, UserDtype]:
    """The dtypes of the training table's columns. `categories` has the values of those that are learnt as such."""
    columns, given, dtypes = {column.name: column for column in table.schema.columns}, given_columns(table), {}
    for name in names:
        is_own = name in given and (table.has_dtypes or name not in columns)
        is_categorical = is_own and isinstance(given[name].dtype, pd.CategoricalDtype)
        if is_categorical:
            dtype = categorical(given[name].cat.categories, ordered=given[name].cat.ordered, own=True)
        elif name in categories and not is_own:
            dtype = categorical(pd.Index(categories[name], dtype=TEXT_DTYPE), extensible=True)
        elif is_own:
            dtype = UserDtype(name=str(given[name].dtype), own=True, is_text=_is_text(given[name]))
        else:
            dtype = _dtype_of_file_column(columns[name], table.frame[name])
        label = table.labels.get(name)
        dtypes[name] = dtype if label is None else dtype.but(label=_label(label))
    return dtypes


def _dtype_of_file_column(column: Column, values: pd.Series) -> UserDtype:
    if column.kind == "number" and ((values % 1 == 0) & (values.abs() < LARGEST_EXACT)).all():
        return UserDtype(name="bool" if column.spelt else "int64")
    return UserDtype(name=str(values.dtype), is_text=column.kind in ("category", "text", "image"))


def given_columns(table: Table) -> pd.DataFrame:
    """The table's kept columns. A text file's get missing values, and those outside the schema may become numbers."""
    if table.has_dtypes:
        return table.kept
    typed, columns = {column.name for column in table.schema.columns}, {}
    for name, values in table.kept.items():
        columns[name] = values.mask(values.isin(MISSING - {"None"})) if _is_text(values) else values
        if name not in typed and (numbers := _as_numbers(from_pandas(values), table)) is not None:
            columns[name] = _cast(pd.Series(numbers), "int64")
    return side_by_side(columns, len(table.kept))


def _as_numbers(cells: pa.Array, table: Table) -> np.ndarray | None:
    mark = table.decimal or (shown_mark(cells) if cells.type == pa.string() else None) or "."
    parsed = parse_numbers(cells, mark, table.label)
    return None if len(parsed.unreadable) or are_codes(cells, parsed.values) else parsed.values


def user_frame(dtypes: Mapping[str, UserDtype], typed: pd.DataFrame, given: pd.DataFrame | None) -> pd.DataFrame:
    """The columns that `dtypes` names, under their labels. One that neither frame has is missing throughout."""
    columns = {}
    for name, dtype in dtypes.items():
        has_own = dtype.own and given is not None and name in given
        own = given[name].reset_index(drop=True) if has_own and given is not None else None
        parsed = typed[name].reset_index(drop=True) if name in typed else own
        columns[name] = pd.Series(np.nan, pd.RangeIndex(len(typed))) if parsed is None else _conform(dtype, parsed, own)
    frame = side_by_side(columns, len(typed))
    frame.columns = pd.Index([name if dtype.label is None else dtype.label for name, dtype in dtypes.items()])
    return frame


def _conform(dtype: UserDtype, parsed: pd.Series, own: pd.Series | None) -> pd.Series:
    """The source's own values where they are of the training table's sort, and otherwise the parsed ones, cast."""
    if dtype.name == "category":
        return pd.Series(_as_categorical(dtype, parsed, own))
    if own is not None:
        if str(own.dtype) == dtype.name and _is_text(own) == dtype.is_text:
            return own
        if (dtype.is_text and _is_text(own)) or (not dtype.is_text and own.dtype.kind in "iufbmM"):
            parsed = own
    if dtype.is_text and not _is_text(parsed):
        parsed = parsed.astype(object).map(written, na_action="ignore")
    elif pd.api.types.infer_dtype(parsed) == "bytes":
        parsed = parsed.map(unpack, na_action="ignore")
    return _cast(parsed, dtype.name)


def _cast(values: pd.Series, name: str) -> pd.Series:
    """The values in this dtype, or as they are if that would change one, as a missing value among integers would."""
    try:
        dtype = TEXT_DTYPE if name == "str" else pd.api.types.pandas_dtype(name)
        if isinstance(dtype, pd.DatetimeTZDtype) and values.dtype.kind == "M" and values.dt.tz is None:
            values = values.dt.tz_localize("UTC")  # parsed times are in UTC
        if dtype.kind == "m" and values.dtype.kind == "f":
            values = pd.to_timedelta(values, "s")
        if dtype.kind in "iuf" and _is_text(values):
            values = pd.to_numeric(values)
        cast = values.astype(dtype)
    except TypeError, ValueError, OverflowError:
        return values
    present = values.notna()
    is_exact = dtype.kind not in "iub" or (cast.notna().equals(present) and (cast[present] == values[present]).all())
    return cast if is_exact else values


def _as_categorical(dtype: UserDtype, parsed: pd.Series, own: pd.Series | None) -> pd.Categorical:
    categories = _categories(dtype)
    codes = np.full(len(parsed), -1)
    if own is not None:
        which, distinct = pd.factorize(own)
        position = {value: code for code, value in enumerate(categories)}
        codes = np.array([*(position.get(value, -1) for value in distinct), -1])[which]
    if len(unmatched := np.flatnonzero((codes < 0) & parsed.notna())):
        # By their text, since a file has no other types.
        which, distinct = pd.factorize(parsed.iloc[unmatched])
        spelt = [spell_category(written(value)) for value in distinct]
        position = {spell_category(written(value).strip()): code for code, value in enumerate(categories)}
        if dtype.extensible and (unseen := sorted(set(spelt) - set(position))):
            position |= {value: code for code, value in enumerate(unseen, len(categories))}
            categories = categories.append(pd.Index(unseen, dtype=TEXT_DTYPE))
        codes[unmatched] = np.array([position.get(value, -1) for value in spelt])[which]
    return pd.Categorical.from_codes(codes, categories, dtype.ordered)


def _categories(dtype: UserDtype) -> pd.Index:
    if not dtype.categories_dtype.startswith("interval"):
        values = pd.Series(dtype.categories, dtype=object)
        return pd.Index(_cast(values, dtype.categories_dtype))
    kind = pd.api.types.pandas_dtype(dtype.categories_dtype)
    left, right = (pd.Index(edges, dtype=kind.subtype) for edges in zip(*dtype.categories, strict=True))
    return pd.IntervalIndex.from_arrays(left, right, kind.closed)


def _is_text(values: pd.Series) -> bool:
    return values.dtype.kind == "O" and pd.api.types.infer_dtype(values) in ("string", "empty")


def _label(label: Any) -> Scalar | tuple[Scalar, ...]:
    return tuple(map(_scalar, label)) if isinstance(label, tuple) else _scalar(label)


def _scalar(value: Any) -> Scalar:
    """A value that JSON can hold. Times and the like are stored as text, from which their dtype restores them."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, Scalar) else str(value)
