"""The click group of every script in the toolkit. It ends a fault with a message, not a trace."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from fact_eval.files import NO_ROOM_ERRORS
from fact_eval.problems import FactError
from fact_eval.tables import printable


@contextmanager
def reporting_faults() -> Iterator[None]:
    """Turn bad input and file-system faults into click's error message, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 like the files that they become, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
    except FactError as error:
        raise _click_error(str(error)) from error
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has gone.
    except OSError as error:
        raise _click_error(_file_system_message(error)) from error


def _click_error(message: str) -> click.ClickException:
    """Return the error for a message, which may quote escape sequences from a user's file."""
    return click.ClickException("\n".join(map(printable, message.split("\n"))))


def _file_system_message(error: OSError) -> str:
    if error.strerror is None:
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in NO_ROOM_ERRORS:
        return f"{place}{error.strerror}. Make room, and run the command again."
    return f"{place}{error.strerror}. Check the path and its permissions."


class DeferredChoice(click.Choice[str]):
    """A choice, in any letter case, whose values are imported only when its command is used."""

    def __init__(self, get_choices: Callable[[], Sequence[str]]) -> None:
        self._get_choices = get_choices
        self.case_sensitive = False

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        return self._get_choices()


class FactGroup(click.Group):
    """A group whose commands all report their faults plainly."""

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_faults():
            return super().invoke(ctx)
