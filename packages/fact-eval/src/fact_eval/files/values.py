"""Values as people write them in files: numbers, labels, ids, sentences and attitudes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from fact_eval.files import Lines
from fact_eval.formats.spelling import LabelReader
from fact_eval.labels import LABELS, five_label, score_of, score_of_label
from fact_eval.mentions import Span, occurrences, spelled_out
from fact_eval.problems import FactError, listing, shown
from fact_eval.records import (
    AUTHOR,
    DUMMY,
    GEN,
    MAX_CHAIN_DEPTH,
    MAX_SENTENCE_CHARACTERS,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
)

MAX_ATTITUDES = 2_000
MAX_OUTPUT_CHARACTERS = 50_000
#: A regression model overshoots the scale a little. More than this is another scale.
PREDICTED_SCORE_LIMIT = 4.0

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_PLAIN_SIGNS = str.maketrans({"−": "-", "–": "-", ",": "."})
_SURROGATE = re.compile("[\ud800-\udfff]")
_ATTITUDE_KEYS = frozenset(Attitude.__struct_fields__)
_MENTION_KEYS = frozenset(Mention.__struct_fields__)
_FIVE_LABELS = frozenset(LABELS)
_ATTITUDES_DECODER = msgspec.json.Decoder(tuple[Attitude, ...])


@dataclass
class UnreadField:
    """The first field inside a file's attitudes or targets that the reader passed over, if any.

    It may hold a system's real answer.
    """

    name: str | None = None
    line: int = 0

    def take_first(self, names: Iterable[str]) -> None:
        """Remember the first of `names`, unless an earlier field was passed over."""
        if self.name is None:
            self.name = next(iter(names), None)

    def following(self, lines: Lines) -> Lines:
        """Yield `lines` to the reader, and so learn on which line the field is."""
        for number, line in lines:
            if self.name is None:
                self.line = number
            yield number, line


def read_number(value: object, what: str) -> float:
    """Return a finite number. A comma is a decimal comma, and never separates thousands."""
    if isinstance(value, str | int | float):
        written = str(value).strip().translate(_PLAIN_SIGNS)
        if _NUMBER.fullmatch(written) and math.isfinite(float(written)):
            return float(written)
    raise FactError(f"The {what} {shown(value)} is not a number. Write one such as 0.5.")


def read_score(value: object, predicted: bool = False) -> float:
    """Return a score on the scale from -3 to 3. A predicted score may overshoot a little."""
    score = read_number(value, "score")
    limit = PREDICTED_SCORE_LIMIT if predicted else 3
    if abs(score) > limit:
        raise FactError(f"The score {shown(value)} is outside [-3, 3]. Rescale it.")
    return score


def read_label(value: object, aliases: Mapping[str, str] | None = None) -> str:
    """Return which of the five labels a label, a raw label or a label word stands for."""
    label = LabelReader(aliases or {}).exact(value) if isinstance(value, str) else None
    if label is None:
        raise FactError(
            f"The label {shown(value)} is unknown. Use one of {listing(LABELS)}, or translate "
            "your own words with `fact-eval score --label-map`."
        )
    return label


def read_id(value: object, what: str = "id") -> str:
    """Return an id as a string. A table that went through a data frame writes 7 as 7.0."""
    if isinstance(value, str) and value:
        return value
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    raise FactError(f"The {what} is {shown(value)}. Give a string or a whole number.")


def read_sentence(value: object) -> str:
    """Return a sentence's text. Raise FactError if it is not a string, or is too long."""
    if not isinstance(value, str):
        raise FactError(f'The field "text" is {shown(value)}. Give the sentence as a string.')
    if len(value) > MAX_SENTENCE_CHARACTERS:
        raise FactError(
            f"The text has {len(value):,} characters, which is over the limit of "
            f"{MAX_SENTENCE_CHARACTERS:,}. Split it into sentences."
        )
    return value


def read_output(value: object) -> str:
    """Return a generated string. An answer in JSON may come already decoded, and null is empty."""
    if value is None:
        return ""
    output = value if isinstance(value, str) else json_line(value)
    if len(output) > MAX_OUTPUT_CHARACTERS:
        raise FactError(f"The output has over {MAX_OUTPUT_CHARACTERS:,} characters. Cut it short.")
    return output


def check_whole_characters(text: str) -> None:
    """Raise FactError if `text` holds half of a character, which UTF-8 cannot store."""
    half = None if text.isascii() else _SURROGATE.search(text)
    if half:
        raise FactError(
            f"The text holds {half[0]!a}, a lone surrogate. That is half of a character, as when "
            "an emoji is cut in two. Remove it."
        )


def json_line(value: object) -> str:
    """Return JSON that stays one line, even for a reader that breaks at Unicode's separators."""
    try:
        line = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except UnicodeEncodeError as error:
        check_whole_characters(error.object)
        raise
    if not line.isascii():
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line


def fold_keys(fields: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    """Return `fields` with each of the `known` keys in lower case, however it was written."""
    if fields.keys() <= known:
        return dict(fields)
    folded = {}
    for key, value in fields.items():
        lower = key.strip().lower()
        is_free = lower in known and lower not in fields and lower not in folded
        folded[lower if is_free else key] = value
    return folded


def read_attitudes(
    value: object,
    text: str,
    predicted: bool,
    aliases: Mapping[str, str] | None,
    unread: UnreadField | None,
) -> tuple[Attitude, ...]:
    """Return the attitudes of a record's `attitudes` field, which may still be undecoded JSON."""
    if isinstance(value, msgspec.Raw):
        try:
            attitudes = _ATTITUDES_DECODER.decode(value)
            if not aliases and are_canonical(attitudes, text):
                return attitudes
        except msgspec.ValidationError:
            pass
        value = msgspec.json.decode(value)
    if value is None:
        return ()
    if not isinstance(value, list | tuple):
        raise FactError(f'The field "attitudes" is {shown(value)}. Give a list.')
    if len(value) > MAX_ATTITUDES:
        raise FactError(
            f"There are more than {MAX_ATTITUDES:,} attitudes. Split the text into sentences."
        )
    return tuple(map(AttitudeReader(text, predicted, aliases, unread or UnreadField()).read, value))


def are_canonical(attitudes: Sequence[Attitude], text: str) -> bool:
    """Return whether the slower `AttitudeReader` would accept these attitudes unchanged.

    That is so for the files that this toolkit writes. Most of their reading time is spent here.
    """
    size = len(text)
    for attitude in attitudes:
        source, score, confidence = attitude.source, attitude.score, attitude.confidence
        if (
            attitude.label not in _FIVE_LABELS
            or (score is None and attitude.raw_label is not None)
            or (score is not None and not -3 <= score <= 3)
            or (confidence is not None and not 0 <= confidence <= 1)
            or (source and len(source) > MAX_CHAIN_DEPTH)
        ):
            return False
        for mention in (attitude.target, *source) if source else (attitude.target,):
            start, end, words = mention.start, mention.end, mention.text
            if start is None or end is None:
                is_plain = words in (GEN, DUMMY) or occurrences(words, text)
                if start != end or words == AUTHOR or not is_plain:
                    return False
            elif not 0 <= start < end <= size or text[start:end] != words or words.isspace():
                return False
            if mention.speaker is not None and not mention.speaker:
                return False
            if mention.phrase and not 0 <= mention.phrase[0] < mention.phrase[1] <= size:
                return False
    return len(attitudes) <= MAX_ATTITUDES


@dataclass
class AttitudeReader:
    """Reads the attitudes of the sentence `text` from JSON values, in any accepted spelling.

    Gold must agree with the text. A `predicted` mention that does not is only a wrong answer.
    """

    text: str
    predicted: bool = False
    aliases: Mapping[str, str] | None = None
    unread: UnreadField = field(default_factory=UnreadField)

    def read(self, item: object) -> Attitude:
        """Return the attitude that one JSON object describes."""
        fields = fold_keys(item, _ATTITUDE_KEYS) if isinstance(item, dict) else {}
        unknown = [f"attitudes.{name}" for name in fields if name not in _ATTITUDE_KEYS]
        if fields.get("target") is None:
            raise FactError(f'The attitude {shown(item)} has no "target". Give it one.')
        if unknown and "source" not in fields:  # The source may stand under another name.
            raise FactError(f'The attitude {shown(item)} has no "source". Write [] for the author.')
        self.unread.take_first(unknown)
        label, raw_label = self._labels(fields.get("label"), fields.get("raw_label"))
        chain = self._chain(fields.get("source"))
        target = self._mention(fields["target"], "target")
        if not self.predicted:
            self._check_against_text([*chain, target])
        if fields.get("score") is not None:
            score: float | None = read_score(fields["score"], self.predicted)
        else:
            label = label or five_label(raw_label or "")
            score = score_of(Attitude(chain, target, label, raw_label=raw_label))
            if label and score == score_of_label(label):
                score = None  # The raw label says no more than the label does.
        confidence = _read_confidence(fields.get("confidence"))
        return Attitude(chain, target, label, score, raw_label, confidence)

    def _labels(self, written: object, raw_label: object) -> tuple[str | None, str | None]:
        """Return one of the five labels, and the corpus's own label."""
        if not isinstance(raw_label, str | None):
            raise FactError(f'The field "raw_label" is {shown(raw_label)}. Give a string.')
        if written is None:
            return None, raw_label
        if written in LABELS:
            return str(written), raw_label
        if isinstance(written, int | float):
            raise FactError(f'The label {written} is not a string. Put a number under "score".')
        label = read_label(written, self.aliases)
        word = str(written).strip()
        # `pr−` is only a way to type PR-. `PS+`, `NCB` and FactBank's `Uu` are a corpus's labels.
        is_retyped = word[:2].upper() == label[:2] and word != "Uu"
        if raw_label is None and not is_retyped and score_of_label(word) is not None:
            return label, word
        return label, raw_label

    def _chain(self, value: object) -> tuple[Mention, ...]:
        if value is None:
            return ()
        items = value if isinstance(value, list | tuple) else [value]
        chain = tuple(self._mention(item, "source") for item in items[: MAX_CHAIN_DEPTH + 2])
        if self.text:
            chain = spelled_out(chain, self.text)
        elif chain and chain[0] == Mention(AUTHOR):
            chain = chain[1:]
        if len(chain) > MAX_CHAIN_DEPTH:
            raise FactError(f"A chain has more than {MAX_CHAIN_DEPTH} sources. Look for a cycle.")
        return chain

    def _mention(self, value: object, role: str) -> Mention:
        if isinstance(value, str):
            return Mention(value)
        fields = fold_keys(value, _MENTION_KEYS) if isinstance(value, dict) else {}
        unknown = [f"attitudes.{role}.{name}" for name in fields if name not in _MENTION_KEYS]
        self.unread.take_first(unknown)
        try:
            words = msgspec.convert(fields.get("text"), str | None)
            offsets = (fields.get("start"), fields.get("end"))
            start, end = msgspec.convert(offsets, tuple[int | None, int | None], strict=False)
            others = msgspec.convert(fields.get("same_as") or [], list)
        except msgspec.ValidationError:
            raise FactError(
                f'The mention {shown(value)} is not valid. Give a string as "text", whole numbers '
                'as "start" and "end", and a list as "same_as".'
            ) from None
        if start == end == -1 and words in UNPLACED_SOURCES:  # The papers' database writes -1.
            start = end = None
        has_offsets = start is not None and end is not None and min(start, end) >= 0
        if not has_offsets and (start, end) != (None, None):
            raise FactError(
                f'The offsets of the mention {shown(value)} are not valid. Give both "start" and '
                '"end", counted from 0, or neither.'
            )
        if words is None:
            words = self.text[start:end] if has_offsets else ""
            if not words:
                raise FactError(f'The mention {shown(value)} has no "text". Give its words.')
        same_as = tuple(self._mention(other, role) for other in others)
        speaker = fields.get("speaker")
        if not isinstance(speaker, str | None):
            raise FactError(f'The field "speaker" is {shown(speaker)}. Give a name as a string.')
        phrase = self._phrase(fields.get("phrase"))
        return Mention(words, start, end, same_as, speaker or None, phrase)

    def _phrase(self, value: object) -> Span | None:
        if value is None:
            return None
        with suppress(msgspec.ValidationError):
            start, end = msgspec.convert(value, Span, strict=False)
            # A prediction may come without its sentence.
            if 0 <= start < end and (end <= len(self.text) or not self.text):
                return start, end
        raise FactError(
            f'The field "phrase" is {shown(value)}, which is no stretch of the sentence. '
            "Give [start, end], counted in characters from 0."
        )

    def _check_against_text(self, mentions: Sequence[Mention]) -> None:
        for mention in mentions:
            start, end = mention.start, mention.end
            if not mention.text.strip():
                raise FactError(
                    f"A mention is empty. Give its words, or {listing(UNPLACED_SOURCES, 'or')}."
                )
            if end is not None and (end > len(self.text) or self.text[start:end] != mention.text):
                raise FactError(
                    f"The mention {shown(mention.text)} has the offsets {start}:{end}, where the "
                    f"text has {shown(self.text[start:end])}. Count characters from 0, with the "
                    "end exclusive."
                )


def _read_confidence(value: object) -> float | None:
    if value is None:
        return None
    confidence = read_number(value, "confidence")
    if not 0 <= confidence <= 1:
        raise FactError(f"The confidence {shown(value)} is outside [0, 1]. Give a probability.")
    return confidence
