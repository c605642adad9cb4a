import pytest

from ngauto.config import DataConfig
from ngauto.data.dataset import load_dataset, narrowed
from ngauto.data.encoder import RowEncoder
from ngauto.data.layout import Layout
from ngauto.data.usable import Wants
from ngauto.io.schema import Schema


@pytest.fixture
def load(tmp_path):
    """Loads a dataset. Paths are relative to `tmp_path`."""
    return lambda train, wants=None, target="y", **keys: load_dataset(
        DataConfig(train=train, target=target, **keys), tmp_path, wants or Wants()
    )


@pytest.fixture
def as_csv(tmp_path):
    def write(frame, name="train.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def encoder_of():
    """The encoder of a dataset's model, once that has been stored and loaded."""

    def stored(dataset):
        schema = Schema.model_validate_json(narrowed(dataset.schema, dataset.layout).model_dump_json())
        return RowEncoder(schema, Layout.model_validate_json(dataset.layout.model_dump_json()))

    return stored
