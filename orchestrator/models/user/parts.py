"""Looks inside an estimator: its classes, its steps, and the settings that refer to columns."""

import copy
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import Pipeline

from ngauto.knobs import Settings

# Hyperparameters of tree models that hold a value for each column, or that list columns.
COLUMN_SETTINGS = frozenset(
    {
        *("monotonic_cst", "interaction_cst", "categorical_features"),  # scikit-learn
        *("monotone_constraints", "interaction_constraints", "feature_types", "feature_weights"),  # XGBoost
        *("mc", "monotone_constraint", "categorical_feature", "categorical_column", "cat_feature"),  # LightGBM
        *("cat_column", "feature_contri", "max_bin_by_feature", "cegb_penalty_feature_coupled"),
        *("cat_features", "text_features", "embedding_features", "ignored_features"),  # CatBoost
        *("per_float_feature_quantization", "first_feature_use_penalties"),
    }
)
FOR_ALL_COLUMNS = ("from_dtype", "auto", "pairwise", "no_interactions")  # values of those that pick out no column


def lineage(estimator: Any) -> set[str]:
    """The names of its class and of that class's bases, so that no optional library has to be imported."""
    return {ancestor.__name__ for ancestor in type(estimator).__mro__}


def params_of(estimator: Any) -> Settings:
    """Its hyperparameters and those of all its parts."""
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def steps_of(estimator: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """The steps of a pipeline, however nested, each with the prefix of its hyperparameters."""
    if not isinstance(estimator, Pipeline):
        return [(prefix, estimator)]
    return [step for name, part in estimator.steps for step in steps_of(part, f"{prefix}{name}__")]


def final_step(estimator: Any) -> Any:
    return steps_of(estimator)[-1][1]


def unfitted_copy(estimator: Any) -> Any:
    """Like `clone`, which refuses a CatBoost model with `cat_features`."""
    if "CatBoost" in lineage(estimator):
        return type(estimator)(**copy.deepcopy(estimator.get_params()))
    if isinstance(estimator, Pipeline) and "CatBoost" in lineage(final_step(estimator)):
        pipeline = copy.copy(estimator)
        pipeline.steps = [(name, unfitted_copy(step)) for name, step in estimator.steps]
        return pipeline
    return clone(estimator, safe=False)


def column_settings(estimator: Any) -> Settings:
    """Its hyperparameters that refer to particular columns, by name or by place."""
    return {
        name: value
        for name, value in params_of(estimator).items()
        if name.rpartition("__")[2] in COLUMN_SETTINGS
        and value is not None
        and not (isinstance(value, str) and value in FOR_ALL_COLUMNS)
        and np.size(np.array(value, dtype=object))
    }


def column_transformers(estimator: Any) -> list[ColumnTransformer]:
    return [part for part in params_of(estimator).values() if isinstance(part, ColumnTransformer)]


def _selections(estimator: Any) -> list[Any]:
    return [columns for part in column_transformers(estimator) for _, _, columns in part.transformers]


def looks_for_categories_as_text(estimator: Any) -> bool:
    """Whether it selects columns by dtype in a way that finds text, as `read_csv` gives it, and no categorical."""
    by_dtype = [
        make_column_selector(dtype_include=it.dtype_include, dtype_exclude=it.dtype_exclude)
        for it in _selections(estimator)
        if isinstance(it, make_column_selector)
    ]
    example = pd.DataFrame({"text": ["a"], "category": pd.Categorical(["a"])})
    with warnings.catch_warnings(action="ignore"):  # pandas 3 warns where `object` selects its own dtype for text
        selected = [selector(example) for selector in by_dtype]
    return ["text"] in selected and ["category"] not in selected


def picks_by_position(estimator: Any) -> bool:
    """Whether any of its settings would fall on another column if one were dropped."""
    in_text = [value for value in column_settings(estimator).values() if isinstance(value, str)]  # as in "(1,0,-1)"
    return bool(in_text) or any(map(_has_positions, [*_selections(estimator), *column_settings(estimator).values()]))


def _has_positions(selection: Any) -> bool:
    if isinstance(selection, slice):
        return _has_positions([selection.start, selection.stop])
    if isinstance(selection, list | tuple | set | dict | range | np.ndarray):
        return any(map(_has_positions, selection))
    return isinstance(selection, int | float | np.number | np.bool_)
