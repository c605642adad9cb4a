"""Errors, sorted by what the caller should do."""

from collections.abc import Iterable
from difflib import get_close_matches


class NgautoError(Exception):
    """Carries a message meant for the user, and the command's exit status."""

    exit_status = 1


class InputError(NgautoError, ValueError):
    """The config or the data needs mending. The message names the file, column or key."""

    exit_status = 2


class RunError(NgautoError):
    """The input was sound, but no model could be delivered."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The sentence that ends a message about an unknown name.

    >>> did_you_mean("chruned", ["age", "churned"])
    "Did you mean 'churned'?"
    """
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = [repr(name) for name in by_folded.values()]
    return f"Known: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
