"""One warm worker process, as the coordinator sees it. Once killed, it is started again for its next task."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

import psutil

from ngauto.workers.pool import THREAD_VARIABLES, Failure

WATCH_EVERY = 0.1  # seconds
FIND_CHILDREN_EVERY = 1.0  # seconds; it means reading the whole process table
SECONDS_TO_RELEASE = 5.0  # a garbage collection takes far less, even on a busy machine
LAST_OUTPUT_BYTES = 300  # of a crashed worker, in which its last line is looked for
# Without these, glibc returns each large array to the system and pays for fresh pages on the next.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
POLITE_THREADS = {"OMP_WAIT_POLICY": "PASSIVE"}  # threads that spin slow a fit a hundredfold on a busy machine


class _Sign(Enum):
    STARTED = auto()
    PIPE_BROKE = auto()


class WorkerProcess:
    def __init__(self, threads: int, folder: Path | None) -> None:
        self.threads, self.folder = threads, folder
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - it outlives each process
        self._killing = Lock()
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ngauto.workers.child", str(self.threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            cwd=self.folder,
            env=ALLOCATOR | POLITE_THREADS | os.environ | dict.fromkeys(THREAD_VARIABLES, str(self.threads)),
            start_new_session=True,  # Ctrl-C is the coordinator's to handle, and the process group can be killed whole
        )
        self._family = [psutil.Process(self._process.pid)]  # the worker, then its descendants; empty once killed
        self._exchange: Thread | None = None
        self._job: str | None = None

    def run(self, job: str, task: Any, seconds: float, must_stop: Callable[[], Failure | None]) -> Any:
        """The task's result, or a `Failure`. `must_stop` is asked again and again, and its answer ends the task."""
        if self._process.poll() is not None:
            self.kill()
            self._close_pipes()
            self._start()
        self._job = job
        return self._request((job, task), seconds, must_stop)

    def _request(self, request: tuple[Any, Any], seconds: float, must_stop: Callable[[], Failure | None]) -> Any:
        self._output.seek(0)
        self._output.truncate()
        # Another thread waits on the pipes, since a child of a dead worker can hold them open for ever.
        replies: SimpleQueue[Any] = SimpleQueue()
        arguments = (self._process, pickle.dumps(request, protocol=5), replies)
        self._exchange = Thread(target=_send_and_receive, args=arguments, daemon=True)
        self._exchange.start()
        deadline, children_found_at = math.inf, time.monotonic()
        while True:
            with suppress(Empty):
                reply = replies.get(timeout=WATCH_EVERY)
                if reply is _Sign.STARTED:
                    deadline = time.monotonic() + seconds
                    continue
                return self._crash() if reply is _Sign.PIPE_BROKE else reply
            if self._process.poll() is not None:
                return self._crash()
            if time.monotonic() > children_found_at + FIND_CHILDREN_EVERY:
                self._find_children()
                children_found_at = time.monotonic()
            if failure := Failure("it timed out", timed_out=True) if time.monotonic() > deadline else must_stop():
                self.kill()
                return failure

    def _crash(self) -> Failure:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(WATCH_EVERY)  # so that the status is its own, and not that of the kill
        self.kill()
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - LAST_OUTPUT_BYTES, 0))
        last_line = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return Failure(f"its process ended with status {self._process.returncode}. {last_line}".strip())

    def _find_children(self) -> None:
        with self._killing, suppress(psutil.Error):
            if self._family:
                self._family = [self._family[0], *self._family[0].children(recursive=True)]

    def memory(self) -> float:
        """Bytes that it and its children hold. Libraries and the job are mapped once for all, and are left out."""
        total = 0
        for process in self._family:
            with suppress(psutil.Error):
                used = process.memory_info()
                total += used.rss - getattr(used, "shared", 0)  # only Linux tells
        return total

    def release(self) -> None:
        """Has it unmap the job's file. It is killed if anything, such as a cache in the user's code, still holds on."""
        job, self._job = self._job, None
        if job is None or self._process.poll() is not None:
            return
        self._request((None, None), SECONDS_TO_RELEASE, lambda: None)
        self._find_children()  # a forked child has the mapping too
        with suppress(psutil.Error):
            held = {Path(file.path).name for process in self._family for file in process.open_files()}
            if Path(job).name not in held:
                return
        self.kill()

    def interrupt(self) -> None:
        """Ends the task at its next line of Python, and keeps the worker warm."""
        with suppress(ProcessLookupError):
            if self._process.poll() is None:
                os.kill(self._process.pid, signal.SIGINT)

    def kill(self) -> None:
        """Kills the worker and all that it started, even if the worker itself is dead already."""
        self._find_children()
        with self._killing:
            family, self._family = self._family, []
            if family and hasattr(os, "killpg"):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(family[0].pid, signal.SIGKILL)
            for process in family:  # those that have left its group, and all of them on Windows
                with suppress(psutil.Error):
                    process.kill()
            if family:
                self._process.wait()

    def _close_pipes(self) -> None:
        if self._exchange is not None:
            self._exchange.join(WATCH_EVERY)
            if self._exchange.is_alive():  # closing a pipe that it waits on would block as well
                return
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def close(self) -> None:
        self.kill()
        self._close_pipes()
        self._output.close()


def _send_and_receive(process: subprocess.Popen[bytes], request: bytes, replies: SimpleQueue[Any]) -> None:
    """The worker answers None as the task starts and then its outcome, or at once a `Failure`."""
    assert process.stdin is not None and process.stdout is not None
    try:
        # Pickled twice, so that the worker's listening thread need import nothing to read it.
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        failure = pickle.load(process.stdout)
        if failure is None:
            replies.put(_Sign.STARTED)
        replies.put(failure or pickle.load(process.stdout))
    except EOFError, OSError, ValueError, pickle.UnpicklingError:
        replies.put(_Sign.PIPE_BROKE)
