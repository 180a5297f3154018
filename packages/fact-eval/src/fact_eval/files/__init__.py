"""Read a text file line by line, and write one safely. Each module here handles one kind of file.

This is the one place that decodes bytes. An output appears whole, and never replaces an input or
a store.
"""

import errno
import filecmp
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from fact_eval.problems import FactError

#: The path that means standard input or standard output.
STANDARD_STREAM = "-"
MAX_LINE_CHARACTERS = 1_000_000
NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")

#: Lines without their endings, each with its number from 1.
Lines = Iterable[tuple[int, str]]

_GZIP_HEADER = b"\x1f\x8b"
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".docx", ".pdf", *COMPRESSED_SUFFIXES)
_NOT_TEXT = (
    "This is not UTF-8 text. It may be Windows-1252, UTF-16, a workbook or an archive. Unpack it, "
    'or save it as UTF-8, which Excel calls "CSV UTF-8".'
)
_TOO_LONG = (
    f"The line is longer than {MAX_LINE_CHARACTERS:,} characters. Put one sentence on each line."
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
                    raise at_line(path, number, _TOO_LONG)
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


def read_text(path: str | Path) -> str:
    """Return the lines of a small file as one string, without a last line ending."""
    return "\n".join(line for _, line in iter_lines(path))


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


def is_stream(path: str | Path) -> bool:
    """Return whether `path` is standard output, a pipe or a device, which cannot be replaced."""
    if str(path) in (STANDARD_STREAM, "/dev/stdout", "/dev/stderr"):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def check_outputs(
    outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None] = ()
) -> None:
    """Raise FactError if an output file is an input, a store, a folder or another output.

    Call it before the work starts. It sees through links and other spellings of a path. An input
    that is a folder stands for every file in it, `-` for a file redirected to standard input,
    and None for an option that was not given.
    """
    paths = [path for path in outputs if path is not None and not is_stream(path)]
    input_files = set(_input_identities(inputs)) if paths else set()
    output_files = set()
    for path in paths:
        _check_output_path(path)
        identity = _identity(path)
        if identity in input_files:
            raise FactError(
                f"{path}: This file is also an input, and would be lost. Name another output file."
            )
        if identity in output_files:
            raise FactError(f"{path}: This file is named for two outputs. Give each its own file.")
        output_files.add(identity)


def _input_identities(inputs: Iterable[str | Path | None]) -> Iterator[object]:
    for path in filter(None, inputs):
        if str(path) == STANDARD_STREAM:
            yield _identity("/dev/stdin")
        elif os.path.isdir(path):
            yield from map(_identity, Path(path).rglob("*"))
        else:
            yield _identity(path)


def _identity(path: str | Path) -> object:
    """Return a value that is equal for all paths to one file, whether or not it exists yet."""
    real_path = os.path.realpath(path)
    if not os.path.exists(real_path):
        return real_path
    status = os.stat(real_path)
    return status.st_dev, status.st_ino


def _check_output_path(path: str | Path) -> None:
    real_path = os.path.realpath(path)
    if os.path.isdir(real_path):
        raise FactError(f"{path}: This is a folder. Name a file to write.")
    suffix = Path(path).suffix.lower()
    if suffix in _BINARY_SUFFIXES:
        raise FactError(
            f"{path}: The output is plain text, so it would not open as a {suffix} file. "
            "Give it another ending, such as .csv for a spreadsheet or .jsonl for records."
        )
    if any(_is_sqlite(real_path.removesuffix(ending)) for ending in ("", *_SQLITE_SIDE_FILES)):
        raise FactError(
            f"{path}: This file belongs to an SQLite store, which would be lost. "
            "Name another output file."
        )


def _is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


@contextmanager
def atomic_writer(path: str | Path, *, overwrite: bool = True) -> Iterator[TextIO]:
    """Yield a UTF-8 text stream whose file appears whole or not at all. `-` is standard output.

    It never replaces an SQLite store. For a file that people correct by hand, pass the user's
    `--overwrite` as `overwrite`: if it is false, a file that would change is refused.
    """
    if str(path) == STANDARD_STREAM:
        yield sys.stdout
        return
    if is_stream(path):
        with open(path, "a", encoding="utf-8", newline="") as stream:
            yield stream
        return
    _check_output_path(path)
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".{final.name[:100]}.{os.urandom(4).hex()}.tmp")
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(temporary, "x", encoding="utf-8", newline="") as stream:
            if final.exists():
                temporary.chmod(final.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if not overwrite:
            check_unchanged(path, temporary)
        temporary.replace(final)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_unchanged(path: str | Path, new_version: str | Path) -> None:
    """Raise FactError if `path` holds something, and the file `new_version` differs from it."""
    if not os.path.isfile(path) or os.path.getsize(path) == 0:
        return
    if not filecmp.cmp(path, new_version, shallow=False):
        raise FactError(
            f"{path}: This file exists and would change, so any corrections in it would be lost. "
            "Name another file, or add --overwrite."
        )


@contextmanager
def reporting_full_disk(place: str | Path, advice: str = "run the command again") -> Iterator[None]:
    """Turn a full disk into a FactError that ends with "Make room, and ADVICE."."""
    try:
        yield
    except FactError:
        raise
    except Exception as error:
        code = _no_room_code(error)
        if code is None:
            raise
        raise FactError(
            f"{place}: There is no room to write this ({os.strerror(code)}). "
            f"Make room, and {advice}."
        ) from error


def _no_room_code(error: BaseException | None) -> int | None:
    """Return the error number of the full disk that caused `error`, if one did."""
    while error is not None:
        for code in NO_ROOM_ERRORS:
            if isinstance(error, OSError) and error.errno == code:
                return code
            # safetensors and tokenizers are written in Rust, and give the number only as text.
            if f"(os error {code})" in str(error):
                return code
        error = error.__cause__ or error.__context__
    return None
