"""Which of a table's columns are learnt from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data import leaks
from ngauto.data.layout import Layout, plan_layout
from ngauto.errors import InputError
from ngauto.io.schema import Column, Schema
from ngauto.utils.arrays import Array


@dataclass(frozen=True)
class Wants:
    """What the model asks of the columns."""

    table: bool = False  # it takes them as a DataFrame
    by_name: frozenset[str] = frozenset()  # words among its parameters, which may select columns
    like: Layout | None = None  # an earlier model's, whose choice of columns stands


def choose_columns(
    frame: pd.DataFrame, y: Array, train_rows: int, schema: Schema, data: DataConfig, wants: Wants, notes: list[str]
) -> Layout:
    offered = [column for column in schema.columns if column.name not in (data.group, data.weight)]
    if wants.like:
        by_name = {column.name: column for column in offered}
        for name in set(wants.like.inputs) - set(by_name):
            raise InputError(f"data.train lacks the column {name!r}, which the run's model uses.")
        learnt = [by_name[name] for name in dict.fromkeys(wants.like.sources)]
        return plan_layout(frame, learnt, wants.like.pixels, [by_name[name] for name in wants.like.as_read])
    if not offered:
        raise InputError(f"data.train has no column to learn from beside {schema.target!r}. Check data.ignore.")
    pixels = int(np.prod(data.image_shape)) if data.image_shape else 0
    numbers = sum(column.kind == "number" for column in offered)
    if pixels and pixels != numbers:
        raise InputError(f"data.image_shape needs {pixels:,} numeric columns, but the table has {numbers:,}.")
    unsure = [column for column in offered if column.name not in (*data.types, data.time)]
    identifiers = [] if pixels else _identifiers(frame.iloc[:train_rows], y[:train_rows], unsure)
    if len(identifiers) == len(offered):
        identifiers = [column.name for column in offered if column.kind != "number"]
    learnt = [column for column in offered if column.name not in identifiers]
    # An estimator that reads the table itself may need a text column that differs in every row: paths, say.
    handed = [
        it for it in offered if wants.table and (it.kind != "number" or it.name not in set(identifiers) - wants.by_name)
    ]
    for name in identifiers:
        if any(column.name == name for column in handed):
            notes.append(
                f"{name!r} differs in every row, and reaches your estimator. Leave it out if it only numbers them."
            )
        else:
            notes.append(f"{name!r} identifies rows and is not learnt. To use it, give its type under data.types.")
    if not learnt and not handed:
        raise InputError(
            f"data.train has nothing to learn from: {identifiers[0]!r} differs in every row. See data.types."
        )
    return plan_layout(frame, learnt, pixels, handed)


def _identifiers(frame: pd.DataFrame, y: Array, columns: list[Column]) -> list[str]:
    """Looks past whole rows that were pasted in again, identifier and all."""
    head = frame.iloc[:20_000, :40]
    again = pd.Series(leaks.with_labels(leaks.fingerprints(head), y[: len(head)])).duplicated()
    if 0.04 < again.mean() < 0.85 and frame.shape[1] > 3:
        frame = frame[~frame.duplicated()]
    return leaks.identifiers(frame, columns)
