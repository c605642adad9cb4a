"""The design matrix of linear models and support vector machines: scaled columns beside sparse ones."""

from typing import Any

import numpy as np
from scipy import sparse

from ngauto.data.rows import Rows
from ngauto.features.arrays import filled, positions_in
from ngauto.features.scaling import MAX_LEVELS, Scaler, Scaling
from ngauto.features.storable import Storable
from ngauto.features.text import Words, beside, column_strengths
from ngauto.utils.arrays import Array, Index

BESIDE_TEXT = 0.25  # this makes a column about as strong as a few words


class SparseDesign(Storable, kind="sparse_design"):
    """Scaled numbers, then TF-IDF, then a column for every level of each large category."""

    small: Index  # the columns that go through the scaler
    scaler: Scaler
    strengths: Array  # a factor on each scaled column
    words: Words
    large: list[tuple[int, Array]]  # a category column and its sorted codes, with infinity for missing

    def __init__(self, rows: Rows, scaling: Scaling = "standard") -> None:
        self.small = np.flatnonzero(rows.levels <= MAX_LEVELS)
        columns = np.flatnonzero(rows.levels > MAX_LEVELS).tolist()
        self.large = [(column, np.unique(filled(rows.x[:, column], np.inf))) for column in columns]
        self.scaler, self.words = Scaler(self._without_large(rows), scaling), Words(rows)
        self.strengths = column_strengths(self.scaler, rows, BESIDE_TEXT)

    def __call__(self, rows: Rows) -> Any:
        """A dense matrix where there are no sparse columns, and else a CSR one."""
        return beside(*self._blocks(rows))

    def times(self, rows: Rows, coefficients: Array) -> Array:
        """The design matrix times `coefficients`, without the cost of joining its blocks."""
        product, start = np.zeros((len(rows), coefficients.shape[1])), 0
        for block in self._blocks(rows):
            product += block @ coefficients[start : start + block.shape[1]]
            start += block.shape[1]
        return product

    def _blocks(self, rows: Rows) -> list[Any]:
        scaled = self.scaler(self._without_large(rows))
        scaled *= self.strengths
        blocks = [scaled, self.words(rows)] if self.words.kept else [scaled]
        return blocks + [_one_hot(filled(rows.x[:, column], np.inf), codes) for column, codes in self.large]

    def _without_large(self, rows: Rows) -> Rows:
        return rows.only(self.small) if self.large else rows


def _one_hot(cells: Array, codes: Array) -> Any:
    places = positions_in(codes, cells)
    is_known = places < len(codes)
    layout = is_known.astype(np.float32), np.where(is_known, places, 0), np.arange(len(cells) + 1)
    return sparse.csr_matrix(layout, shape=(len(cells), len(codes)))
