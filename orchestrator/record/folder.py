"""The run folder: its lock, its log, and files that are replaced whole or not at all."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from ngauto.errors import InputError
from ngauto.record.events import FORMAT, AnyEvent, Event
from ngauto.record.history import History
from ngauto.record.migrations import upgraded

_EVENT: TypeAdapter[Event] = TypeAdapter(AnyEvent)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.log = self.path / "audit.jsonl"
        self.journal = self.path / "optuna.journal"
        self.report = self.path / "report.html"
        self.test_predictions = self.path / "test_predictions"
        self.vectors = self.path / "vectors"
        self.chosen_by = self.path / "chosen_by.npy"
        self.unsealable = self.path / "inherited_rows.npy"
        self.scratch = self.path / "scratch"
        self._lock = self.path / "ngauto.lock"

    def check_is_ours(self, key: str) -> None:
        """Refuses a place that holds anything but a run."""
        taken = self.path.is_file() or (self.path.is_dir() and any(self.path.iterdir()))
        if taken and not self._lock.exists() and not self._is_a_run():
            raise InputError(f"{key}: {self.path} holds files that are not ngauto's. Choose another folder.")

    def _is_a_run(self) -> bool:
        with suppress(OSError), self.log.open("rb") as lines:
            return b'"event":"opened"' in lines.read(100)
        return False

    @contextmanager
    def locked(self, key: str = "run.output") -> Iterator[None]:
        self.check_is_ours(key)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.touch()
            lock = FileLock(self._lock, timeout=0.5).acquire()  # `audit` holds it for an instant
        except Timeout:
            raise InputError(f"{key}: another ngauto run is using {self.path}.") from None
        except OSError as error:
            raise InputError(f"{key}: cannot write to {self.path}: {error.strerror}.") from None
        try:
            with lock:
                yield
        finally:
            with suppress(OSError):
                self._lock.touch()  # it also marks the folder as ngauto's

    @property
    def in_use(self) -> bool:
        try:
            with FileLock(self._lock, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:
            return False

    def read(self) -> History:
        history = History()
        lines = self.log.read_bytes().split(b"\n")[:-1] if self.log.is_file() else []  # a torn last line never counted
        written = FORMAT  # each session's first line gives the format of the lines up to the next session
        for number, line in enumerate(lines, start=1):
            try:
                event = json.loads(line)
                if (written := event.get("format", written)) > FORMAT:
                    raise InputError(
                        f"{self.path} has format {written}, and this ngauto reads {FORMAT}. Upgrade ngauto."
                    )
                history.apply(_EVENT.validate_python(event if written == FORMAT else upgraded(event)))
            except ValidationError, json.JSONDecodeError, UnicodeDecodeError, AttributeError, KeyError:
                raise InputError(f"{self.log} is damaged at line {number}.") from None
        return history

    def append(self, event: Event) -> None:
        with self.log.open("ab") as log:
            log.write(event.model_dump_json().encode() + b"\n")
            log.flush()
            os.fsync(log.fileno())

    def mend(self) -> None:
        """Clears what a killed run left behind. The lock must be held."""
        for path in (self.log, self.journal):
            if path.exists() and not (content := path.read_bytes()).endswith(b"\n"):
                os.truncate(path, content.rfind(b"\n") + 1)
        for stale in (*self.path.glob(f"{self.journal.name}.lock*"), *self.path.glob("**/*.partial")):
            stale.unlink()

    def set_aside(self) -> Path | None:
        """Moves an earlier run's files to a folder beside this one. The lock must be held."""
        contents = [path for path in self.path.iterdir() if path != self._lock]
        if not contents:
            return None
        stamp = time.strftime("%Y%m%d-%H%M%S")
        names = (self.path.with_name(f"{self.path.name}-{stamp}" + f"-{n}" * bool(n)) for n in range(1000))
        aside = next(name for name in names if not name.exists())
        aside.mkdir()
        for path in sorted(contents, key=lambda path: path != self.log):
            path.rename(aside / path.name)
        return aside


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a place to write. Readers of `path` see the old content or all of the new, whatever happens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def save_array(path: Path, array: Any) -> None:
    import numpy as np  # `audit` and `report` start quickly by importing no NumPy

    with replacing(path) as partial, partial.open("wb") as file:
        np.save(file, array)
