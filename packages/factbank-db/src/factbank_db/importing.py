"""Bringing a corpus into the store: from its files, from the web, or under another split."""

import dataclasses
import glob
from collections.abc import Callable
from pathlib import Path

from fact_eval import FactError, Source, shown, unknown_name
from factbank_db.catalogue import (
    LICENSED_CORPORA,
    OPEN_CORPORA,
    OPEN_CORPORA_URL,
    how_to_obtain,
    open_corpus,
)
from factbank_db.checks import corpus_problems
from factbank_db.corpus import SPLITS, Corpus, with_unique_ids
from factbank_db.readers import (
    brat,
    factbank,
    gate,
    ldccb,
    maven_fact,
    modal_dependency,
    mpqa,
    records,
    umr,
)
from factbank_db.splits import SplitRule
from factbank_db.stated_splits import ReadOptions
from factbank_db.store import DEFAULT_DB, check_new_name, is_stored, save_corpus

#: The reader of each format that `import` takes.
IMPORT_FORMATS: dict[str, Callable[[Path, ReadOptions], Corpus]] = {
    "factbank": factbank.read,
    "jiant": records.read_jiant_corpus,
    "conll": records.read_conll_corpus,
    "records": records.read_records_corpus,
    "table": records.read_records_corpus,
    "text": records.read_text_corpus,
    "brat": brat.read,
    "gate": gate.read,
    "ldccb": ldccb.read,
    "mpqa": mpqa.read,
    "umr": umr.read,
    "modal-dependency": modal_dependency.read,
    "maven-fact": maven_fact.read,
}

_SECONDS_TO_WAIT_FOR_SERVER = 30


def read_corpus(corpus_format: str, path: Source, options: ReadOptions | None = None) -> Corpus:
    """Return the corpus in a file or a folder, with the split that its files state, if any.

    For the formats `records` and `table`, `path` may also be records, a data frame or a dataset,
    or a dict that has one of them for each split.
    """
    if corpus_format not in IMPORT_FORMATS:
        raise unknown_name("corpus format", corpus_format, IMPORT_FORMATS)
    read, options = IMPORT_FORMATS[corpus_format], options or ReadOptions()
    if isinstance(path, str | Path):
        if not Path(path).exists():
            raise FactError(f"{path}: There is no such file or folder. Check the path.")
        corpus = read(Path(path), options)
    elif read is records.read_records_corpus:
        corpus = records.read_held_corpus(path, options)
    else:
        raise FactError(f"A {corpus_format} corpus is read from files. Give their path.")
    if not corpus.entries:
        raise FactError(
            f"{_origin(path)}: There is no sentence here. Check the path and the format."
        )
    return corpus


def _origin(path: Source) -> str:
    return str(path) if isinstance(path, str | Path) else records.HELD_CORPUS


def import_corpus(
    corpus_format: str,
    path: Source,
    name: str,
    db: str | Path = DEFAULT_DB,
    *,
    replace: bool = False,
    split: SplitRule | None = None,
    options: ReadOptions | None = None,
) -> Corpus:
    """Read, split and store a corpus, and return it. A failure leaves the store as it was."""
    check_new_name(name, db, replace)
    split = split or SplitRule()
    options = dataclasses.replace(options or ReadOptions(), splitting_anew=split.makes_new_split)
    corpus = read_corpus(corpus_format, path, options)
    return _split_and_save(corpus, _origin(path), split, name, db, replace)


def resplit(
    corpus: str,
    split: SplitRule,
    db: str | Path = DEFAULT_DB,
    *,
    name: str | None = None,
    replace: bool = False,
) -> Corpus:
    """Store `corpus` with another split: as `name`, or in its own place if `replace` is true."""
    opened = open_corpus(corpus, db)
    if name is None and not is_stored(corpus, db):
        raise FactError(
            f"{shown(corpus)} is not in the store, so its split cannot be changed. "
            "Store a newly split copy with --as NAME."
        )
    if name is None and not replace:
        raise FactError(
            f"The present split of {shown(corpus)} would be lost. "
            "Store a newly split copy with --as NAME, or give that split up with --replace."
        )
    if opened.format == "folder":
        opened = Corpus("records", with_unique_ids(opened.entries))
    return _split_and_save(opened, corpus, split, name or corpus, db, replace)


def _split_and_save(
    corpus: Corpus, origin: str, split: SplitRule, name: str, db: str | Path, replace: bool
) -> Corpus:
    if problem := next(corpus_problems(corpus), None):
        raise FactError(f"{origin}: {problem}")
    corpus = split.apply(corpus)
    save_corpus(corpus, name, db, replace)
    return corpus


def fetch_corpus(
    name: str,
    db: str | Path = DEFAULT_DB,
    *,
    cache: str | Path | None = None,
    url: str = OPEN_CORPORA_URL,
    replace: bool = False,
) -> Corpus:
    """Download one of `OPEN_CORPORA`, and import it under that name with its own split."""
    check_fetch(name, db, replace)
    files = _download(name, cache, url)
    folder = files[0].parent
    # Only the files whose hashes were checked are read, whatever else the cache holds.
    others = [glob.escape(other.name) for other in folder.iterdir() if other not in files]
    return import_corpus("jiant", folder, name, db, replace=replace, options=ReadOptions(others))


def check_fetch(name: str, db: str | Path, replace: bool) -> None:
    """Raise FactError if `name` cannot be fetched into the store, before anything is downloaded."""
    if name in LICENSED_CORPORA:
        raise FactError(
            f"The corpus {name} is not open, so it cannot be fetched. {how_to_obtain(name)}"
        )
    if name not in OPEN_CORPORA:
        raise unknown_name("open corpus", name, OPEN_CORPORA)
    check_new_name(name, db, replace)


def _download(name: str, cache: str | Path | None, url: str) -> list[Path]:
    """Return the corpus's three files in the cache. A file is downloaded unless its hash fits."""
    import pooch

    source = OPEN_CORPORA[name]
    folder = Path(cache or pooch.os_cache("factbank-db"), name)
    folder.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(timeout=_SECONDS_TO_WAIT_FOR_SERVER)
    files = [folder / f"{split}.jsonl" for split in SPLITS]
    for file, sha256 in zip(files, source.hashes, strict=True):
        address = f"{url.rstrip('/')}/{source.folder}/{file.name}"
        try:
            pooch.retrieve(address, f"sha256:{sha256}", file.name, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            raise FactError(_download_problem(address, file, error)) from error
    return files


def _download_problem(address: str, file: Path, error: OSError | ValueError) -> str:
    if not isinstance(error, OSError):
        return (
            f"{address}: This file does not match its pinned hash, so it was not kept. Try again."
        )
    # An error of the disk has a number, and an error of the network has none.
    if error.errno:
        return f"{file}: This file cannot be saved ({error.strerror}). Choose another --cache."
    response = getattr(error, "response", None)
    reason = "no connection" if response is None else f"HTTP {response.status_code}"
    return (
        f"{address}: The download failed ({reason}). Check the network, "
        f"or get the file another way and save it as {file}."
    )
