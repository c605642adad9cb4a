"""The worker processes of one machine, which share one allowance of memory.

A fit may use whatever the others leave. When all together pass the limit, idle workers are stopped first. Then the
latest fits are, and each runs again by itself. What fits were seen to need decides how many start at once.
"""

import math
import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from threading import Condition
from typing import Any

from ngauto.workers.pool import CANCELLED, Failure, Limits
from ngauto.workers.process import WATCH_EVERY, WorkerProcess

CROWDED_OUT = Failure("the fits that ran beside it left too little memory")  # never a task's last outcome


@dataclass(eq=False)
class Assignment:
    """A task on its way through the group."""

    task: Any
    limits: Limits
    cancelled: bool = False
    expected_bytes: float = 0.0
    peak_bytes: float = 0.0
    failure: Failure | None = None  # set to have its worker killed


@dataclass(frozen=True)
class PickledTask:
    """A task on its way to a worker process, through a process that need not import what it holds."""

    content: bytes
    kind: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.content,)


def kind_of(task: Any) -> str:
    """Tasks of one kind are expected to need about the same memory."""
    return str(getattr(task, "kind", type(task).__name__))


class WorkerGroup:
    def __init__(self, count: int, threads: int, folder: Path | None) -> None:
        self.workers = [WorkerProcess(threads, folder) for _ in range(count)]
        self._idle = list(self.workers)  # the last was used last, and has the warmest caches
        self._running: dict[Assignment, WorkerProcess] = {}  # in the order that they started
        self._waiting: list[Assignment] = []
        self._bytes_by_kind: dict[str, float] = {}
        self._measured_at = 0.0
        self._changed = Condition()

    def run(self, job: str, assignment: Assignment) -> Any:
        """Waits for a worker and for memory, runs the task, and gives its result or a `Failure`."""
        alone = False
        while worker := self._admit(assignment, alone=alone):
            try:
                outcome = worker.run(job, assignment.task, assignment.limits.seconds, lambda: self._check(assignment))
                if not isinstance(outcome, Failure):
                    self._check(assignment)  # a short fit has not been looked at yet
                    self._bytes_by_kind[kind_of(assignment.task)] = max(assignment.peak_bytes, worker.memory())
            finally:
                self._dismiss(assignment)
            if outcome is not CROWDED_OUT:
                return outcome
            alone = True
        return CANCELLED

    def _admit(self, assignment: Assignment, *, alone: bool) -> WorkerProcess | None:
        def may_start() -> bool:
            assignment.expected_bytes = math.inf if alone else self._bytes_by_kind.get(kind_of(assignment.task), 0.0)
            together = sum(it.expected_bytes for it in (assignment, *self._running))
            has_memory = not self._running or together <= assignment.limits.memory
            return self._waiting[0] is assignment and bool(self._idle) and has_memory

        with self._changed:
            self._waiting.append(assignment)
            self._changed.wait_for(lambda: assignment.cancelled or may_start())
            self._waiting.remove(assignment)
            self._changed.notify_all()
            if assignment.cancelled:
                return None
            assignment.failure = None
            worker = self._running[assignment] = self._idle.pop()
            return worker

    def _dismiss(self, assignment: Assignment) -> None:
        with self._changed:
            worker = self._running.pop(assignment)
            self._idle.insert(len(self._idle) if worker.memory() else 0, worker)  # a killed one is used last
            self._changed.notify_all()

    def _check(self, assignment: Assignment) -> Failure | None:
        """Why this task must stop, if it must. Whichever task asks first measures for all."""
        with self._changed:
            if time.monotonic() - self._measured_at > WATCH_EVERY / 2:
                self._keep_within(assignment.limits.memory)
                self._measured_at = time.monotonic()
            return assignment.failure

    def _keep_within(self, limit: float) -> None:
        used = {worker: worker.memory() for worker in self.workers}
        for assignment, worker in self._running.items():
            assignment.peak_bytes = max(assignment.peak_bytes, used[worker])
            if used[worker] > limit:
                assignment.failure = Failure(f"it outgrew the {limit / 1e9:.2g} GB of run.memory")
        staying = [assignment for assignment in self._running if assignment.failure is None]
        excess = sum(used[worker] for worker in (*self._idle, *map(self._running.__getitem__, staying))) - limit
        for worker in self._idle:
            if excess > 0:
                worker.kill()
                excess -= used[worker]
        while excess > 0 and len(staying) > 1:
            latest = staying.pop()  # it has the least work to lose
            latest.failure = CROWDED_OUT
            excess -= used[self._running[latest]]

    def cancel(self, assignments: Iterable[Assignment], patience: float) -> None:
        """Ends these tasks. One that is running is interrupted, and after `patience` seconds its worker is killed."""
        assignments, kill_at = list(assignments), time.monotonic() + patience
        with self._changed:
            for assignment in assignments:
                assignment.cancelled = True
            self._changed.notify_all()
            # Again and again, since a worker may be only just starting.
            while workers := [self._running[it] for it in assignments if it in self._running]:
                for worker in workers:
                    stop = worker.interrupt if time.monotonic() < kill_at else worker.kill
                    stop()
                self._changed.wait(WATCH_EVERY / 2)

    def release(self) -> None:
        """Has every worker unmap the job's file. No task may be running."""
        for worker in self.workers:
            worker.release()

    def close(self) -> None:
        self.cancel([*self._waiting, *self._running], 0.0)
        for worker in self.workers:
            worker.close()
