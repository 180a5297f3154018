"""Corpora by name: those that the toolkit knows, where each comes from, and how one is found.

A name is looked for in the store, then as a folder, and last among the bundled corpora.
"""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from fact_eval import FactError, Record, displayed_records, listing, shown
from factbank_db.corpus import Corpus, Entry, by_split
from factbank_db.projections import project_corpus
from factbank_db.readers.records import FOLDER_SUFFIXES, read_folder, read_text_corpus, split_files
from factbank_db.stated_splits import ReadOptions
from factbank_db.store import DEFAULT_DB, corpus_names, is_stored, read_stored

SAMPLE_FOLDER = Path(__file__).with_name("sample")
#: The folders of labelled text that make up each bundled corpus.
BUNDLED_CORPORA = {
    "sample": (SAMPLE_FOLDER,),
    "sample-large": (SAMPLE_FOLDER, SAMPLE_FOLDER.with_name("sample-large")),
}

OPEN_CORPORA_URL = (
    "https://raw.githubusercontent.com/njjiang/factuality_bert/"
    "03c67193240a24806c9065acd757196681d941fe/glue_data/"
)
SPLITS_CITATION = (
    "Jiang and de Marneffe (2021), He Thinks He Knows Better than the Doctors: "
    "BERT for Event Factuality Fails on Pragmatics"
)


@dataclass(frozen=True)
class OpenCorpus:
    """A corpus that `fetch` downloads, with the SHA-256 of its train, dev and test files."""

    title: str
    folder: str
    licence: str
    citation: str
    hashes: tuple[str, str, str]


OPEN_CORPORA = {
    "cb": OpenCorpus(
        "CommitmentBank",
        "CB/CB",
        "none stated",
        "de Marneffe, Simons and Tonhauser (2019)",
        (
            "be24d845016239f218ba0afd263cba542052835973203e495b201b5da9f8ca6c",
            "a51e30bcf09364faee6ef3946574c6c478e2c8ced6de031c22d15d5158f4cac6",
            "773bacf1e52c43c923d8c597e711d9e72ce9c2bf159deaab8fd1e37321a1dfd8",
        ),
    ),
    "rp": OpenCorpus(
        "RP",
        "RP/rp",
        "none stated",
        "Ross and Pavlick (2019)",
        (
            "208d99e88279ff0b568c8877c3ab686723149cede7ee040793d9b1ba852fac50",
            "7c5168d07aa0490855d294cb8436934df163387df46e4fba016997f599761cb6",
            "89c8135971461eb1540327df0eada36951b01ab07b56c5b1f792422dd964f8c9",
        ),
    ),
    "mv": OpenCorpus(
        "MegaVeridicality",
        "MV2/mv2",
        "CC BY-SA 4.0",
        "White, Rudinger, Rawlins and Van Durme (2018)",
        (
            "538dce93c2a9b38266c2e2ea83cab52368161285cfe75f03e97582d8e3525f3a",
            "e593980ab1a316d34d461bae991a44af47b95fd7ea533d0ac2d6308d74adab90",
            "e54fb81abf2be3ca26fcb9a565c5542295750b2fb32ea1dae20b24523cf89fe0",
        ),
    ),
    "meantime": OpenCorpus(
        "MEANTIME",
        "MEANTIME",
        "CC BY 4.0",
        "Minard et al. (2016)",
        (
            "45ab1df5baab14f2cbe3a4ac2df55354a1d8a5cb05d1fcd3fdd042db6093fb04",
            "a610843aa9695537e2d0b8cf765a4f1133a88a822e240e674c540df0f79953fd",
            "f7eeaafdaffff96931f31ecd1e151885bd8a17c10da0c518bb2fd1a05f2d1b1c",
        ),
    ),
    "uw": OpenCorpus(
        "UW",
        "UW",
        "none seen",
        "Lee, Artzi, Choi and Zettlemoyer (2015)",
        (
            "b4fa20bb740675e3b72e2a2d72ce148b6afd27478e6474529ce3fb4ee05c328a",
            "0d868627f109ee1d02a7344c83dab8c80c31b8f5274a9537f8d5981c41d7521d",
            "187e84894b9608ec956fe38e5a1906173ab02bc414fe90b9f5951b1455208e1c",
        ),
    ),
    "uds": OpenCorpus(
        "UDS-IH2",
        "UDS_IH2",
        "CC BY-SA 4.0",
        "Rudinger, White and Van Durme (2018)",
        (
            "2dd54c57c899ba721964dbc6643228be25d68faf13f14414c59cc120d00bfa7d",
            "d0b71da7c5746bbb95d5fcc6b3b12d4d0ad6dd6f1b94d735ef324a8f92ec7ea7",
            "0ca04480d6a8ee9995c16df81293455f7576a90f173f393eb05db5c4259bcfb5",
        ),
    ),
}


#: The corpora that users must get from their owners, each with its import format and its origin.
LICENSED_CORPORA = {
    "factbank": ("factbank", "FactBank 1.0 from the Linguistic Data Consortium (LDC2009T23)"),
    "lu": ("gate", "the LU corpus of Diab et al. (2009) as GATE XML"),
    "ldccb": (
        "ldccb",
        "the committed belief annotation from the Linguistic Data Consortium (LDC2019T16)",
    ),
    "mpqa": ("mpqa", "MPQA 2.0 from mpqa.cs.pitt.edu and convert it to opinion-role JSON Lines"),
}


def default_name(corpus_format: str, path: Path) -> str:
    """Return the name of the licensed corpus that has this format, or else one made from `path`."""
    for name, (its_format, _) in LICENSED_CORPORA.items():
        if its_format == corpus_format:
            return name
    return re.sub(r"[^\w.+-]+", "-", path.resolve().stem).strip(".+-")


def how_to_obtain(corpus: str) -> str:
    """Return the full sentences that say how `corpus` gets into the store."""
    if corpus in BUNDLED_CORPORA:
        return "It is bundled, so there is nothing to obtain."
    if corpus in OPEN_CORPORA:
        return f"Run `factbank-db fetch {corpus}`."
    if corpus in LICENSED_CORPORA:
        corpus_format, origin = LICENSED_CORPORA[corpus]
        return f"Get {origin}, then run `factbank-db import {corpus_format} PATH --name {corpus}`."
    if corpus == "factbank-old":
        command = "factbank-db split factbank --by sentence --as factbank-old"
        return f"{how_to_obtain('factbank')} After that, run `{command}`."
    return (
        "Run `factbank-db import FORMAT PATH --name NAME`, "
        "or name a folder with train, dev and test files."
    )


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
    if files := split_files(corpus):
        return read_folder(files)
    if corpus in BUNDLED_CORPORA:
        parts = [read_text_corpus(folder, ReadOptions()) for folder in BUNDLED_CORPORA[corpus]]
        return Corpus("text", [entry for part in parts for entry in part.entries])
    if Path(corpus).is_file():
        raise FactError(f"{corpus}: This is a single file. {how_to_obtain(corpus)}")
    if Path(corpus).name != corpus:
        raise FactError(
            f"{corpus}: This is not a folder with train, dev and test files that end in "
            f"{listing(FOLDER_SUFFIXES, 'or')}. Check the path, or use `factbank-db import`."
        )
    nearest = get_close_matches(corpus, [*BUNDLED_CORPORA, *corpus_names(db)], n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise FactError(f"{db}: The store has no corpus {shown(corpus)}.{hint} {how_to_obtain(corpus)}")


def corpus_available(corpus: str, db: str | Path = DEFAULT_DB) -> bool:
    """Return whether `load_corpus` would find `corpus`."""
    return corpus in BUNDLED_CORPORA or is_stored(corpus, db) or bool(split_files(corpus))


def corpus_inputs(corpus: str, db: str | Path) -> list[Path]:
    """Return the store, and the files or folders that `corpus` is read from."""
    if is_stored(corpus, db):
        return [Path(db)]
    return [Path(db), *(split_files(corpus) or BUNDLED_CORPORA.get(corpus, ()))]
