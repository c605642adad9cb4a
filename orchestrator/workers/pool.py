"""The one interface between the coordinator and its workers."""

from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
SECONDS_TO_STOP = 0.3  # for a cancelled fit to end by itself, before its worker is killed


@dataclass(frozen=True)
class Limits:
    seconds: float  # for the task, from when it starts
    memory: float  # bytes, for all the workers of one machine together; a task fails only if it passes this alone


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of its result when it raises, crashes or passes a limit."""

    cause: str
    timed_out: bool = False


CANCELLED = Failure("it was cancelled")


class Pool(Protocol):
    @property
    def size(self) -> int:
        """How many tasks can run at once."""

    def share(self, job: Path) -> None:
        """Makes this file the job of all later tasks."""

    def submit(self, task: Any, limits: Limits) -> Future[Any]:
        """Gives the result of `task.run(job, threads)`, or a `Failure`. It never raises for the task's own faults."""

    def one_at_a_time(self) -> None:
        """From now on each machine runs a single task, as when all tasks would share its GPU."""

    def cancel(self, future: Future[Any]) -> None:
        """Ends one task, even if it is running."""

    def abandon(self, patience: float = 0.0) -> None:
        """Ends every task. One that is running gets `patience` seconds to stop, since a new worker takes time too."""

    def release(self) -> None:
        """Ends every task, and returns once no worker maps the job's file. Windows cannot delete it until then."""

    def close(self) -> None:
        """Ends every task and every worker."""
