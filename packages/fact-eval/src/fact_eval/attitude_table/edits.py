"""Tell a person's edits of a row from what a spreadsheet did to it, and find the row's attitude.

Several cells of a row say the same thing: a label and its meaning, or a word and its offsets.
A cell that was edited decides, and the unedited cells that depended on it are passed over. Edited
cells must agree with each other. In a row with no `original`, every cell counts as edited.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from fact_eval.files.values import AttitudeReader, are_canonical, json_line, read_label, read_number
from fact_eval.labels import MEANINGS, five_label, label_of, label_of_score, score_of_label
from fact_eval.mentions import occurrences, spelled_out
from fact_eval.normalize import has_wrong_offsets
from fact_eval.problems import FactError, listing, shown
from fact_eval.records import (
    AUTHOR,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    chain_name,
    chain_of,
    mention_at,
    phrase_text,
    speaker_name,
)
from fact_eval.tables import FORMULA_STARTS

ATTITUDE_COLUMNS = (
    *("source", "target", "start", "end", "label", "meaning", "score", "confidence"),
    *("speaker", "source_phrase", "target_phrase", "source_start", "raw_label"),
)
#: Stands in `source_start` for a source of a chain that has no place in the sentence.
_NO_START = "_"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
#: Text that a program takes for a number, a date, a time or a truth value.
_LOOKS_LIKE_VALUE = re.compile(
    rf"(?=.*\d)(?:[-+−\s\d.,:/%$€£¥()et]|{_MONTH}|[ap]m)++|true|false", re.IGNORECASE
)
#: A number, a date or a time as a program writes it, in any language: `7`, `02. Jan`, `1E+05`.
_WRITTEN_VALUE = re.compile(r"(?=.*\d)[\W\d]*+(?:[^\W\d]{1,5}+[\W\d]*+){0,2}")
_FORMULA_ERROR = re.compile(r"#[\w/]+[?!]?|Err:\d+")
#: The truth values in the languages of Excel.
TRUTH_VALUES = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), False),
}
#: pandas reads these words in a CSV file as a missing value.
_MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None")
_DIGIT = re.compile(r"\d")
_DECIMALS = re.compile(r"[.,](\d{2,20})$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+")
#: The groups leave out the century, which a program may add or drop.
_DATE = re.compile(r"(?:\d\d(?=\d\d))?(\d\d?)[-/.](\d\d?)[-/.](?:\d\d(?=\d\d))?(\d\d?)(?!\d)")


_JUDGEMENT_COLUMNS = ("label", "meaning", "score", "raw_label")
#: To delete one of these columns is to clear its cells. Any other is taken from `original`.
_CLEARED_IF_DELETED = {"score": "", "confidence": "", "raw_label": ""}
_MOST_PLACES_SHOWN = 8


@dataclass(frozen=True)
class RowRules:
    """How the rows of one table are read. The defaults are those of gold."""

    predicted: bool = False
    #: A word that is not in the sentence is a system's wrong answer, and not a typing mistake.
    allows_other_words: bool = False
    #: The table has no offsets, so a repeated word is placed as it is in a generated string.
    allows_repeated_words: bool = False
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: The column that holds a system's labels or scores, in place of the usual ones.
    answer_column: str | None = None


class EditedRow:
    """The cells of one row in the sentence `text`, beside the attitude that it was written from."""

    def __init__(
        self, cells: Mapping[str, str], original: Attitude | None, text: str, rules: RowRules
    ) -> None:
        self._cells = cells
        self._original = original
        self._text = text
        self._rules = rules
        #: The text of each cell that was edited. It is empty for a cell that was cleared.
        self.edits = self._find_edits()

    def _find_edits(self) -> dict[str, str]:
        if self._original is None:
            return {name: self._cells[name] for name in ATTITUDE_COLUMNS if self._cells.get(name)}
        cells = _CLEARED_IF_DELETED | dict(self._cells)
        return {
            column: cells[column]
            for column, value in attitude_cells(self._original, self._text).items()
            if column in cells and not _is_unedited(column, cells[column], cell_text(value))
        }

    def attitude(self) -> Attitude | None:
        """Return the row's attitude, or None if the row stands for its sentence alone."""
        original = self._original
        is_unedited = not self.edits and not self._rules.answer_column
        if original and is_unedited and are_canonical([original], self._text):
            return original
        words = self.edits.get("target", original.target.text if original else "")
        if not words:
            if self._cells.get("label") or any(map(self.edits.get, ("meaning", "score", "start"))):
                raise FactError(
                    "The row has no target. Give it one, or clear its label too if the row should "
                    "stand for its sentence alone."
                )
            return None
        chain, target = self._chain(), self._target(words)
        fields = msgspec.to_builtins({"source": chain, "target": target}) | self._judgement()
        if original and not self._changes_claim():
            fields["confidence"] = original.confidence
        if "confidence" in self.edits:
            fields["confidence"] = self.edits["confidence"] or None
        reader = AttitudeReader(self._text, self._rules.predicted, self._rules.aliases)
        attitude = reader.read(fields)
        if not self._rules.answer_column:
            self._check_judgements_agree(attitude)
        return attitude

    def _changes_claim(self) -> bool:
        """Return whether the row now says something that the model's confidence was not about."""
        columns = ("source", "source_start", "target", "start", *_JUDGEMENT_COLUMNS)
        is_edited = "source" in self.edits or any(map(self.edits.get, columns))
        return is_edited or self._rules.answer_column not in (None, "label", "score")

    def _target(self, words: str) -> Mention:
        earlier = self._original.target if self._original else None
        if earlier and self._is_kept([earlier], "target", "start", "end"):
            target = earlier
        else:
            start, end = (_offset(self.edits.get(name, ""), name) for name in ("start", "end"))
            target = self._located(words, start, end, [earlier] if earlier else [], "start")
        return self._with_phrase(target, "target_phrase")

    def _chain(self) -> list[Mention]:
        earlier = list(chain_of(self._original)) if self._original else []
        if self._is_kept(earlier, "source", "source_start"):
            chain = earlier
        else:
            names = [source.text for source in earlier]
            if "source" in self.edits:
                written = Mention(self.edits["source"] or AUTHOR)
                names = [source.text for source in spelled_out([written], self._text)]
            chain = [
                self._located(name, start, None, earlier, "source_start")
                for name, start in zip(names, self._source_starts(len(names)), strict=True)
            ]
        speaker = self.edits.get("speaker")
        if not chain:
            if self.edits.get("source_phrase") or (speaker or AUTHOR).upper() != AUTHOR:
                raise FactError(
                    "The row has a speaker or a source's phrase, but its source is the author. "
                    "Put the source's word in the column source, or clear those cells."
                )
            return chain
        innermost = self._with_phrase(chain[-1], "source_phrase")
        if speaker is not None:
            name = None if speaker in ("", innermost.text) else speaker
            innermost = replace(innermost, speaker=name)
        return [*chain[:-1], innermost]

    def _source_starts(self, count: int) -> list[int | None]:
        cell = self.edits.get("source_start")
        if not cell:
            return [None] * count
        starts = [start.strip() for start in cell.split(">")]
        if len(starts) != count:
            raise FactError(
                f"The source_start {shown(cell)} does not have one number for each source. Write "
                "them as in 0 > 12, with _ for a source whose place you leave open."
            )
        return [None if start == _NO_START else _offset(start, "source_start") for start in starts]

    def _is_kept(self, mentions: list[Mention], *columns: str) -> bool:
        """Return whether these mentions of the original attitude still hold as they are."""
        if any(column in self.edits for column in columns):
            return False
        # In gold, wrong offsets mean that the sentence was edited. A system's may be its mistake.
        has_moved = any(has_wrong_offsets(mention, self._text) for mention in mentions)
        return self._rules.predicted or not has_moved

    def _located(
        self, words: str, start: int | None, end: int | None, earlier: list[Mention], column: str
    ) -> Mention:
        """Return the mention of `words`. `earlier` are the mentions that the row had before."""
        if start is None and end is not None:
            start = end - len(words)
        if start is not None:
            mention = self._at(words, start, start + len(words) if end is None else end, column)
            same = (each for each in earlier if (each.text, each.start) == (mention.text, start))
            return next(same, mention)
        for mention in earlier:
            if mention.text == words and not has_wrong_offsets(mention, self._text):
                return mention
        if words in UNPLACED_SOURCES or not self._text:
            return Mention(words)
        spans = occurrences(words, self._text)
        if len(spans) == 1:
            return mention_at(self._text, *spans[0])
        if not spans and not self._rules.allows_other_words:
            raise FactError(
                f"The sentence does not have {shown(words)}. Write it exactly as the sentence does."
            )
        if spans and not self._rules.allows_repeated_words:
            starts = listing((str(start) for start, _ in spans[:_MOST_PLACES_SHOWN]), "or")
            raise FactError(
                f"The sentence has {shown(words)} {len(spans)} times. Say which one you mean by "
                f"writing {starts} in the column {column}."
            )
        return Mention(words)

    def _at(self, words: str, start: int, end: int, column: str) -> Mention:
        if not self._text:
            return Mention(words, start, end)
        found = self._text[start:end]
        if start < 0 or not stands_for(words, found):
            raise FactError(
                f"The row says that {shown(words)} is at {start} to {end}, where the sentence has "
                f"{shown(found)}. Correct the words or their offsets, or clear the column {column}."
            )
        return mention_at(self._text, start, end)

    def _with_phrase(self, mention: Mention, column: str) -> Mention:
        if column not in self.edits:
            return mention
        if not self.edits[column]:
            return replace(mention, phrase=None)
        for start, end in occurrences(self.edits[column], self._text):
            if mention.start is None or start <= mention.start < end:
                return replace(mention, phrase=(start, end))
        raise FactError(
            f"The {column} {shown(self.edits[column])} is not a stretch of the sentence around "
            f"{shown(mention.text)}. Copy it from the sentence, or clear the cell."
        )

    def _judgement(self) -> dict[str, Any]:
        """Return the attitude's label, score and raw label, as the fields of a JSON object."""
        if self._rules.answer_column:
            return self._answer(self._rules.answer_column)
        given = {name: self.edits[name] for name in _JUDGEMENT_COLUMNS if self.edits.get(name)}
        original = self._original
        if original is None or given.keys() - {"raw_label"}:
            label = given.pop("meaning", None)
            if original and original.label and not label and "score" in given:
                label = label_of_score(read_number(given["score"], "score"))
            return {"label": label} | given
        if "label" in self.edits:
            raise FactError("The row's label is empty. Give it one, or delete the row.")
        kept = {"label": original.label, "score": original.score, "raw_label": original.raw_label}
        for name in kept.keys() & self.edits.keys():
            kept[name] = self.edits[name] or None
        if kept["score"] is None:
            kept["label"] = label_of(original)
        return kept

    def _answer(self, column: str) -> dict[str, Any]:
        answer = self._cells[column]
        if not answer:
            raise FactError(
                f"The column {shown(column)} is empty. Give a label or a score, or name another "
                "column with --field."
            )
        is_score = answer[-1].isdigit() and answer.lower() not in self._rules.aliases
        return {"score" if is_score else "label": answer}

    def _check_judgements_agree(self, attitude: Attitude) -> None:
        labels = {}
        if self.edits.get("label") or self.edits.get("raw_label"):
            labels["label"] = label_of(attitude)
        if self.edits.get("meaning"):
            labels["meaning"] = read_label(self.edits["meaning"])
        # A classifier's score is a mean over all labels, and may lie outside its likeliest one.
        is_classifiers = self._original is None and self.edits.keys() >= {"label", "confidence"}
        if self.edits.get("score") and attitude.score is not None and not is_classifiers:
            labels["score"] = label_of_score(attitude.score)
        if five_label(self.edits.get("raw_label", "")):
            labels["raw_label"] = five_label(self.edits["raw_label"])
        if len(set(labels.values())) > 1:
            claims = listing(f"the {column} says {label}" for column, label in labels.items())
            raise FactError(
                f"The cells disagree: {claims}. Correct or clear the one that is wrong."
            )


def _is_unedited(column: str, cell: str, written: str) -> bool:
    if stands_for(cell, written):
        return True
    if column == "label" and written:
        return score_of_label(cell) == score_of_label(written)
    return (column == "meaning" or written == AUTHOR) and cell.lower() == written.lower()


def _offset(cell: str, column: str) -> int | None:
    if not cell:
        return None
    with suppress(FactError):
        number = read_number(cell, column)
        if number >= 0 and number.is_integer():
            return int(number)
    raise FactError(f"The {column} is {shown(cell)}. Give a whole number, counted from 0.")


def attitude_cells(attitude: Attitude, text: str) -> dict[str, Any]:
    """Return the value of each of `ATTITUDE_COLUMNS` for an attitude in the sentence `text`."""
    chain, target, label = chain_of(attitude), attitude.target, label_of(attitude)
    starts = [_NO_START if source.start is None else str(source.start) for source in chain]
    return {
        "source": chain_name(attitude),
        "target": target.text,
        "start": target.start,
        "end": target.end,
        "label": label,
        "meaning": MEANINGS[label] if label else None,
        "score": attitude.score,
        "confidence": attitude.confidence,
        "speaker": speaker_name(attitude),
        "source_phrase": phrase_text(chain[-1], text) if chain and chain[-1].phrase else None,
        "target_phrase": phrase_text(target, text) if target.phrase else None,
        "source_start": " > ".join(starts) or None,
        "raw_label": attitude.raw_label,
    }


def cell_text(value: object) -> str:
    """Return any value as the text of a cell. A missing value is empty, and 7.0 is `7`."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json_line(value)


def is_fragile(text: str) -> bool:
    """Return whether `text` could come back changed from a file that was opened and saved."""
    return (
        text.startswith(("'", *FORMULA_STARTS))
        or text != text.strip()
        or not text.isprintable()
        or text in _MISSING_WORDS
        or text != _as_windows_1252(text)
        or _LOOKS_LIKE_VALUE.fullmatch(text) is not None
    )


def stands_for(cell: str, written: str) -> bool:
    """Return whether `cell` is the text `written`, or what a program makes of it, and no edit."""
    if cell == written:
        return True
    if not is_fragile(written):
        return False
    if not cell:
        return written in _MISSING_WORDS or not _bare(written)
    if _bare(cell) in (_bare(written), _bare(_as_windows_1252(written))):
        return True
    if written.lstrip().startswith(FORMULA_STARTS) and _FORMULA_ERROR.fullmatch(cell):
        return True
    if written.lower() in ("true", "false"):
        return TRUTH_VALUES.get(cell.lower()) == TRUTH_VALUES[written.lower()]
    return bool(_LOOKS_LIKE_VALUE.fullmatch(written.strip())) and _is_same_value(cell, written)


def _is_same_value(cell: str, written: str) -> bool:
    """Return whether `cell` could be another form of the number, date or time `written`."""
    if _THOUSANDS.fullmatch(written) and cell == "".join(_DIGIT.findall(written)):
        return True
    with suppress(FactError):
        number, written_number = read_number(cell, "cell"), read_number(written, "cell")
        # Excel saves only the digits that it shows, as in 0.91 or 1.23E+18.
        decimals = _DECIMALS.search(cell)
        if decimals and abs(number - written_number) <= 0.5 / 10 ** len(decimals[1]):
            return True
        tolerance = 0.01 if "E" in cell else 1e-9
        return math.isclose(number, written_number, rel_tol=tolerance, abs_tol=1e-6)
    if written.isdigit():
        return False
    date, earlier = _DATE.match(cell), _DATE.match(written)
    if date and earlier and sorted(map(int, date.groups())) != sorted(map(int, earlier.groups())):
        return False  # The day, month or year is another, in whatever order they stand.
    # Other digits in the very same form were typed by a person.
    has_same_form = _DIGIT.sub("0", cell) == _DIGIT.sub("0", written)
    return not has_same_form and _WRITTEN_VALUE.fullmatch(cell) is not None


def _bare(text: str) -> str:
    """Return `text` without the spaces and leading apostrophes that a program may drop."""
    return "".join(text.replace("\0", "").split()).lstrip("'")


def _as_windows_1252(text: str) -> str:
    """Return `text` as Excel's plain CSV has it, with a question mark for each foreign letter."""
    return text if text.isascii() else text.encode("cp1252", "replace").decode("cp1252")
