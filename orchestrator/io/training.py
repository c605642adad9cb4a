"""Reads the training table: checks the config's names against it, and infers its columns."""

from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa

from ngauto.config import ColumnType, DataConfig
from ngauto.errors import InputError, did_you_mean
from ngauto.io.cells import GAPS, as_text, is_text, listed, matches, without
from ngauto.io.convert import Converter, Piece, assemble
from ngauto.io.dates import shown_order
from ngauto.io.header import UNNAMED, clean_name
from ngauto.io.infer import holds_dates, infer_column, number_column
from ngauto.io.labelled import LabelledRows
from ngauto.io.parse_numbers import are_codes, plain_numbers
from ngauto.io.readers import refuse_repeats
from ngauto.io.schema import Column
from ngauto.io.source import Source


def find_target(source: Source, target: str | int) -> str:
    if isinstance(target, str):
        _require(source, "data.target", clean_name(target))
        return clean_name(target)
    if not 1 <= abs(target) <= len(source.names):
        hint = f' For the column of that name, write "{target}".' if str(target) in source.names else ""
        raise InputError(
            f"data.target: {source.label} has no column {target}. Positions run from 1 to {len(source.names)}, "
            f"or back from -1.{hint}"
        )
    return source.names[target - 1 if target > 0 else target]


def choose_features(source: Source, data: DataConfig, target: str) -> list[str]:
    roles = {f"data.{key}": name for key in ("group", "time", "weight") if (name := getattr(data, key)) is not None}
    ignored = [clean_name(name) for name in data.ignore]
    for key, name in [*roles.items(), *(("data.ignore", name) for name in ignored)]:
        _require(source, key, name)
        if name == target:
            raise InputError(f"{key} names {name!r}, which is the target.")
        if key in roles and name in ignored:
            raise InputError(f"{key} names {name!r}, which data.ignore leaves out. Remove it from data.ignore.")
    for name in data.types:
        _require(source, "data.types", name)
        if name == target:
            raise InputError(f"data.types names {name!r}, which is the target. Set data.task instead.")
    named = {*roles.values(), *data.types, *ignored, target}
    if unnamed := [name for name in source.names if UNNAMED.fullmatch(name) and name not in named]:
        source.notes.append(
            f"{source.label}: columns with no name, such as saved row numbers, are left out ({listed(unnamed)}). "
            "To use one, list it in data.types."
        )
    left_out = {target, *ignored, *unnamed}
    features = [name for name in source.names if name not in left_out]
    refuse_repeats(source, [target, *features])
    if not features:
        raise InputError(f"{source.label} has no column to learn from besides the target {target!r}.")
    return features


def read_features(
    rows: LabelledRows, names: Sequence[str], data: DataConfig, keep_words: bool
) -> tuple[list[Column], pd.DataFrame]:
    source = rows.source
    declared: dict[str, ColumnType] = {**dict.fromkeys(source.categorical, "category"), **data.types}
    numbers, others = _gather(rows, names, declared)
    day_first = _day_first(source, others, data.day_first)
    converter = Converter(source, day_first)
    columns = {name: number_column(name, *pieces) for name, pieces in numbers.items()}
    for name in list(others):
        cells = others.pop(name)
        kind = declared.get(name)
        if name in (data.time, data.weight) and name not in data.types and _reads_as_numbers(cells, source):
            kind = "number"  # leading zeros and long numbers mark codes, except here
        columns[name] = infer_column(name, cells, kind, source, day_first)
        if keep_words and columns[name].boolean and is_text(cells) and _has_words(cells):
            columns[name] = infer_column(name, cells, "category", source, day_first)
        if name in source.categorical and columns[name].kind == "category":
            columns[name] = columns[name].but(typed_as="text" if is_text(cells) else "number")
        said = len(source.notes)
        numbers[name] = [converter.convert(columns[name], cells)]
        del source.notes[said:]  # inference has said it
    _check_roles(source, columns, data)
    ordered = [columns[name].but(lenient=True) if name in data.types else columns[name] for name in names]
    return ordered, assemble(ordered, numbers, rows.count)


def _gather(
    rows: LabelledRows, names: Sequence[str], declared: Mapping[str, ColumnType]
) -> tuple[dict[str, list[Piece]], dict[str, pa.Array]]:
    """Columns of plain numbers, converted batch by batch; and the cells of all others."""
    numbers: dict[str, list[Piece]] = {name: [] for name in names if declared.get(name, "number") == "number"}
    others: dict[str, list[pa.Array]] = {name: [] for name in names if name not in numbers}
    late = []  # columns that began as plain numbers: their earlier cells are gone
    for batch in rows.batches(names):
        for name in list(numbers):
            cells = batch.cells[name]
            values = plain_numbers(cells, rows.source.decimal)
            if values is not None and (name in declared or not are_codes(cells, values)):
                numbers[name].append(values)
            elif numbers.pop(name):
                late.append(name)
            else:
                others[name] = []
        for name, pieces in others.items():
            pieces.append(batch.cells[name])
    if late:
        for batch in rows.batches(late):
            for name in late:
                others.setdefault(name, []).append(batch.cells[name])
    return numbers, {name: pa.concat_arrays(others.pop(name)) for name in names if name in others}


def _day_first(source: Source, others: Mapping[str, pa.Array], configured: bool | None) -> bool | None:
    """The order for dates that show none: the config's, or that of the table's other dates."""
    shown = {name: shown_order(cells) for name, cells in others.items() if holds_dates(cells)}
    orders = set(shown.values()) - {None}
    if configured is None:
        return orders.pop() if len(orders) == 1 else None
    if orders == {not configured}:
        name = next(name for name, order in shown.items() if order is not None)
        raise InputError(
            f"{source.where(name)} has the {'month' if configured else 'day'} first. Check data.day_first."
        )
    return configured


def _has_words(cells: pa.Array) -> bool:
    return not matches(without(as_text(cells), GAPS).drop_null(), r"(?i)true|false|[\d.]+").all()


def _reads_as_numbers(cells: pa.Array, source: Source) -> bool:
    return plain_numbers(cells, source.decimal) is not None


def _check_roles(source: Source, columns: Mapping[str, Column], data: DataConfig) -> None:
    for key, name, kinds in (("time", data.time, ("date", "number")), ("weight", data.weight, ("number",))):
        if name is not None and columns[name].kind not in kinds:
            found, wanted = columns[name].kind, " or ".join(kinds)
            raise InputError(f"data.{key}: {source.where(name)} is read as {found}, but must hold a {wanted}.")


def _require(source: Source, key: str, name: str) -> None:
    if name not in source.names:
        hint = " If the file has no header, give the target's position." if key == "data.target" else ""
        advice = did_you_mean(name, source.names)
        raise InputError(f"{key}: {source.label} has no column {name!r}. {advice}{'' if 'mean' in advice else hint}")
