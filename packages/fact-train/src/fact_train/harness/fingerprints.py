"""Remember which sentences a run trained on, without keeping their text.

A sentence's fingerprint is an 8-byte hash of its lower-cased letters and digits, so it is the
same under any tokenization. A run keeps the fingerprints in one file, and a prediction for such a
sentence is marked `trained_on`.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from fact_eval import FactError
from factbank_db import leak_key

_FINGERPRINT_BYTES = 8


class _FingerprintFile(msgspec.Struct):
    #: Every fingerprint, sorted and joined. The JSON file holds them as one base64 string.
    fingerprints: bytes


def fingerprint(text: str) -> bytes:
    """Return the fingerprint of a sentence. Saved runs depend on it, so it must never change."""
    return hashlib.blake2b(leak_key(text).encode(), digest_size=_FINGERPRINT_BYTES).digest()


def fingerprints_of(texts: Iterable[str]) -> frozenset[bytes]:
    """Return the fingerprints of those `texts` that have a letter or a digit."""
    return frozenset(map(fingerprint, texts)) - {fingerprint("")}


def write_fingerprints(fingerprints: Iterable[bytes], path: Path) -> None:
    """Write `fingerprints` to a JSON file."""
    content = _FingerprintFile(b"".join(sorted(fingerprints)))
    path.write_bytes(msgspec.json.encode(content) + b"\n")


def read_fingerprints(path: Path) -> frozenset[bytes]:
    """Return the fingerprints that `write_fingerprints` wrote."""
    try:
        joined = msgspec.json.decode(path.read_bytes(), type=_FingerprintFile).fingerprints
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise FactError(f"{path}: The file is missing or damaged. Copy the run again.") from error
    starts = range(0, len(joined), _FINGERPRINT_BYTES)
    return frozenset(joined[start : start + _FINGERPRINT_BYTES] for start in starts)
