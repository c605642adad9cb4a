"""Named arrays as the bytes of an .npz file, and back. Nothing in them is pickled."""

import io
from collections.abc import Mapping
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from ngauto.data.rows import Rows
from ngauto.errors import InputError
from ngauto.utils.arrays import Array

SPARSE_FIELDS = ("words", "characters")
CSR_ARRAYS = ("data", "indices", "indptr")
CELL_FIELDS = ("texts", "images")


def pack(arrays: Mapping[str, Any]) -> bytes:
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def unpack(content: bytes) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return dict(arrays)
    except (BadZipFile, ValueError, EOFError) as error:
        raise InputError(f"A file in the model's folder is damaged: {error}.") from None


def from_text(text: str) -> Array:
    """UTF-8 bytes, which take a quarter of the room of NumPy's own strings."""
    return np.frombuffer(text.encode(), dtype=np.uint8)


def to_text(array: Array) -> str:
    return array.tobytes().decode()


def from_rows(rows: Rows) -> dict[str, Any]:
    arrays: dict[str, Any] = {"x": rows.x, "levels": rows.levels, "joint": rows.joint}
    arrays["image_summaries"] = (rows.image_summaries.start, rows.image_summaries.stop)
    for name in SPARSE_FIELDS:
        if (counts := getattr(rows, name)) is not None:
            arrays |= {f"{name}.{part}": getattr(counts, part) for part in (*CSR_ARRAYS, "shape")}
    for name in CELL_FIELDS:
        if cells := getattr(rows, name):
            arrays[name] = _from_frame(pd.DataFrame(cells))
    if rows.frame is not None:
        arrays["frame"] = _from_frame(rows.frame)
    return arrays


def to_rows(arrays: Mapping[str, Array]) -> Rows:
    fields: dict[str, Any] = {"image_summaries": range(*arrays["image_summaries"])}
    for name in SPARSE_FIELDS:
        if f"{name}.shape" in arrays:
            from scipy.sparse import csr_matrix  # slow to import, and only text needs it

            parts = tuple(arrays[f"{name}.{part}"] for part in CSR_ARRAYS)
            fields[name] = csr_matrix(parts, shape=tuple(arrays[f"{name}.shape"]))
    for name in CELL_FIELDS:
        if name in arrays:
            fields[name] = {column: cells.to_numpy(object) for column, cells in _to_frame(arrays[name]).items()}
    if "frame" in arrays:
        fields["frame"] = _to_frame(arrays["frame"])
    return Rows(arrays["x"], arrays["levels"], joint=int(arrays["joint"]), **fields)


def _from_frame(frame: pd.DataFrame) -> Array:
    return np.frombuffer(pa.ipc.serialize_pandas(frame, preserve_index=False), dtype=np.uint8)


def _to_frame(array: Array) -> pd.DataFrame:
    return pa.ipc.deserialize_pandas(pa.py_buffer(array))
