"""A fitted recipe as bytes, and back. docs/run-folder.md describes the format.

The bytes are an `.npz` archive: a JSON tree, and one flat array for each dtype that the tree points into. Only what is
neither plain data nor a `Storable`, which is to say the user's own code, is pickled.
"""

import io
import json
import math
import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa
from scipy import sparse

from ngauto.errors import InputError
from ngauto.features.storable import KINDS, Storable
from ngauto.models import format_1
from ngauto.models.fitted import FittedRecipe
from ngauto.utils.arrays import Array
from ngauto.utils.usercode import describe

SUFFIX = ".npz"
ARCHIVE_START = b"PK"  # of every zip file; a format 1 model is a bare pickle
MAX_INLINE_TEXT = 1000  # longer text, such as LightGBM's trees, is stored compressed


class UnreadableModel(InputError):
    """A stored model is damaged, comes from a newer ngauto, or holds the user's own code and that fails to load."""


def path_of(folder: Path, name: str) -> Path:
    """Where the model of this name is stored. A resumed run finds its format 1 models under their old suffix."""
    earlier = folder / (name + format_1.SUFFIX)
    return earlier if earlier.exists() else folder / (name + SUFFIX)


def dumps(fitted: Any) -> bytes:
    """Store a fitted recipe, or any tree of storables, arrays and plain data."""
    writer = _Writer()
    header = {"root": writer.encode(fitted), "holds_pickle": writer.holds_pickle}
    arrays = {dtype: np.concatenate(parts) for dtype, parts in writer.arrays.items()}
    archive = io.BytesIO()
    np.savez(archive, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    return archive.getvalue()


def loads(stored: bytes) -> FittedRecipe:
    fitted: FittedRecipe = loads_tree(stored)
    return fitted


def loads_tree(stored: bytes) -> Any:
    """Whatever `dumps` was given."""
    try:
        if not stored.startswith(ARCHIVE_START):
            return format_1.loads(stored)
        with np.load(io.BytesIO(stored), allow_pickle=False) as archive:
            arrays = dict(archive)
        return _Reader(arrays).decode(json.loads(arrays["header"].tobytes())["root"])
    except UnreadableModel:
        raise
    except Exception as error:  # unpickling the user's code can raise anything
        raise UnreadableModel(f"A stored model does not load: {describe(error)}") from error


def holds_pickle(stored: bytes) -> bool:
    """Whether the model holds the user's own pickled code, and so depends on the versions of their libraries."""
    try:
        if not stored.startswith(ARCHIVE_START):
            return format_1.holds_user_code(stored)
        with np.load(io.BytesIO(stored), allow_pickle=False) as archive:
            return bool(json.loads(archive["header"].tobytes())["holds_pickle"])
    except Exception as error:  # zip, JSON and pickle each have their own errors for a damaged file
        raise UnreadableModel(f"A stored model is damaged: {describe(error)}") from error


def holds_bytecode(stored: bytes) -> bool:
    """Whether a function or class of the user's is pickled by value, which only the same Python can run."""
    return b"CodeType" in stored  # cloudpickle names that type, and neither format compresses a pickle


def _is_storable(value: object) -> bool:
    return isinstance(value, Storable) and "kind" in vars(type(value))


class _Writer:
    """Turns a value into JSON. Each JSON object has a `type`, which says how to turn it back."""

    def __init__(self) -> None:
        self.arrays: dict[str, list[Array]] = defaultdict(list)
        self.holds_pickle = False
        self._sizes: dict[str, int] = defaultdict(int)

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if type(value) is str and len(value) > MAX_INLINE_TEXT:
            utf8 = value.encode()
            return {
                "type": "zstd_text",
                "size": len(utf8),
                "content": self._bytes(pa.compress(utf8, "zstd", asbytes=True)),
            }
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self.encode(item) for item in value]
        if type(value) is tuple:
            return {"type": "tuple", "items": self.encode(list(value))}
        if type(value) is dict and all(type(key) is str for key in value):
            return {"type": "dict", "items": self._each(value)}
        if type(value) is np.ndarray and value.dtype.kind in "biufU":
            return self._array(value)
        if type(value) is sparse.csr_matrix:
            arrays = [value.data, value.indices, value.indptr]
            return {"type": "csr", "shape": self.encode(list(value.shape)), "arrays": self.encode(arrays)}
        if _is_storable(value):
            return {
                "type": "fitted",
                "kind": value.kind,
                "version": value.version,
                "fields": self._each(value.fields()),
            }
        return self._pickled(value)

    def _each(self, named: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in named.items()}

    def _array(self, array: Array) -> dict[str, Any]:
        dtype = array.dtype.name
        start = self._sizes[dtype]
        self.arrays[dtype].append(array.ravel())
        self._sizes[dtype] += array.size
        return {"type": "array", "dtype": dtype, "start": start, "shape": array.shape}

    def _bytes(self, content: bytes) -> dict[str, Any]:
        return self._array(np.frombuffer(content, np.uint8))

    def _pickled(self, value: Any) -> dict[str, Any]:
        """Storables inside the user's object, such as a `Scaler`, stay data: the pickle holds only their JSON."""
        writer, content = self, io.BytesIO()

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: object) -> str | None:
                return json.dumps(writer.encode(part)) if _is_storable(part) else None

        Pickler(content, protocol=5).dump(value)
        self.holds_pickle = True
        return {"type": "pickle", "content": self._bytes(content.getvalue())}


class _Reader:
    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "zstd_text":
                utf8: bytes = pa.decompress(self.decode(node["content"]), node["size"], "zstd", asbytes=True)
                return utf8.decode()
            case "tuple":
                return tuple(self.decode(node["items"]))
            case "dict":
                return self._each(node["items"])
            case "array":
                start, shape = node["start"], node["shape"]
                return self.arrays[node["dtype"]][start : start + math.prod(shape)].reshape(shape)
            case "csr":
                return sparse.csr_matrix(tuple(self.decode(node["arrays"])), shape=node["shape"])
            case "fitted":
                return self._storable(node["kind"], node["version"], node["fields"])
            case "pickle":
                return self._unpickled(self.decode(node["content"]).tobytes())
        raise _too_new(f"a value of the type {node['type']!r}")

    def _each(self, named: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in named.items()}

    def _storable(self, kind: str, version: int, fields: dict[str, Any]) -> Storable:
        storable = KINDS.get(kind)
        if storable is None or version > storable.version:
            raise _too_new(f"version {version} of {kind!r}")
        decoded = self._each(fields)
        return storable.from_fields(**(decoded if version == storable.version else storable.upgraded(decoded, version)))

    def _unpickled(self, content: bytes) -> Any:
        reader = self

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, node: str) -> Any:
                return reader.decode(json.loads(node))

        return Unpickler(io.BytesIO(content)).load()


def _too_new(what: str) -> UnreadableModel:
    return UnreadableModel(f"A stored model holds {what}, which this ngauto does not know. Upgrade ngauto.")
