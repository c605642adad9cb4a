"""Writes scikit-learn's digits (E. Alpaydin and C. Kaynak, UCI) as image files, and lists their paths."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits


def images():
    digits, folder = load_digits(), Path(__file__).parent / "runs" / "images"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.npy" for number in range(len(digits.images))]
    for path, image in zip(paths, digits.images, strict=True):
        np.save(path, image.astype(np.float32) / 16)
    return pd.DataFrame({"path": map(str, paths), "digit": digits.target})
