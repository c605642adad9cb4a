"""What the user's model is given as `X`: a scaled matrix, the table as read, or the table as a tree model takes it."""

from typing import Any

import numpy as np
import pandas as pd

from ngauto.data.rows import Rows
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.features.text import Words
from ngauto.models.user.parts import column_settings, lineage, params_of
from ngauto.models.user.tree_columns import LARGEST, as_text, convert_columns
from ngauto.utils.arrays import Array

MAX_WORDS = 500  # each gets a dense column
MAX_HISTOGRAM_LEVELS = 255  # HistGradientBoosting refuses more


class ScaledMatrix(Storable, kind="user_matrix"):
    """Scaled numbers with gaps filled, a column for each common category, and counts of the commonest words."""

    scaler: Scaler
    words: Words
    floor: Array | None  # subtracted, for an estimator that refuses negative values
    dtype: str

    def __init__(self, rows: Rows, *, dtype: str = "float64", positive: bool = False) -> None:
        self.scaler, self.words, self.floor, self.dtype = Scaler(rows), Words(rows, MAX_WORDS), None, dtype
        if positive:
            self.floor = self(rows).min(axis=0)

    def __call__(self, rows: Rows) -> Array:
        x: Array = np.hstack([self.scaler(rows), self.words(rows).toarray()], dtype=np.dtype(self.dtype))
        return x if self.floor is None else np.maximum(x - self.floor, 0)


class Table(Storable, kind="user_table"):
    """The table as read."""

    categories_as_text: bool

    def __init__(self, *, categories_as_text: bool = False) -> None:
        self.categories_as_text = categories_as_text

    def __call__(self, rows: Rows) -> pd.DataFrame:
        assert rows.frame is not None
        table = rows.frame.copy()  # the model may change what it is given
        for name in table.select_dtypes("category") if self.categories_as_text else ():
            table[name] = table[name].astype(table[name].cat.categories.dtype)
        return table


class TreeTable(Storable, kind="user_tree_table"):
    """The table with its categories and missing values, and with only those columns converted that need it."""

    names: list[Any]
    conversions: dict[str, Any]  # as `convert_columns` takes them

    def __init__(self, rows: Rows, estimator: Any) -> None:
        assert rows.frame is not None
        self.names = rows.frame.columns.tolist()
        library, declared = _library(estimator), declared_columns(estimator, "cat_features", self.names)
        declared += declared_columns(estimator, "text_features", self.names)
        ways = (_conversion(cells, library, name in declared) for name, cells in rows.frame.items())
        self.conversions = {str(position): way for position, way in enumerate(ways) if way}

    def __call__(self, rows: Rows) -> pd.DataFrame:
        assert rows.frame is not None
        # Infinity is looked for each time, since it may first appear in rows that come later.
        return convert_columns(rows.frame, _infinite_columns(rows.frame[self.names]) | self.conversions, self.names)


Inputs = ScaledMatrix | Table | TreeTable


def declared_columns(estimator: Any, setting: str, names: list[Any]) -> list[Any]:
    """The columns that one of CatBoost's settings lists, whether by name or by place."""
    listed = column_settings(estimator).get(setting, ())
    return [column if isinstance(column, str) else names[column] for column in listed]


def _library(estimator: Any) -> str:
    """Whose way with categories the estimator has, or "none" if it takes only numbers."""
    params = params_of(estimator)
    for part in (estimator, *params.values()):
        kinds = lineage(part)
        if "CatBoost" in kinds:
            return "catboost"
        if "BaseHistGradientBoosting" in kinds:
            return "histogram" if part.categorical_features is not None else "none"
        if "XGBModel" in kinds:
            return "none" if part.tree_method == "exact" or part.booster == "gblinear" else "native"
        if "LGBMModel" in kinds:
            return "native"
    return "none"


def _conversion(cells: pd.Series, library: str, declared_category: bool) -> tuple[str, list[Any]] | None:
    """The way to convert a column, with its levels, or None where the model takes it as it is."""
    if declared_category:
        return "text", []
    if library == "histogram" and cells.isna().all():
        return "zero", []
    if cells.dtype.kind in "mM":
        return "days", []
    if cells.dtype.kind in "biuf":
        return None if isinstance(cells.dtype, np.dtype) else ("number", [])
    if library == "catboost":  # it hashes each category's text, and refuses a missing one
        return "text", []
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.cat.categories
        too_many = library == "histogram" and len(levels) > MAX_HISTOGRAM_LEVELS
        if library != "none" and levels.inferred_type in ("string", "integer") and not too_many:
            return "levels", levels.tolist()
        if not too_many:
            return "code" if library == "none" else "category", list(dict.fromkeys(as_text(levels.to_series())))
    counts = as_text(cells).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    repeated = counts.index[counts > 1][: MAX_HISTOGRAM_LEVELS if library == "histogram" else None]
    if not len(repeated):  # it only identifies rows
        return "zero", []
    return "code" if library == "none" else "category", sorted(repeated)


def _infinite_columns(table: pd.DataFrame) -> dict[str, Any]:
    floats = [place for place, dtype in enumerate(table.dtypes) if isinstance(dtype, np.dtype) and dtype.kind == "f"]
    too_large = (np.abs(table.iloc[:, floats].to_numpy()) > LARGEST).any(axis=0)
    return {str(floats[place]): ("number", []) for place in np.flatnonzero(too_large)}
