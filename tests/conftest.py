import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support import Runner

from ngauto.budget.ending import Ending
from ngauto.workers.local import LocalPool

# Where the extra `pretrained` is installed, a test with a text column would otherwise download real encoders.
if not os.environ.get("NGAUTO_TEST_PRETRAINED"):
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(tempfile.gettempdir(), "ngauto-tests-have-no-models")))


@pytest.fixture(scope="session")
def pool():
    """One warm worker for all tests that drive the loop from Python, since starting one costs a second."""
    with closing(LocalPool(1, Path.cwd())) as warm:
        yield warm


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """They take longer than a small run does. tests/report draws them, and so does every run of the command."""
    monkeypatch.setattr(Ending, "seconds_for_charts", 0.0)


@pytest.fixture
def runner(tmp_path, pool):
    return Runner(tmp_path, pool)
