"""Weighted word counts, over the words that a training fold holds."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ngauto.data.rows import Rows
from ngauto.utils.arrays import Array


class Words:
    """TF-IDF. Rows with no text give a matrix with no columns."""

    def __init__(self, rows: Rows, most: int = 200_000) -> None:
        self.kept: list[tuple[Array, Array]] = []
        for counts in _counts(rows):
            documents = np.bincount(counts.indices, minlength=counts.shape[1])
            common = np.flatnonzero(documents > 1)
            common = np.sort(common[np.argsort(-documents[common], kind="stable")[:most]])
            self.kept.append((common, np.log((1 + len(rows)) / documents[common]).astype(np.float32) + 1))

    def __call__(self, rows: Rows) -> Any:
        blocks = [sparse.csr_matrix((len(rows), 0), dtype=np.float32)]
        for counts, (common, rarity) in zip(_counts(rows), self.kept, strict=True):
            block = counts[:, common]
            block.data = (1 + np.log(block.data)) * rarity[block.indices]
            blocks.append(normalize(block, copy=False) if min(block.shape) else block)
        return sparse.hstack(blocks, format="csr")


def beside(dense: Array, *others: Any) -> Any:
    """One matrix from dense and sparse columns, which stays dense if there are no sparse ones."""
    filled = [other for other in others if other.shape[1]]
    return sparse.hstack([sparse.csr_matrix(dense), *filled], format="csr", dtype=np.float32) if filled else dense


def _counts(rows: Rows) -> list[Any]:
    return [counts for counts in (rows.words, rows.characters) if counts is not None]
