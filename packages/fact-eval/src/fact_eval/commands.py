"""The click group of every script in the toolkit: faults end as one line, not a traceback."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from fact_eval.problems import FactError


@contextmanager
def reporting_faults() -> Iterator[None]:
    """Turn bad input and file-system faults into click's one-line error, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 like the files that they become, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
    except FactError as error:
        raise click.ClickException(str(error)) from error
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has gone
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{place}{error.strerror or error}") from error


class FactGroup(click.Group):
    """A group whose commands all report their faults plainly."""

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_faults():
            return super().invoke(ctx)
