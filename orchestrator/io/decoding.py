"""Opens a text file, compressed or not, and names its encoding and separator."""

import bz2
import codecs
import gzip
import io
import lzma
import tempfile
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import charset_normalizer
import duckdb
import pyarrow as pa

from ngauto.errors import InputError

ENCODING_SAMPLE = 2**22
SNIFF = """
    select Delimiter from sniff_csv(
        ?, all_varchar = true, header = false, ignore_errors = true,
        quote = '"', escape = '"', comment = '', max_line_size = 16777216
    )
"""


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} files, not one. Unpack the table.")
        return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": pa.input_stream,
}


def open_bytes(path: Path) -> Any:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if is_utf8 else encoding)


def find_encoding(path: Path, configured: str | None) -> str:
    """Unicode where the bytes are Unicode, else data.encoding, else Windows-1252."""
    try:
        legacy = codecs.lookup(configured or "cp1252").name.removesuffix("-sig")
    except LookupError:
        raise InputError(f'data.encoding: {configured!r} is unknown. Examples: "utf-8", "cp1250", "gbk".') from None
    with open_bytes(path) as file:
        sample = file.read(ENCODING_SAMPLE)
    if sample.isascii() and b"\0" not in sample:
        return legacy if configured and not legacy.startswith("utf") else "utf_8"
    if len(sample) == ENCODING_SAMPLE:
        while sample[-1:] >= b"\x80":  # end on a whole character
            sample = sample[:-4]
    candidates = ["utf_8", *(["utf_16", "utf_32", "utf_16_le"] if b"\0" in sample else []), legacy.replace("-", "_")]
    found = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=10, preemptive_behaviour=False)
    best = found.best()
    if best is None:
        raise InputError(f"{path.name} is not text in UTF-8 or {legacy}. Set data.encoding, or save it as UTF-8.")
    is_utf8 = b"\0" not in sample and any("utf_8" in match.could_be_from_charset for match in found)
    return "utf_8" if is_utf8 else best.encoding


def find_separator(sample: str) -> str:
    """The sample must start with the table's first row: DuckDB would fit the separator to a title."""
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as database:
        file = Path(folder, "sample.csv")
        file.write_text(sample, encoding="utf-8")
        return str(database.execute(SNIFF, [str(file)]).fetchall()[0][0])


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # Starting one takes longer than reading a small file.
    return duckdb.connect(config={"threads": 1})
