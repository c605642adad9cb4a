"""`ngauto init`: writes a commented config that fits a table or a folder of images."""

import json
import os
import re
from pathlib import Path

from ngauto.config import DataConfig
from ngauto.data.dataset import Dataset, load_dataset
from ngauto.data.usable import Wants
from ngauto.errors import InputError

GROUP_NAME = re.compile(r"(?i:(^|[\W_])id$|customer|user|patient|household|account)|[a-z]I[dD]$")
TEMPLATE = """\
# {rows:,} rows. Paths are relative to this file. Run it with: ngauto run {name}
{notes}
[data]
train = {train}
target = {target}
task = "{task}"
{positive}# dev = "deployed.csv"     # labelled rows like those of deployment, if they differ from train
# test = "test.csv"        # otherwise 15% of the rows are sealed as test
# ignore = []              # columns that will not be known at prediction time
# group = {group}  # rows that belong together stay on one side of each split
# time = {time}  # later rows validate earlier ones

[goal]
metric = "{metric}"  # or {others}
# human_level = {human}      # the best {metric} that is possible or wanted; it sharpens the diagnosis

[run]
budget = "10m"             # such as "90s" or "8h"
"""


def write_config(table: Path, target: str, output: Path) -> None:
    """Reads the table as a run would, so that its faults show now and its notes go into the config."""
    if output.exists():
        raise InputError(f"{output} exists already. Name another file with --output.")
    column, dataset = _read(table, target)
    found, layout = dataset.target, dataset.layout
    regression = found.task == "regression"
    groups = [name for name in (*layout.categories, *layout.numbers) if GROUP_NAME.search(name)]
    text = TEMPLATE.format(
        rows=len(dataset.sample),
        name=_quoted(str(output))[1:-1],
        notes="".join(f"# {_quoted(note)[1:-1]}\n" for note in dataset.notes),
        train=_quoted(Path(os.path.relpath(table, output.parent)).as_posix()),
        target=_quoted(column),
        task=found.task,
        positive=f"positive = {_quoted(found.classes[1])}\n" if found.task == "binary" else "",
        group=_quoted(next(iter(groups), "customer_id")),
        time=_quoted(next(iter(layout.dates), "date")),
        metric="rmse" if regression else "log_loss",
        others="mae, mse, r2, poisson, tweedie" if regression else "error, accuracy, f1, roc_auc, average_precision",
        human=1.0 if regression else 0.1,
    )
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None


def _read(table: Path, target: str) -> tuple[str | int, Dataset]:
    """A number is a position, unless a column has that name."""
    try:
        return target, load_dataset(DataConfig(train=table, target=target), Path(), Wants())
    except InputError:
        if not re.fullmatch(r"-?\d+", target):
            raise
    return int(target), load_dataset(DataConfig(train=table, target=int(target)), Path(), Wants())


def _quoted(value: str | int) -> str:
    return json.dumps(value, ensure_ascii=False)  # a JSON string is a TOML string
