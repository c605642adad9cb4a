"""Workers on this machine."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from queue import LifoQueue
from typing import Any

from ngauto.workers.pool import SECONDS_TO_STOP, Limits
from ngauto.workers.slot import WorkerProcess


def usable_cores() -> int:
    """The cores that this process may use, under its affinity mask and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = Path("/sys/fs/cgroup/cpu.max")  # read here because joblib's count would cost the workers' head start
    allowed, _, period = quota.read_text().partition(" ") if quota.is_file() else ("max", "", "")
    return cores if allowed == "max" else min(cores, -(-int(allowed) // int(period)))


class LocalPool:
    def __init__(self, workers: int | None, folder: Path) -> None:
        self._folder = folder
        self._start(workers or usable_cores())
        self._busy: dict[int, WorkerProcess] = {}  # by the id of its task
        self._pending: dict[Future[Any], Any] = {}
        self._job = ""

    def _start(self, workers: int) -> None:
        self._slots = [WorkerProcess(max(usable_cores() // workers, 1), self._folder) for _ in range(workers)]
        self._free: LifoQueue[WorkerProcess] = LifoQueue()  # the worker used last has the warmest caches
        for slot in self._slots:
            self._free.put(slot)
        self._waiters = ThreadPoolExecutor(workers, thread_name_prefix="ngauto")

    @property
    def size(self) -> int:
        return len(self._slots)

    @property
    def per_machine(self) -> int:
        return self.size

    def one_at_a_time(self) -> None:
        if self.size > 1:
            self.close()
            self._start(1)

    def share(self, job: Path) -> None:
        self._job = str(job)

    def submit(self, task: Any, limits: Limits) -> "Future[Any]":
        future = self._waiters.submit(self._run, self._job, task, limits)
        self._pending[future] = task
        future.add_done_callback(self._pending.pop)
        return future

    def _run(self, job: str, task: Any, limits: Limits) -> Any:
        slot = self._busy[id(task)] = self._free.get()
        try:
            return slot.run(job, task, limits)
        finally:
            del self._busy[id(task)]
            self._free.put(slot)

    def cancel(self, future: "Future[Any]") -> None:
        self._end([future], SECONDS_TO_STOP)

    def abandon(self, patience: float = 0.0) -> None:
        self._end(list(self._pending), patience)

    def _end(self, futures: list["Future[Any]"], patience: float) -> None:
        running, kill_at = {future for future in futures if not future.cancel()}, time.monotonic() + patience
        while running:  # again and again, since a worker may be only just starting
            for slot in filter(None, [self._busy.get(id(self._pending.get(future))) for future in running]):
                stop = slot.interrupt if time.monotonic() < kill_at else slot.kill
                stop()
            running = wait(running, timeout=0.05).not_done

    def close(self) -> None:
        self.abandon()
        self._waiters.shutdown()
        for slot in self._slots:
            slot.close()
