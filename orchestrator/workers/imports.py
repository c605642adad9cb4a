"""Times the imports that happen during a fit. PyTorch, for one, imports for seconds as its first optimiser is made."""

import builtins
import sys
import time
from collections.abc import Callable
from threading import get_ident
from typing import Any, Self


class ImportTimer:
    """While it is entered, `seconds` grows with this thread's time inside `import` statements.

    `after_import` is called whenever such a statement has loaded new modules.
    """

    def __init__(self, after_import: Callable[[], None]) -> None:
        self.seconds, self._after_import = 0.0, after_import
        self._thread, self._importing = get_ident(), False

    def __enter__(self) -> Self:
        self._plain_import = builtins.__import__
        builtins.__import__ = self._timed_import
        return self

    def __exit__(self, *_: object) -> None:
        builtins.__import__ = self._plain_import

    def _timed_import(self, *arguments: Any, **options: Any) -> Any:
        if self._importing or get_ident() != self._thread:  # a nested import is within the time of the outer one
            return self._plain_import(*arguments, **options)
        started, modules, self._importing = time.monotonic(), len(sys.modules), True
        try:
            return self._plain_import(*arguments, **options)
        finally:
            self._importing = False
            if len(sys.modules) > modules:
                self.seconds += time.monotonic() - started
                self._after_import()
