"""Two rings, which no straight line separates. 5% of the labels are flipped."""

import numpy as np
import pandas as pd


def rings():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3))
    outer = (x[:, 0] ** 2 + x[:, 1] ** 2 > 1.4) ^ (random.random(len(x)) < 0.05)
    return pd.DataFrame(x, columns=["across", "up", "noise"]).assign(ring=np.where(outer, "outer", "inner"))
