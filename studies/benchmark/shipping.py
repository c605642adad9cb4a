"""What a delivered model promises, measured on each task's holdout rows.

python shipping.py intervals RUNS TASK...   how often intervals and label sets hold the truth
python shipping.py feed RUNS TASK...        false alarms on sound batches, and how often a broken column is named
python shipping.py onnx RUNS TASK...        the ONNX file's loss against the champion's
python shipping.py latency RUNS TASK...     one row's time and the loss, with and without goal.max_latency = 1ms
python shipping.py going_on RUNS TASK...    run.start_from, in a fifth of the time of a fresh search on the same rows
python shipping.py speed RUNS               each feature on 1, 10,000 and 1,000,000 made-up rows

A TASK is a folder as in suite.py. Runs are kept under RUNS, and are made only if they are not there.
"""

import logging
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from suite import METRICS, Task

import ngauto

SECONDS = 15
FRESH_SECONDS, LAST_WEEKS_SHARE = 60, 0.9
LEVELS = (0.8, 0.9, 0.95)
BATCH_SIZES = (20, 200, 2000)
BATCHES = 200


def trained(runs, task, suffix="", goal=(), train=None, **run):
    output = runs / (task.folder.name + suffix)
    if not (output / "held_out.parquet").exists():
        data = {
            "train": task.folder / "train.csv.gz" if train is None else train,
            "target": task.target,
            "task": task.kind,
        }
        data |= {"dev": task.folder / "field.csv.gz"} if task.shifted else {}
        run = {"budget": SECONDS, "output": output} | run
        ngauto.run({"data": data, "goal": {"metric": METRICS[task.kind], **dict(goal)}, "run": run}, verbose=False)
    return output


def holdout_loss(task, model):
    rows = task.read("holdout")
    if task.kind == "regression":
        return task.score(pd.DataFrame(model.predict(rows)))["loss"]
    return task.score(pd.DataFrame(model.predict_proba(rows), columns=model.classes_.astype(str)))["loss"]


def median_seconds(call, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def intervals(runs, task):
    model, rows = ngauto.load(trained(runs, task)), task.read("holdout")
    truth, found = rows[task.target], {"rows": len(rows)}
    for level in LEVELS:
        given = model.predict_interval(rows, level)
        if task.kind == "regression":
            covered, width = truth.between(given.low, given.high), given.high - given.low
        else:
            covered = pd.Series([label in map(str, labels) for label, labels in zip(truth, given.labels, strict=True)])
            width = given.labels.map(len)
        found[level] = covered.mean()
        if level == 0.9:
            wider = width > width.median()
            found |= {"narrower half": covered[~wider].mean(), "wider half": covered[wider].mean()}
            found["mean size"] = width.mean()
    return found


def feed(runs, task):
    model, rows, random = ngauto.load(trained(runs, task)), task.read("holdout"), np.random.default_rng(0)
    numbers = [name for name in model.manifest.layout.numbers if rows[name].nunique() > 2]
    found = {}
    for size in BATCH_SIZES:
        batches = (rows.sample(min(size, len(rows)), random_state=random) for _ in range(BATCHES))
        found[f"false alarms, {size} rows"] = np.mean([bool(model.check(batch)) for batch in batches])
    batch = rows.sample(min(200, len(rows)), random_state=random)
    for fault, factor in {"emptied": np.nan, "times 60": 60}.items() if numbers else ():
        alarms = {name: model.check(batch.assign(**{name: batch[name] * factor})) for name in numbers}
        found[f"named when {fault}"] = np.mean([name in (it.column for it in alarms[name]) for name in numbers])
    return found


def onnx(runs, task):
    import onnxruntime

    folder, rows, path = trained(runs, task), task.read("holdout"), runs / f"{task.folder.name}.onnx"
    started = time.perf_counter()
    result = ngauto.export(folder, path)
    seconds, session, model = time.perf_counter() - started, onnxruntime.InferenceSession(path), ngauto.load(folder)
    dtypes = {"tensor(double)": np.float64, "tensor(string)": object}
    inputs = {it.name: rows[[it.name]].to_numpy(dtypes[it.type]) for it in session.get_inputs()}
    if task.kind == "regression":
        predicted = pd.DataFrame(session.run(["prediction"], inputs)[0])
    else:
        predicted = pd.DataFrame(session.run(["probabilities"], inputs)[0], columns=model.classes_.astype(str))
    ratio = task.score(predicted)["loss"] / holdout_loss(task, model)
    return {"distilled": result.distilled, "loss / champion's": ratio, "seconds": seconds, "MB": result.size / 1e6}


def latency(runs, task):
    record, found = task.read("holdout").iloc[0].to_dict(), {}
    limited = trained(runs, task, "-1ms", {"max_latency": "1ms"})
    for name, folder in (("free", trained(runs, task)), ("limited", limited)):
        model = ngauto.load(folder)
        found[f"{name} ms"] = 1000 * median_seconds(lambda model=model: model.predict(record), 200)
        found[f"{name} loss"] = holdout_loss(task, model)
    return found | {"loss ratio": found["limited loss"] / found["free loss"]}


def going_on(runs, task):
    rows = task.read("train")
    old = trained(runs, task, "-old", train=rows.head(int(LAST_WEEKS_SHARE * len(rows))), budget=FRESH_SECONDS)
    folders = {
        "old": old,
        "fresh": trained(runs, task, "-fresh", train=rows, budget=FRESH_SECONDS),
        "start_from": trained(runs, task, "-on", train=rows, budget=FRESH_SECONDS / 5, start_from=old),
    }
    found = {name: holdout_loss(task, ngauto.load(folder)) for name, folder in folders.items()}
    return found | {"start_from / fresh": found["start_from"] / found["fresh"]}


def made_up(count):
    random = np.random.default_rng(count)
    rows = pd.DataFrame(random.normal(size=(count, 8))).add_prefix("x")
    rows = rows.assign(region=random.choice(list("NSEW"), count), plan=random.choice(["basic", "plus"], count))
    return rows.assign(y=rows.x0 + rows.x1 * (rows.region == "N") + np.exp(rows.x2 / 2) * random.normal(size=count))


def speed(runs):
    """A linear model, so that the times are those of the features and not of the model."""
    folder, found = runs / "linear", {}
    run = {"max_trials": 1, "workers": 1, "output": folder}
    ngauto.run(
        {"data": {"train": made_up(20_000), "target": "y"}, "model": {"family": "linear"}, "run": run}, verbose=False
    )
    model = ngauto.load(folder)
    calls = {
        "predict": model.predict,
        "check": model.check,
        "predict_interval": model.predict_interval,
        "explain": model.explain,
        "evaluate": lambda rows: ngauto.evaluate(folder, rows, by="region"),
    }
    for count, repeats in ((1, 51), (10_000, 3), (1_000_000, 1)):
        rows = made_up(count)
        found[f"{count:,} rows, ms"] = {
            name: 1000 * median_seconds(lambda call=call, rows=rows: call(rows), repeats)
            for name, call in calls.items()
        }
    return pd.DataFrame(found)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    command, runs, *folders = sys.argv[1:]
    if command == "speed":
        table = speed(Path(runs))
    else:
        measures = {"intervals": intervals, "feed": feed, "onnx": onnx, "latency": latency, "going_on": going_on}
        results = {Path(folder).name: measures[command](Path(runs), Task.load(Path(folder))) for folder in folders}
        table = pd.DataFrame.from_dict(results, orient="index")
    print(table.to_string(float_format="{:.4g}".format))
