"""The two ways a command can fail."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user gave something that cannot be used. The message names the place and the mend."""


class WorkError(RuntimeError):
    """The input was fine, but the work failed."""


class StorageError(WorkError):
    """The home could not be read or written."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer the nearest name or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; " + (
        f"choose from {', '.join(choices)}" if choices else "there are none yet"
    )
