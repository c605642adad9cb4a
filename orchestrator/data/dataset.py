"""All of a run's labelled rows in one table, with what is known of how they depend on each other."""

from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from ngauto.arrays import Array, Index
from ngauto.config import DataConfig
from ngauto.data import leaks
from ngauto.data.layout import Layout, plan_layout
from ngauto.data.rows import Rows, Sample
from ngauto.data.schema import Column, Schema
from ngauto.data.tables import Table, read_first, read_like
from ngauto.data.target import Target, infer_target
from ngauto.errors import InputError

TRAIN, DEV, TEST, RESERVE = range(4)  # where a row came from; reserve batches count up from RESERVE
FEWEST_ROWS = 10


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


def load_dataset(data: DataConfig, base: Path, *, as_read: bool) -> Dataset:
    first = read_first(data, base)
    sources = {"dev": data.dev, "test": data.test}
    tables = {"train": first} | {
        key: read_like(source, first.schema, base, f"data.{key}")
        for key, source in sources.items()
        if source is not None
    }
    target = infer_target([table for key, table in tables.items() if key != "test"], data)
    notes = [note for table in tables.values() for note in table.notes]
    frames, ys = zip(*(_labelled(table, target, data, notes) for table in tables.values()), strict=True)
    origin = np.repeat([("train", "dev", "test").index(key) for key in tables], [len(y) for y in ys])
    frame, y = pd.concat(frames, ignore_index=True), np.concatenate(ys)
    known = int((origin != TEST).sum())  # the user's test rows come last, and inform nothing below
    if known < FEWEST_ROWS:
        raise InputError(f"{first.label} has {known} labelled rows; at least {FEWEST_ROWS} are needed.")

    layout = _choose_columns(frame.iloc[:known], y[:known], first.schema, data, as_read, notes)
    rows = layout.rows(frame)
    contents = leaks.fingerprints(frame[layout.inputs])
    prints = _prints(rows.x[:known], contents[:known], y[:known], layout)
    if known < len(y):
        prints = np.append(prints, _prints(rows.x, contents, np.zeros(len(y)), layout)[known:])
    group = _groups(frame, data)
    unit = leaks.join_units(_codes(prints[:known]), _codes(group[:known] * (data.time is None)))
    if copies := pd.Series(prints[:known][prints[:known] > 0]).duplicated().sum():
        notes.append(f"{copies:,} rows are copies of others. Copies stay on one side of every split.")

    weight = frame[data.weight].to_numpy() if data.weight else np.ones(len(y))
    hashes = {key: _digest(part, labels) for key, part, labels in zip(tables, frames, ys, strict=True)}
    unlabelled = None
    if data.unlabelled is not None:
        needed = narrowed(first.schema, layout)
        unlabelled = layout.rows(read_like(data.unlabelled, needed, base, "data.unlabelled", labelled=False).frame)
    return Dataset(
        sample=Sample(rows, y, weight / weight[:known].mean(), np.append(unit, np.arange(known, len(y)))),
        origin=origin,
        contents=contents,
        prints=prints,
        group=group,
        time=_times(frame, data),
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


def reserve_frame(table: Table, dataset: Dataset, data: DataConfig) -> pd.DataFrame:
    """A reserve file's usable rows, with the encoded target as the last column."""
    frame, y = _labelled(table, dataset.target, data, [])
    if dataset.target.classes and (y < 0).any():
        raise InputError(f"{table.label}: {dataset.target.name!r} holds a label that the training rows lack.")
    return pd.concat([frame, pd.Series(y, name=dataset.target.name)], axis=1)


def with_reserve(dataset: Dataset, frame: pd.DataFrame, data: DataConfig) -> Dataset:
    """The dataset with one more batch at its end. The rows that it had keep their places and units."""
    old, new = dataset.sample, dataset.layout.rows(frame)
    x, group = np.vstack([old.rows.x, new.x]), _groups(frame, data)
    contents = np.append(dataset.contents, leaks.fingerprints(frame[dataset.layout.inputs]))
    prints = _prints(x, contents, np.zeros(len(x)), dataset.layout)[len(old) :]
    grouped = group * (data.time is None)
    unit = leaks.join_units(_codes(prints), _codes(grouped)) + len(old)
    for keys, known_keys in ((prints, dataset.contents), (grouped, dataset.group)):
        joined = pd.Series(keys).map(pd.Series(old.unit).groupby(known_keys).first().drop(0, errors="ignore"))
        unit = joined.fillna(pd.Series(unit)).to_numpy(np.int64)

    def stacked(name: str) -> object:
        parts = [getattr(old.rows, name), getattr(new, name)]
        if parts[0] is None:
            return None
        return pd.concat(parts, ignore_index=True) if name == "frame" else sparse.vstack(parts, format="csr")

    rows = replace(
        old.rows,
        x=x,
        words=stacked("words"),
        characters=stacked("characters"),
        frame=stacked("frame"),
    )
    weight = frame[data.weight].to_numpy() / dataset.weight_unit if data.weight else np.ones(len(frame))
    time = _times(frame, data)
    return replace(
        dataset,
        sample=Sample(
            rows, np.append(old.y, frame[dataset.target.name]), np.append(old.weight, weight), np.append(old.unit, unit)
        ),
        origin=np.append(dataset.origin, np.full(len(frame), max(dataset.origin.max() + 1, RESERVE))),
        contents=contents,
        prints=np.append(dataset.prints, prints),
        group=np.append(dataset.group, group),
        time=None if dataset.time is None or time is None else np.append(dataset.time, time),
    )


def _labelled(table: Table, target: Target, data: DataConfig, notes: list[str]) -> tuple[pd.DataFrame, Array]:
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
    return frame, y


def _choose_columns(
    frame: pd.DataFrame, y: Array, schema: Schema, data: DataConfig, as_read: bool, notes: list[str]
) -> Layout:
    offered = [column for column in schema.columns if column.name not in (data.group, data.weight)]
    if not offered:
        raise InputError(f"data.train has no column to learn from beside {schema.target!r}. Check data.ignore.")
    pixels = int(np.prod(data.image_shape)) if data.image_shape else 0
    numbers = sum(column.kind == "number" for column in offered)
    if pixels and pixels != numbers:
        raise InputError(f"data.image_shape needs {pixels:,} numeric columns, but the table has {numbers:,}.")
    unsure = [column for column in offered if column.name not in (*data.types, data.time)]
    identifiers = [] if pixels else _identifiers(frame, y, unsure)
    if len(identifiers) == len(offered):
        identifiers = [column.name for column in offered if column.kind != "number"]
    # An estimator that reads the table itself may need a text column that differs in every row: paths, say.
    handed = [c.name for c in offered if c.kind != "number" or c.name not in identifiers] if as_read else []
    for name in (name for name in identifiers if name not in handed):
        notes.append(f"{name!r} identifies rows and is not learnt. To use it, give its type under data.types.")
    learnt = [column for column in offered if column.name not in identifiers]
    if not learnt and not handed:
        raise InputError(
            f"data.train has nothing to learn from: {identifiers[0]!r} differs in every row. See data.types."
        )
    return plan_layout(frame, learnt, pixels, handed)


def _identifiers(frame: pd.DataFrame, y: Array, columns: list[Column]) -> list[str]:
    """Looks past whole rows that were pasted in again, identifier and all."""
    head = frame.iloc[:20_000, :40]
    again = pd.Series(leaks.fingerprints(head) + pd.util.hash_array(y[: len(head)])).duplicated()
    if 0.04 < again.mean() < 0.85 and frame.shape[1] > 3:
        frame = frame[~frame.duplicated()]
    return leaks.identifiers(frame, columns)


def _prints(x: Array, contents: Array, y: Array, layout: Layout) -> Array:
    beyond_x = bool(layout.texts) or not set(layout.as_read) <= set(layout.sources)
    prints: Array = contents * ~leaks.repeats_by_nature(x, contents, y, beyond_x)
    return prints


def _groups(frame: pd.DataFrame, data: DataConfig) -> Array:
    if data.group is None:
        return np.zeros(len(frame), dtype=np.uint64)
    return np.where(frame[data.group].isna(), 0, leaks.fingerprints(frame[[data.group]]) | np.uint64(1))


def _times(frame: pd.DataFrame, data: DataConfig) -> Array | None:
    if data.time is None:
        return None
    cells = frame[data.time]
    if cells.dtype.kind == "M":
        cells = (cells - pd.Timestamp(0, unit="s")) / pd.Timedelta(seconds=1)
    times: Array = cells.to_numpy(np.float64)
    return times


def _codes(keys: Array) -> Index:
    return np.where(keys == 0, -1, pd.factorize(keys)[0])


def _digest(frame: pd.DataFrame, y: Array) -> str:
    content = sha256(repr(list(frame.columns)).encode() + y.tobytes())
    for _, cells in frame.items():
        numeric = cells.dtype.kind == "f"
        content.update((cells.to_numpy() if numeric else leaks.fingerprints(cells.to_frame())).tobytes())
    return content.hexdigest()[:16]
