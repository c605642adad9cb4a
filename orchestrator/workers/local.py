"""Workers on this machine."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from ngauto.workers.group import Assignment, WorkerGroup
from ngauto.workers.pool import SECONDS_TO_STOP, Limits


def usable_cores() -> int:
    """The cores that this process may use, under its affinity mask and its container's quota."""
    from joblib import cpu_count  # it imports NumPy, which commands that start no worker can do without

    return int(cpu_count())


class LocalPool:
    """A `Pool` of `workers` processes, by default one for each core. They run in `folder`."""

    def __init__(self, workers: int | None, folder: Path) -> None:
        self._folder, self._job = folder, ""
        self._pending: dict[Future[Any], Assignment] = {}
        self._start(workers)

    def _start(self, workers: int | None) -> None:
        cores = usable_cores()
        workers = workers or cores
        self._group = WorkerGroup(workers, max(cores // workers, 1), self._folder)
        self._waiters = ThreadPoolExecutor(workers, thread_name_prefix="ngauto")

    @property
    def size(self) -> int:
        return len(self._group.workers)

    def one_at_a_time(self) -> None:
        if self.size > 1:
            self.close()
            self._start(1)

    def share(self, job: Path) -> None:
        self._job = str(job)

    def submit(self, task: Any, limits: Limits) -> Future[Any]:
        assignment = Assignment(task, limits)
        future = self._waiters.submit(self._group.run, self._job, assignment)
        self._pending[future] = assignment
        future.add_done_callback(self._pending.pop)
        return future

    def cancel(self, future: Future[Any]) -> None:
        self._end([future], SECONDS_TO_STOP)

    def abandon(self, patience: float = 0.0) -> None:
        self._end(list(self._pending), patience)

    def _end(self, futures: list[Future[Any]], patience: float) -> None:
        started = [future for future in futures if not future.cancel()]
        self._group.cancel(filter(None, map(self._pending.get, started)), patience)
        wait(started)

    def release(self) -> None:
        self.abandon(SECONDS_TO_STOP)
        self._group.release()

    def close(self) -> None:
        self.abandon()
        self._waiters.shutdown()
        self._group.close()
