import pytest

from ngauto.config import DataConfig
from ngauto.io.tables import read_first


@pytest.fixture
def write(tmp_path):
    def write(content, name="train.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def read(tmp_path, write):
    def read(source, target="y", **keys):
        train = write(source) if isinstance(source, str | bytes) else source
        return read_first(DataConfig(train=train, target=target, **keys), tmp_path)

    return read


@pytest.fixture
def column(read):
    """Reads these cells as the column x."""
    return lambda cells, **keys: read("x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells), **keys)
