from types import SimpleNamespace

import cloudpickle
import pytest
from support import classes, setup_for

from ngauto.workers.tasks import Job


class Call:
    """A task that calls a function of the job. The function travels by value."""

    def __init__(self, function):
        self.function = function

    def __reduce__(self):
        function = self.function
        task = SimpleNamespace(run=lambda job, threads: function(job))
        return cloudpickle.loads, (cloudpickle.dumps(task),)


@pytest.fixture(scope="session")
def call():
    return Call


@pytest.fixture
def job_file(tmp_path):
    setup, path = setup_for(classes(100)), tmp_path / "job"
    Job(setup.dataset.sample, setup.shape.problem, {}, 0).save(path)
    return path
