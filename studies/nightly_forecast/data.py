"""Generated daily demand with a heavy tail. Each night brings more days."""

import numpy as np
import pandas as pd


def demand(days, seed=0, typical_price=10):
    random, shops = np.random.default_rng(seed), 20
    rows = 800 * shops
    table = pd.DataFrame(
        {
            "day": np.repeat(pd.date_range("2024-01-01", periods=800), shops),
            "shop": np.tile([f"shop {number}" for number in range(shops)], 800),
            "price": random.normal(typical_price, 1.5, rows).round(2),
            "promotion": random.random(rows) < 0.15,
        }
    )
    size = np.tile(np.linspace(0, 2, shops), 800)
    mean = np.exp(3 + size - 0.25 * table.price + 0.8 * table.promotion + 0.4 * (table.day.dt.day_of_week >= 5))
    return table.assign(sold=random.poisson(mean * random.gamma(2, 0.5, rows))).head(days * shops)


def until_today():
    return demand(400)


def until_tonight():
    return demand(407)


def new_region():
    return demand(30, seed=1, typical_price=14).drop(columns="sold")
