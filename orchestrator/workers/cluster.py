"""Workers on a Dask cluster. They share no disk with the coordinator.

Dask cannot stop a running task, and runs one that kills its worker four times. So each Dask worker hands its tasks to a
`WorkerGroup`, exactly as the local pool does. The functions sent to Dask are lambdas, which travel by value.
"""

import logging
import pickle
import sys
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import cloudpickle
from distributed import Client, get_worker

from ngauto.errors import InputError
from ngauto.workers import dask_plugins
from ngauto.workers.group import kind_of
from ngauto.workers.pool import CANCELLED, SECONDS_TO_STOP, Failure, Limits

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
COUNT_EVERY = 1.0  # seconds between asking the scheduler for its workers
SAME_EVERYWHERE = ("ngauto", "cloudpickle", "lightgbm", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
SAME_IF_IMPORTED = ("catboost", "torch", "transformers", "xgboost")  # by the user's model


class ClusterPool:
    """A `Pool` on the Dask scheduler at `address`. `size` is the threads to plan for, by default those that it has."""

    def __init__(self, address: str, size: int | None) -> None:
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"run.cluster: no Dask scheduler answers at {address}: {error}") from None
        self._name, self._size = f"ngauto-{uuid.uuid4().hex}", size
        cloudpickle.register_pickle_by_value(dask_plugins)
        self._client.register_plugin(dask_plugins.CleanUp(self._client.id, self._name), name=self._name)
        self._pending: dict[Future[Any], Any] = {}  # Dask's future for each of ours
        self._settling = Lock()
        self._unfit: set[str] = set()  # the addresses of workers that joined late with other libraries
        self._threads: dict[str, int] = {}
        self._counted_at = -COUNT_EVERY

    @property
    def size(self) -> int:
        return self._size or sum(self._usable_threads().values())

    def _usable_threads(self) -> dict[str, int]:
        if time.monotonic() - self._counted_at > COUNT_EVERY:
            with suppress(OSError):
                self._threads = self._client.nthreads()
            self._counted_at = time.monotonic()
        return {address: count for address, count in self._threads.items() if address not in self._unfit}

    def share(self, job: Path) -> None:
        packages = [*SAME_EVERYWHERE, *(name for name in SAME_IF_IMPORTED if name in sys.modules)]
        host, name = dask_plugins.JobHost(job.read_bytes(), dask_plugins.installed_versions(packages)), self._name
        self._client.register_plugin(host, name=name)
        faults = self._client.run(lambda dask_worker: dask_worker.plugins[name].fault, on_error="ignore")
        for address, fault in faults.items():
            if fault and address not in self._unfit:
                raise InputError(
                    f"run.cluster: the Dask worker at {address} {fault}. Every worker needs the versions that are here."
                )

    def submit(self, task: Any, limits: Limits) -> Future[Any]:
        future: Future[Any] = Future()
        self._send(future, pickle.dumps((pickle.dumps(task, protocol=5), kind_of(task), limits)))
        future.add_done_callback(self._withdraw)
        return future

    def _send(self, future: Future[Any], request: bytes) -> None:
        name, key = self._name, f"ngauto-{uuid.uuid4().hex}"
        # Only a preference, so that the task is not stranded should those workers die.
        where = {"workers": list(self._usable_threads()), "allow_other_workers": True} if self._unfit else {}
        remote = self._client.submit(lambda: get_worker().plugins[name].run(key, request), key=key, **where)
        self._pending[future] = remote
        remote.add_done_callback(lambda _: self._receive(future, remote, request))

    def _receive(self, future: Future[Any], remote: Any, request: bytes) -> None:
        try:
            reply = remote.result()
        except BaseException as error:  # noqa: BLE001 - whatever the cluster did to it costs only this task
            self._settle(future, Failure(f"the cluster lost it: {type(error).__name__}"))
            return
        if isinstance(reply, bytes):
            self._settle(future, pickle.loads(reply))
            return
        address, fault = reply
        if address not in self._unfit:
            self._unfit.add(address)
            log.warning("The Dask worker at %s %s, so it gets no work.", address, fault)
        if self._usable_threads() and not future.done():
            self._send(future, request)
        else:
            self._settle(future, Failure(f"the only Dask worker left {fault}"))

    def _settle(self, future: Future[Any], outcome: Any) -> None:
        with self._settling:
            if self._pending.pop(future, None) is not None and future.set_running_or_notify_cancel():
                future.set_result(outcome)

    def _withdraw(self, future: Future[Any]) -> None:
        """Takes a task back from the scheduler when the caller has cancelled its future."""
        if future.cancelled() and (remote := self._pending.get(future)) is not None:
            remote.cancel()

    def one_at_a_time(self) -> None:
        """Nothing to do: a cluster's owner gives each GPU a worker with one thread."""

    def cancel(self, future: Future[Any]) -> None:
        self._end([future], SECONDS_TO_STOP)

    def abandon(self, patience: float = 0.0) -> None:
        self._end(list(self._pending), patience)

    def _end(self, futures: list[Future[Any]], patience: float) -> None:
        remotes = [remote for remote in map(self._pending.get, futures) if remote is not None]
        for future in futures:
            self._settle(future, CANCELLED)
        name, keys = self._name, [remote.key for remote in remotes]
        if remotes:
            with suppress(OSError):
                self._client.cancel(remotes)
                self._client.run(
                    lambda dask_worker: dask_worker.plugins[name].cancel(keys, patience), on_error="ignore"
                )

    def release(self) -> None:
        """Dask's workers have their own copies of the job, so only the tasks have to end."""
        self.abandon(SECONDS_TO_STOP)

    def close(self) -> None:
        self._client.close()
