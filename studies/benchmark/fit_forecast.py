"""Fits the constants of the outlook's forecasts, in diagnosis/reference.py and diagnosis/outlook.py.

    python fit_forecast.py TASKS... [--cases cases.csv]

Each task is run on an eighth of some rows, briefly and at length, and on all of those rows. Its holdout rows show what
the time and the rows gained. A forecast of the gain from rows is a hit if it is within 1.5 times or within NOISE.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from runs import config_for, on_each_core, state_for, tasks_in

from ngauto.diagnosis.findings import RowsEffect
from ngauto.diagnosis.outlook import gain_from_time
from ngauto.diagnosis.reference import REFERENCE_TIMES, WEIGHT, carried_over, forecast, gain_from_rows
from ngauto.session.run import run_to_the_end

MAX_ROWS, MIN_ROWS = 14_000, 2000
BRIEF, LONG = 4, 14  # seconds, on one core
NOISE = 0.02  # of the loss: two runs on one table differ by about this much


def history_of(task, rows, seconds, seed=0):
    with state_for(config_for(task, rows, seed) | {"run": {"budget": seconds, "seed": seed}}) as state:
        return run_to_the_end(state).history


def loss_of(history, score):
    return 1 - score if history.sessions[-1].higher_is_better else score


def cases_from(name, brief, other_rows, long, on_all_rows):
    def holdout(history):
        return loss_of(history, history.finished.test.value)

    for history in (brief, other_rows, long):
        probes = [probe for probe in history.probes if probe.effect]
        effect = ([it for it in probes if it.recipe.family == history.champion.lead.family] or probes)[-1].effect
        train, dev = (loss_of(history, it) for it in (history.diagnosis.errors.train, history.diagnosis.errors.dev))
        gains = [(past.at, past.expected_gain) for past in history.rounds if past.accepted]
        yield {
            "task": name,
            "effect": carried_over(effect, dev, dev - train).model_dump_json(),
            "rows_true": 1 - holdout(on_all_rows) / holdout(history),
            "time_said": gain_from_time(gains, history.spent, dev, cut_short=True).value / dev,
            "time_true": 1 - holdout(long) / holdout(brief) if history is brief else np.nan,
        }


def cases(task):
    rows = min(len(task.read("train")), MAX_ROWS)
    runs = [(rows // 8, BRIEF), (rows // 8, BRIEF, 1), (rows // 8, LONG), (rows, LONG)]
    return list(cases_from(task.folder.name, *(history_of(task, *run) for run in runs)))


def best_weight(measure, true):
    def miss(weight):
        return np.abs(np.log((NOISE - np.expm1(-weight * measure)) / (NOISE + true.clip(0)))).mean()

    return min(np.arange(0.05, 3, 0.05), key=miss)


def report(table):
    effects, true = [RowsEffect.model_validate_json(it) for it in table.effect], table.rows_true.to_numpy()
    by_halves = [max(it.averaging.value, 0) + max(it.doubling.value, 0) for it in effects]
    measure = np.array(
        [forecast(gain, it.train_gap) / it.loss / WEIGHT for gain, it in zip(by_halves, effects, strict=True)]
    )
    train_gap = np.array([max(it.train_gap, 0) / it.loss for it in effects])
    print(f"WEIGHT = {best_weight(measure, true):.2f}, TRAIN_GAP_WEIGHT = {best_weight(train_gap, true):.2f}")

    without_its_task = [best_weight(measure[table.task != task], true[table.task != task]) for task in table.task]
    said = -np.expm1(-measure * without_its_task)
    hits = (np.abs(said - true) <= NOISE) | ((true < 1.5 * said) & (said < 1.5 * true))
    intervals = [gain_from_rows(it, 1.0, REFERENCE_TIMES, bounded=True) for it in effects]
    held = [it.low - NOISE <= gain <= it.high + NOISE for it, gain in zip(intervals, true, strict=True)]
    print(f"Rows: {hits.mean():.0%} hits with each task left out in turn, and {np.mean(held):.0%} of intervals hold.")
    off = (table.time_said - table.time_true).dropna().abs()
    print(f"Time: {(off <= 1.5 * NOISE).mean():.0%} are within 3% of the loss. From {table.task.nunique()} tasks.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--cases", type=Path, help="where each case is saved; if it exists, no run is made")
    args = parser.parse_args()
    if args.cases and args.cases.exists():
        table = pd.read_csv(args.cases)
    else:
        tasks = [task for folder in args.tasks for task in tasks_in(folder) if not task.shifted]
        tasks = [task for task in tasks if len(task.read("train")) >= MIN_ROWS]
        table = pd.DataFrame([case for found in on_each_core(cases, tasks) for case in found])
        if args.cases:
            table.to_csv(args.cases, index=False)
    report(table)


if __name__ == "__main__":
    main()
