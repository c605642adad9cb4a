"""Reads tables: the training table to infer a schema, and all others by that schema."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.io.cells import from_pandas
from ngauto.io.convert import Converter, Piece, assemble
from ngauto.io.frames import side_by_side
from ngauto.io.header import clean_name
from ngauto.io.labelled import LabelledRows
from ngauto.io.readers import expected_of, locate, match_columns, opened, usual_mark
from ngauto.io.schema import Mark, Reading, Schema
from ngauto.io.source import Expected, Source
from ngauto.io.training import choose_features, column_roles, find_target, read_features
from ngauto.io.typed import batch_rows, with_named_index
from ngauto.utils.arrays import Array, Index

log = logging.getLogger(__name__)

NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|idx|index|key|row|rowid|unnamed: \d+)$|^id[\W_]|^column\d+$)|[a-z]I[dD]$")
MAX_IGNORED_KEPT = 4  # as possible identifiers. Others stay unread, since people ignore columns to save memory
MAX_WARNINGS = 20


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # the schema's columns: float64, datetime64, text, or the bytes of a vector
    target: pd.Series | None
    schema: Schema
    kept: pd.DataFrame  # chosen columns as the source holds them, which for a text file is as text
    file_rows: Index  # each row's position in the source, from 0
    label: str  # what messages call the source
    notes: tuple[str, ...] = ()
    decimal: Mark | None = "."  # this source's mark, for targets such as 1.234 that could have either
    has_dtypes: bool = False  # it is a DataFrame or Parquet, so `kept` has the user's own dtypes
    categorical: frozenset[str] = frozenset()  # the columns that it types as categories
    labels: dict[str, Any] = field(default_factory=dict)  # by name, each column label that is not just that name
    order: tuple[str, ...] = ()  # the names of all of the source's columns

    def filter(self, chosen: Array) -> Table:
        return replace(
            self,
            frame=self.frame[chosen].reset_index(drop=True),
            target=None if self.target is None else self.target[chosen].reset_index(drop=True),
            kept=self.kept[chosen].reset_index(drop=True),
            file_rows=self.file_rows[chosen],
        )


def read_first(
    data: DataConfig,
    base: Path,
    *,
    keep_words: bool = False,
    keep_all: bool = False,
    resumed: Schema | None = None,
) -> Table:
    """Reads `data.train`. With `keep_words`, columns of yes and no stay text, as pandas would leave them.

    `Table.kept` gets the fold column, a few ignored columns (all with `keep_all`), and any columns with dtypes.
    """
    reading = Reading(**{key: getattr(data, key) for key in Reading.model_fields})
    named = [data.target, *column_roles(data).values(), *data.ignore, *data.types]
    # With a target by position, other names may be the ones given to a file with no header.
    has_header = data.header or (data.header is None and isinstance(data.target, str))
    names = frozenset(clean_name(name) for name in named if isinstance(name, str) and has_header)
    expected = Expected(names, data.header, target=str(data.target))
    with opened(locate(data.train, base, "data.train"), base, "data.train", expected, reading) as source:
        source.decimal = usual_mark(source, data.decimal)
        target = find_target(source, data.target)
        if not source.header:
            source.notes.append(f"{source.label} is read with no header: its columns are column_1, column_2 and so on.")
        # Format 1 read a Parquet file's index, and not a DataFrame's.
        with_index = resumed is not None and resumed.index_is_read and source.label != "data.train"
        features = choose_features(source, data, target, with_index=with_index)
        keep = _ignored_to_keep(source, {target, *features}, keep_all)
        keep += [data.folds] if isinstance(data.folds, str) else []
        keep += features if source.has_dtypes and (keep_words or keep_all) else []
        rows = LabelledRows(source, target, list(dict.fromkeys(keep)))
        columns, frame = read_features(rows, features, data, reading, keep_words, resumed)
    schema = Schema(
        columns=tuple(columns),
        target=target,
        reading=reading,
        positions=() if source.header else tuple(source.names),
        separator=source.separator,
        decimal=source.decimal,
        index_is_read=with_index,
    )
    return _table(source, schema, frame, rows.kept, rows.file_rows, rows.target)


def _ignored_to_keep(source: Source, used: set[str], keep_all: bool) -> list[str]:
    ignored = [name for name, count in Counter(source.names).items() if count == 1 and name not in used]
    return ignored if keep_all else sorted(ignored, key=lambda name: not NAMED_AS_ID.search(name))[:MAX_IGNORED_KEPT]


def read_like(
    source: Any,
    schema: Schema,
    base: Path,
    key: str,
    *,
    labelled: bool = True,
    keep: Sequence[str] = (),
    keep_if_present: Sequence[str] = (),
    growing: bool = False,
) -> Table:
    """Reads a whole table by a schema. If it is `growing`, a text file's unfinished last line is left out."""
    names = [column.name for column in schema.columns]
    needed = list(dict.fromkeys([*names, *keep, *([schema.target] if labelled else [])]))
    expected = replace(expected_of(schema, needed), growing=growing)
    with opened(locate(source, base, key), base, key, expected, schema.reading) as table:
        converter = _converter(table, schema, needed)
        present = [name for name in keep_if_present if name in table.names]
        rows = LabelledRows(table, schema.target if labelled else None, list(dict.fromkeys([*keep, *present])))
        pieces: dict[str, list[Piece]] = {name: [] for name in names}
        for batch in rows.batches(names):
            for column in schema.columns:
                pieces[column.name].append(converter.convert(column, batch.cells(column.name)))
    frame = assemble(schema.columns, pieces, len(rows.file_rows))
    return _table(table, schema, frame, rows.kept, rows.file_rows, rows.target)


def stream_tables(
    source: Any, schema: Schema, keep: Sequence[str] = (), categories: Collection[Collection[str]] = ()
) -> Iterator[Table]:
    """Reads rows to predict, in batches and in constant memory. What would be notes is logged as warnings.

    `categories` are those that training met: a last row that starts with one of them is no total.
    """
    needed = list(dict.fromkeys([*(column.name for column in schema.columns), *keep]))
    located, expected = locate(source, Path(), "the input"), replace(expected_of(schema, needed), categories=categories)
    with opened(located, Path(), "the input", expected, schema.reading) as table:
        converter, start = _converter(table, schema, needed), 0
        if isinstance(located, Path):
            batches = _file_batches(converter, schema, needed, keep)
        else:
            batches = _frame_batches(with_named_index(located), converter, schema, keep)
        for frame, kept in batches:
            yield _table(table, schema, frame, side_by_side(kept, len(frame)), start + np.arange(len(frame)), None)
            start += len(frame)
    for note in list(dict.fromkeys(table.notes))[:MAX_WARNINGS]:
        log.warning(note)


def _file_batches(
    converter: Converter, schema: Schema, needed: Sequence[str], keep: Sequence[str]
) -> Iterator[tuple[pd.DataFrame, dict[str, pd.Series]]]:
    for batch in converter.source.batches(needed):
        pieces = {column.name: [converter.convert(column, batch.cells(column.name))] for column in schema.columns}
        yield assemble(schema.columns, pieces, batch.rows), {name: batch.as_written(name) for name in keep}


def _frame_batches(
    frame: pd.DataFrame, converter: Converter, schema: Schema, keep: Sequence[str]
) -> Iterator[tuple[pd.DataFrame, dict[str, pd.Series]]]:
    """Columns that are numbers already are taken together, since a visit to each costs more than a prediction."""
    position = {name: index for index, name in enumerate(converter.source.names)}
    dtypes = frame.dtypes.tolist()
    ready = {it.name: None for it in schema.columns if it.kind == "number" and dtypes[position[it.name]].kind in "fiub"}
    rest = [column for column in schema.columns if column.name not in ready]
    step = batch_rows(len(schema.columns))
    for start in range(0, max(len(frame), 1), step):
        rows = frame.iloc[start : start + step]
        numbers = rows.take([position[name] for name in ready], axis=1).to_numpy("float64", na_value=np.nan)
        if rest:
            pieces = {name: [values] for name, values in zip(ready, numbers.T, strict=True)}
            for column in rest:
                pieces[column.name] = [converter.convert(column, from_pandas(rows.iloc[:, position[column.name]]))]
            typed = assemble(schema.columns, pieces, len(rows))
        else:
            typed = pd.DataFrame(numbers, columns=list(ready))
        yield typed, {name: rows.iloc[:, position[name]].reset_index(drop=True) for name in keep}


def _converter(source: Source, schema: Schema, needed: Sequence[str]) -> Converter:
    match_columns(source, schema, needed)
    source.decimal = usual_mark(source, schema.reading.decimal, schema)
    return Converter(source, schema.reading)


def _table(
    source: Source, schema: Schema, frame: pd.DataFrame, kept: pd.DataFrame, file_rows: Index, target: pd.Series | None
) -> Table:
    for column in schema.columns:
        if column.kind == "image" and len(frame):
            _check_images(frame[column.name], file_rows, source.label)
    return Table(
        frame,
        target,
        schema,
        kept,
        file_rows,
        source.label,
        notes=tuple(dict.fromkeys(source.notes)),
        decimal=source.decimal,
        has_dtypes=source.has_dtypes,
        categorical=source.categorical,
        labels=source.labels,
        order=tuple(source.names),
    )


def _check_images(paths: pd.Series, file_rows: Index, label: str) -> None:
    from ngauto.io import images

    # Rows that were left out still count, so that a message names the file's own row.
    first = int(file_rows[0])
    in_place = paths.set_axis(file_rows).reindex(range(first, int(file_rows[-1]) + 1))
    images.check(in_place.tolist(), str(paths.name), label, first_row=first + 1)
