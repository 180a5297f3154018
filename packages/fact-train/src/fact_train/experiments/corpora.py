"""The corpora of an experiment, each loaded once, and those that are still to be obtained."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fact_eval import FactError, Record
from fact_train.harness.data import TaskData, data_hashes, split_data_name
from fact_train.harness.family import Task
from factbank_db import corpus_available, how_to_obtain, list_corpora, load_corpus, open_corpus


class Unavailable(FactError):
    """Data that a system needs is absent, or lacks the projection, so its row is skipped."""


class Data(NamedTuple):
    """A corpus in one projection, under one protocol. A folder is named by its full path."""

    corpus: str
    projection: str
    protocol: str

    @property
    def name(self) -> str:
        """As `--data` takes it."""
        return f"{self.corpus}:{self.projection}"

    @property
    def short_name(self) -> str:
        return f"{Path(self.corpus).name}:{self.projection}"


@dataclass
class Corpora:
    """Loads data by name. `missing` says how to obtain each corpus that was asked for in vain."""

    db: str | Path
    missing: dict[str, str] = field(default_factory=dict)
    _found: dict[tuple[str, str], Data] = field(default_factory=dict)
    _loaded: dict[Data, TaskData] = field(default_factory=dict)
    _hashes: dict[Data, dict[str, dict[str, str]]] = field(default_factory=dict)

    def require(self, names: Sequence[str]) -> None:
        """Raise `Unavailable`, naming each absent corpus among `CORPUS[:PROJECTION]` names."""
        corpora = dict.fromkeys(split_data_name(name)[0] for name in names)
        if absent := [corpus for corpus in corpora if not corpus_available(corpus, self.db)]:
            self.missing |= {corpus: how_to_obtain(corpus) for corpus in absent}
            raise Unavailable(f"needs {', '.join(absent)}")

    def find(self, name: str, protocol: str) -> Data:
        """The data that `CORPUS[:PROJECTION]` means, spelled in one way whatever its name."""
        if (name, protocol) not in self._found:
            self.require([name])
            self._found[name, protocol] = self._load(*split_data_name(name), protocol)
        return self._found[name, protocol]

    def records(self, data: Data, split: str) -> Sequence[Record]:
        """The records of one split, which may be none."""
        return self._loaded[data].splits().get(split, ())

    def hashes(self, data: Data) -> dict[str, dict[str, str]]:
        """What identifies the data: its short name, and a hash of each split."""
        if data not in self._hashes:
            self._hashes[data] = data_hashes([self._loaded[data]])
        return self._hashes[data]

    def is_split_as_published(self, corpus: str) -> bool:
        """Whether a corpus has its own split or a paper's, and none of the user's choosing."""
        methods = (row["split_method"] for row in list_corpora(self.db) if row["name"] == corpus)
        return all(method == "own" or "recipe" in method for method in methods)

    def _load(self, corpus: str, projection: str | None, protocol: str) -> Data:
        try:
            splits = load_corpus(corpus, projection, self.db, protocol)
        except FactError as error:
            open_corpus(corpus, self.db)  # a corpus that cannot even be read is an error
            raise Unavailable(str(error)) from error
        first = next((records[0] for records in splits.values() if records), None)
        if first is None:
            raise Unavailable(f"{corpus} has no sentence in the {projection} projection")
        data = Data(_full_name(corpus), first.projection, protocol)
        task = Task(Path(data.corpus).name, data.projection)
        self._loaded[data] = TaskData(task, splits["train"], splits["dev"], splits["test"])
        return data


def _full_name(corpus: str) -> str:
    # A bare name may be the store's, which goes before a folder of that name.
    return corpus if Path(corpus).name == corpus else str(Path(corpus).expanduser().resolve())
