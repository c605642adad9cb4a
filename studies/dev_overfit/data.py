"""A noisy problem with many idle columns, on which lucky models are easy to find."""

import pandas as pd
from sklearn.datasets import make_classification


def noisy():
    x, y = make_classification(1500, 25, n_informative=5, flip_y=0.2, random_state=0)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)
