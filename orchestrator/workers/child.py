"""A worker process: `python -m ngauto.workers.child THREADS`. It talks over standard input and output."""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from types import FrameType
from typing import BinaryIO

import psutil

from ngauto.utils.usercode import describe
from ngauto.workers.pool import Failure


class Cancelled(BaseException):
    """No KeyboardInterrupt, since some estimators catch that and pass half a fit off as whole."""


def main(threads: int) -> None:
    """Serves requests of (the job's path, a task). One of (None, None) asks it to unmap the job."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever a model prints or asks must stay out of the pipes.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    warnings.simplefilter("ignore")
    gc.disable()  # collecting during imports finds nothing, and costs a tenth of a second
    from ngauto.workers.tasks import Job  # slow, so the listener is up first

    gc.freeze()
    gc.enable()

    def reply(message: object) -> None:
        pickle.dump(message, replies, protocol=5)
        replies.flush()

    loaded: dict[str, Job] = {}
    while True:
        try:
            path, task = pickle.loads(inbox.get())
            if path not in loaded:
                loaded = {} if path is None else {path: Job.load(path)}
            reply(None)  # the task's clock starts here
            with _interruptible():
                outcome = gc.collect() if path is None else task.run(loaded[path], threads)
        except (Exception, Cancelled, SystemExit) as error:  # noqa: BLE001 - the edge of a trial: any fault costs only that trial
            outcome = Failure(describe(error))
        reply(outcome)
        del outcome


@contextmanager
def _interruptible() -> Iterator[None]:
    """Only a task may be interrupted: half a message would spoil the pipe."""

    def cancel(_: int, frame: FrameType | None) -> None:
        # Half an import would fail every later fit. The coordinator interrupts again, and in the end kills.
        if any("importlib._bootstrap" in it.f_code.co_filename for it, _ in traceback.walk_stack(frame)):
            return
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise Cancelled

    try:
        signal.signal(signal.SIGINT, cancel)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _listen(requests: BinaryIO, inbox: SimpleQueue[bytes]) -> None:
    """The pipe closes when the coordinator ends, however it ends, and this process then ends too."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():  # with the grandchildren whose parents are gone
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
