"""Vectors that have been computed, by the content of their cell.

A run keeps them in its folder as files that are written once and never changed, so workers need no lock and a kill
loses only the file in progress. Outside a run the latest are kept in memory, for a blend's members to share.
"""

import os
import uuid
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from ngauto.pretrained.settings import Embedding
from ngauto.utils.arrays import Array

MAX_BYTES_IN_MEMORY = 200e6

_in_memory: deque[tuple[Embedding, Array]] = deque()


def forget_vectors() -> None:
    """Empties the cache in memory, so that the time of a prediction includes its encoding."""
    _in_memory.clear()


class VectorCache:
    def __init__(self, folder: str | None, embedding: Embedding) -> None:
        self.embedding = embedding
        described = f"{embedding.encoder} {embedding.size} {embedding.alterations}"
        self.folder = Path(folder, sha256(described.encode()).hexdigest()[:16]) if folder else None

    def find(self, keys: Array, into: Array | None = None) -> Array:
        """Which of these distinct keys are cached. Their vectors are copied to the same rows of `into`."""
        wanted, found = pd.Index(keys), np.zeros(len(keys), dtype=bool)
        for records in self._batches():
            places = wanted.get_indexer(np.array(records["key"]))
            hits = np.flatnonzero(places >= 0)
            found[places[hits]] = True
            if into is not None:
                into[places[hits]] = records["vector"][hits]
        return found

    def add(self, keys: Array, vectors: Array) -> Array:
        """Returns the vectors as `find` will give them: half precision loses nothing that a model could use."""
        precision = np.float16 if self.folder else np.float32
        records = np.empty(len(keys), dtype=[("key", np.uint64), ("vector", precision, vectors.shape[1:])])
        records["key"], records["vector"] = keys, vectors
        if self.folder:
            self._write(self.folder, records)
        else:
            _in_memory.append((self.embedding, records))
            while sum(kept.nbytes for _, kept in _in_memory) > MAX_BYTES_IN_MEMORY:
                _in_memory.popleft()
        return records["vector"]

    @staticmethod
    def _write(folder: Path, records: Array) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{uuid.uuid4().hex}.partial"
        with partial.open("wb") as file:
            np.save(file, records)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(partial.with_suffix(".npy"))

    def _batches(self) -> Iterator[Array]:
        if self.folder is None:
            yield from (records for embedding, records in list(_in_memory) if embedding == self.embedding)
            return
        for path in sorted(self.folder.glob("*.npy")):
            try:
                yield np.load(path, mmap_mode="r")
            except ValueError, EOFError:  # damaged, so its cells are encoded again
                continue
