"""Attitudes from JSON: a typed decoder for the usual form, and a forgiving one for the rest."""

from collections.abc import Mapping, Sequence

import msgspec

from fact_eval.files.values import fold_keys, read_label, read_number, read_score, shown
from fact_eval.labels import LABELS, score_of_label
from fact_eval.problems import FactError
from fact_eval.records import AUTHOR, MAX_CHAIN_DEPTH, UNPLACED_SOURCES, Attitude, Mention

MAX_ATTITUDES = 2_000
_USUAL_FORM = msgspec.json.Decoder(tuple[Attitude, ...])
_FIVE = frozenset(LABELS)
_ATTITUDE_KEYS = frozenset(Attitude.__struct_fields__)
_MENTION_KEYS = frozenset(Mention.__struct_fields__)


def read_attitudes(
    value: object, text: str, predicted: bool = False, aliases: Mapping[str, str] | None = None
) -> tuple[Attitude, ...]:
    """A record's attitudes, checked. A predicted mention that is not in `text` is only wrong."""
    if isinstance(value, msgspec.Raw):
        try:
            attitudes = _USUAL_FORM.decode(value)
            if not aliases and len(attitudes) <= MAX_ATTITUDES and _need_no_care(attitudes, text):
                return attitudes
        except msgspec.ValidationError:
            pass
        value = msgspec.json.decode(value)
    if not isinstance(value, list | tuple | None):
        raise FactError(f'"attitudes" is {shown(value)}; give a list')
    if value and len(value) > MAX_ATTITUDES:
        raise FactError(f"more than {MAX_ATTITUDES:,} attitudes; split the text into sentences")
    attitudes = tuple(read_attitude(item, text, predicted, aliases) for item in value or ())
    if not predicted:
        for mention in (m for attitude in attitudes for m in (*attitude.source, attitude.target)):
            _check_against(mention, text)
    return attitudes


def _need_no_care(attitudes: Sequence[Attitude], text: str) -> bool:
    """Whether the forgiving reader would accept these unchanged. Most of a file's time is here."""
    size = len(text)
    for attitude in attitudes:
        source, score, confidence = attitude.source, attitude.score, attitude.confidence
        if (
            attitude.label not in _FIVE
            or (attitude.raw_label is not None if score is None else not -3 <= score <= 3)
            or (confidence is not None and not 0 <= confidence <= 1)
            or (source and len(source) > MAX_CHAIN_DEPTH)
        ):
            return False
        for mention in (attitude.target, *source) if source else (attitude.target,):
            start, end, words = mention.start, mention.end, mention.text
            if start is None or end is None:
                if start != end or words == AUTHOR or not words.strip():
                    return False
            elif not 0 <= start < end <= size or text[start:end] != words or words.isspace():
                return False
    return True


def read_attitude(
    item: object, text: str, predicted: bool, aliases: Mapping[str, str] | None
) -> Attitude:
    """One attitude in any accepted spelling."""
    fields = fold_keys(item, _ATTITUDE_KEYS) if isinstance(item, dict) else {}
    if fields.get("target") is None:
        raise FactError(f'the attitude {shown(item)} has no "target"; give it one')
    if "source" not in fields and not fields.keys() <= _ATTITUDE_KEYS:
        raise FactError(f'the attitude {shown(item)} has no "source"; write [] for the author')
    label, raw_label = _labels(fields, aliases)
    return Attitude(
        _chain(fields.get("source"), text),
        _mention(fields["target"], text),
        label,
        _score(fields.get("score"), label, raw_label, predicted),
        raw_label,
        _confidence(fields.get("confidence")),
    )


def _labels(
    fields: Mapping[str, object], aliases: Mapping[str, str] | None
) -> tuple[str | None, str | None]:
    written, raw_label = fields.get("label"), fields.get("raw_label")
    if not isinstance(raw_label, str | None):
        raise FactError(f'"raw_label" is {shown(raw_label)}; give a string')
    if written in LABELS:
        return str(written), raw_label
    if written is None:
        known = raw_label and fields.get("score") is None and score_of_label(raw_label) is not None
        return (read_label(raw_label) if known else None), raw_label
    if isinstance(written, int | float):
        raise FactError(f'the label {written} is not a string; a number goes under "score"')
    label, word = read_label(written, aliases), str(written).strip()
    if raw_label is None and word != label and score_of_label(word) is not None:
        # FactBank writes Uu; any other change of case or dash is a way of typing the label.
        retyped = word[:2].upper() == label[:2]
        raw_label = word if word == "Uu" or not retyped else None
    return label, raw_label


def _score(value: object, label: str | None, raw: str | None, predicted: bool) -> float | None:
    if value is not None:
        return read_score(value, predicted)
    if not raw:
        return None
    finer = score_of_label(raw)
    return None if label and finer == score_of_label(label) else finer


def _confidence(value: object) -> float | None:
    confidence = None if value is None else read_number(value, "confidence")
    if confidence is not None and not 0 <= confidence <= 1:
        raise FactError(f"the confidence {shown(value)} is outside [0, 1]; give a probability")
    return confidence


def _chain(value: object, text: str) -> tuple[Mention, ...]:
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    chain = tuple(_mention(item, text) for item in items[: MAX_CHAIN_DEPTH + 2])
    if chain and chain[0].text == AUTHOR and chain[0].start is None:
        chain = chain[1:]
    if len(chain) > MAX_CHAIN_DEPTH:
        raise FactError(f"a chain has more than {MAX_CHAIN_DEPTH} sources; look for a cycle")
    return chain


def _mention(value: object, text: str) -> Mention:
    if isinstance(value, str):
        return Mention(value)
    try:
        fields = fold_keys(value, _MENTION_KEYS) if isinstance(value, dict) else {}
        others = msgspec.convert(fields.pop("same_as", None) or [], list)
        mention = msgspec.convert({"text": "", **fields}, Mention, strict=False)
    except msgspec.ValidationError as error:
        raise FactError(f"the mention {shown(value)} is not valid: {error}") from None
    start, end = mention.start, mention.end
    if start == end == -1 and mention.text in UNPLACED_SOURCES:  # as the papers' database has them
        start = end = None
    if (start, end) != (None, None) and (start is None or end is None or min(start, end) < 0):
        raise FactError(f'the mention {shown(value)} needs both "start" and "end", from 0')
    if "text" not in fields and (start is None or not text[start:end]):
        raise FactError(f'the mention {shown(value)} has no "text"; give its words')
    words = mention.text if "text" in fields else text[start:end]
    return Mention(words, start, end, tuple(_mention(other, text) for other in others))


def _check_against(mention: Mention, text: str) -> None:
    start, end = mention.start, mention.end
    if not mention.text.strip():
        raise FactError(f"a mention is empty; give its words, or one of {UNPLACED_SOURCES}")
    if end is not None and (end > len(text) or text[start:end] != mention.text):
        raise FactError(
            f"the mention {shown(mention.text)} has offsets {start}:{end}, where the text has "
            f"{shown(text[start:end])}; offsets count characters from 0, end exclusive"
        )
