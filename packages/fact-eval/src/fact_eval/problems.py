"""The error that every package raises when its input, not its code, is at fault."""

from collections.abc import Iterable
from difflib import get_close_matches


class FactError(Exception):
    """A fault that the user can mend. The message is one line: where, what, and the fix."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> FactError:
    """The error for a mistyped name, with the nearest valid one and all the others."""
    valid = list(choices)
    nearest = get_close_matches(name, valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return FactError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid)}.")
