"""Categories with too many levels for trees to split on, as numbers."""

from dataclasses import dataclass, replace

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.arrays import filled
from ngauto.features.storable import Storable
from ngauto.features.target_encoding import TargetEncoder, fit_target_encoder
from ngauto.utils.arrays import Array, Index


@dataclass
class LargeCategories(Storable, kind="large_categories"):
    """Replaces each such category by how common its level is, and adds the level's mean target."""

    encoder: TargetEncoder
    counts: list[tuple[int, Array]]  # a column, and its training rows that are missing and then those of each level

    def __call__(self, rows: Rows) -> Rows:
        return self._with_counts(self.encoder(rows))

    def _with_counts(self, encoded: Rows) -> Rows:
        """It writes to `encoded.x`, which the encoder has copied if there is any such category."""
        if not self.counts:
            return encoded
        levels = encoded.levels.copy()
        for column, counts in self.counts:
            encoded.x[:, column] = counts[_places(encoded.x[:, column])]
            levels[column] = 0
        return replace(encoded, levels=levels)

    @classmethod
    def fit_transform(cls, train: Sample, max_levels: int) -> tuple[LargeCategories, Rows]:
        """The fitted transform, and the training rows with out-of-fold means."""
        x, levels = train.rows.x, train.rows.levels
        columns = np.flatnonzero(levels > max_levels).tolist()
        encoder, encoded = fit_target_encoder(train, [(column,) for column in columns])
        counts = [(column, np.bincount(_places(x[:, column]), minlength=levels[column] + 1)) for column in columns]
        fitted = cls(encoder, counts)
        return fitted, fitted._with_counts(encoded)


def _places(codes: Array) -> Index:
    return filled(codes, -1).astype(np.int64) + 1
