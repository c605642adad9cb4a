"""A fitted recipe as bytes, and back."""

import pickle
from pathlib import Path

import cloudpickle

from ngauto.models.fitted import FittedRecipe

SUFFIX = ".pkl"


def path_of(folder: Path, name: str) -> Path:
    """Where the model of this name is stored."""
    return folder / (name + SUFFIX)


def dumps(fitted: FittedRecipe) -> bytes:
    return bytes(cloudpickle.dumps(fitted, protocol=5))


def loads(stored: bytes) -> FittedRecipe:
    fitted: FittedRecipe = pickle.loads(stored)
    return fitted
