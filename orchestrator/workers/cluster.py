"""Workers on a Dask cluster. They share no disk with the coordinator.

Dask cannot stop a running task, and runs one that kills its worker four times. So each of a Dask worker's threads
hands its tasks to a `Slot`, exactly as a local worker does.
"""

import shutil
import tempfile
import time
import uuid
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from distributed import Client, SchedulerPlugin, WorkerPlugin, get_worker

from ngauto.errors import InputError
from ngauto.workers.pool import Failure, Limits
from ngauto.workers.slot import WorkerProcess

CONNECT_SECONDS = 10
COUNT_EVERY = 1.0  # seconds


class _Host(WorkerPlugin):  # type: ignore[misc]
    """Dask sends a plugin once to every worker, those that join later included. This one carries the job."""

    def __init__(self, job: bytes) -> None:
        self.job = job

    def setup(self, worker: Any) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ngauto-", dir=worker.local_directory))
        (self.folder / "job").write_bytes(self.job)
        self.job = b""
        self.free = [WorkerProcess(1, None) for _ in range(worker.state.nthreads)]
        self.busy: set[WorkerProcess] = set()

    def run(self, task: Any, limits: Limits) -> Any:
        slot = self.free.pop() if self.free else WorkerProcess(1, None)
        self.busy.add(slot)
        try:
            return slot.run(str(self.folder / "job"), task, limits)
        finally:
            self.busy.discard(slot)
            self.free.append(slot)

    def abandon(self) -> None:
        for slot in list(self.busy):
            slot.kill()

    def teardown(self, worker: Any) -> None:
        for slot in (*self.free, *self.busy):
            slot.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class _Departure(SchedulerPlugin):  # type: ignore[misc]
    """When the coordinator goes, however it goes, its job and processes leave every worker."""

    def __init__(self, client: str, name: str) -> None:
        self.client, self.name = client, name

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _run_there(name: str, task: Any, limits: Limits) -> Any:
    return get_worker().plugins[name].run(task, limits)


def _abandon_there(name: str, dask_worker: Any) -> None:
    if name in dask_worker.plugins:
        dask_worker.plugins[name].abandon()


class ClusterPool:
    def __init__(self, address: str, most: int | None) -> None:
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"run.cluster: no Dask scheduler answers at {address}: {error}") from None
        self._name, self._most = f"ngauto-{uuid.uuid4().hex}", most
        self._client.register_plugin(_Departure(self._client.id, self._name), name=self._name)
        self._pending: dict[Future[Any], Any] = {}
        self._settling = Lock()
        self._threads, self._counted_at = 0, -COUNT_EVERY

    @property
    def size(self) -> int:
        if time.monotonic() - self._counted_at > COUNT_EVERY:
            with suppress(OSError):
                self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return self._most or self._threads

    @property
    def per_machine(self) -> int:
        return 1

    def share(self, job: Path) -> None:
        try:
            self._client.register_plugin(_Host(job.read_bytes()), name=self._name)
        except ImportError as error:
            raise InputError(f"run.cluster: ngauto must be installed on every Dask worker: {error}") from None

    def submit(self, task: Any, limits: Limits) -> "Future[Any]":
        future: Future[Any] = Future()
        remote = self._pending[future] = self._client.submit(_run_there, self._name, task, limits, pure=False)

        def settle(_: Any) -> None:
            try:
                outcome = remote.result()
            except BaseException as error:  # noqa: BLE001 - whatever the cluster did to it costs only this task
                outcome = Failure(f"the cluster lost it: {type(error).__name__}")
            self._settle(future, outcome)

        remote.add_done_callback(settle)
        future.add_done_callback(lambda _: future.cancelled() and remote.cancel())
        return future

    def _settle(self, future: "Future[Any]", outcome: Any) -> None:
        with self._settling:
            if self._pending.pop(future, None) is not None and future.set_running_or_notify_cancel():
                future.set_result(outcome)

    def one_at_a_time(self) -> None:
        """Nothing to do: a cluster's owner gives each GPU a worker with one thread."""

    def cancel(self, future: "Future[Any]") -> None:
        """One that has started holds its thread until its time limit."""
        future.cancel()

    def abandon(self, patience: float = 0.0) -> None:
        wait([future for future in list(self._pending) if not future.cancelled()], timeout=patience)
        if pending := dict(self._pending):
            for future in pending:
                self._settle(future, Failure("it was given up"))
            with suppress(OSError):
                self._client.cancel(list(pending.values()))
                self._client.run(_abandon_there, self._name, on_error="ignore")

    def close(self) -> None:
        self._client.close()
