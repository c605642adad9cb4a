"""Generated customers, some of whom leave."""

import numpy as np
import pandas as pd


def customers():
    random, rows = np.random.default_rng(0), 4000
    table = pd.DataFrame(
        {
            "months": random.integers(1, 72, rows),
            "bill": random.gamma(6, 12, rows).round(2),
            "calls": random.poisson(1.5, rows),
            "plan": random.choice(["monthly", "yearly", "family"], rows),
            "region": random.choice(["north", "south", "east", "west"], rows),
        }
    )
    risk = 0.03 * (table.bill - 72) - 0.04 * table.months + 0.5 * table.calls + 1.2 * (table.plan == "monthly")
    return table.assign(churned=np.where(random.logistic(size=rows) < risk - 1, "yes", "no"))
