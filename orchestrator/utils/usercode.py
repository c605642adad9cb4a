"""Loads what a config names as `file.py:name` or `package.module:name`."""

import importlib
import re
import sys
import traceback
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from ngauto.errors import InputError, did_you_mean

REFERENCE = re.compile(r"(?P<where>.+\.py|[A-Za-z_][\w.]+):(?P<name>[A-Za-z_]\w*)")
MAX_MESSAGE = 600  # characters of an error; some libraries print whole arrays


def is_reference(value: object) -> bool:
    """Whether it is written like `file.py:name` or `package.module:name`."""
    return isinstance(value, str) and REFERENCE.fullmatch(value) is not None


def resolve(value: Any, base: Path, key: str) -> Any:
    """What a reference names. Anything but text is taken to be the object itself, given from Python."""
    if not isinstance(value, str):
        return value
    parts = REFERENCE.fullmatch(value)
    if parts is None:
        raise InputError(f'{key}: {value!r} is not written like "file.py:name" or "package.module:name".')
    where, name = parts["where"], parts["name"]
    is_file = where.endswith(".py")
    if is_file and not (base / where).is_file():
        raise InputError(f"{key}: there is no file {base / where}.")
    folder = (base / where).parent if is_file else base
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        module = _import_file(base / where) if is_file else importlib.import_module(where)
    except Exception as error:
        raise InputError(f"{key}: importing {where} failed: {describe(error)}") from error
    _pickle_by_value(folder)
    if not hasattr(module, name):
        public = (known for known in vars(module) if not known.startswith("_"))
        raise InputError(f"{key}: {where} has no {name!r}. {did_you_mean(name, public)}")
    return getattr(module, name)


def source_file(value: Any, base: Path) -> Path | None:
    """The file behind a `file.py:name` reference."""
    parts = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return base / parts["where"] if parts and parts["where"].endswith(".py") else None


def describe(error: BaseException) -> str:
    """The error and where it was raised, with no traceback. The place is in the user's code, if any was running."""
    frames = list(traceback.extract_tb(error.__traceback__))
    frames = [frame for frame in frames if _is_users(frame.filename)] or frames
    place = f" (in {frames[-1].name}, line {frames[-1].lineno})" if frames else ""
    # XGBoost adds the time and its own stack, which would keep like failures from being grouped.
    message = re.sub(r"^\[\d\d:\d\d:\d\d\] |\s*Stack trace:.*", "", str(error).strip(), flags=re.DOTALL)
    return f"{type(error).__name__}: {message[:MAX_MESSAGE]}{place}"


def _is_users(file: str) -> bool:
    """Whether a source file is none of Python's, ngauto's or an installed library's."""
    elsewhere = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), "<frozen")
    return not file.startswith(elsewhere) and "site-packages" not in file and not file.endswith(".pyx")


def _import_file(path: Path) -> ModuleType:
    # Named by its content, so that two model.py files, or two versions of one, never stand in for each other.
    code = path.read_bytes()
    name = f"{path.stem}_{sha256(bytes(path) + code).hexdigest()[:8]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _pickle_by_value(folder: Path) -> None:
    """The user's own modules travel inside pickles, so workers and stored models need no copy of the files."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        in_folder = file and file.startswith(str(folder)) and _is_users(file)
        if in_folder and name.partition(".")[0] != "ngauto" and module.__name__ == name:
            cloudpickle.register_pickle_by_value(module)
