"""Chooses which of a table's columns are learnt from, and which are handed to a user's own model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data import identifiers
from ngauto.data.layout import Layout
from ngauto.data.layout_plan import plan_layout
from ngauto.data.patterns import Pattern, find_pattern
from ngauto.data.user_table import plan_dtypes
from ngauto.errors import InputError
from ngauto.io.schema import Column, Schema
from ngauto.io.tables import Table
from ngauto.utils.arrays import Array


@dataclass(frozen=True)
class Wants:
    """What a run's model and metric ask of the columns."""

    table: bool = False  # the model takes them as a DataFrame
    by_name: frozenset[str] = frozenset()  # words among its parameters, which may select columns
    like: Layout | None = None  # an earlier model's, whose choice of columns stands
    by_position: bool = False  # the model selects columns by position, so none may be dropped
    all_columns: bool = False  # the metric reads the rows' columns, ignored ones too
    resumed: tuple[Schema, Layout] | None = None  # of a run that goes on: its stored models need just these


def choose_columns(
    train: Table, frame: pd.DataFrame, y: Array, data: DataConfig, wants: Wants, notes: list[str]
) -> Layout:
    """`frame` and `y` are the rows of `train`, followed by those of dev."""
    offered = [column for column in train.schema.columns if column.name not in (data.group, data.weight)]
    if not offered:
        raise InputError(f"data.train has no column to learn from beside {train.schema.target!r}. Check data.ignore.")
    pixels = _pixels(data, offered) if wants.like is None else wants.like.pixels
    if wants.like:
        patterns = wants.like.patterns
        learnt, handed = _as_before(wants.like, offered)
    else:
        inferred = [column for column in offered if column.name not in (*data.types, data.time)]
        patterns = _find_patterns(train, frame, inferred)
        found = [] if pixels else identifiers.find(train.frame, y[: len(train.frame)], inferred, patterns)
        patterns = {name: pattern for name, pattern in patterns.items() if name not in found}
        learnt, handed = _without_identifiers(offered, found, wants, notes)
    if wants.resumed and set(wants.resumed[0].columns) <= set(offered):
        return wants.resumed[1]
    if not handed:
        notes += [f"{name!r} is read as {pattern.description}." for name, pattern in patterns.items()]
    layout, names = plan_layout(frame, learnt, patterns, pixels), tuple(column.name for column in handed)
    return layout.but(as_read=names, dtypes=plan_dtypes(train, names, layout.categories))


def _pixels(data: DataConfig, offered: list[Column]) -> int:
    pixels = int(np.prod(data.image_shape)) if data.image_shape else 0
    numbers = sum(column.kind == "number" for column in offered)
    if pixels and pixels != numbers:
        raise InputError(f"data.image_shape needs {pixels:,} numeric columns, but the table has {numbers:,}.")
    return pixels


def _as_before(like: Layout, offered: list[Column]) -> tuple[list[Column], list[Column]]:
    by_name = {column.name: column for column in offered}
    if missing := [name for name in like.inputs if name not in by_name]:
        raise InputError(f"data.train lacks the column {missing[0]!r}, which the run's model uses.")
    return [by_name[name] for name in dict.fromkeys(like.sources)], [by_name[name] for name in like.as_read]


def _find_patterns(train: Table, frame: pd.DataFrame, columns: list[Column]) -> dict[str, Pattern]:
    """A column that the user made a categorical is taken at their word."""
    textual = [it.name for it in columns if it.kind in ("category", "text") and it.name not in train.categorical]
    return {name: pattern for name in textual if (pattern := find_pattern(frame[name], train.decimal))}


def _without_identifiers(
    offered: list[Column], found: list[str], wants: Wants, notes: list[str]
) -> tuple[list[Column], list[Column]]:
    """The columns to learn from, and those for a model that takes a DataFrame."""
    if len(found) == len(offered):  # numbers that are all there is to learn from are meant to be learnt
        found = [column.name for column in offered if column.kind != "number"]

    def is_handed(column: Column) -> bool:
        # An estimator that reads the table itself may need text that differs in every row: file names, say.
        is_needed = column.kind != "number" or column.name in wants.by_name or wants.by_position
        return wants.table and (column.name not in found or is_needed)

    learnt, handed = [it for it in offered if it.name not in found], [it for it in offered if is_handed(it)]
    for name in found:
        if any(column.name == name for column in handed):
            notes.append(
                f"{name!r} differs in every row, and reaches your estimator. Leave it out if it only numbers them."
            )
        else:
            notes.append(f"{name!r} identifies rows and is not learnt. To use it, give its type under data.types.")
    if not learnt and not handed:
        raise InputError(f"data.train has nothing to learn from: {found[0]!r} differs in every row. See data.types.")
    return learnt, handed
