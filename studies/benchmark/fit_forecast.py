"""Fits the weights by which ngauto forecasts the gain from 8 times the rows, in diagnosis/reference.py.

    python fit_forecast.py POOL/learn [--cases cases.csv]

Each task is run on an eighth of some rows and on all of them, and the two are compared on its holdout rows.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from runs import config_for, on_each_core, state_for, tasks_in

from ngauto.diagnosis.reference import WEIGHT, forecast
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
            case = {"task": task.folder.name, "kind": task.kind, "rows": rows // 8, "probe": probe, "true": true}
            found.append(case | {name: value / effect.loss for name, value in shares.items()})
    return found


def fit(name, measure, true):
    def misses(weight):
        return np.abs(np.log((FLOOR - np.expm1(-weight * measure)) / (FLOOR - np.expm1(-true.clip(0)))))

    weight = min(np.arange(0.05, 3, 0.05), key=lambda it: misses(it).mean())
    print(f"{name} = {weight:.2f}; 85% of the gains are within {np.exp(misses(weight).quantile(0.85)):.1f} times")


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
    by_halves = table.averaging.clip(0) + table.doubling.clip(0)
    fit("WEIGHT", np.vectorize(forecast)(by_halves, table.train_gap) / WEIGHT, table.true)
    fit("TRAIN_GAP_WEIGHT", table.train_gap.clip(0), table.true)


if __name__ == "__main__":
    main()
