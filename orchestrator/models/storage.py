"""A fitted recipe as bytes, and back."""

import pickle

import cloudpickle

from ngauto.models.fitted import FittedRecipe

SUFFIX = ".pkl"


def dumps(fitted: FittedRecipe) -> bytes:
    return bytes(cloudpickle.dumps(fitted, protocol=5))


def loads(stored: bytes) -> FittedRecipe:
    fitted: FittedRecipe = pickle.loads(stored)
    return fitted
