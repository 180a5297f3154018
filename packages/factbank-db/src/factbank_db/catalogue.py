"""The corpora that the toolkit knows by name: where each comes from, and on what terms."""

import re
from dataclasses import dataclass
from pathlib import Path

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


@dataclass(frozen=True)
class LicensedCorpus:
    """A corpus that users must get from its owners, and the format in which it is imported."""

    format: str
    origin: str


LICENSED_CORPORA = {
    "factbank": LicensedCorpus(
        "factbank", "FactBank 1.0 from the Linguistic Data Consortium (LDC2009T23)"
    ),
    "lu": LicensedCorpus("gate", "the LU corpus of Diab et al. (2009) as GATE XML"),
    "ldccb": LicensedCorpus(
        "ldccb", "the committed belief annotation from the Linguistic Data Consortium (LDC2019T16)"
    ),
    "mpqa": LicensedCorpus(
        "mpqa", "MPQA 2.0 from mpqa.cs.pitt.edu and convert it to opinion-role JSON Lines"
    ),
}


def default_name(corpus_format: str, path: Path) -> str:
    """Return the name of the licensed corpus that has this format, or else one made from `path`."""
    for name, corpus in LICENSED_CORPORA.items():
        if corpus.format == corpus_format:
            return name
    return re.sub(r"[^\w.+-]+", "-", path.resolve().stem).strip(".+-")


def how_to_obtain(corpus: str) -> str:
    """Return the full sentences that say how `corpus` gets into the store."""
    if corpus in BUNDLED_CORPORA:
        return "It is bundled, so there is nothing to obtain."
    if corpus in OPEN_CORPORA:
        return f"Run `factbank-db fetch {corpus}`."
    if corpus in LICENSED_CORPORA:
        licensed = LICENSED_CORPORA[corpus]
        command = f"factbank-db import {licensed.format} PATH --name {corpus}"
        return f"Get {licensed.origin}, then run `{command}`."
    if corpus == "factbank-old":
        command = "factbank-db split factbank --by sentence --as factbank-old"
        return f"{how_to_obtain('factbank')} After that, run `{command}`."
    return (
        "Run `factbank-db import FORMAT PATH --name NAME`, "
        "or name a folder with train, dev and test files."
    )
