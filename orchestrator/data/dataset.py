"""All of a run's labelled rows in one table, with what is known of how they depend on each other."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data import leaks
from ngauto.data.layout import Layout
from ngauto.data.rows import Rows, Sample
from ngauto.data.target import Target, infer_target
from ngauto.data.usable import Wants, choose_columns
from ngauto.errors import InputError
from ngauto.io.schema import Schema
from ngauto.io.tables import Table, read_first, read_like
from ngauto.utils.arrays import Array, Index

TRAIN, DEV, TEST, RESERVE = range(4)  # where a row came from; reserve batches count up from RESERVE
MIN_ROWS = 10


@dataclass(frozen=True)
class Dataset:
    sample: Sample
    origin: Array
    contents: Array  # a hash of each row's features
    prints: Array  # the same, but 0 where they repeat by nature and so mark no copy
    group: Array  # a hash of each row's group, or 0
    time: Array | None  # seconds, or the column's own numbers
    weight_unit: float  # the user's weights were divided by this
    unlabelled: Rows | None
    schema: Schema
    layout: Layout
    target: Target
    hashes: dict[str, str]
    notes: tuple[str, ...]

    def rows_from(self, origin: int) -> Index:
        return np.flatnonzero(self.origin == origin)


def load_dataset(data: DataConfig, base: Path, wants: Wants) -> Dataset:
    first = read_first(data, base, keep_words=wants.table)
    sources = {"dev": data.dev, "test": data.test}
    tables = {"train": first} | {
        key: read_like(source, first.schema, base, f"data.{key}")
        for key, source in sources.items()
        if source is not None
    }
    target = infer_target([table for key, table in tables.items() if key != "test"], data)
    notes = [note for table in tables.values() for note in table.notes]
    frames, ys = zip(*(labelled(table, target, data, notes) for table in tables.values()), strict=True)
    origin = np.repeat([("train", "dev", "test").index(key) for key in tables], [len(y) for y in ys])
    frame, y = pd.concat(frames, ignore_index=True), np.concatenate(ys)
    known = int((origin != TEST).sum())  # the user's test rows come last, and inform nothing below
    if known < MIN_ROWS:
        raise InputError(f"{first.label} has {known} labelled rows; at least {MIN_ROWS} are needed.")

    layout = choose_columns(frame.iloc[:known], y[:known], len(ys[0]), first.schema, data, wants, notes)
    rows = layout.rows(frame)
    contents = layout.contents(frame)
    prints = prints_of(rows.x[:known], contents[:known], y[:known], layout)
    if known < len(y):
        prints = np.append(prints, prints_of(rows.x, contents, np.zeros(len(y)), layout)[known:])
    group = groups_of(frame, data)
    unit = leaks.join_units(prints[:known], group[:known] * (data.time is None))
    if copies := pd.Series(prints[:known][prints[:known] > 0]).duplicated().sum():
        notes.append(f"{copies:,} rows are copies of others. Copies stay on one side of every split.")

    weight = frame[data.weight].to_numpy() if data.weight else np.ones(len(y))
    hashes = {key: _digest(part, labels) for key, part, labels in zip(tables, frames, ys, strict=True)}
    unlabelled = None
    if data.unlabelled is not None:
        needed = narrowed(first.schema, layout)
        deployed = read_like(data.unlabelled, needed, base, "data.unlabelled", labelled=False).frame
        unlabelled, hashes["unlabelled"] = layout.rows(deployed), _digest(deployed, y[:0])
    return Dataset(
        sample=Sample(rows, y, weight / weight[:known].mean(), np.append(unit, np.arange(known, len(y)))),
        origin=origin,
        contents=contents,
        prints=prints,
        group=group,
        time=times_of(frame, data),
        weight_unit=float(weight[:known].mean()),
        unlabelled=unlabelled,
        schema=first.schema,
        layout=layout,
        target=target,
        hashes=hashes,
        notes=tuple(notes),
    )


def narrowed(schema: Schema, layout: Layout) -> Schema:
    """The schema of just the columns that a model reads."""
    used = set(layout.inputs)
    return schema.but(columns=tuple(column for column in schema.columns if column.name in used))


def labelled(table: Table, target: Target, data: DataConfig, notes: list[str]) -> tuple[pd.DataFrame, Array]:
    frame, y = table.frame, target.encode(table)
    if (missing := np.isnan(y)).any():
        notes.append(f"{table.label}: {missing.sum():,} rows with no usable {target.name!r} are left out.")
        frame, y = frame[~missing].reset_index(drop=True), y[~missing]
    if not len(y):
        raise InputError(f"{table.label} has no rows with a value for {target.name!r}.")
    if target.task == "binary" and (y < 0).any():
        raise InputError(f"{table.label}: {target.name!r} holds a label other than {' and '.join(target.classes)}.")
    if data.time and (undated := frame[data.time].isna().sum()):
        raise InputError(f"{table.label}: the data.time column {data.time!r} is empty in {undated:,} rows.")
    if data.weight and not (frame[data.weight].between(0, np.inf, "left").all() and frame[data.weight].any()):
        raise InputError(f"{table.label}: the data.weight column {data.weight!r} needs a number from 0 up in each row.")
    if data.weight and not (counts := frame[data.weight].to_numpy() > 0).all():
        notes.append(f"{table.label}: {(~counts).sum():,} rows of weight 0 are left out.")
        frame, y = frame[counts].reset_index(drop=True), y[counts]
    return frame, y


def prints_of(x: Array, contents: Array, y: Array, layout: Layout) -> Array:
    beyond_x = bool(layout.texts) or not layout.sources
    prints: Array = contents * ~leaks.repeats_by_nature(x, contents, y, beyond_x)
    return prints


def groups_of(frame: pd.DataFrame, data: DataConfig) -> Array:
    if data.group is None:
        return np.zeros(len(frame), dtype=np.uint64)
    return np.where(frame[data.group].isna(), 0, leaks.fingerprints(frame[[data.group]]) | np.uint64(1))


def times_of(frame: pd.DataFrame, data: DataConfig) -> Array | None:
    if data.time is None:
        return None
    cells = frame[data.time]
    if cells.dtype.kind == "M":
        cells = (cells - pd.Timestamp(0, unit="s")) / pd.Timedelta(seconds=1)
    times: Array = cells.to_numpy(np.float64)
    return times


def _digest(frame: pd.DataFrame, y: Array) -> str:
    content = sha256(repr(list(frame.columns)).encode() + y.tobytes())
    for _, cells in frame.items():
        numeric = cells.dtype.kind == "f"
        content.update((cells.to_numpy() if numeric else leaks.fingerprints(cells.to_frame())).tobytes())
    return content.hexdigest()[:16]
