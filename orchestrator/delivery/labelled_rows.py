"""Reads labelled rows as a stored model takes them, with the weights, groups and times that its run used."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data import leaks
from ngauto.data.blocks import resampling_blocks
from ngauto.data.dataset import groups_of, times_of
from ngauto.data.rows import Rows
from ngauto.data.usable_rows import usable_rows
from ngauto.delivery.manifest import Manifest
from ngauto.delivery.model import Model
from ngauto.io.tables import Table, read_like
from ngauto.metrics.estimate import Truth
from ngauto.utils.arrays import Array, Index

log = logging.getLogger(__name__)

KEY = "the labelled rows"  # what messages call a DataFrame


@dataclass(frozen=True)
class Labels:
    """The rows of a table that can be scored: those with a target and a weight above 0."""

    positions: Index  # in the table
    truth: Truth
    group: Array
    time: Array | None
    kept: pd.DataFrame  # the columns that were asked for, as written

    def truth_of(self, rows: Index) -> Truth:
        """For some of the rows, with bootstrap blocks drawn among those alone."""
        block = _blocks(self.group[rows], None if self.time is None else self.time[rows])
        return replace(self.truth.take(rows), block=block)


@dataclass(frozen=True)
class Encoded:
    rows: Rows
    hashes: Array  # of each row with its label, as the model's `rows_file` has them


def read_labelled(model: Model, source: Any, keep: Sequence[str], *, with_table: bool) -> tuple[Labels, Encoded]:
    """With `with_table`, the truth holds the rows' columns, for a metric that reads them."""
    manifest, notes = model.manifest, list[str]()
    table, rows = model.encoder.read(source, Path(), KEY, keep)
    every_row, roles = table, _roles(manifest, table, notes)
    if extra := tuple(it for it in manifest.role_columns if it.name in table.order and it.name not in table.frame):
        others = read_like(source, manifest.columns.but(columns=extra), Path(), KEY).frame
        table = replace(table, frame=pd.concat([table.frame, others], axis=1))
    table, y = usable_rows(table, manifest.target, roles, notes)
    for note in (*table.notes, *notes):
        log.warning("Note: %s", note)
    positions = np.searchsorted(every_row.file_rows, table.file_rows)
    weight = table.frame[roles.weight].to_numpy() if roles.weight else np.ones(len(y))
    group, time = groups_of(table.frame, roles), times_of(table.frame, roles)
    columns = _all_columns(source, manifest, every_row).iloc[positions] if with_table else None
    truth = Truth(y, weight / weight.mean(), _blocks(group, time), columns)
    return Labels(positions, truth, group, time, table.kept), _encoded(manifest, every_row, rows, positions)


def read_again(model: Model, source: Any, labels: Labels) -> Encoded:
    """The same rows for another model, which may read other columns, or the same ones in another way."""
    table, rows = model.encoder.read(source, Path(), KEY)
    return _encoded(model.manifest, table, rows, labels.positions)


def _encoded(manifest: Manifest, table: Table, rows: Rows, positions: Index) -> Encoded:
    hashes = leaks.with_labels(manifest.layout.contents(table.frame), manifest.target.encode(table))
    return Encoded(rows if len(positions) == len(rows) else rows.take(positions), hashes[positions])


def _roles(manifest: Manifest, table: Table, notes: list[str]) -> DataConfig:
    """The run's weight, group and time columns, as far as this table has them."""
    known = {column.name for column in manifest.role_columns}
    named = {"weight": manifest.weight, "group": manifest.group, "time": manifest.time}
    present = {role: name for role, name in named.items() if name in known and name in table.order}
    if manifest.weight and "weight" not in present:
        notes.append(f"{table.label} lacks the run's weight column {manifest.weight!r}, so all rows count alike.")
    if manifest.group and "group" not in present:
        notes.append(f"{table.label} lacks the run's group column {manifest.group!r}, so intervals may be too narrow.")
    return DataConfig(train=table.label, target=manifest.target.name).but(**present)


def _blocks(group: Array, time: Array | None) -> Index:
    return resampling_blocks(leaks.join_units(group), group, time)


def _all_columns(source: Any, manifest: Manifest, table: Table) -> pd.DataFrame:
    """Every column but the target. From a text file, those that the model does not read are numbers if they can be."""
    names = [name for name in dict.fromkeys(table.order) if name != manifest.target.name]
    columns = read_like(source, manifest.columns.but(columns=()), Path(), KEY, keep=names).kept
    for name in () if table.has_dtypes else names:
        with suppress(ValueError):
            columns[name] = table.frame[name] if name in table.frame else pd.to_numeric(columns[name])
    return columns
