"""A hash of gold data that its file's kind, spacing and order do not change."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from fact_eval.labels import LABELS, score_of_label
from fact_eval.records import Record

_IMPLIED: dict[str | None, float | None] = {label: score_of_label(label) for label in LABELS}
_encode = msgspec.msgpack.Encoder().encode


def digest(records: Iterable[Record]) -> int:
    """The sum of each sentence's hash, so parts of a file can be added in any order."""
    total = 0
    for record in records:
        # An export spells out the score that a label implies, and is still the same gold.
        attitudes = [
            _encode(
                (a.source, a.target, a.label, _IMPLIED.get(a.label) if a.score is None else a.score)
            )
            for a in record.attitudes
        ]
        sentence = _encode((record.text, record.projection, record.exhaustive))
        content = b"".join([sentence, *sorted(attitudes)])
        total += int.from_bytes(blake2b(content, digest_size=8).digest())
    return total
