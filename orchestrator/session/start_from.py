"""`run.start_from`: what a new run takes over from an earlier one."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ngauto.config import Config
from ngauto.data.dataset import DEV, TRAIN, Dataset
from ngauto.data.leaks import with_labels
from ngauto.delivery.manifest import MODELS, Manifest
from ngauto.errors import InputError
from ngauto.io.tables import read_like
from ngauto.recipe import Champion, Member
from ngauto.record.events import Inherited
from ngauto.record.folder import RunFolder
from ngauto.utils.arrays import Array

KEY = "run.start_from"


@dataclass(frozen=True)
class Earlier:
    manifest: Manifest
    inherited: Inherited
    chosen_by: Array  # a hash of each row that its search, or any before it, made choices by

    @classmethod
    def read(cls, config: Config) -> Earlier:
        assert config.run.start_from is not None
        folder = RunFolder(config.base / config.run.start_from.expanduser())
        try:
            manifest, history = Manifest.read(folder.path), folder.read()
        except InputError as error:
            raise InputError(f"{KEY}: {error}") from None
        if history.began:
            spent = Counter(history.planned.inherited.spent if history.planned and history.planned.inherited else {})
            spent.update(past.remedy for past in history.rounds)
            inherited = Inherited(champion=history.champion, tried=tuple(sorted(history.tried)), spent=spent)
        else:  # an export has the model and no log
            members = tuple(Member(recipe=part.recipe, weight=part.weight) for part in manifest.parts)
            inherited = Inherited(
                champion=Champion(members=members, threshold=manifest.threshold or None), tried=(), spent={}
            )
        # Without a record of which rows were sealed, every row that the model has seen is taken to have guided it.
        rows = folder.chosen_by if folder.chosen_by.exists() else folder.path / MODELS / manifest.rows_file
        if not rows.exists():
            raise InputError(f"{KEY}: {folder.path} does not say which rows it learnt from. Name the run's own folder.")
        return cls(manifest, inherited, np.load(rows))

    def hashes_in(self, dataset: Dataset, config: Config) -> Array:
        """The same rows, as the new dataset hashes them. A row's hash changes with the columns and the classes."""
        old = self.manifest
        if old.target.task != dataset.target.task:
            raise InputError(f"{KEY}: that run's task is {old.target.task}, and this one's is {dataset.target.task}.")
        if old.layout.sources == dataset.layout.sources and old.target.classes == dataset.target.classes:
            return self.chosen_by
        sources = {TRAIN: config.data.train, DEV: config.data.dev}
        known = [self._known_rows(dataset, origin, it, config.base) for origin, it in sources.items() if it is not None]
        hashes: Array = with_labels(dataset.contents, dataset.sample.y)[np.concatenate(known)]
        return hashes

    def _known_rows(self, dataset: Dataset, origin: int, source: object, base: Path) -> Array:
        old = self.manifest
        try:
            table = read_like(source, old.columns, base, KEY)
        except InputError as error:
            raise InputError(
                f"{KEY}: the rows that guided that run must stay out of the new test set, and finding them takes its "
                f"columns. {error} Keep them in the file, and list those that you do not want in data.ignore."
            ) from None
        known = np.isin(with_labels(old.layout.contents(table.frame), old.target.encode(table)), self.chosen_by)
        rows = dataset.rows_from(origin)
        found: Array = rows[np.isin(dataset.file_rows[rows], table.file_rows[known])]
        return found
