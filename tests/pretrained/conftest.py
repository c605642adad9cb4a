import time
import zlib

import numpy as np
import pytest
from PIL import Image

from ngauto.data.rows import Rows
from ngauto.io import images
from ngauto.pretrained import cache, hub, vectors


class Pictures:
    """Writes smooth random pictures, which differ by seed."""

    def __init__(self, folder):
        self.folder = folder

    def draw(self, seed, size=(120, 90)):
        coarse = np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype=np.uint8)
        return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)

    def save(self, picture, name, **options):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, **options)
        return str(path)

    def several(self, count):
        return [self.save(self.draw(seed), f"{seed}.jpg") for seed in range(count)]


@pytest.fixture
def pictures(tmp_path):
    return Pictures(tmp_path)


@pytest.fixture
def make_rows(tmp_path):
    """Rows as a layout makes them: one number, and then the summaries of any photos."""

    def make(texts=None, photos=None, cached=True):
        count = len(photos if texts is None else texts)
        x = np.hstack([np.arange(count)[:, None], *([images.summaries(photos)] if photos else [])], dtype=np.float32)
        return Rows(
            x,
            np.zeros(x.shape[1], dtype=np.int64),
            texts={"note": np.array(texts, dtype=object)} if texts else {},
            images={"photo": np.array(photos, dtype=object)} if photos else {},
            image_summaries=range(1, x.shape[1]),
            cache=str(tmp_path / "vectors") if cached else None,
        )

    return make


class StandInNetwork:
    """Gives each cell a random vector that its content seeds, and keeps a list of what it was asked to encode."""

    def __init__(self):
        self.encoded = []

    def use_threads(self, threads):
        pass

    def encode(self, cells, embedding):
        self.encoded += list(cells)
        time.sleep(0.005)  # lets another thread in
        keys, width = vectors.keys_of(cells, embedding.reads), hub.describe(embedding.encoder).width
        salt = zlib.crc32(repr(embedding).encode())
        return np.array([np.random.default_rng([key, salt]).normal(0, width**-0.5, width) for key in keys])


def forget_networks():
    vectors.training_network.cache_clear()
    vectors.prediction_network.cache_clear()
    cache.forget_vectors()


@pytest.fixture
def network(monkeypatch):
    """As if the extra were installed and every built-in encoder downloaded."""
    stand_in = StandInNetwork()
    monkeypatch.setattr(vectors, "open_network", lambda embedding, exact: stand_in)
    monkeypatch.setattr(hub, "extra_is_installed", lambda: True)
    monkeypatch.setattr(hub, "is_on_disk", lambda encoder: True)
    forget_networks()
    yield stand_in
    forget_networks()
