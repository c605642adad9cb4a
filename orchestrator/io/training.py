"""Reads the training table: checks the config's names against it, and infers its columns' types."""

from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa

from ngauto.config import DataConfig
from ngauto.errors import InputError, did_you_mean
from ngauto.io.cells import MISSING, as_text, is_text, listed, matches, without
from ngauto.io.convert import Converter, Piece, assemble, order_of
from ngauto.io.dates import Order, shown_order
from ngauto.io.header import UNNAMED, clean_name
from ngauto.io.infer import holds_dates, infer_column, number_column
from ngauto.io.labelled import LabelledRows
from ngauto.io.parse_numbers import are_codes, plain_numbers
from ngauto.io.readers import refuse_repeats
from ngauto.io.schema import Column, Kind, Reading, Schema
from ngauto.io.source import Source


def find_target(source: Source, target: str | int) -> str:
    """A number is a DataFrame's column label if there is one like it, and otherwise a position."""
    if isinstance(target, str):
        _require(source, "data.target", clean_name(target))
        return clean_name(target)
    if source.labels.get(str(target)) == target:
        return str(target)
    names = [name for name in source.names if name not in source.index]
    by_position = names[target - 1 if target > 0 else target] if 1 <= abs(target) <= len(names) else None
    if str(target) in names and by_position != str(target):
        other = f', or "{by_position}" for the column at that position' if by_position else ""
        raise InputError(f'data.target: {source.label} has a column named {target}. Write "{target}" for it{other}.')
    if by_position is None:
        raise InputError(
            f"data.target: {source.label} has no column {target}. Positions run from 1 to {len(names)}, "
            "or back from -1."
        )
    return by_position


def column_roles(data: DataConfig) -> dict[str, str]:
    """By config key, the columns that say how rows are weighted and split."""
    roles = {f"data.{key}": getattr(data, key) for key in ("group", "time", "weight", "folds")}
    return {key: name for key, name in roles.items() if isinstance(name, str)}


def choose_features(source: Source, data: DataConfig, target: str, *, with_index: bool) -> list[str]:
    """The columns that get a type: all but the target, the folds, those ignored, and those with no name."""
    roles, ignored = column_roles(data), [clean_name(name) for name in data.ignore]
    for key, name in [*roles.items(), *(("data.ignore", name) for name in ignored)]:
        _require(source, key, name)
        if name == target:
            raise InputError(f"{key} names {name!r}, which is the target.")
        if key in roles and name in ignored and key != "data.folds":
            raise InputError(f"{key} names {name!r}, which data.ignore leaves out. Remove it from data.ignore.")
    for name in data.types:
        _require(source, "data.types", name)
        if name == target:
            raise InputError(f"data.types names {name!r}, which is the target. Set data.task instead.")
    named = {*roles.values(), *data.types, *ignored, target}
    unnamed = [name for name in source.names if UNNAMED.fullmatch(name) and name not in named]
    index = [] if with_index else sorted(source.index - named)
    for names, what in ((unnamed, "columns with no name, such as saved row numbers, are"), (index, "the index is")):
        if names:
            source.notes.append(
                f"{source.label}: {what} left out ({listed(names)}). To use one, list it in data.types."
            )
    left_out = {target, *ignored, *unnamed, *index}
    if isinstance(data.folds, str) and data.folds not in (data.group, data.weight):
        left_out.add(data.folds)
    features = [name for name in source.names if name not in left_out]
    refuse_repeats(source, [target, *features])
    if not features:
        raise InputError(f"{source.label} has no column to learn from besides the target {target!r}.")
    return features


def read_features(
    rows: LabelledRows,
    names: Sequence[str],
    data: DataConfig,
    reading: Reading,
    keep_words: bool,
    resumed: Schema | None,
) -> tuple[list[Column], pd.DataFrame]:
    """The columns' types and their typed cells. Those of a `resumed` run keep the types that they had."""
    source = rows.source
    known = {it.name: it for it in (resumed.columns if resumed else ()) if data.types.get(it.name, it.kind) == it.kind}
    declared: dict[str, Kind] = {**dict.fromkeys(source.categorical, "category"), **data.types}
    declared |= {name: column.kind for name, column in known.items()}
    pieces, others = _gather(rows, names, declared)
    orders, converter = _date_orders(source, others, declared, reading), Converter(source, reading)
    columns = {name: known.get(name) or number_column(name, *numbers) for name, numbers in pieces.items()}

    def infer(name: str, cells: pa.Array) -> Column:
        kind = declared.get(name)
        is_plain_number = (
            plain_numbers(cells, source.decimal) is not None if name in (data.time, data.weight) else False
        )
        if is_plain_number and name not in data.types:
            kind = "number"  # leading zeros and long numbers mark codes, except here
        column = infer_column(name, cells, kind, source, orders.get(name))
        is_yes_or_no = column.boolean and is_text(cells) and _has_words(cells)
        # A resumed run stored no type for the identifiers that it left out, which were numbers or categories.
        was_identifier = resumed and column.kind not in ("number", "category") and name != data.group
        if (keep_words and is_yes_or_no) or was_identifier:
            return infer_column(name, cells, "category", source, None)
        return column

    for name in list(others):
        cells = others.pop(name)
        columns[name] = known.get(name) or infer(name, cells)
        said = len(source.notes)
        pieces[name] = [converter.convert(columns[name], cells)]
        del source.notes[said:]  # inference has said it
    _check_roles(source, columns, data)
    ordered = [columns[name].but(lenient=True) if name in data.types else columns[name] for name in names]
    return ordered, assemble(ordered, pieces, len(rows.file_rows))


def _gather(
    rows: LabelledRows, names: Sequence[str], declared: Mapping[str, Kind]
) -> tuple[dict[str, list[Piece]], dict[str, pa.Array]]:
    """Columns of plain numbers, converted batch by batch to save memory; and the cells of all others."""
    numbers: dict[str, list[Piece]] = {name: [] for name in names if declared.get(name, "number") == "number"}
    others: dict[str, list[pa.Array]] = {name: [] for name in names if name not in numbers}
    read_again = []  # columns that began as plain numbers, so that their earlier cells are gone
    for batch in rows.batches(names):
        for name, pieces in others.items():
            pieces.append(batch.cells(name))
        for name in list(numbers):
            cells = batch.cells(name)
            values = plain_numbers(cells, rows.source.decimal)
            if values is not None and (name in declared or not are_codes(cells, values)):
                numbers[name].append(values)
            elif numbers.pop(name):
                read_again.append(name)
            else:
                others[name] = [cells]
    for batch in rows.batches(read_again) if read_again else ():
        for name in read_again:
            others.setdefault(name, []).append(batch.cells(name))
    return numbers, {name: pa.concat_arrays(others.pop(name)) for name in names if name in others}


def _date_orders(
    source: Source, others: Mapping[str, pa.Array], declared: Mapping[str, Kind], reading: Reading
) -> dict[str, Order | None]:
    """For each column of dates, the order that it shows; or else the config's, or that of the table's other dates."""
    dates = {name: cells for name, cells in others.items() if declared.get(name) == "date" or holds_dates(cells)}
    year_first = False if reading.year_first is None and reading.day_first is not None else reading.year_first
    shown = {name: shown_order(cells, year_first) for name, cells in dates.items()}
    orders, usual = set(shown.values()) - {None}, order_of(reading)
    if usual is None and len(orders) == 1:
        usual = orders.pop()
    elif reading.day_first is not None and orders == {"mdy" if reading.day_first else "dmy"}:
        name, first = next(name for name, order in shown.items() if order), "month" if reading.day_first else "day"
        raise InputError(f"{source.where(name)} has the {first} first. Check data.day_first.")
    return {name: order or usual for name, order in shown.items()}


def _has_words(cells: pa.Array) -> bool:
    """Whether pandas.read_csv would leave the cells as text."""
    return not matches(without(as_text(cells), MISSING).drop_null(), r"(?i)true|false|[\d.]+").all()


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
