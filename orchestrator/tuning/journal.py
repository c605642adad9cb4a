"""The Optuna journal that holds each round's study."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalFileOpenLock

from ngauto.record.events import Chosen
from ngauto.tuning.pruner import PairedPruner

WRITE_EVERY = 1.0  # seconds


class Journal(BaseJournalBackend):
    """Optuna syncs its file once for every parameter, while workers wait. As the only writer, this one can batch."""

    def __init__(self, path: Path) -> None:
        self._file = JournalFileBackend(str(path), JournalFileOpenLock(str(path)))
        self._unread, self._first_unread = list(self._file.read_logs(0)), 0
        self._unwritten: list[dict[str, Any]] = []
        self._written_at = time.monotonic()
        self._storage = JournalStorage(self)

    def open_study(self, chosen: Chosen) -> optuna.Study:
        name, sampler = f"{chosen.number:03d} {chosen.gap} {chosen.remedy}", optuna.samplers.RandomSampler(0)
        with suppress(KeyError):  # an unfinished round starts over, from stored trials
            optuna.delete_study(study_name=name, storage=self._storage)
        return optuna.create_study(
            study_name=name, storage=self._storage, direction="minimize", sampler=sampler, pruner=PairedPruner()
        )

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        self._unread, self._first_unread = self._unread[log_number_from - self._first_unread :], log_number_from
        return self._unread

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self._unread += logs
        self._unwritten += logs
        if time.monotonic() - self._written_at > WRITE_EVERY:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            self._file.append_logs(self._unwritten)
        self._unwritten, self._written_at = [], time.monotonic()
