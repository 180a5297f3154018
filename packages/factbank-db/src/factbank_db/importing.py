"""From a corpus's files into the store, and from one split of it to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fact_eval import FactError, unknown_name
from factbank_db.catalogue import LICENSED_CORPORA, OPEN_CORPORA, OPEN_CORPORA_URL, how_to_obtain
from factbank_db.checks import corpus_problems
from factbank_db.corpus import SPLITS, Corpus, with_unique_ids
from factbank_db.loading import open_corpus
from factbank_db.readers import factbank, gate, ldccb, mpqa, records, umr
from factbank_db.splits import apply_manifest, split_corpus
from factbank_db.store import DEFAULT_DB
from factbank_db.store.rows import check_new_name, corpus_names, save_corpus

IMPORT_FORMATS = {
    "factbank": factbank.read,
    "jiant": records.read_jiant_corpus,
    "conll": records.read_conll_corpus,
    "records": records.read_records_corpus,
    "text": records.read_text_corpus,
    "gate": gate.read,
    "ldccb": ldccb.read,
    "mpqa": mpqa.read,
    "umr": umr.read,
}


@dataclass(frozen=True)
class SplitRule:
    """How to split: a manifest, or the arguments of `split_corpus`."""

    by: str | None = None
    seed: int | None = None
    ratios: Sequence[float] | None = None
    manifest: str | Path | None = None

    def apply(self, corpus: Corpus) -> Corpus:
        """`corpus` with a split for every sentence."""
        if self.manifest is None:
            return split_corpus(corpus, self.by, self.seed, self.ratios)
        if self != SplitRule(manifest=self.manifest):
            raise FactError("a manifest is the whole split; give no method, seed or ratios with it")
        return apply_manifest(corpus, self.manifest)


def read_corpus(corpus_format: str, path: str | Path) -> Corpus:
    """The corpus in the file or folder at `path`, with the splits that its files give, if any."""
    if corpus_format not in IMPORT_FORMATS:
        raise unknown_name("corpus format", corpus_format, IMPORT_FORMATS)
    if not Path(path).exists():
        raise FactError(f"{path}: there is no such file or folder")
    corpus = IMPORT_FORMATS[corpus_format](Path(path))
    if not corpus.entries:
        raise FactError(f"{path} holds no sentence; check the path and the format")
    return corpus


def import_corpus(
    corpus_format: str,
    path: str | Path,
    name: str,
    db: str | Path = DEFAULT_DB,
    *,
    replace: bool = False,
    split: SplitRule | None = None,
) -> Corpus:
    """Read, split and store a corpus, and return it. A failure leaves the store as it was."""
    check_new_name(name, db, replace)
    corpus = read_corpus(corpus_format, path)
    return _store(corpus, path, name, db, replace, split or SplitRule())


def resplit(
    corpus: str,
    split: SplitRule,
    db: str | Path = DEFAULT_DB,
    *,
    name: str | None = None,
    replace: bool = False,
) -> Corpus:
    """Store `corpus` under another split: as `name`, or in its own place if `replace` is set."""
    opened = open_corpus(corpus, db)
    if name is None and (not replace or corpus not in corpus_names(db)):
        raise FactError(
            f"name the newly split copy with --as NAME, or, if {corpus!r} is in the store, "
            "give up its present split with --replace"
        )
    if opened.format == "folder":
        opened = Corpus("records", with_unique_ids(opened.entries))
    return _store(opened, corpus, name or corpus, db, replace, split)


def _store(
    corpus: Corpus, origin: str | Path, name: str, db: str | Path, replace: bool, split: SplitRule
) -> Corpus:
    if problem := next(corpus_problems(corpus), None):
        raise FactError(f"{origin}: {problem}")
    corpus = split.apply(corpus)
    save_corpus(corpus, name, db, replace)
    return corpus


_SECONDS_TO_WAIT_FOR_SERVER = 30


def check_fetch(name: str, db: str | Path, replace: bool) -> None:
    """Refuse what `fetch_corpus` would refuse, before anything is downloaded."""
    _check_open(name)
    check_new_name(name, db, replace)


def _check_open(name: str) -> None:
    if name in LICENSED_CORPORA:
        raise FactError(f"{name} is not open, so it cannot be fetched; {how_to_obtain(name)}")
    if name not in OPEN_CORPORA:
        raise unknown_name("open corpus", name, OPEN_CORPORA)


def download_corpus(
    name: str, cache: str | Path | None = None, url: str = OPEN_CORPORA_URL
) -> Path:
    """The folder that holds the corpus's files, downloaded unless their hashes already match."""
    import pooch

    _check_open(name)
    source = OPEN_CORPORA[name]
    folder = Path(cache or pooch.os_cache("factbank-db"), name)
    folder.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(timeout=_SECONDS_TO_WAIT_FOR_SERVER)
    for split, sha256 in zip(SPLITS, source.hashes, strict=True):
        file = f"{split}.jsonl"
        address = f"{url.rstrip('/')}/{source.folder}/{file}"
        try:
            pooch.retrieve(address, f"sha256:{sha256}", file, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            raise _failure(address, folder / file, error) from error
    return folder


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
    return import_corpus("jiant", download_corpus(name, cache, url), name, db, replace=replace)


def _failure(address: str, file: Path, error: OSError | ValueError) -> FactError:
    if not isinstance(error, OSError):
        return FactError(f"{address} does not match its pinned hash, so it was not kept; try again")
    if error.errno:  # the disk's fault; the network's have no number
        return FactError(f"cannot save {file}: {error.strerror}; choose another --cache")
    response = getattr(error, "response", None)
    reason = "no connection" if response is None else f"HTTP {response.status_code}"
    return FactError(
        f"cannot download {address} ({reason}); check the network, "
        f"or get the file another way and save it as {file}"
    )
