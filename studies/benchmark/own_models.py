"""Your own model from a careless start: ngauto beside hand-written Optuna, which gets twice the time.

    python own_models.py TASK_FOLDER... --seconds 30 --out own_models.jsonl

Both tune the same model over the same ranges, on the same cores, in a process of their own, and both start from the
careless settings. Optuna uses TPE and a median pruner: by fold for the estimators, and by epoch for the network.
Results already in the file are not run again. It needs xgboost and torch.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from suite import METRICS, Task

CONFIG = """\
[data]
train = {train}
target = {target}
task = {task}
[goal]
metric = {metric}
[model]
{key} = {model}
[run]
budget = {seconds}
"""
SCORERS = {"binary": "roc_auc", "multiclass": "neg_log_loss", "regression": "neg_root_mean_squared_error"}
ROWS_FOR_FEWER_FOLDS = 5000  # where someone in a hurry would go from 5 folds to 3


# The user's code.


def xgboost_classifier():
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=300, learning_rate=0.5, max_depth=10, enable_categorical=True)


def xgboost_regressor():
    from xgboost import XGBRegressor

    return XGBRegressor(**xgboost_classifier().get_params() | {"objective": "reg:squarederror"})


def encoder():
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )


def pipeline_classifier():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline

    return make_pipeline(encoder(), RandomForestClassifier(50, max_depth=3))


def pipeline_regressor():
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.pipeline import make_pipeline

    return make_pipeline(encoder(), RandomForestRegressor(50, max_depth=3))


def network(X, y, dev, report, epochs=5, lr=3e-4, width=8, dropout=0.0, weight_decay=1e-6):
    import torch
    from torch import nn

    for_classes = y.dtype.kind == "i"
    centre, scale = (0, 1) if for_classes else (float(y.mean()), float(y.std()))
    X, y, dev_X, dev_y = (torch.tensor(it) for it in (X, y, *dev))
    layers = [nn.Linear(X.shape[1], width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(width, int(y.max()) + 1 if for_classes else 1))
    optimiser = torch.optim.AdamW(model.parameters(), lr, weight_decay=weight_decay)

    def loss_of(X, y):
        if for_classes:
            return nn.functional.cross_entropy(model(X), y)
        return nn.functional.mse_loss(model(X)[:, 0], (y - centre) / scale)

    best, best_weights = np.inf, model.state_dict()
    for _ in range(epochs):
        model.train()
        for batch in torch.randperm(len(X)).split(256):
            optimiser.zero_grad()
            (loss := loss_of(X[batch], y[batch])).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            dev_loss = float(loss_of(dev_X, dev_y))
        report(train_loss=loss.item(), dev_loss=dev_loss)
        if dev_loss < best:
            best, best_weights = dev_loss, {name: it.clone() for name, it in model.state_dict().items()}
    model.load_state_dict(best_weights)

    def predict(X):
        with torch.no_grad():
            outputs = model(torch.tensor(X))
        return (outputs.softmax(1) if for_classes else outputs * scale + centre).numpy()

    return predict


def code_for(model, task):
    if model == "network":
        return network
    return globals()[f"{model}_{'regressor' if task.kind == 'regression' else 'classifier'}"]


# The two systems. Each gives the seconds that it took, its trials, and its predictions for the holdout rows.


def with_ngauto(model, task, seconds):
    import ngauto

    with tempfile.TemporaryDirectory() as folder:
        values = {
            "train": str(task.folder / "train.csv.gz"),
            "target": task.target,
            "task": task.kind,
            "metric": METRICS[task.kind],
            "model": f"{Path(__file__).resolve()}:{code_for(model, task).__name__}",
            "seconds": seconds,
        }
        key, config = "train" if model == "network" else "estimator", Path(folder, "config.toml")
        config.write_text(CONFIG.format(key=key, **{name: json.dumps(value) for name, value in values.items()}))
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "ngauto", "run", config], check=True, stdout=subprocess.DEVNULL)
        took, result = time.monotonic() - started, ngauto.audit(Path(folder, "runs", "config"))
        fitted, holdout = result.model, task.folder / "holdout.csv.gz"
        if task.kind == "regression":
            predicted = pd.DataFrame(fitted.predict(holdout))
        else:
            predicted = pd.DataFrame(fitted.predict_proba(holdout), columns=map(str, fitted.classes_))
        return took, len(result.record.history.trials), predicted


def with_optuna(model, task, seconds):
    started = time.monotonic()  # its imports count, as ngauto's do
    import optuna
    from joblib import cpu_count

    train, holdout = task.read("train"), task.read("holdout")
    X = pd.concat([train, holdout]).drop(columns=task.target)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    classes, y = np.unique(train[task.target], return_inverse=True)
    y = train[task.target].to_numpy(np.float32) if task.kind == "regression" else y
    search = network_search if model == "network" else estimator_search
    knobs, start, objective, predict = search(code_for(model, task), task.kind, X[: len(y)], y)

    def suggested(trial):
        return {
            name: (trial.suggest_int if knob.is_integer else trial.suggest_float)(
                name, knob.low, knob.high, log=knob.log
            )
            for name, knob in knobs.items()
        }

    def within_time(trial):
        def report(loss, step):
            trial.report(loss, step)
            if trial.should_prune() or (trial.number and time.monotonic() - started > seconds):
                raise optuna.TrialPruned

        return objective(suggested(trial), report)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner())
    study.enqueue_trial({name: start[name] for name, knob in knobs.items() if knob.holds(start.get(name))})
    study.optimize(within_time, timeout=seconds - (time.monotonic() - started), n_jobs=cpu_count())
    predicted = pd.DataFrame(predict(study.best_params, X[len(y) :]), columns=None if y.dtype.kind == "f" else classes)
    return time.monotonic() - started, len(study.trials), predicted


def estimator_search(build, kind, X, y):
    """The ranges, the careless settings, an objective by cross-validation, and a last fit on all rows."""
    from sklearn.metrics import get_scorer
    from sklearn.model_selection import KFold, StratifiedKFold

    from ngauto.models.user.known_knobs import UNSET, by_part, known_knobs

    splitter = KFold if kind == "regression" else StratifiedKFold
    folds = list(splitter(3 if len(y) > ROWS_FOR_FEWER_FOLDS else 5, shuffle=True, random_state=0).split(X, y))

    def fitted(params, rows, threads):
        model = build().set_params(**params)
        (model[-1] if hasattr(model, "steps") else model).set_params(n_jobs=threads)
        return model.fit(X.iloc[rows], y[rows])

    def objective(params, report):
        losses = []
        for fold, (train, dev) in enumerate(folds):
            losses.append(-get_scorer(SCORERS[kind])(fitted(params, train, 1), X.iloc[dev], y[dev]))
            if fold < len(folds) - 1:
                report(np.mean(losses), fold)
        return np.mean(losses)

    def predict(params, rows):
        model = fitted(params, slice(None), -1)
        return model.predict(rows) if kind == "regression" else model.predict_proba(rows)

    own = {name: value for name, value in build().get_params().items() if value is not None}
    return known_knobs(build()), by_part(build(), UNSET) | own, objective, predict


def network_search(train, kind, X, y):
    """The same for the network, on one validation split. The best trial's network is kept, as is usual."""
    import inspect

    import torch
    from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
    from sklearn.model_selection import train_test_split

    from ngauto.models.user.known_knobs import argument_knobs

    torch.set_num_threads(1)
    columns, networks = encoder().fit(X), {}
    matrix = columns.transform(X).astype(np.float32)
    X, dev_X, y, dev_y = train_test_split(matrix, y, test_size=0.2, random_state=0)

    def objective(params, report):
        epochs = iter(range(params["epochs"]))
        fitted = train(X, y, (dev_X, dev_y), lambda train_loss, dev_loss: report(dev_loss, next(epochs)), **params)
        networks[json.dumps(params)], predicted = fitted, fitted(dev_X)
        if kind == "binary":
            return -roc_auc_score(dev_y, predicted[:, 1])
        return (log_loss if kind == "multiclass" else root_mean_squared_error)(dev_y, predicted)

    def predict(params, rows):
        return networks[json.dumps(params)](columns.transform(rows).astype(np.float32))

    own = {name: it.default for name, it in inspect.signature(train).parameters.items()}
    return argument_knobs(own), own, objective, predict


SYSTEMS = {"ngauto": (with_ngauto, 0.5), "optuna": (with_optuna, 1.0)}  # with each one's share of --seconds
MODELS = ("xgboost", "pipeline", "network")


def measure(system, model, folder, seconds):
    task, (run, share) = Task.load(Path(folder)), SYSTEMS[system]
    took, trials, predicted = run(model, task, share * float(seconds))
    return {"took": round(took, 1), "trials": trials, "loss": task.score(predicted)["loss"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="Optuna's time; ngauto gets half")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--systems", nargs="+", choices=list(SYSTEMS), default=list(SYSTEMS))
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    results = list(map(json.loads, options.out.read_text().splitlines())) if options.out.exists() else []
    for folder, model, system in product(options.tasks, options.models, options.systems):
        case = {"task": folder.name, "model": model, "system": system, "seconds": options.seconds}
        if not any(case.items() <= result.items() for result in results):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:  # a new one, with nothing imported yet
                results.append(case | process.submit(measure, system, model, folder, options.seconds).result())
            with options.out.open("a") as file:
                print(json.dumps(results[-1]), file=file)

    table = pd.DataFrame(results).query("seconds == @options.seconds")
    table = table.pivot(index=["model", "task"], columns="system", values=["loss", "took", "trials"])
    print(table.to_string(float_format="{:.4g}".format))
    if set(table["loss"]) == set(SYSTEMS):
        ratios = np.log(table["loss", "ngauto"] / table["loss", "optuna"])
        print("\nngauto's holdout loss over Optuna's, geometric mean:")
        print(np.exp(ratios.groupby("model").mean()).round(3).to_string(header=False))


if __name__ == "__main__":
    main()
