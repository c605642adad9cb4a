"""TF-IDF over the words that a training fold holds."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ngauto.data.rows import Rows
from ngauto.features.scaling import Scaler
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Index

MAX_WORDS = 200_000


class Words(Storable, kind="tf_idf"):
    """Sublinear TF-IDF of the `most` commonest words. Rows with no text give a matrix with no columns.

    Words make one block of columns, and character n-grams, where they are counted, another. Each has unit length.
    """

    kept: list[tuple[Index, Array]]  # for each block, the hashes in its vocabulary and their inverse frequencies

    def __init__(self, rows: Rows, most: int = MAX_WORDS) -> None:
        self.kept = []
        for counts in _counts(rows):
            documents = np.bincount(counts.indices, minlength=counts.shape[1])
            repeated = np.flatnonzero(documents > 1)
            vocabulary = np.sort(repeated[np.argsort(-documents[repeated], kind="stable")[:most]])
            idf = np.log((1 + len(rows)) / documents[vocabulary]).astype(np.float32) + 1
            self.kept.append((vocabulary.astype(np.int32), idf))

    def __call__(self, rows: Rows) -> Any:
        blocks = [
            _tf_idf(counts, columns, idf)
            for counts, columns, (_, idf) in zip(_counts(rows), self._columns, self.kept, strict=True)
        ]
        if not blocks:
            return sparse.csr_matrix((len(rows), 0), dtype=np.float32)
        return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")

    @cached_property
    def _columns(self) -> list[Index]:
        """For each block, the column of each hash, or -1. The last entry stands for all higher hashes."""
        tables: list[Index] = []
        for vocabulary, _ in self.kept:
            table = np.full(vocabulary.max(initial=0) + 2, -1, dtype=np.int32)
            table[vocabulary] = np.arange(len(vocabulary))
            tables.append(table)
        return tables


def _tf_idf(counts: Any, column_of_hash: Index, idf: Array) -> Any:
    """Written on the CSR arrays, since indexing a matrix of 2^18 columns takes a millisecond for even one row."""
    columns = column_of_hash.take(counts.indices, mode="clip")
    known = np.flatnonzero(columns >= 0)
    columns, starts = columns[known], known.searchsorted(counts.indptr)
    values = (1 + np.log(counts.data[known])) * idf[columns]
    row = np.repeat(np.arange(counts.shape[0]), np.diff(starts))
    values /= np.sqrt(np.bincount(row, values * values))[row]
    return sparse.csr_matrix((values, columns, starts), shape=(counts.shape[0], len(idf)))


def column_strengths(scaler: Scaler, rows: Rows, beside_text: float) -> Array:
    """A factor for each scaled column, so that the columns do not drown a row's words or its pretrained vectors.

    The words have length 1 together. The vectors are given that too, and each other column gets `beside_text`.
    """
    has_vectors = scaler.joint > 0 and bool(rows.texts or rows.images)
    strengths = np.ones(max(len(scaler.sources), 1), dtype=np.float32)
    if has_vectors or _counts(rows):
        strengths[:] = beside_text
    if has_vectors:
        strengths[: scaler.joint] = 1 / math.sqrt(scaler.joint)
    return strengths


def beside(dense: Array, *others: Any) -> Any:
    """One matrix from dense and sparse columns, which stays dense if there are no sparse ones."""
    filled = [other for other in others if other.shape[1]]
    return sparse.hstack([sparse.csr_matrix(dense), *filled], format="csr", dtype=np.float32) if filled else dense


def _counts(rows: Rows) -> list[Any]:
    return [counts for counts in (rows.words, rows.characters) if counts is not None]
