"""Labelled rows that join a dataset after it was split."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.config import DataConfig
from ngauto.data import leaks
from ngauto.data.dataset import RESERVE, Dataset, groups_of, labelled, prints_of, times_of
from ngauto.data.holdout import Holdout
from ngauto.data.rows import Sample, stack_rows
from ngauto.errors import InputError
from ngauto.io.tables import read_like
from ngauto.utils import usercode


def reserve_sources(data: DataConfig, base: Path) -> list[Any]:
    if data.reserve is None or not isinstance(data.reserve, str | Path) or usercode.is_reference(data.reserve):
        return [] if data.reserve is None else [data.reserve]
    names = glob.glob(str(Path(data.reserve).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
    return [base / name for name in sorted(names) if (base / name).is_file()]


def read_reserve(source: Any, dataset: Dataset, data: DataConfig, base: Path) -> tuple[str, pd.DataFrame]:
    """What to call the source, and its usable rows with the encoded target as the last column."""
    table = read_like(source, dataset.schema, base, "data.reserve")
    frame, y = labelled(table, dataset.target, data, [])
    if dataset.target.classes and (y < 0).any():
        raise InputError(f"{table.label}: {dataset.target.name!r} holds a label that the training rows lack.")
    return table.label, pd.concat([frame, pd.Series(y, name=dataset.target.name)], axis=1)


def with_reserve(dataset: Dataset, frame: pd.DataFrame, data: DataConfig) -> Dataset:
    """The dataset with one more batch at its end. The rows that it had keep their places and units."""
    old, new = dataset.sample, dataset.layout.rows(frame)
    x, group = np.vstack([old.rows.x, new.x]), groups_of(frame, data)
    contents = np.append(dataset.contents, dataset.layout.contents(frame))
    prints = prints_of(x, contents, np.zeros(len(x)), dataset.layout)[len(old) :]
    grouped = group * (data.time is None)
    unit = leaks.join_units(prints, grouped) + len(old)
    for keys, known_keys in ((prints, dataset.contents), (grouped, dataset.group)):
        joined = pd.Series(keys).map(pd.Series(old.unit).groupby(known_keys).first().drop(0, errors="ignore"))
        unit = joined.fillna(pd.Series(unit)).to_numpy(np.int64)

    rows = stack_rows([old.rows, new])
    weight = frame[data.weight].to_numpy() / dataset.weight_unit if data.weight else np.ones(len(frame))
    time, y = times_of(frame, data), np.append(old.y, frame[dataset.target.name])
    return replace(
        dataset,
        sample=Sample(rows, y, np.append(old.weight, weight), np.append(old.unit, unit)),
        origin=np.append(dataset.origin, np.full(len(frame), max(dataset.origin.max() + 1, RESERVE))),
        contents=contents,
        prints=np.append(dataset.prints, prints),
        group=np.append(dataset.group, group),
        time=None if dataset.time is None or time is None else np.append(dataset.time, time),
    )


def like_deployment(dataset: Dataset, parts: Holdout, batch: int) -> bool:
    """Whether the batch lies nearer to dev than to the source rows, by its columns and target."""
    if not parts.two_distributions:
        return False
    sample, groups = (
        dataset.sample,
        [rows[:5000] for rows in (parts.source, parts.dev, dataset.rows_from(RESERVE + batch))],
    )
    everything = np.concatenate(groups)
    ranks = pd.DataFrame(np.column_stack([sample.rows.x[everything], sample.y[everything]])).rank(pct=True).fillna(0)
    source, dev, new = ranks.groupby(np.repeat([0, 1, 2], [len(rows) for rows in groups])).mean().to_numpy()
    return bool(np.linalg.norm(new - dev) <= np.linalg.norm(new - source))
