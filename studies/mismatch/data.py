"""Machines measured in the lab, and in the field, where the heat sensor reads high. 5% of the labels are flipped."""

import numpy as np
import pandas as pd


def machines(rows, seed, sensor_offset):
    random = np.random.default_rng(seed)
    heat, load, age = random.normal(size=(3, rows))
    fails = (heat + load > 0.5) ^ (random.random(rows) < 0.05)
    return pd.DataFrame({"heat": heat + sensor_offset, "load": load, "age": age, "fails": fails})


def lab():
    return machines(6000, 0, sensor_offset=0)


def field():
    return machines(3000, 1, sensor_offset=1.5)
