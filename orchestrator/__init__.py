"""ngauto trains a model, diagnoses its dominant error gap, runs the fitting remedy, and repeats."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ngauto.api import audit, diagnose, evaluate, export, load, predict, refit, run
    from ngauto.errors import InputError, RunError
    from ngauto.estimators import AutoClassifier, AutoRegressor

    __version__: str

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "InputError",
    "RunError",
    "audit",
    "diagnose",
    "evaluate",
    "export",
    "load",
    "predict",
    "refit",
    "run",
]
_MODULES = {"AutoClassifier": "estimators", "AutoRegressor": "estimators", "InputError": "errors", "RunError": "errors"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `ngauto --help` imports none of it.
    if name == "__version__":
        from importlib.metadata import version

        return version("ngauto")
    if name not in __all__:
        raise AttributeError(f"module 'ngauto' has no attribute {name!r}")
    return getattr(import_module(f"ngauto.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
