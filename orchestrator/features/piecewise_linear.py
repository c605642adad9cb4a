"""A column as a sum of ramps, so that a smooth model can turn sharply where the column calls for it."""

import numpy as np

from ngauto.utils.arrays import Array


class PiecewiseLinear:
    """Each rises from -0.5 to 0.5 across one quantile bin of one column."""

    def __init__(self, dense: Array, bins: int) -> None:
        columns, starts, lengths = [], [], []
        shares = np.linspace(0, 1, bins // 2 + 1)
        for column, values in enumerate(dense.T if bins else ()):
            distinct = np.unique(values)
            if len(distinct) > 2:
                edges = np.unique([np.quantile(part, shares, method="nearest") for part in (values, distinct)])
                columns += [column] * (len(edges) - 1)
                starts += list(edges[:-1])
                lengths += list(np.diff(edges))
        self.columns = np.array(columns, dtype=np.int64)
        self.lengths = np.array(lengths, dtype=np.float32)
        self.middles = np.array(starts, dtype=np.float32) + self.lengths / 2

    def __len__(self) -> int:
        return len(self.columns)

    def __call__(self, dense: Array) -> Array:
        ramps: Array = dense.take(self.columns, axis=1)
        ramps -= self.middles
        ramps /= self.lengths
        return ramps.clip(-0.5, 0.5, out=ramps)
