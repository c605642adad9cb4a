"""One warm worker process. It is killed when a task passes its limits, and replaced for the next."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ngauto.workers.pool import THREAD_VARIABLES, Failure, Limits

WATCH_EVERY = 0.1  # seconds
# Without these, glibc returns each large array to the system and pays for fresh pages on the next.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
POLITE_THREADS = {"OMP_WAIT_POLICY": "PASSIVE"}  # threads that spin slow a fit a hundredfold on a busy machine


class WorkerProcess:
    def __init__(self, threads: int, folder: Path | None) -> None:
        self.threads, self.folder = threads, folder
        self._verdict: Failure | None = None
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the slot
        self._process = self._start()

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "ngauto.workers.child", str(self.threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            cwd=self.folder,
            env=ALLOCATOR | POLITE_THREADS | os.environ | dict.fromkeys(THREAD_VARIABLES, str(self.threads)),
            start_new_session=True,  # Ctrl-C is the coordinator's to handle
        )

    def run(self, job: str, task: Any, limits: Limits) -> Any:
        if self._process.poll() is not None:
            self._release()
            self._process = self._start()
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        self._verdict, done = None, threading.Event()
        self._printed.seek(0)
        self._printed.truncate()
        try:
            # Pickled twice, so that the worker's listening thread need import nothing to read it.
            pickle.dump(pickle.dumps((job, task), protocol=5), requests)
            requests.flush()
            if failure := pickle.load(replies):
                return failure
            threading.Thread(target=self._watch, args=(limits, done), daemon=True).start()
            return pickle.load(replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.kill()
            return self._verdict or self._crash()
        finally:
            done.set()

    def _watch(self, limits: Limits, done: threading.Event) -> None:
        started, family, looks = time.monotonic(), list[Any](), 0
        while not done.wait(WATCH_EVERY):
            family = self._family(children=looks > 0) if looks % 20 == 0 else family  # finding children is slow
            looks += 1
            with suppress(psutil.Error):
                if sum(process.memory_info().rss for process in family) > limits.memory:
                    self._verdict = Failure(f"it outgrew its {limits.memory / 1e9:.2g} GB of run.memory")
            if time.monotonic() - started > limits.seconds:
                self._verdict = Failure("it timed out", timed_out=True)
            if self._verdict:
                self.kill()
                return

    def _family(self, *, children: bool = True) -> list[Any]:
        with suppress(psutil.Error):
            worker = psutil.Process(self._process.pid)
            return [worker, *(worker.children(recursive=True) if children else [])]
        return []

    def _crash(self) -> Failure:
        self._printed.seek(max(self._printed.seek(0, os.SEEK_END) - 300, 0))
        last_words = self._printed.read().decode(errors="replace").strip().rpartition("\n")[2]
        return Failure(f"its process ended with status {self._process.returncode}. {last_words}".strip())

    def interrupt(self) -> None:
        """Ends the task at its next line of Python, and keeps the worker warm."""
        with suppress(ProcessLookupError):
            if self._process.poll() is None:
                os.kill(self._process.pid, signal.SIGINT)

    def kill(self) -> None:
        for process in self._family() if self._process.returncode is None else ():
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()

    def _release(self) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                assert pipe is not None
                pipe.close()

    def close(self) -> None:
        self.kill()
        self._release()
        self._printed.close()
