from contextlib import closing
from pathlib import Path

import pytest
from support import Runner

from ngauto.workers.local import LocalPool


@pytest.fixture(scope="session")
def pool():
    """One warm worker for all tests that drive the loop from Python, since starting one costs a second."""
    with closing(LocalPool(1, Path.cwd())) as warm:
        yield warm


@pytest.fixture
def runner(tmp_path, pool):
    return Runner(tmp_path, pool)
