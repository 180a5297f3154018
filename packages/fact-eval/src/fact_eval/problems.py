"""The error that every package raises when its input is at fault, and helpers for its message."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from difflib import get_close_matches
from pathlib import Path

_LONGEST_SHOWN = 60


class FactError(Exception):
    """A fault that the user can mend.

    The message gives the place if there is one, then what is wrong, and then what to do.
    """


class faults_at(AbstractContextManager[object]):
    """Puts `place`, such as a file and its row, before the message of a FactError in its block.

    Readers enter it for every row, and a class is far quicker to enter than a generator.
    """

    def __init__(self, place: str | Path) -> None:
        self._place = place

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, FactError):
            raise FactError(f"{self._place}: {error}") from None


def shown(value: object) -> str:
    """Return `value` in quotes, with control characters escaped, cut short to fit a message."""
    text = repr(value)
    if len(text) > _LONGEST_SHOWN:
        return text[: _LONGEST_SHOWN - 3] + "..."
    return text


def counted(count: int, noun: str) -> str:
    """Return a number with its noun: `1 sentence` or `1,200 sentences`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Iterable[str], conjunction: str = "and") -> str:
    """Return the names as they stand in a sentence: `a, b and c`."""
    words = list(names)
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> FactError:
    """Return the error for a mistyped name. It suggests the nearest choice, and lists them all."""
    valid = list(choices)
    nearest = get_close_matches(name, valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return FactError(f"The {kind} {name!r} is unknown.{hint} Choose from: {', '.join(valid)}.")
