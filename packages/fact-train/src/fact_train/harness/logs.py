"""Where the package's progress messages go: to standard error, and to a run's log file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


_HANDLER = _StandardError()


def show_progress() -> None:
    """Print the toolkit's progress messages on standard error."""
    logger = logging.getLogger("fact_train")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Print no traceback for a full disk, which the next write of the run's files reports."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    logger, handler = logging.getLogger("fact_train"), _LogFile(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()
