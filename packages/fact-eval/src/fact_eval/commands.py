"""The click group of every script in the toolkit: faults end as one line, not a traceback."""

from typing import Any

import click

from fact_eval.problems import FactError


class FactGroup(click.Group):
    """Reports bad input and file-system faults in one line, with exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FactError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
