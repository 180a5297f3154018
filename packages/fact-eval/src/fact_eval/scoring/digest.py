"""A hash of gold data that its file's kind, spacing and order do not change."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from fact_eval.records import Record

_encode = msgspec.msgpack.Encoder().encode


def digest(records: Iterable[Record]) -> int:
    """The sum of each sentence's hash, so parts of a file can be added in any order."""
    total = 0
    for record in records:
        attitudes = b"".join(sorted(map(_encode, record.attitudes)))
        sentence = _encode((record.text, record.projection, record.exhaustive))
        total += int.from_bytes(blake2b(sentence + attitudes, digest_size=8).digest())
    return total
