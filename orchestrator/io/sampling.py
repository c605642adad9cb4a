"""Fair samples of a table's rows."""

import numpy as np

from ngauto.utils.arrays import Index


def random_rows(total: int, count: int, seed: int = 0) -> Index:
    """The positions of `count` rows out of `total`, drawn at random, in rising order. All of them if there are fewer.

    Use this in place of a stride or the first rows, which are no fair sample of a sorted or periodic table.
    """
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False, shuffle=False))
