"""Send the package's progress messages to standard error, and to a run's log file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from fact_eval import printable

_PACKAGE_LOGGER = logging.getLogger("fact_train")


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A message may quote a user's file, whose control characters must not reach the terminal.
        for line in self.format(record).split("\n"):
            click.echo(printable(line), err=True)


# A logger adds the same handler only once, however often `show_progress` is called.
_STANDARD_ERROR = _StandardErrorHandler()


def show_progress() -> None:
    """Print the progress messages on standard error from now on."""
    _PACKAGE_LOGGER.setLevel(logging.INFO)
    _PACKAGE_LOGGER.addHandler(_STANDARD_ERROR)


class _LogFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Print no traceback on a full disk. The next write of a run's file reports that."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Append the progress messages to a file during the block, and close the file after it."""
    handler = _LogFileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    earlier_level = _PACKAGE_LOGGER.level
    _PACKAGE_LOGGER.setLevel(logging.INFO)
    _PACKAGE_LOGGER.addHandler(handler)
    try:
        yield
    finally:
        _PACKAGE_LOGGER.removeHandler(handler)
        _PACKAGE_LOGGER.setLevel(earlier_level)
        handler.close()
