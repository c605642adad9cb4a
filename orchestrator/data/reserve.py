"""Labelled rows that join a dataset after it was split: finding them, storing them, and adding them."""

import glob
import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ngauto.config import DataConfig
from ngauto.data import leaks
from ngauto.data.dataset import RESERVE, Dataset, groups_of, prints_of, times_of
from ngauto.data.holdout import Holdout
from ngauto.data.rows import Sample, random_rows, stack_rows
from ngauto.data.usable_rows import NEVER_HELD_OUT, unknown_labels, usable_rows
from ngauto.data.user_table import given_columns, user_frame
from ngauto.errors import InputError
from ngauto.io.cells import from_pandas, to_pandas
from ngauto.io.frames import side_by_side, stack_frames
from ngauto.io.readers import files_under
from ngauto.io.tables import read_like
from ngauto.utils import usercode
from ngauto.utils.arrays import Array, Index

log = logging.getLogger(__name__)

SECONDS_TO_SETTLE = 600  # a file that changed more recently may be a copy that has stalled
ROWS_COMPARED = 5_000  # of each part, to tell whether a batch is like deployment
# In a stored batch, these mark the columns beside the typed ones. No column's name starts with a space.
GIVEN, FILE_ROW = " given ", " row"


@dataclass(frozen=True)
class ReserveBatch:
    label: str
    frame: pd.DataFrame  # typed, with the encoded target as the last column
    given: pd.DataFrame  # the source's own values, of the columns that a user's model, a metric or a report needs
    file_rows: Index

    def __len__(self) -> int:
        return len(self.frame)

    def filter(self, chosen: Array) -> ReserveBatch:
        frame, given = (part[chosen].reset_index(drop=True) for part in (self.frame, self.given))
        return ReserveBatch(self.label, frame, given, self.file_rows[chosen])

    def save(self, path: Path) -> None:
        from pyarrow import parquet

        table = pa.Table.from_pandas(self.frame, preserve_index=False).append_column(FILE_ROW, [self.file_rows])
        for name, values in self.given.items():
            table = table.append_column(GIVEN + name, from_pandas(values))
        parquet.write_table(table, path)

    @classmethod
    def load(cls, path: Path) -> ReserveBatch:
        from pyarrow import parquet

        table = parquet.read_table(path)
        columns = {name: to_pandas(table[name]) for name in table.column_names}
        file_rows = np.asarray(columns.pop(FILE_ROW, range(len(table))))  # format 1 stored only the typed columns
        given = {name.removeprefix(GIVEN): columns.pop(name) for name in list(columns) if name.startswith(GIVEN)}
        return cls(path.name, side_by_side(columns, len(table)), side_by_side(given, len(table)), file_rows)


class ReserveWatcher:
    """Looks under `data.reserve` for rows that the run does not hold yet."""

    def __init__(self, data: DataConfig, base: Path, run_folder: Path) -> None:
        self.data, self.base, self.run_folder = data, base, run_folder
        self._looked_at: set[Any] = set()
        self._held = np.empty(0, dtype=np.uint64)  # a hash of each row

    def remember(self, batch: ReserveBatch) -> None:
        """Counts a batch that an earlier session stored as held. Those from `new_batches` are held already."""
        self._held = np.append(self._held, leaks.fingerprints(batch.frame))

    def new_batches(self, dataset: Dataset, *, strict: bool) -> list[ReserveBatch]:
        """Unless `strict`, an unreadable file waits until it changes: it may be half written."""
        found = []
        for source in reserve_sources(self.data, self.base):
            stamp = _stamp(source)
            if stamp in self._looked_at or (isinstance(source, Path) and self.run_folder in source.parents):
                continue
            self._looked_at.add(stamp)
            try:
                batch = read_reserve(source, dataset, self.data, self.base)
            except InputError as error:
                if strict:
                    raise
                log.warning("A reserve file is skipped until it changes: %s", error)
                continue
            is_new = leaks.beyond(leaks.fingerprints(batch.frame), self._held)  # a file that grew gives its new rows
            if is_new.any():
                found.append(batch.filter(is_new))
                self.remember(found[-1])
        return found


def _stamp(source: Any) -> Any:
    """Changes whenever the source is worth reading again."""
    if not isinstance(source, Path) or not source.exists():
        return None
    statuses = [file.stat() for file in (files_under(source) if source.is_dir() else [source])]
    return source, _may_be_growing(source), *((status.st_mtime_ns, status.st_size) for status in statuses)


def _may_be_growing(source: Any) -> bool:
    return isinstance(source, Path) and source.is_file() and time.time() - source.stat().st_mtime < SECONDS_TO_SETTLE


def reserve_sources(data: DataConfig, base: Path) -> list[Any]:
    """The files that `data.reserve` matches, or its one folder, loader or DataFrame."""
    if data.reserve is None or not isinstance(data.reserve, str | Path) or usercode.is_reference(data.reserve):
        return [] if data.reserve is None else [data.reserve]
    if (folder := base / Path(data.reserve).expanduser()).is_dir():
        return [folder] if files_under(folder) else []
    names = glob.glob(str(Path(data.reserve).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
    return [base / name for name in sorted(names) if (base / name).is_file()]


def read_reserve(source: Any, dataset: Dataset, data: DataConfig, base: Path) -> ReserveBatch:
    """A source's usable rows. A recently changed file's last line counts only once it has its line end."""
    own = [name for name, dtype in (dataset.as_read_dtypes | dataset.layout.dtypes).items() if dtype.own]
    needed = [name for name in own if name != data.folds] if dataset.has_all_columns else []
    table = read_like(
        source, dataset.schema, base, "data.reserve", keep=needed, keep_if_present=own, growing=_may_be_growing(source)
    )
    table, y = usable_rows(table, dataset.target, data, [])
    if dataset.target.classes and (y < 0).any():
        raise InputError(unknown_labels(table, y, dataset.target))
    frame = pd.concat([table.frame, pd.Series(y, name=dataset.target.name)], axis=1)
    return ReserveBatch(table.label, frame, given_columns(table), table.file_rows)


def with_reserve(dataset: Dataset, batch: ReserveBatch, data: DataConfig) -> Dataset:
    """The dataset with one more batch at its end. The rows that it had keep their positions and units."""
    old, frame, layout = dataset.sample, batch.frame, dataset.layout
    rows = stack_rows([old.rows, layout.rows(frame, batch.given)])
    contents = np.append(dataset.contents, layout.contents(frame))
    prints = prints_of(rows.x, contents, np.zeros(len(rows)), layout)[len(old) :]
    pictures, group = tuple(map(leaks.picture_hashes, rows.images.values())), groups_of(frame, data)
    marks = [(prints, dataset.contents), *((hashes[len(old) :], hashes[: len(old)]) for hashes in pictures)]
    marks += [(group, dataset.group)] if data.time is None else []
    unit = leaks.join_units(*(new for new, _ in marks)) + len(old)
    for new, known in marks:  # a copy of an old row, or a row of an old group, joins that unit
        old_unit = pd.Series(old.unit).groupby(known).first().drop(0, errors="ignore")
        unit = pd.Series(new).map(old_unit).fillna(pd.Series(unit)).to_numpy(np.int64)
    weight = frame[data.weight].to_numpy() / dataset.weight_unit if data.weight else np.ones(len(frame))
    times, y = times_of(frame, data), np.append(old.y, frame[dataset.target.name])
    return replace(
        dataset,
        sample=Sample(rows, y, np.append(old.weight, weight), np.append(old.unit, unit)),
        origin=np.append(dataset.origin, np.full(len(frame), max(dataset.origin.max() + 1, RESERVE))),
        file_rows=np.append(dataset.file_rows, batch.file_rows),
        contents=contents,
        prints=np.append(dataset.prints, prints),
        pictures=pictures,
        group=np.append(dataset.group, group),
        time=None if dataset.time is None or times is None else np.append(dataset.time, times),
        fold=None if dataset.fold is None else np.append(dataset.fold, np.full(len(frame), NEVER_HELD_OUT)),
        as_read=stack_frames([dataset.as_read, user_frame(dataset.as_read_dtypes, frame, batch.given)]),
    )


def like_deployment(dataset: Dataset, parts: Holdout, batch: int) -> bool:
    """Whether the batch lies nearer to dev than to the source rows, by the mean ranks of its columns and target."""
    if not parts.two_distributions:
        return False
    whole = (parts.source, parts.dev, dataset.rows_from(RESERVE + batch))
    samples = [rows[random_rows(len(rows), ROWS_COMPARED)] for rows in whole]
    everything, sample = np.concatenate(samples), dataset.sample
    ranks = pd.DataFrame(np.column_stack([sample.rows.x[everything], sample.y[everything]])).rank(pct=True).fillna(0)
    source, dev, new = ranks.groupby(np.repeat([0, 1, 2], [len(rows) for rows in samples])).mean().to_numpy()
    return bool(np.linalg.norm(new - dev) <= np.linalg.norm(new - source))
