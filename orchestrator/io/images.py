"""Image files as the cells of a column: finding, checking and decoding them, and telling which are copies.

A cell is an absolute path, or empty. Pillow is imported on first use, since most tables have no images.
"""

import hashlib
import io
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import pandas as pd

from ngauto.errors import InputError
from ngauto.io.image_summary import SUMMARY_NAMES, ImageSummary, copy_groups, summarise
from ngauto.utils.arrays import Array

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "IMAGE_COLUMN",
    "SUMMARY_NAMES",
    "check",
    "decode",
    "digests",
    "locate",
    "looks_like_paths",
    "picture_ids",
    "plainly_images",
    "read_folder",
    "summaries",
    "thumbnail",
]

IMAGE_COLUMN = "image"  # of the table that a folder is read as
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")  # some of Pillow's others run outside programs
SAMPLED_CELLS = 50  # looked at to infer a column's type
FILES_NAMED = 5  # in one error message
SUMMARY_SIDE = 128  # pixels. Decoded any smaller, a JPEG shifts enough to look unlike its copies
REMEMBERED_FILES = 500_000  # at 2 kB each
MAX_THREADS = 8  # each holds one decoded picture
FILES_AT_ONCE = 256  # handed to the threads, which keep a future for each

Version = tuple[str, int, int]  # a path, with the file's size and modification time


def looks_like_paths(cells: Sequence[Any]) -> bool:
    names = [cell.strip().lower() for cell in _sample(cells)]
    return bool(names) and all(name.endswith(SUFFIXES) and "://" not in name for name in names)


def plainly_images(cells: Sequence[Any], folder: Path) -> bool:
    """Whether the cells name image files, most of which exist. A few missing ones are for `check` to report."""
    if not looks_like_paths(cells):
        return False
    found = [_version(path) is not None for path in locate(_sample(cells), folder)]
    return sum(found) >= len(found) / 2


def _sample(cells: Sequence[Any]) -> list[str]:
    filled = [cell for cell in cells if _is_filled(cell)]
    return filled[:: max(len(filled) // SAMPLED_CELLS, 1)]


def _is_filled(cell: Any) -> bool:
    return isinstance(cell, str) and bool(cell.strip())


def locate(cells: Iterable[Any], folder: Path) -> list[str | None]:
    """Absolute paths, and None for an empty cell. Backslashes separate folders, as in a table saved on Windows."""
    base = str(folder.absolute())

    def absolute(cell: str) -> str:
        # os.path, since pathlib would take longer than reading the table.
        written = os.path.expanduser(cell.strip().replace("\\", "/"))  # noqa: PTH111
        return os.path.join(base, written)  # noqa: PTH118

    return [absolute(cell) if _is_filled(cell) else None for cell in cells]


def read_folder(folder: Path, target: str | None) -> pd.DataFrame:
    """A row for each image under the folder, in order of path. The target is the name of the image's subfolder."""
    folder = folder.absolute()
    found = sorted(_image_files(folder))
    if not found:
        raise InputError(f"The folder {folder} holds no JPEG, PNG or WebP files.")
    table = pd.DataFrame({IMAGE_COLUMN: [str(folder / path) for path in found]})
    loose = [path for path in found if len(path.parts) == 1]
    if target is None or len(loose) == len(found):
        return table
    if target == IMAGE_COLUMN:
        raise InputError(f"data.target: {target!r} is the column of a folder's paths. Choose another name for it.")
    table[target] = [path.parts[0] if len(path.parts) > 1 else None for path in found]
    return table


def _image_files(folder: Path) -> Iterable[Path]:
    def is_hidden(name: str) -> bool:
        return name.startswith(".") or name == "__MACOSX"

    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        inside = Path(parent).relative_to(folder)
        yield from (inside / name for name in names if name.lower().endswith(SUFFIXES) and not is_hidden(name))


def decode(path: str, side: int) -> Image:
    """The picture in RGB, upright, with white behind what is transparent.

    A large JPEG is decoded at a reduced size, but its shorter side stays at least `side` pixels long.
    """
    from PIL import Image, ImageOps

    with Image.open(path, formats=FORMATS) as opened:
        opened.draft("RGB", (side, side))
        picture = ImageOps.exif_transpose(opened)
    assert picture is not None
    if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip to 8
        picture = Image.fromarray((np.asarray(picture) // 257).clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def thumbnail(path: str, side: int = 96) -> bytes | None:
    """A small JPEG of the picture, or None if the file cannot be read."""
    if not isinstance(_read([path])[0], ImageSummary):
        return None
    picture, stored = decode(path, side), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(stored, "JPEG", quality=80, comment=b"")
    return stored.getvalue()


def check(paths: Sequence[Any], column: str, label: str, first_row: int = 1) -> None:
    """Raises an InputError that names the files that are missing or broken, each with its row."""
    outcomes = zip(paths, _read(paths), strict=True)
    faults = [f"row {row}: {path} {why}" for row, (path, why) in enumerate(outcomes, first_row) if isinstance(why, str)]
    if faults:
        more = f"; and {len(faults) - FILES_NAMED:,} more" if len(faults) > FILES_NAMED else ""
        raise InputError(
            f"{label}, column {column!r}, {'; '.join(faults[:FILES_NAMED])}{more}. "
            "Replace each such file, or remove its row."
        )


def summaries(paths: Sequence[Any]) -> Array:
    """For each picture, the columns that SUMMARY_NAMES lists. An empty cell gives NaN."""
    columns = np.full((len(paths), len(SUMMARY_NAMES)), np.nan, dtype=np.float32)
    for row, summary in enumerate(_read_or_raise(paths)):
        if summary:
            columns[row] = summary.columns
    return columns


def digests(paths: Iterable[Any]) -> Array:
    """A 64-bit hash of each file's bytes, and 0 for an empty cell. Nothing is decoded."""
    hashes = []
    for path in paths:
        version = _version(path)
        if version is None and _is_filled(path):
            raise InputError(f"The image {path} does not exist.")
        hashes.append(_digest(version) if version else 0)
    return np.array(hashes, dtype=np.uint64)


def picture_ids(paths: Sequence[Any]) -> Array:
    """A 64-bit id that copies of a picture share, also when resized or recompressed. An empty cell gives 0.

    It is the lowest digest among the picture's copies in `paths`, so it does not depend on their order.
    """
    found = _read_or_raise(paths)
    distinct, first_row, which = np.unique(digests(paths), return_index=True, return_inverse=True)
    filled = np.flatnonzero(distinct)
    groups = copy_groups([summary for row in first_row[filled] if (summary := found[row])])
    _, first_of_group, group = np.unique(groups, return_index=True, return_inverse=True)
    distinct[filled] = distinct[filled][first_of_group[group]]
    ids: Array = distinct[which]
    return ids


def _read_or_raise(paths: Sequence[Any]) -> list[ImageSummary | None]:
    found: list[ImageSummary | None] = []
    for path, outcome in zip(paths, _read(paths), strict=True):
        if isinstance(outcome, str):
            raise InputError(f"The image {path} {outcome}.")
        found.append(outcome)
    return found


def _read(paths: Iterable[Any]) -> list[ImageSummary | str | None]:
    """For each cell its picture's summary, or what is wrong with the file, or None if the cell is empty."""

    def read_one(path: Any) -> ImageSummary | str | None:
        if not _is_filled(path):
            return None
        version = _version(path)
        return _summary(version) if version else "does not exist"

    cells = list(paths)
    outcomes: list[ImageSummary | str | None] = []
    with ThreadPoolExecutor(min(joblib.cpu_count(), MAX_THREADS)) as threads:
        for start in range(0, len(cells), FILES_AT_ONCE):
            outcomes += threads.map(read_one, cells[start : start + FILES_AT_ONCE])
    return outcomes


def _version(path: Any) -> Version | None:
    if not _is_filled(path):
        return None
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return None
    return path, status.st_size, status.st_mtime_ns


@lru_cache(REMEMBERED_FILES)
def _summary(version: Version) -> ImageSummary | str:
    from PIL import Image, UnidentifiedImageError

    try:
        return summarise(decode(version[0], SUMMARY_SIDE))
    except UnidentifiedImageError:
        return "is not a JPEG, PNG or WebP image"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return f"cannot be read ({error})"


@lru_cache(REMEMBERED_FILES)
def _digest(version: Version) -> int:
    with Path(version[0]).open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])
