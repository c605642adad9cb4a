"""Finds new files under `data.reserve`. Each is copied into the run folder, so that a resume sees the same rows."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data import leaks
from ngauto.data.dataset import RESERVE
from ngauto.data.holdout import before_dev
from ngauto.data.reserve import like_deployment, read_reserve, reserve_sources, with_reserve
from ngauto.errors import InputError
from ngauto.record.events import Reserved
from ngauto.record.folder import replacing
from ngauto.session.state import RunState

log = logging.getLogger(__name__)


class Reserve:
    def __init__(self, state: RunState) -> None:
        self.state, self.config = state, state.setup.config
        self._looked_at: set[Any] = set()
        self._held = np.empty(0, dtype=np.uint64)  # a hash of each reserve row
        for batch in state.history.reserve:
            self._add(pd.read_parquet(self._copy(batch.batch)))

    def new_batches(self, *, strict: bool) -> list[tuple[str, pd.DataFrame]]:
        """Rows not held yet. Unless `strict`, an unreadable file waits until it changes: it may be half written."""
        found, held = [], self._held
        for source in reserve_sources(self.config.data, self.config.base):
            is_file = isinstance(source, Path)
            stamp = (source, source.stat().st_mtime_ns, source.stat().st_size) if is_file else "given"
            if stamp in self._looked_at or (is_file and self.state.folder.path in source.parents):
                continue
            self._looked_at.add(stamp)
            try:
                label, frame = read_reserve(source, self.state.dataset, self.config.data, self.config.base)
            except InputError as error:
                if strict:
                    raise
                log.warning("A reserve file is passed over for now: %s", error)
                continue
            hashes = leaks.fingerprints(frame)
            fresh = leaks.beyond(hashes, held)  # a file that grew gives only its new rows
            if fresh.any():
                found.append((label, frame[fresh].reset_index(drop=True)))
                held = np.append(held, hashes[fresh])
        return found

    def take_in(self, batches: list[tuple[str, pd.DataFrame]]) -> None:
        for label, frame in batches:
            number = len(self.state.history.reserve)
            with replacing(self._copy(number)) as partial:
                frame.to_parquet(partial)
            self._add(frame)
            dataset, parts = self.state.dataset, self.state.setup.parts
            early = int(before_dev(dataset, parts, dataset.rows_from(RESERVE + number)).sum())
            alike = like_deployment(dataset, parts, number)
            self.state.record(
                Reserved(batch=number, source=label, rows=len(frame), early_rows=early, like_deployment=alike)
            )

    def _add(self, frame: pd.DataFrame) -> None:
        self._held = np.append(self._held, leaks.fingerprints(frame))
        self.state.share(with_reserve(self.state.dataset, frame, self.config.data))

    def _copy(self, batch: int) -> Path:
        return self.state.folder.path / "reserve" / f"{batch}.parquet"
