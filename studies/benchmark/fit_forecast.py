"""Fits the weights by which ngauto forecasts the gain from 8 times the rows, in diagnosis/reference.py.

    python fit_forecast.py POOL/learn [--cases cases.csv]

Each task is run on an eighth of some rows and on all of them, and the two are compared on its holdout rows.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from runs import config_for, on_each_core, state_for, tasks_in
from scipy.optimize import minimize

from ngauto.session.diagnose import rows_effect
from ngauto.session.run import run_to_the_end

MAX_ROWS = 12_000
SEEDS = 2
FLOOR = 0.03  # added to both gains before their ratio is taken: two runs on one table differ by nearly this much
SEARCH = {"remedies": {"only": ["architecture", "blend"]}, "run": {"max_trials": 6, "budget": "20s"}}


def cases(task):
    rows = min(len(task.read("train")), MAX_ROWS)
    config = config_for(task, rows) | SEARCH
    with state_for(config | {"data": config["data"] | {"split": [0.8, 0.2, 0.0]}}) as state:
        with_all = state.setup.metric.shown(run_to_the_end(state).history.finished.test.value)
    found = []
    for seed in range(SEEDS):
        with state_for(config_for(task, rows // 8, seed) | SEARCH) as state:
            history = run_to_the_end(state).history
            true = np.log(state.setup.metric.shown(history.finished.test.value) / with_all)
            effects = {
                "first": history.probes[0].effect,
                "last": rows_effect(state.cv.oof, history.champion, history.probes),
            }
        for probe, effect in effects.items():
            shares = {
                "averaging": effect.averaging.value,
                "doubling": effect.doubling.value,
                "train_gap": effect.train_gap,
            }
            shares["doubling_noise"] = (effect.doubling.high - effect.doubling.low) / 2
            shares["averaging_noise"] = (effect.averaging.high - effect.averaging.low) / 2
            case = {"task": task.folder.name, "kind": task.kind, "rows": rows // 8, "probe": probe, "true": true}
            found.append(case | {name: value / effect.loss for name, value in shares.items()})
    return found


def fit(table, columns):
    def misses(weights):
        forecast = np.maximum(table[columns] @ weights, 0)
        return np.log((forecast + FLOOR) / (np.maximum(table.true, 0) + FLOOR))

    weights = minimize(lambda it: np.abs(misses(it)).mean(), np.ones(len(columns)), method="Nelder-Mead").x
    band = np.exp(np.quantile(np.abs(misses(weights)), 0.9))
    print(dict(zip(columns, weights.round(2).tolist(), strict=True)), f"90% are within {band:.2f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--cases", type=Path, help="where to save each case")
    args = parser.parse_args()
    tasks = [task for task in tasks_in(args.tasks) if not task.shifted]
    table = pd.DataFrame()
    for found in on_each_core(cases, tasks):
        table = pd.concat([table, pd.DataFrame(found)])
        if args.cases:
            table.to_csv(args.cases, index=False)
    for columns in (["averaging", "doubling"], ["averaging", "doubling", "train_gap"], ["train_gap"]):
        fit(table, columns)


if __name__ == "__main__":
    main()
