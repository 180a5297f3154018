"""Read text files line by line. Each module of this package then reads one kind of file.

This is the one place that decodes bytes.
"""

import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from fact_eval.outputs import STANDARD_STREAM
from fact_eval.problems import FactError

MAX_LINE_CHARACTERS = 1_000_000

#: Lines without their endings, each with its number from 1.
Lines = Iterable[tuple[int, str]]

_GZIP_HEADER = b"\x1f\x8b"
_NOT_TEXT = (
    "This is not UTF-8 text. It may be Windows-1252, UTF-16, a workbook or an archive. Unpack it, "
    'or save it as UTF-8, which Excel calls "CSV UTF-8".'
)


def name_of(path: str | Path) -> str:
    """Return what a message calls this input."""
    return "standard input" if str(path) == STANDARD_STREAM else str(path)


def at_line(name: str | Path, number: int, problem: object) -> FactError:
    """Return the error for a problem on one line of a file."""
    return FactError(f"{name_of(name)}, line {number}: {problem}")


def iter_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Yield each line of a UTF-8 file with its number from 1, and without its ending.

    The file may be compressed with gzip. `-` is standard input.
    """
    number = 0
    with _open_text(path) as stream:
        try:
            while line := stream.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                line = line.removesuffix("\n")
                if len(line) > MAX_LINE_CHARACTERS:
                    problem = (
                        f"The line is longer than {MAX_LINE_CHARACTERS:,} characters. "
                        "Put one sentence on each line."
                    )
                    raise at_line(path, number, problem)
                if "\0" in line:
                    raise at_line(path, number, _NOT_TEXT)
                yield number, line
        except UnicodeDecodeError as error:
            # The decoder reads ahead, so the bad byte may be several lines further on.
            lines_ahead = error.object[: error.start].count(b"\n")
            raise at_line(path, number + 1 + lines_ahead, _NOT_TEXT) from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise FactError(
                f"{path}: This compressed file is damaged or cut off. Get a whole copy of it."
            ) from None


@contextmanager
def _open_text(path: str | Path) -> Iterator[TextIO]:
    if str(path) == STANDARD_STREAM:
        stdin = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig")
        try:
            yield stdin
        finally:
            if not stdin.closed:
                stdin.detach()  # Otherwise it would close the process's standard input.
        return
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise FactError(f"{path}: {error.strerror}. Give the path of a readable file.") from None
    with file:
        binary = gzip.open(file) if file.peek().startswith(_GZIP_HEADER) else file  # noqa: SIM115
        with io.TextIOWrapper(binary, encoding="utf-8-sig") as stream:
            yield stream
