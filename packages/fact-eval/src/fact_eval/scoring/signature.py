"""The parts of a signature, the line that names every setting behind a result.

A signature is `name:value` fields joined by `|`. Two figures are comparable if their signatures
are equal.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from fact_eval.labels import LABELS, label_of, score_of, score_of_label
from fact_eval.options import Options
from fact_eval.records import Attitude, Record
from fact_eval.version import __version__

_HASH_RANGE = 2**48
_LABEL_SCORES: dict[str | None, float | None] = {label: score_of_label(label) for label in LABELS}
_encode = msgspec.msgpack.Encoder().encode


def signature_of(systems: Sequence[Mapping[str, str]]) -> str:
    """Return the signature for one or more systems' fields.

    Where the systems differ, a field lists each of their values, joined by `/`.
    """
    parts = [f"fact-eval:{__version__}"]
    for name in dict.fromkeys(name for fields in systems for name in fields):
        values = dict.fromkeys(fields.get(name, "none") for fields in systems)
        parts.append(f"{name}:{'/'.join(values)}")
    return "|".join(parts)


def reading_fields(
    options: Options, projections: Iterable[str], formats: Iterable[str]
) -> dict[str, str]:
    """Return the fields that say how predictions were read. An unused option has no field."""
    fields = {
        "projection": ",".join(sorted(projections)),
        "format": ",".join(sorted(formats)),
        "field": options.field or "",
        "join": options.join or "",
        "logits": ",".join(options.logit_labels),
    }
    if options.label_map:
        content = _encode(sorted(options.label_map.items()))
        fields["label-map"] = blake2b(content, digest_size=4).hexdigest()
    if options.missing == "empty":
        fields["missing"] = "empty"
    if options.default_score is not None:
        fields["default"] = f"{options.default_score:.15g}"
    return {name: value for name, value in fields.items() if value}


def gold_hash(records: Iterable[Record], earlier: int = 0) -> int:
    """Return a hash of gold records, added to `earlier`, the hash of other records of the file.

    It is the sum of each sentence's hash, so ids, order and the kind of file do not change it.
    """
    total = earlier
    for record in records:
        attitudes = _encoded(record.attitudes)
        # A speaker and a phrase change no score. On bytes, `find` is far quicker than `in`.
        if attitudes.find(b"speaker") >= 0 or attitudes.find(b"phrase") >= 0:
            attitudes = _encoded(map(_without_speakers_and_phrases, record.attitudes))
        content = _encode((record.text, record.projection, record.exhaustive)) + attitudes
        total += int.from_bytes(blake2b(content, digest_size=8).digest())
    return total % _HASH_RANGE


def _encoded(attitudes: Iterable[Attitude]) -> bytes:
    """Return the attitudes as bytes that do not depend on their order."""
    encoded = []
    for attitude in attitudes:
        # An export spells out the score that a label implies, and is still the same gold.
        label = attitude.label
        if attitude.score is None and attitude.raw_label is None and label in _LABEL_SCORES:
            score = _LABEL_SCORES[label]
        else:
            label, score = _label_and_score(attitude)
        encoded.append(_encode((attitude.source, attitude.target, label, score)))
    encoded.sort()
    return b"".join(encoded)


def _without_speakers_and_phrases(attitude: Attitude) -> Attitude:
    source = tuple(replace(mention, speaker=None, phrase=None) for mention in attitude.source)
    target = replace(attitude.target, speaker=None, phrase=None)
    return replace(attitude, source=source, target=target)


def _label_and_score(attitude: Attitude) -> tuple[str | None, float | None]:
    """Return an attitude's label and score as a file gives them: PS+ is PR+ with the score 1.0."""
    label = None if attitude.label is None else label_of(attitude)
    score = score_of(attitude)
    return label, None if score is None else float(score)
