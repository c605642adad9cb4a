"""Score a finished run on its task's holdout rows and print a JSON line: score_run.py RUN TASK_FOLDER"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from resources import disk_bytes
from suite import Task

import ngauto
from ngauto.delivery.model import Model
from ngauto.workers.local import usable_cores


def predictions(model: Model, task: Task) -> pd.DataFrame:
    rows = task.read("holdout").drop(columns=task.target)
    if task.kind == "regression":
        return pd.DataFrame(model.predict(rows))
    return pd.DataFrame(model.predict_proba(rows), columns=model.classes_.astype(str))


def main(folder: str, task_folder: str) -> None:
    task, model, history = Task.load(Path(task_folder)), ngauto.load(folder), ngauto.audit(folder).record.history
    started = time.monotonic()  # reading the rows is timed too, as it is for the peers
    predicted = predictions(model, task)
    predict_s = round(time.monotonic() - started, 3)
    fitting = sum(trial.seconds for trial in history.trials.values()) + history.finished.refit_seconds
    busy = round(fitting / history.spent / usable_cores(), 2)
    sizes = {"members": len(history.finished.members), "folder_mb": round(disk_bytes(Path(folder)) / 1e6)}
    print(json.dumps(task.score(predicted) | {"predict_s": predict_s, "busy": busy} | sizes))


if __name__ == "__main__":
    main(*sys.argv[1:])
