"""All of a run's labelled rows in one table, with what is known of how they depend on each other."""

from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data import identifiers, leaks
from ngauto.data.layout import Layout, with_image_digests
from ngauto.data.rows import Rows, Sample, random_rows, stack_rows
from ngauto.data.target import Target, infer_target
from ngauto.data.usable import Wants, choose_columns
from ngauto.data.usable_rows import usable_rows, user_folds
from ngauto.data.user_table import UserDtype, given_columns, plan_dtypes, user_frame
from ngauto.errors import InputError
from ngauto.io.cells import counted
from ngauto.io.frames import stack_frames
from ngauto.io.schema import Schema
from ngauto.io.tables import Table, read_first, read_like
from ngauto.utils.arrays import Array, Index

TRAIN, DEV, TEST, RESERVE = range(4)  # where a row came from; reserve batches count up from RESERVE
ORIGINS = {"train": TRAIN, "dev": DEV, "test": TEST}
MIN_ROWS = 10
EXAMPLES = 20


@dataclass(frozen=True)
class Dataset:
    sample: Sample
    # For each row
    origin: Array
    file_rows: Index  # its position in its own file, from 0, counting the rows that were left out
    contents: Array  # a hash of its features
    prints: Array  # the same, but 0 where they repeat by nature and so mark no copy
    pictures: tuple[Array, ...]  # for each image column, a hash that copies of its picture share, or 0
    group: Array  # a hash of its group, or 0
    time: Array | None  # seconds, or the column's own numbers
    fold: Index | None  # its fold under the user's fold column, from 0; -1 if it is never held out
    as_read: pd.DataFrame  # see `cells`
    # For the whole
    as_read_dtypes: dict[str, UserDtype]
    has_all_columns: bool  # in `as_read`, for a metric that reads them
    identifiers: tuple[str, ...]  # the columns that differ in every row and are not learnt
    weight_unit: float  # the user's weights were divided by this
    unlabelled: Rows | None
    examples: pd.DataFrame  # a few typed training rows
    schema: Schema
    layout: Layout
    target: Target
    hashes: dict[str, str]  # of each table's contents
    notes: tuple[str, ...]

    def rows_from(self, origin: int) -> Index:
        return np.flatnonzero(self.origin == origin)

    @property
    def kinds(self) -> dict[str, str]:
        """For showing: what each column that the model reads is learnt as."""
        inputs, patterns = set(self.layout.inputs), self.layout.patterns
        kinds: dict[str, str] = {it.name: it.kind for it in self.schema.columns if it.name in inputs}
        return kinds | {name: "tag list" if it.kind == "tags" else "number" for name, it in patterns.items()}

    def cells(self, rows: Index) -> pd.DataFrame:
        """These rows as the user gave them: their identifiers, texts, image paths, group and time.

        Under `Wants.all_columns`, every column but the target.
        """
        return self.as_read.iloc[rows].reset_index(drop=True)


def load_dataset(data: DataConfig, base: Path, wants: Wants) -> Dataset:
    read = _read_tables(data, base, wants)
    target = infer_target([table for key, table in read.items() if key != "test"], data)
    notes = [note for table in read.values() for note in table.notes]
    tables, ys = zip(*(usable_rows(table, target, data, notes) for table in read.values()), strict=True)
    train, origin = tables[0], np.repeat([ORIGINS[key] for key in read], [len(y) for y in ys])
    frame, y = stack_frames([table.frame for table in tables]), np.concatenate(ys)
    known = int((origin != TEST).sum())  # the user's test rows come last, and inform nothing below
    if known < MIN_ROWS:
        raise InputError(f"{train.label} has {counted(known, 'labelled row')}; at least {MIN_ROWS} are needed.")

    layout = choose_columns(train, frame.iloc[:known], y[:known], data, wants, notes)
    rows = stack_rows([layout.rows(table.frame, given_columns(table)) for table in tables])
    contents = layout.contents(frame)
    prints = prints_of(rows.x[:known], contents[:known], y[:known], layout)
    if known < len(y):
        prints = np.append(prints, prints_of(rows.x, contents, np.zeros(len(y)), layout)[known:])
    pictures, group = tuple(map(leaks.picture_hashes, rows.images.values())), groups_of(frame, data)
    copy_marks = [hashes[:known] for hashes in (prints, *pictures)]
    unit = leaks.join_units(*copy_marks, *([group[:known]] if data.time is None else []))
    if copies := max(int(pd.Series(hashes[hashes > 0]).duplicated().sum()) for hashes in copy_marks):
        notes.append(f"Rows that copy another: {copies:,}. Copies stay on one side of every split.")

    weight = frame[data.weight].to_numpy() if data.weight else np.ones(len(y))
    hashes = {key: _digest(table, labels) for key, table, labels in zip(read, tables, ys, strict=True)}
    fold = user_folds(train, data, len(y))
    if fold is not None:
        hashes["train"] += sha256(fold.tobytes()).hexdigest()[:16]
    unlabelled = None
    if data.unlabelled is not None:
        schema = narrowed(train.schema, layout)
        deployed = read_like(data.unlabelled, schema, base, "data.unlabelled", labelled=False, keep=layout.as_read)
        unlabelled, hashes["unlabelled"] = (
            layout.rows(deployed.frame, given_columns(deployed)),
            _digest(deployed, y[:0]),
        )
    named_rows_by = _identifiers(train, layout, data)
    dtypes = plan_dtypes(train, _columns_to_show(tables, layout, named_rows_by, data, wants), {})
    as_read = stack_frames([user_frame(dtypes, table.frame, given_columns(table)) for table in tables])
    return Dataset(
        sample=Sample(rows, y, weight / weight[:known].mean(), np.append(unit, np.arange(known, len(y)))),
        origin=origin,
        file_rows=np.concatenate([table.file_rows for table in tables]),
        contents=contents,
        prints=prints,
        pictures=pictures,
        group=group,
        time=times_of(frame, data),
        fold=fold,
        # One column of a block of numbers would keep the whole block in memory.
        as_read=as_read if wants.all_columns else as_read.copy(),
        as_read_dtypes=dtypes,
        has_all_columns=wants.all_columns,
        identifiers=named_rows_by,
        weight_unit=float(weight[:known].mean()),
        unlabelled=unlabelled,
        examples=train.frame.iloc[random_rows(len(train.frame), EXAMPLES)].reset_index(drop=True).copy(),
        schema=train.schema,
        layout=layout,
        target=target,
        hashes=hashes,
        notes=tuple(notes),
    )


def _read_tables(data: DataConfig, base: Path, wants: Wants) -> dict[str, Table]:
    schema, layout = wants.resumed or (None, wants.like)
    as_table = wants.table if layout is None else bool(layout.as_read)
    train = read_first(data, base, keep_words=as_table, keep_all=wants.all_columns, resumed=schema)
    others = {key: getattr(data, key) for key in ("dev", "test") if getattr(data, key) is not None}
    return {"train": train} | {
        key: read_like(source, train.schema, base, f"data.{key}", keep_if_present=list(train.kept))
        for key, source in others.items()
    }


def narrowed(schema: Schema, layout: Layout) -> Schema:
    """The schema of just the columns that a model reads."""
    used = set(layout.inputs)
    return schema.but(columns=tuple(column for column in schema.columns if column.name in used))


def _identifiers(train: Table, layout: Layout, data: DataConfig) -> tuple[str, ...]:
    used = {*layout.sources, data.group, data.weight}
    typed = [column.name for column in train.schema.columns]
    ignored = [name for name in train.kept if name not in typed and name != data.folds]
    sample = replace(train, kept=train.kept[ignored].iloc[random_rows(len(train.kept), identifiers.SAMPLE)])
    return (
        *(name for name, cells in given_columns(sample).items() if identifiers.could_identify(cells)),
        *(name for name in typed if name not in used),
    )


def _columns_to_show(
    tables: tuple[Table, ...], layout: Layout, named_rows_by: tuple[str, ...], data: DataConfig, wants: Wants
) -> list[str]:
    """In the table's order. A metric gets no column that some rows lack, so that it fails and does not skip them."""
    if wants.all_columns:
        shown = set.intersection(*({*table.frame, *table.kept} for table in tables))
    else:
        shown = {*named_rows_by, *layout.texts, *layout.images, data.group, data.time}
    return [name for name in tables[0].order if name in shown]


def prints_of(x: Array, contents: Array, y: Array, layout: Layout) -> Array:
    is_rich = bool(layout.texts or layout.images) or not layout.sources
    return np.where(leaks.repeats_by_nature(x, contents, y, is_rich), 0, contents)


def groups_of(frame: pd.DataFrame, data: DataConfig) -> Array:
    if data.group is None:
        return np.zeros(len(frame), dtype=np.uint64)
    return np.where(frame[data.group].isna(), 0, leaks.fingerprints(frame[[data.group]]) | np.uint64(1))


def times_of(frame: pd.DataFrame, data: DataConfig) -> Array | None:
    if data.time is None:
        return None
    cells = frame[data.time].to_numpy()
    times: Array = (
        (cells - np.datetime64(0, "us")) / np.timedelta64(1, "s") if cells.dtype.kind == "M" else cells.copy()
    )
    return times


def _digest(table: Table, y: Array) -> str:
    images = tuple(column.name for column in table.schema.columns if column.kind == "image")
    content = sha256(repr(list(table.frame.columns)).encode() + y.tobytes())
    for _, cells in with_image_digests(table.frame, images).items():
        numeric = cells.dtype.kind == "f"
        content.update((cells.to_numpy() if numeric else leaks.fingerprints(cells.to_frame())).tobytes())
    return content.hexdigest()[:16]
