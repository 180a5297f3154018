"""Find the files that a prediction's inputs name, and give each a name of its own."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fact_eval import STANDARD_STREAM, FactError, name_of

logger = logging.getLogger(__name__)

_TEXT_SUFFIXES = (".txt", ".text", ".md")


@dataclass(frozen=True)
class InputFile:
    """One file to read, or `-` for standard input."""

    path: str
    #: The path below the folder that all inputs share. The ids of a text's sentences start with it.
    name: str
    is_from_folder: bool = False

    @property
    def is_pipe(self) -> bool:
        """Whether the input can be read only once."""
        return self.path == STANDARD_STREAM or not os.path.isfile(self.path)

    @property
    def suffix(self) -> str:
        """The file's suffix in lower case, such as `.csv` for `Posts.CSV.gz`."""
        return _suffix(self.path)


def find_inputs(paths: Sequence[str | Path], *, warn: bool = False) -> list[InputFile]:
    """Return the files that `paths` name, in order. A folder stands for its text files."""
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders]) if paths else ""
    found: dict[str, InputFile] = {}
    for path in map(str, paths):
        for file in _files_at(path, root, warn):
            if file.name in found:
                raise FactError(f"{name_of(file.path)}: This input is given twice. Give it once.")
            found[file.name] = file
    return list(found.values())


def _files_at(path: str, root: str, warn: bool) -> list[InputFile]:
    if path == STANDARD_STREAM:
        return [InputFile(path, "stdin")]
    if not os.path.exists(path):
        raise FactError(
            f"{path}: There is no such file or folder. Give a path, or - for standard input."
        )
    is_folder = os.path.isdir(path)
    paths = _text_files(Path(path), warn) if is_folder else [path]
    return [InputFile(p, Path(os.path.relpath(p, root)).as_posix(), is_folder) for p in paths]


def _text_files(folder: Path, warn: bool) -> list[str]:
    """Return the text files at any depth below `folder`, leaving out hidden ones."""
    texts, others = [], []
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if is_hidden or not path.is_file():
            continue
        if _suffix(path.name) in _TEXT_SUFFIXES:
            texts.append(str(path))
        else:
            others.append(str(path))
    if not texts:
        raise FactError(
            f"{folder}: This folder has no .txt, .text or .md file. Name the files to read."
        )
    if others and warn:
        logger.warning(
            "%s: Files that are not .txt, .text or .md are skipped (%d, such as %s). "
            "Name them as inputs to read them.",
            folder,
            len(others),
            others[0],
        )
    return texts


def _suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix
