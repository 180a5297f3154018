"""Text in and out: the one place that decodes a file, and the one that writes it whole."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from fact_eval.outputs import STANDARD_STREAM, atomic_writer  # noqa: F401
from fact_eval.problems import FactError

MAX_LINE_CHARACTERS = 1_000_000

#: Lines without their endings, each with its number from 1.
Lines = Iterable[tuple[int, str]]


def name_of(path: str | Path) -> str:
    """What a message calls this input."""
    return "standard input" if str(path) == STANDARD_STREAM else str(path)


def at_line(name: str | Path, number: int, problem: object) -> FactError:
    """The error for a problem on one line of a file."""
    return FactError(f"{name_of(name)}, line {number}: {problem}")


def iter_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Each line of a UTF-8 file with its number from 1, without its ending. `-` is stdin."""
    number = 0
    with _opened(path) as stream:
        try:
            for line in iter(partial(stream.readline, MAX_LINE_CHARACTERS + 1), ""):
                number += 1
                line = line.removesuffix("\n")
                if len(line) > MAX_LINE_CHARACTERS:
                    limit = f"{MAX_LINE_CHARACTERS:,} characters"
                    raise at_line(path, number, f"longer than {limit}; put one sentence a line")
                if "\0" in line:
                    raise at_line(path, number, "holds a null byte; save the file as UTF-8 text")
                yield number, line
        except UnicodeDecodeError as error:
            number += 1 + error.object[: error.start].count(b"\n")
            raise at_line(path, number, "is not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def _opened(path: str | Path) -> Iterator[TextIO]:
    if str(path) == STANDARD_STREAM:
        stdin = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig")
        try:
            yield stdin
        finally:
            if not stdin.closed:
                stdin.detach()  # or it would close the process's own
        return
    try:
        stream = open(path, encoding="utf-8-sig")  # noqa: SIM115
    except OSError as error:
        raise FactError(f"{path}: {error.strerror}; give the path of a readable file") from None
    with stream:
        yield stream
