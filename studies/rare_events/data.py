"""Two years of generated payments by returning customers. About 1% turn out to be fraud."""

import numpy as np
import pandas as pd


def payments():
    random, rows = np.random.default_rng(0), 40_000
    table = pd.DataFrame(
        {
            "paid_on": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(random.integers(0, 730, rows)), "D"),
            "customer": random.integers(0, 5000, rows),
            "amount": random.lognormal(3.5, 1, rows).round(2),
            "account_age": random.exponential(400, rows).round(),
            "channel": random.choice(["shop", "web", "phone"], rows, p=[0.6, 0.3, 0.1]),
        }
    )
    risk = 1.8 * np.log(table.amount) - 0.006 * table.account_age + 2 * (table.channel == "web") - 12.2
    return table.assign(fraud=(random.logistic(size=rows) < risk).astype(int))
