"""Finds new files under `data.reserve`. Each is copied into the run folder, so that a resume sees the same rows."""

import glob
import logging
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto import usercode
from ngauto.data import leaks
from ngauto.data.dataset import reserve_frame, with_reserve
from ngauto.data.tables import read_like
from ngauto.errors import InputError
from ngauto.record.events import Reserved
from ngauto.record.folder import replacing
from ngauto.search.lab import Lab

log = logging.getLogger(__name__)


class Reserve:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.config = lab, lab.setup.config
        self._looked_at: set[Any] = set()
        self._held = np.empty(0, dtype=np.uint64)  # a hash of each reserve row
        for batch in lab.history.reserve:
            self._add(pd.read_parquet(self._copy(batch.batch)))

    def new_batches(self, *, strict: bool) -> list[tuple[str, pd.DataFrame]]:
        """Rows not held yet. Unless `strict`, an unreadable file waits until it changes: it may be half written."""
        found, held = [], self._held
        for source in self._sources():
            stamp = (source, source.stat().st_mtime_ns, source.stat().st_size) if isinstance(source, Path) else "given"
            if stamp in self._looked_at:
                continue
            self._looked_at.add(stamp)
            try:
                table = read_like(source, self.lab.dataset.schema, self.config.base, "data.reserve")
                frame = reserve_frame(table, self.lab.dataset, self.config.data)
            except InputError as error:
                if strict:
                    raise
                log.warning("A reserve file is passed over for now: %s", error)
                continue
            hashes = leaks.fingerprints(frame)
            fresh = leaks.beyond(hashes, held)  # a file that grew gives only its new rows
            if fresh.any():
                found.append((table.label, frame[fresh].reset_index(drop=True)))
                held = np.append(held, hashes[fresh])
        return found

    def take_in(self, batches: list[tuple[str, pd.DataFrame]]) -> None:
        for label, frame in batches:
            number = len(self.lab.history.reserve)
            with replacing(self._copy(number)) as partial:
                frame.to_parquet(partial)
            self._add(frame)
            digest = sha256(leaks.fingerprints(frame).tobytes()).hexdigest()[:16]
            self.lab.record(
                Reserved(
                    batch=number,
                    source=label,
                    digest=digest,
                    rows=len(frame),
                    like_deployment=self._like_deployment(len(frame)),
                )
            )

    def _add(self, frame: pd.DataFrame) -> None:
        self._held = np.append(self._held, leaks.fingerprints(frame))
        self.lab.share(with_reserve(self.lab.dataset, frame, self.config.data))

    def _sources(self) -> list[Any]:
        given = self.config.data.reserve
        if given is None or not isinstance(given, str | Path) or usercode.is_reference(given):
            return [] if given is None else [given]
        names = glob.glob(str(Path(given).expanduser()), root_dir=self.config.base, recursive=True)  # noqa: PTH207
        paths = [self.config.base / name for name in sorted(names)]
        return [path for path in paths if path.is_file() and self.lab.folder.path not in path.parents]

    def _copy(self, batch: int) -> Path:
        return self.lab.folder.path / "reserve" / f"{batch}.parquet"

    def _like_deployment(self, rows: int) -> bool:
        """Whether the dataset's last rows lie nearer to dev than to the source, by their columns and target."""
        parts, sample = self.lab.setup.parts, self.lab.dataset.sample
        if not parts.two_distributions:
            return False
        groups = (parts.source[:5000], parts.dev[:5000], np.arange(len(sample) - rows, len(sample))[:5000])
        ranks = pd.DataFrame(
            np.vstack([np.column_stack([sample.rows.x[group], sample.y[group]]) for group in groups])
        ).rank(pct=True)
        source, dev, new = (
            np.nan_to_num(part).mean(axis=0)
            for part in np.split(ranks.to_numpy(), np.cumsum([len(group) for group in groups[:2]]))
        )
        return bool(np.linalg.norm(new - dev) <= np.linalg.norm(new - source))
