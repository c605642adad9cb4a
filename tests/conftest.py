import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support import Runner

from ngauto.workers.local import LocalPool

# Where the extra `pretrained` is installed, a test with a text column would otherwise download real encoders.
if not os.environ.get("NGAUTO_TEST_PRETRAINED"):
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(tempfile.gettempdir(), "ngauto-tests-have-no-models")))


@pytest.fixture(scope="session")
def pool():
    """One warm worker for all tests that drive the loop from Python, since starting one costs a second."""
    with closing(LocalPool(1, Path.cwd())) as warm:
        yield warm


@pytest.fixture
def runner(tmp_path, pool):
    return Runner(tmp_path, pool)
