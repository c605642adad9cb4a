"""Turns cells into vectors, encoding only those that are not cached."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ngauto.data.rows import Rows
from ngauto.io import images
from ngauto.pretrained import hub
from ngauto.pretrained.cache import VectorCache
from ngauto.pretrained.settings import Embedding, Reads
from ngauto.utils.arrays import Array

if TYPE_CHECKING:
    from ngauto.pretrained.networks import Network

CELLS_AT_ONCE = 2048  # encoded before they are added to the cache
NETWORKS_FOR_PREDICTION = 6  # kept loaded, which is more than a blend is likely to use
EMPTY = 0  # the key of an empty cell, whose vector is all zeros

# A blend's members predict on threads, and must share one encoding. Nor may two threads use one tokenizer.
ENCODING_LOCK = threading.Lock()


def columns_of(rows: Rows, reads: Reads) -> Mapping[str, Array]:
    return rows.texts if reads == "text" else rows.images


def keys_of(cells: Array, reads: Reads) -> Array:
    """A 64-bit hash of each cell's content: of the text, or of the image file's bytes."""
    if reads == "image":
        return images.digests(cells)
    return np.where(cells == "", np.uint64(EMPTY), pd.util.hash_array(np.asarray(cells, object), categorize=False))


def vectors_of(cells: Array, embedding: Embedding, width: int, cache_folder: str | None) -> Array:
    """A float32 vector for each cell.

    Within a run, which has a cache folder, encoding uses bfloat16 where that is fast. Prediction always uses float32,
    so that a row's result depends neither on the machine nor on the rows beside it.
    """
    keys, first_cell, which = np.unique(keys_of(cells, embedding.reads), return_index=True, return_inverse=True)
    cache, vectors = VectorCache(cache_folder, embedding), np.zeros((len(keys), width), dtype=np.float32)
    with ENCODING_LOCK:
        missing = np.flatnonzero(~cache.find(keys, into=vectors) & (keys != EMPTY))
        for start in range(0, len(missing), CELLS_AT_ONCE):
            some = missing[start : start + CELLS_AT_ONCE]
            network = training_network(embedding) if cache_folder else prediction_network(embedding)
            vectors[some] = cache.add(keys[some], network.encode(cells[first_cell[some]], embedding))
    by_cell: Array = vectors[which]
    return by_cell


def open_network(embedding: Embedding, exact: bool) -> Network:
    folder = hub.files_of(embedding.encoder)  # first, since it explains a missing extra
    from ngauto.pretrained.networks import load_network

    return load_network(folder, embedding, exact)


@lru_cache(1)
def training_network(embedding: Embedding) -> Network:
    """A worker keeps only the latest, since it has no use for an encoder whose vectors are all cached."""
    return open_network(embedding, exact=False)


@lru_cache(NETWORKS_FOR_PREDICTION)
def prediction_network(embedding: Embedding) -> Network:
    return open_network(embedding, exact=True)
