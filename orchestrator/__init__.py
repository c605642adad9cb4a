"""ngauto trains a model, diagnoses its dominant error gap, runs the fitting remedy, and repeats."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ngauto.api import audit, diagnose, load, predict, refit, run
    from ngauto.errors import InputError, RunError
    from ngauto.estimators import AutoClassifier, AutoRegressor

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "InputError",
    "RunError",
    "audit",
    "diagnose",
    "load",
    "predict",
    "refit",
    "run",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `ngauto --help` imports none of it.
    if name not in __all__:
        raise AttributeError(f"module 'ngauto' has no attribute {name!r}")
    home = "estimators" if name.startswith("Auto") else "errors" if name.endswith("Error") else "api"
    return getattr(import_module(f"ngauto.{home}"), name)
