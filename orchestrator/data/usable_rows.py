"""Checks a labelled table's target, time, weight and fold columns, and leaves out the rows that teach nothing."""

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data.target import Target
from ngauto.data.user_table import given_columns
from ngauto.errors import InputError
from ngauto.io.cells import counted, listed, written
from ngauto.io.tables import Table
from ngauto.utils.arrays import Array, Index

MAX_FOLDS = 100
NEVER_HELD_OUT = -1  # as in scikit-learn's PredefinedSplit


def usable_rows(table: Table, target: Target, data: DataConfig, notes: list[str]) -> tuple[Table, Array]:
    """The rows that have a target and a weight above 0, and their encoded targets."""
    y, label = target.encode(table), table.label
    if (missing := np.isnan(y)).any():
        notes.append(f"{label}: left out {counted(int(missing.sum()), 'row')} with no usable {target.name!r}.")
        table, y = table.filter(~missing), y[~missing]
    if not len(y):
        raise InputError(f"{label} has no rows with a value for {target.name!r}.")
    if target.classes and (y < 0).any():
        # A few rows of a class that training lacks are fair to score as errors. Most rows mean another spelling.
        if target.task == "binary" or (y < 0).mean() > 0.5:
            raise InputError(f"{unknown_labels(table, y, target)} Spell each class alike in every table.")
        notes.append(f"{unknown_labels(table, y, target)} Those rows count as errors.")
    if data.time and (undated := int(table.frame[data.time].isna().sum())):
        raise InputError(f"{label}: the data.time column {data.time!r} is empty in {counted(undated, 'row')}.")
    if data.weight:
        weight = table.frame[data.weight].to_numpy()
        if not ((weight >= 0) & np.isfinite(weight)).all() or not weight.any():
            raise InputError(f"{label}: the data.weight column {data.weight!r} needs a number from 0 up in each row.")
        if not weight.all():
            notes.append(f"{label}: left out {counted(int((weight == 0).sum()), 'row')} of weight 0.")
            table, y = table.filter(weight > 0), y[weight > 0]
    return table, y


def unknown_labels(table: Table, y: Array, target: Target) -> str:
    """A sentence that shows the labels that were encoded as -1, beside the known ones."""
    assert table.target is not None
    found = listed(map(written, table.target[y < 0].unique()))
    return f"{table.label}: {target.name!r} holds {found}, but the classes in training are {listed(target.classes, 6)}."


def user_folds(train: Table, data: DataConfig, rows: int) -> Index | None:
    """The fold of each of the dataset's rows, from 0 in the order of the column's values, or -1."""
    if not isinstance(data.folds, str):
        return None
    cells, where = given_columns(train)[data.folds], f"data.folds: {train.label}: column {data.folds!r}"
    if blank := int(cells.isna().sum()):
        raise InputError(f"{where} is empty in {counted(blank, 'row')}. Write -1 for a row that is never held out.")
    codes, folds = pd.factorize(cells.mask(cells.isin([NEVER_HELD_OUT, str(NEVER_HELD_OUT)])), sort=True)
    if not 1 <= len(folds) <= MAX_FOLDS or (len(folds) == 1 and (codes >= 0).all()):
        raise InputError(
            f"{where} has {counted(len(folds), 'different value')}, but there must be 2 to {MAX_FOLDS} folds. "
            "To keep rows together, use data.group."
        )
    return np.append(codes, np.full(rows - len(codes), NEVER_HELD_OUT))
