"""Reads tables: the first one to infer a schema, all others by that schema."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ngauto.config import DataConfig
from ngauto.io.cells import from_pandas, is_text, to_pandas
from ngauto.io.convert import Converter, Piece, assemble
from ngauto.io.header import Expected, clean_name
from ngauto.io.labelled import LabelledRows
from ngauto.io.readers import expected_of, locate, match_columns, opened, usual_mark
from ngauto.io.schema import Mark, Reading, Schema
from ngauto.io.source import Source
from ngauto.io.training import choose_features, find_target, read_features
from ngauto.io.typed import batch_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    target: pd.Series | None
    schema: Schema
    notes: tuple[str, ...]
    label: str
    decimal: Mark | None = "."  # this source's mark, for targets such as 1.234 that could have either


def read_first(data: DataConfig, base: Path, *, keep_words: bool = False) -> Table:
    """With `keep_words`, columns of yes and no stay text, as pandas would leave them."""
    reading = Reading(**{key: getattr(data, key) for key in Reading.model_fields})
    named = [data.target, data.group, data.time, data.weight, *data.ignore, *data.types]
    # With a target by position, other names may be the ones given to a file with no header.
    has_header = data.header or (data.header is None and isinstance(data.target, str))
    names = [clean_name(name) for name in named if isinstance(name, str) and has_header]
    expected = Expected(frozenset(names), data.header)
    with opened(locate(data.train, base, "data.train"), "data.train", expected, reading) as source:
        source.decimal = usual_mark(source, data.decimal)
        target = find_target(source, data.target)
        if not source.header:
            source.notes.append(f"{source.label} is read with no header: its columns are column_1, column_2 and so on.")
        rows = LabelledRows(source, target)
        columns, frame = read_features(rows, choose_features(source, data, target), data, keep_words)
    schema = Schema(
        columns=tuple(columns),
        target=target,
        reading=reading,
        positions=() if source.header else tuple(source.names),
        separator=source.separator,
        decimal=source.decimal,
    )
    return _table(frame, rows, schema)


def read_like(source: Any, schema: Schema, base: Path, key: str, *, labelled: bool = True) -> Table:
    names = [column.name for column in schema.columns]
    needed = [*names, schema.target] if labelled else names
    with opened(locate(source, base, key), key, expected_of(schema, needed), schema.reading) as table:
        converter = _converter(table, schema, needed)
        rows = LabelledRows(table, schema.target if labelled else None)
        pieces: dict[str, list[Piece]] = {name: [] for name in names}
        for batch in rows.batches(names):
            for column in schema.columns:
                pieces[column.name].append(converter.convert(column, batch.cells[column.name]))
    return _table(assemble(schema.columns, pieces, rows.count), rows, schema)


def stream_like(source: Any, schema: Schema, keep: Sequence[str] = ()) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Typed batches, each with its `keep` columns as written. What would be notes is logged as warnings."""
    needed = list(dict.fromkeys([*(column.name for column in schema.columns), *keep]))
    located = locate(source, Path(), "the input")
    with opened(located, "the input", expected_of(schema, needed), schema.reading) as table:
        converter = _converter(table, schema, needed)
        if isinstance(located, Path):
            for batch in table.batches(needed):
                pieces = {
                    column.name: [converter.convert(column, batch.cells[column.name])] for column in schema.columns
                }
                cells = {name: batch.cells[name] for name in keep}
                kept = {name: to_pandas(it) if is_text(it) else it.to_pandas() for name, it in cells.items()}
                yield assemble(schema.columns, pieces, batch.rows), pd.DataFrame(kept, pd.RangeIndex(batch.rows))
        else:
            yield from _stream_frame(located, converter, schema, keep)
    for note in list(dict.fromkeys(table.notes))[:20]:
        log.warning(note)


def _stream_frame(
    frame: pd.DataFrame, converter: Converter, schema: Schema, keep: Sequence[str]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Columns that are numbers already are taken together, since a visit to each costs more than a prediction."""
    position = {name: index for index, name in enumerate(converter.source.names)}
    kinds = frame.dtypes.tolist()
    ready = [it.name for it in schema.columns if it.kind == "number" and kinds[position[it.name]].kind in "fiub"]
    skipped = set(ready)
    rest = [column for column in schema.columns if column.name not in skipped]
    step = batch_rows(len(schema.columns))
    for start in range(0, max(len(frame), 1), step):
        rows = frame.iloc[start : start + step]
        numbers = rows.take([position[name] for name in ready], axis=1).to_numpy("float64", na_value=float("nan"))
        if rest:
            pieces = {name: [values] for name, values in zip(ready, numbers.T, strict=True)}
            for column in rest:
                pieces[column.name] = [converter.convert(column, from_pandas(rows.iloc[:, position[column.name]]))]
            typed = assemble(schema.columns, pieces, len(rows))
        else:
            typed = pd.DataFrame(numbers, columns=ready)
        kept = {name: rows.iloc[:, position[name]].array for name in keep}
        yield typed, pd.DataFrame(kept, typed.index)


def _converter(source: Source, schema: Schema, needed: Sequence[str]) -> Converter:
    match_columns(source, schema, needed)
    source.decimal = usual_mark(source, schema.reading.decimal, schema)
    return Converter(source, schema.reading.day_first)


def _table(frame: pd.DataFrame, rows: LabelledRows, schema: Schema) -> Table:
    source = rows.source
    return Table(frame, rows.target(), schema, tuple(dict.fromkeys(source.notes)), source.label, source.decimal)
