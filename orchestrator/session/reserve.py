"""Takes in new files under `data.reserve`. Each is copied into the run folder, so that a resume sees the same rows."""

from pathlib import Path

from ngauto.data.dataset import RESERVE
from ngauto.data.holdout import before_dev
from ngauto.data.reserve import ReserveBatch, ReserveWatcher, like_deployment, with_reserve
from ngauto.record.events import Reserved
from ngauto.record.folder import replacing
from ngauto.session.state import RunState


class Reserve:
    def __init__(self, state: RunState) -> None:
        self.state, config = state, state.setup.config
        self._watcher = ReserveWatcher(config.data, config.base, state.folder.path)
        for stored in state.history.reserve:
            batch = ReserveBatch.load(self._copy(stored.batch))
            self._watcher.remember(batch)
            self._add(batch)

    def new_batches(self, *, strict: bool) -> list[ReserveBatch]:
        """Unless `strict`, an unreadable file waits until it changes: it may be half written."""
        return self._watcher.new_batches(self.state.dataset, strict=strict)

    def take_in(self, batches: list[ReserveBatch]) -> None:
        for batch in batches:
            number = len(self.state.history.reserve)
            with replacing(self._copy(number)) as partial:
                batch.save(partial)
            self._add(batch)
            dataset, parts = self.state.dataset, self.state.setup.parts
            reserved = Reserved(
                batch=number,
                source=batch.label,
                rows=len(batch),
                early_rows=int(before_dev(dataset, parts, dataset.rows_from(RESERVE + number)).sum()),
                like_deployment=like_deployment(dataset, parts, number),
            )
            self.state.record(reserved)

    def _add(self, batch: ReserveBatch) -> None:
        self.state.share(with_reserve(self.state.dataset, batch, self.state.setup.config.data))

    def _copy(self, batch: int) -> Path:
        return self.state.folder.path / "reserve" / f"{batch}.parquet"
