"""Finding a corpus by its name: in the store, as a folder, or among the bundled corpora.

A user's own corpus always goes before a bundled one of the same name.
"""

from difflib import get_close_matches
from pathlib import Path

from fact_eval import FactError, Record, displayed_records, listing, shown
from factbank_db.catalogue import BUNDLED_CORPORA, how_to_obtain
from factbank_db.corpus import Corpus, Entry, by_split
from factbank_db.projections import project_corpus
from factbank_db.readers import (
    COMPRESSED_SUFFIXES,
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    holds_no_sentences,
    visible_children,
)
from factbank_db.readers.records import read_any_file, read_text_corpus
from factbank_db.stated_splits import (
    FileNames,
    ReadOptions,
    in_order_of_splits,
    split_called,
    splits_in_name,
    with_stated_splits,
)
from factbank_db.store import DEFAULT_DB
from factbank_db.store.rows import corpus_names, read_stored

_READABLE_SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".conll", ".txt")
_DATA_SUFFIXES = (*_READABLE_SUFFIXES, *COMPRESSED_SUFFIXES, ".xlsx", ".parquet")
#: A file with one of these suffixes holds sentences, whatever its name is.
_SENTENCE_SUFFIXES = {".jsonl", ".ndjson", ".conll"}


def load_corpus(
    corpus: str,
    projection: str | None = None,
    db: str | Path = DEFAULT_DB,
    protocol: str = "default",
) -> dict[str, list[Record]]:
    """Return the train, dev and test records of `corpus`, in `projection` or its natural one.

    `corpus` is a name in the store, a folder with train, dev and test files, or the name of a
    bundled corpus. These are tried in that order. A folder's records keep the ids in its files.
    """
    splits = by_split(load_entries(corpus, projection, db, protocol))
    return {split: displayed_records(records) for split, records in splits.items()}


def load_entries(corpus: str, projection: str | None, db: str | Path, protocol: str) -> list[Entry]:
    """Return the sentences that `load_corpus` gives as one list, in the corpus's own order."""
    opened = open_corpus(corpus, db)
    try:
        return project_corpus(opened, projection, protocol)
    except FactError as error:
        raise FactError(f"{corpus}: {error}") from None


def open_corpus(corpus: str, db: str | Path = DEFAULT_DB) -> Corpus:
    """Return `corpus`, which is named as for `load_corpus`, before any projection."""
    if is_stored(corpus, db):
        return read_stored(corpus, db)
    if files := _split_files(corpus):
        return _read_folder(files)
    if corpus in BUNDLED_CORPORA:
        parts = [read_text_corpus(folder, ReadOptions()) for folder in BUNDLED_CORPORA[corpus]]
        return Corpus("text", [entry for part in parts for entry in part.entries])
    raise _not_found(corpus, db)


def corpus_available(corpus: str, db: str | Path = DEFAULT_DB) -> bool:
    """Return whether `load_corpus` would find `corpus`."""
    return corpus in BUNDLED_CORPORA or is_stored(corpus, db) or bool(_split_files(corpus))


def is_stored(corpus: str, db: str | Path) -> bool:
    """Return whether `corpus` is a name in the store. A path such as `./uw` never is."""
    return Path(corpus).name == corpus and corpus in corpus_names(db)


def corpus_inputs(corpus: str, db: str | Path) -> list[Path]:
    """Return the store, and the files or folders that `corpus` is read from."""
    if is_stored(corpus, db):
        return [Path(db)]
    return [Path(db), *(_split_files(corpus) or BUNDLED_CORPORA.get(corpus, ()))]


def _split_files(corpus: str) -> list[Path]:
    """Return the train, dev and test files of the folder `corpus`, if it is such a folder."""
    folder = Path(corpus).expanduser()
    if not corpus or not folder.is_dir():
        return []
    return [
        file
        for file in visible_children(folder)
        if file.suffix.lower() in _READABLE_SUFFIXES
        and splits_in_name(file.stem)
        and not file.is_dir()
    ]


def _read_folder(files: list[Path]) -> Corpus:
    folder = files[0].parent
    for other in visible_children(folder):
        if other not in files and _may_hold_sentences(other, files):
            raise FactError(
                f"{other}: This may be part of the corpus, but only a folder's train, dev and test "
                "files are read. Move it out of the folder, or use `factbank-db import`, which "
                "takes --skip and --split-name."
            )
    entries_of = {file: read_any_file(file) for file in in_order_of_splits(files)}
    entries_of = with_stated_splits(folder, entries_of, ReadOptions(), FileNames.SPLITS)
    return Corpus("folder", [entry for entries in entries_of.values() for entry in entries])


def _may_hold_sentences(path: Path, split_files: list[Path]) -> bool:
    """Return whether something beside a folder's split files looks like more of the corpus."""
    if path.is_dir():
        return split_called(path.name) is not None
    suffix = path.suffix.lower()
    if suffix not in _DATA_SUFFIXES or holds_no_sentences(path):
        return False
    if splits_in_name(path.stem) or _SENTENCE_SUFFIXES.intersection(path.suffixes):
        return True
    return any(suffix == file.suffix.lower() for file in split_files)


def _not_found(corpus: str, db: str | Path) -> FactError:
    if Path(corpus).is_file():
        return FactError(f"{corpus}: This is a single file. {how_to_obtain(corpus)}")
    if Path(corpus).name != corpus:
        return FactError(
            f"{corpus}: This is not a folder with train, dev and test files that end in "
            f"{listing(_READABLE_SUFFIXES, 'or')}. Check the path, or use `factbank-db import`."
        )
    nearest = get_close_matches(corpus, [*BUNDLED_CORPORA, *corpus_names(db)], n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return FactError(
        f"{db}: The store has no corpus {shown(corpus)}.{hint} {how_to_obtain(corpus)}"
    )
