"""Downloading the open corpora from their pinned commit, into a cache and then the store."""

from pathlib import Path

from fact_eval import FactError, unknown_name
from factbank_db.catalogue import LICENSED_CORPORA, OPEN_CORPORA, OPEN_CORPORA_URL, how_to_obtain
from factbank_db.corpus import SPLITS, Corpus
from factbank_db.importing import import_corpus
from factbank_db.store.connection import DEFAULT_DB
from factbank_db.store.writing import check_new_name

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
