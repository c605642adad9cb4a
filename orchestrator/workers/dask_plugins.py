"""The code that runs inside Dask's scheduler and workers.

It is sent to them by value and imports ngauto only where a fit runs, so the scheduler needs no ngauto, and a worker
that lacks it can say so.
"""

import pickle
import platform
import shutil
import tempfile
from collections.abc import Iterable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin

OTHER_NAMES = {"xgboost": "xgboost-cpu"}  # the same library under another name


def installed_versions(packages: Iterable[str]) -> dict[str, str | None]:
    """Python's minor version, and each package's without its build tag, such as PyTorch's `+cpu`."""
    versions: dict[str, str | None] = {"Python": ".".join(platform.python_version_tuple()[:2])}
    for package in set(packages) - {"Python"}:
        found = [
            it for name in {package, OTHER_NAMES.get(package, package)} for it in metadata.distributions(name=name)
        ]
        versions[package] = found[0].version.partition("+")[0] if found else None
    return versions


class JobHost(WorkerPlugin):  # type: ignore[misc]
    """Holds the job, and the processes that run its fits. Dask sends it once to every worker, even a late one."""

    def __init__(self, job: bytes, versions: dict[str, str | None]) -> None:
        self.job, self.versions = job, versions

    def setup(self, worker: Any) -> None:
        self.fault = self._difference()
        if self.fault is None:
            from ngauto.workers.group import WorkerGroup

            self.folder = Path(tempfile.mkdtemp(prefix="ngauto-", dir=worker.local_directory))
            (self.folder / "job").write_bytes(self.job)
            self.group = WorkerGroup(worker.state.nthreads, 1, None)
        self.job, self.address = b"", worker.address
        self.assignments: dict[str, Any] = {}

    def _difference(self) -> str | None:
        """What would make this worker's models differ from the coordinator's, or fail to load there."""
        here = installed_versions(self.versions)
        if find_spec("ngauto") is None:
            return "lacks ngauto"
        differences = [
            f"has {name} {here[name]}, not {wanted}" if here[name] else f"lacks {name} {wanted}"
            for name, wanted in sorted(self.versions.items())
            if wanted and here[name] != wanted
        ]
        return "; ".join(differences) or None

    def run(self, key: str, request: bytes) -> bytes | tuple[str, str]:
        """The pickled outcome of the task, or this worker's address and why it will not run it."""
        if self.fault:
            return self.address, self.fault
        from ngauto.workers.group import Assignment, PickledTask

        task, kind, limits = pickle.loads(request)
        assignment = self.assignments[key] = Assignment(PickledTask(task, kind), limits)
        try:
            return pickle.dumps(self.group.run(str(self.folder / "job"), assignment), protocol=5)
        finally:
            self.assignments.pop(key, None)

    def cancel(self, keys: list[str], patience: float) -> None:
        if self.fault is None:
            self.group.cancel(filter(None, map(self.assignments.get, keys)), patience)

    def teardown(self, worker: Any) -> None:
        if self.fault is None:
            self.group.close()
            shutil.rmtree(self.folder, ignore_errors=True)


class CleanUp(SchedulerPlugin):  # type: ignore[misc]
    """When the coordinator goes, however it goes, its job and processes leave every worker."""

    def __init__(self, client: str, name: str) -> None:
        self.client, self.name = client, name

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)
