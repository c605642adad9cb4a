"""Boosted trees that are no member of the blend: a student's, and those that size an interval."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from lightgbm import Booster

from ngauto.features.storable import Storable
from ngauto.models.bitwise_trees import BitwiseTrees
from ngauto.models.booster import MIN_ROWS_FOR_BIT_SETS
from ngauto.utils.arrays import Array


@dataclass(frozen=True)
class StoredTrees(Storable, kind="boosted_trees"):
    text: str  # in LightGBM's own format

    @cached_property
    def booster(self) -> Booster:
        return Booster(model_str=self.text)

    @cached_property
    def _bitwise(self) -> BitwiseTrees:
        return BitwiseTrees(self.text)

    def raw_scores(self, x: Array) -> Array:
        """A column for each output."""
        if len(x) >= MIN_ROWS_FOR_BIT_SETS:
            return self._bitwise.raw_scores(x)
        return np.asarray(self.booster.predict(x, raw_score=True, num_threads=1)).reshape(len(x), -1)
