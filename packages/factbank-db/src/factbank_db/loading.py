"""From a corpus's name to its records: the store, the bundled corpus, or a folder."""

from difflib import get_close_matches
from pathlib import Path

from fact_eval import FactError, Record, open_input, read_conll
from factbank_db.catalogue import how_to_obtain
from factbank_db.corpus import LARGE_SAMPLE, SAMPLE, Corpus, Entry, by_split
from factbank_db.labelled_text import read_labelled_text
from factbank_db.projections import project_corpus
from factbank_db.readers import JSON_SUFFIXES, split_files
from factbank_db.readers.records import labelled_records, read_text_corpus
from factbank_db.store import DEFAULT_DB
from factbank_db.store.rows import corpus_names, read_stored

SAMPLE_FOLDER = Path(__file__).with_name(SAMPLE)
_SUFFIXES = (*JSON_SUFFIXES, ".conll", ".txt")


def load_corpus(
    corpus: str,
    projection: str | None = None,
    db: str | Path = DEFAULT_DB,
    protocol: str = "default",
) -> dict[str, list[Record]]:
    """The train, dev and test records of `corpus`, in `projection` or else its natural one.

    `corpus` is `sample`, a name in the store, a folder with train, dev and test files, or
    `sample-large`, tried in that order. A folder's records keep the ids that its files give them.
    """
    return by_split(load_entries(corpus, projection, db, protocol))


def load_entries(corpus: str, projection: str | None, db: str | Path, protocol: str) -> list[Entry]:
    """What `load_corpus` gives, in the corpus's own order."""
    opened = open_corpus(corpus, db)
    try:
        return project_corpus(opened, projection, protocol)
    except FactError as error:
        raise FactError(f"{corpus}: {error}") from None


def open_corpus(corpus: str, db: str | Path = DEFAULT_DB) -> Corpus:
    """`corpus`, named as for `load_corpus`, before any projection."""
    if corpus == SAMPLE:
        return read_text_corpus(SAMPLE_FOLDER)
    if is_stored(corpus, db):
        return read_stored(corpus, db)
    if files := _folder_files(corpus):
        entries = [Entry(record, split) for split, file in files.items() for record in _read(file)]
        return Corpus("folder", entries)
    if corpus == LARGE_SAMPLE:
        further = read_text_corpus(SAMPLE_FOLDER.with_name(LARGE_SAMPLE))
        return Corpus("text", read_text_corpus(SAMPLE_FOLDER).entries + further.entries)
    raise FactError(_why_missing(corpus, db))


def corpus_available(corpus: str, db: str | Path = DEFAULT_DB) -> bool:
    """Whether `load_corpus` would find `corpus`."""
    return corpus in (SAMPLE, LARGE_SAMPLE) or is_stored(corpus, db) or bool(_folder_files(corpus))


def is_stored(corpus: str, db: str | Path) -> bool:
    """Whether `corpus` names a corpus in the store. A path never does, nor does `sample`."""
    return corpus != SAMPLE and Path(corpus).name == corpus and corpus in corpus_names(db)


def refuse_to_overwrite(corpus: str, db: str | Path, path: str | Path) -> None:
    """Refuse an output file that is the store, or that `corpus` is read from."""
    if Path(path).resolve() == Path(db).resolve():
        raise FactError(f"{path} is the store itself; choose another file to write")
    own = () if corpus == SAMPLE or is_stored(corpus, db) else _folder_files(corpus).values()
    if Path(path).exists() and any(file.samefile(path) for file in own):
        raise FactError(f"{path} is part of the corpus, and would be lost; write somewhere else")


def _folder_files(corpus: str) -> dict[str, Path]:
    folder = Path(corpus).expanduser()
    return split_files(folder, _SUFFIXES) if corpus and folder.is_dir() else {}


def _read(file: Path) -> list[Record]:
    if file.suffix.lower() == ".txt":
        return [entry.record for entry in read_labelled_text(file)]
    if file.suffix.lower() == ".conll":
        return read_conll(file)
    return labelled_records(open_input(file))


def _why_missing(corpus: str, db: str | Path) -> str:
    if Path(corpus).is_file():
        return f"{corpus} is a single file; {how_to_obtain(corpus)}"
    if Path(corpus).name != corpus:
        return f"{corpus} is not a folder with train, dev and test files ({', '.join(_SUFFIXES)})"
    nearest = get_close_matches(corpus, [SAMPLE, LARGE_SAMPLE, *corpus_names(db)], n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return f"{db} has no corpus {corpus!r}{hint}; {how_to_obtain(corpus)}"
