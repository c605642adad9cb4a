"""Reads the models of format 1, which were pickles of ngauto's and scikit-learn's own objects.

None of those classes is imported. Each instance is read as a bag of attributes, which format_1_parts.py converts.
"""

import copy
import io
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

from ngauto.models.format_1_parts import CONVERTERS

SUFFIX = ".pkl"
ARRAY_PACKAGES = ("numpy", "scipy")  # a built-in model's arrays and sparse matrices are read as themselves


class _UserCodeError(Exception):
    """The pickle holds an object of the user's, which needs the real scikit-learn."""


def loads(stored: bytes) -> Any:
    try:
        bags = _Unpickler(stored, with_user_code=False).load()
    except _UserCodeError:
        bags = _Unpickler(stored, with_user_code=True).load()
    return copy.deepcopy(bags)  # which converts each bag, even one inside an object of the user's


def holds_user_code(stored: bytes) -> bool:
    try:
        _Unpickler(stored, with_user_code=False).load()
    except _UserCodeError:
        return True
    return False


class _Unpickler(pickle.Unpickler):
    def __init__(self, stored: bytes, *, with_user_code: bool) -> None:
        super().__init__(io.BytesIO(stored))
        self.with_user_code = with_user_code

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if name == "FittedEstimator" and not self.with_user_code:
            raise _UserCodeError
        if package == "ngauto" and name in CONVERTERS:
            return type(name, (_Attributes,), {"convert": staticmethod(CONVERTERS[name])})
        if package == "ngauto" and name in ("Learnt", "Objective"):  # only the converters of their owners read these
            return _Attributes
        if self.with_user_code or package in ARRAY_PACKAGES:
            return super().find_class(module, name)
        if package in ("sklearn", "_loss"):  # the second is how its compiled losses name their module
            return _Attributes
        raise _UserCodeError


class _Attributes:
    """Stands in for any class, and keeps the attributes that its instance was pickled with."""

    convert: ClassVar[Callable[[Any], object] | None] = None

    def __init__(self, *arguments: Any) -> None:
        """Compiled classes are rebuilt by a call, whose arguments no converter needs."""

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        convert = type(self).convert
        return self if convert is None else convert(SimpleNamespace(**copy.deepcopy(vars(self), memo)))
