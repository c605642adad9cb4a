"""Peak memory of a run on folders of photos. It needs the pretrained extra, and no network.

python photos.py 1000 10000

The encoder is a tiny one with random weights, so that the time and the memory are mostly ngauto's own.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers
from PIL import Image
from resources import watch

import ngauto

CONFIG = """
data = {train = "photos", target = "tint"}
model = {encoders = ["encoder"], family = "linear"}
remedies = {only = ["transfer"]}
run = {budget = "20m", max_trials = 4, workers = 2, output = "run"}
"""


def prepare(folder, count):
    random = np.random.default_rng(0)
    for number in range(count):
        tint = number % 3
        coarse = (random.integers(200, size=(6, 6, 3)) + 12 * np.eye(3)[tint]).astype(np.uint8)
        path = folder / "photos" / str(tint) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(coarse).resize((256, 192)).save(path)
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    transformers.ViTModel(transformers.ViTConfig(patch_size=32, **sizes)).save_pretrained(folder / "encoder")
    (folder / "config.toml").write_text(CONFIG)


if __name__ == "__main__":
    for count in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            prepare(Path(scratch), count)
            seconds, together, coordinator = np.max(list(watch(Path(scratch), 0.2)), axis=0)
            assert "transfer" in [it.remedy for it in ngauto.audit(Path(scratch, "run")).record.history.rounds]
        print(
            f"{count:,} photos: {seconds:.0f} s, {together / 1e6:,.0f} MB, of which coordinator {coordinator / 1e6:.0f}"
        )
