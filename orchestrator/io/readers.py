"""Opens whatever a config or a caller gives as a table, and matches its columns to a schema."""

import lzma
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ngauto.errors import InputError, did_you_mean
from ngauto.io.cells import listed, matches
from ngauto.io.limits import check_size
from ngauto.io.parse_numbers import shown_mark
from ngauto.io.schema import Mark, Reading, Schema
from ngauto.io.source import Expected, Source
from ngauto.io.typed import open_frame, open_parquet
from ngauto.utils import usercode

PARQUET = {".parquet", ".pq"}
SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def locate(given: Any, base: Path, key: str) -> Path | pd.DataFrame:
    """The file or folder that is named, or the DataFrame that is given or that a loader returns."""
    if usercode.is_reference(given) or callable(given):
        loader = usercode.resolve(given, base, key)
        try:
            given = loader() if callable(loader) else loader
        except Exception as error:  # the user's own code
            raise InputError(f"{key}: the loader failed: {usercode.describe(error)}") from error
        if not isinstance(given, pd.DataFrame):
            raise InputError(f"{key}: the loader returned a {type(given).__name__}, not a pandas DataFrame.")
    if isinstance(given, pd.DataFrame):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f'{key} must be a path, "file.py:function" or a pandas DataFrame, not {type(given).__name__}.')
    path = base / Path(given).expanduser()
    if not path.exists():
        near = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"{key}: there is no file {path}. {did_you_mean(path.name, near) if near else ''}".strip())
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{key}: {path} is not a regular file.")
    return path


@contextmanager
def opened(table: Path | pd.DataFrame, base: Path, key: str, expected: Expected, reading: Reading) -> Iterator[Source]:
    """Opens a table. Within the block, a damaged file raises an InputError that names it."""
    label = table.name if isinstance(table, Path) else key
    try:
        source = _open(table, key, expected, reading)
        source.folder = table.parent if isinstance(table, Path) else base
        check_size(label, 0, len(source.names))
        yield source
    except UnicodeError as error:
        raise InputError(
            f'{label} is not text in one known encoding ({error}). Set data.encoding, such as "cp1252", '
            "or save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{label} cannot be read: {str(error).rstrip('.')}.") from error


def _open(table: Path | pd.DataFrame, key: str, expected: Expected, reading: Reading) -> Source:
    if not isinstance(table, Path):
        return open_frame(table, key)
    if table.is_dir():
        return _open_folder(table, expected)
    if table.suffix.lower() in PARQUET:
        return open_parquet(table, [table])
    # Each of these imports a library that the other formats do not need.
    if table.suffix.lower() in SHEETS:
        from ngauto.io.sheets import open_sheet

        return open_sheet(table, expected, reading.sheet)
    from ngauto.io.delimited import open_delimited

    return open_delimited(table, expected, reading)


def files_under(folder: Path) -> list[Path]:
    """In order, and without hidden files and those such as Spark's _SUCCESS."""
    visible = (
        it for it in folder.rglob("*") if not any(p.startswith((".", "_")) for p in it.relative_to(folder).parts)
    )
    return sorted(file for file in visible if file.is_file())


def _open_folder(folder: Path, expected: Expected) -> Source:
    """The parts of a Parquet table; or else a row for each image, whose target is the name of its subfolder."""
    from ngauto.io import images

    files = files_under(folder)
    suffixes = {file.suffix.lower() for file in files}
    if suffixes and not suffixes & set(images.SUFFIXES):
        if not suffixes & PARQUET:
            raise InputError(f"{folder} is a folder, but not of Parquet files or of images. Name one file in it.")
        return open_parquet(folder, [file for file in files if file.suffix.lower() in PARQUET])
    target = expected.target if expected.target in expected.names else None
    frame = images.read_folder(folder, target)
    if target and target not in frame:
        raise InputError(f"The folder {folder} needs a subfolder for each class, with that class's images in it.")
    frame = frame.rename(columns={images.IMAGE_COLUMN: expected.image_column or images.IMAGE_COLUMN})
    return replace(open_frame(frame, folder.absolute().name), has_dtypes=False)


def usual_mark(source: Source, configured: Mark | None, trained: Schema | None = None) -> Mark | None:
    """The decimal mark for cells such as 1.234 in a column that shows none itself."""
    if configured and trained is None:
        return configured
    if len(source.sample) and (shown := shown_mark(source.sample)):
        return shown
    if trained and trained.separator == source.separator and trained.decimal:
        return trained.decimal
    unclear = source.sample.filter(matches(source.sample, r"\D*\d{1,3},\d{3}\D*"))
    if source.separator == ",":
        if len(unclear):
            source.notes.append(
                f"{source.label}: the comma in {unclear[0].as_py()!r} is read as a thousands separator."
            )
        return "."
    if configured or source.separator == ";":
        return configured
    # Programs write 1.234 with a decimal point; 1,234 with nothing to explain it is left undecided.
    return None if len(unclear) else "."


def expected_of(schema: Schema, names: Sequence[str]) -> Expected:
    image_column = next((column.name for column in schema.columns if column.kind == "image"), None)
    return Expected(frozenset(names), False if schema.positions else None, schema.target, image_column)


def match_columns(source: Source, schema: Schema, names: Sequence[str]) -> None:
    """Checks that the source has these columns, after naming them by position if training had no header."""
    if schema.positions and not (source.header and set(names) <= set(source.names)):
        features = [name for name in schema.positions if name != schema.target]
        layouts = {len(features): features, len(schema.positions): list(schema.positions)}
        width = len(source.names) - len(source.index)
        if width not in layouts:
            raise InputError(
                f"{source.label} has {width} columns. The training table had no header, so columns match "
                f"by position: give {len(schema.positions)}, or {len(features)} without the target."
            )
        source.names = layouts[width] + source.names[width:]
    wanted = set(names)
    if absent := {name.casefold(): name for name in wanted.difference(source.names)}:
        renamed = [name if name in wanted else absent.get(name.casefold(), name) for name in source.names]
        if respelt := [old for old, new in zip(source.names, renamed, strict=True) if old != new]:
            source.notes.append(f"{source.label}: letter case is ignored to match the columns {listed(respelt)}.")
        source.names = renamed
    known = set(source.names)
    if missing := [name for name in names if name not in known]:
        spare = [name for name in source.names if name not in wanted] or source.names
        raise InputError(f"{source.label} has no column {listed(missing, 10)}. {did_you_mean(missing[0], spare)}")
    refuse_repeats(source, names)


def refuse_repeats(source: Source, names: Sequence[str]) -> None:
    counts = Counter(source.names)
    if repeated := list(dict.fromkeys(name for name in names if counts[name] > 1)):
        raise InputError(f"{source.label} has more than one column named {listed(repeated)}. Rename or remove one.")
