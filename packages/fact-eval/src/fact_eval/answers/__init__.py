"""Work out how to read what a system wrote, and refuse predictions that are a copy of gold.

A prediction has one answer: its `attitudes`, or a generated string in `output`. `parsing` reads
a string, and `detection` finds its format and projection.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from fact_eval.answers.detection import (
    best_format,
    detected,
    needs_detection,
)
from fact_eval.answers.parsing import needs_parsing, parse_output, parse_record
from fact_eval.files.values import UnreadField, read_output
from fact_eval.formats import projection_read
from fact_eval.labels import label_of, label_of_score, score_of
from fact_eval.mentions import with_sources_spelled_out
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of, narrow, narrower_projections
from fact_eval.records import NOTE_NAMES, Attitude, Record, chain_of, notes_of

__all__ = [
    "Predictions",
    "needs_parsing",
    "parse_output",
    "with_answers",
    "with_format_and_projection",
]

#: A gold sentence's place in its file, its record, and its prediction if it has one.
Joined = tuple[int, Record, Record | None]

#: This many labelled sentences are compared with gold.
_SENTENCES_COMPARED = 200
#: Gold may have had a few corrections since the copy was made.
_MOST_DIFFERING_SHARE = 0.05
#: Fields that corpora and exports have, and that hold no answer.
_CORPUS_FIELDS = ("split", "uid")
_ANSWER_NAME = re.compile(
    r"pred(?!icate)|answer|response|completion|output|generat(?:ed|ion)|guess|logit", re.I
)


@dataclass
class Predictions:
    """A system's records. A generated string is still unread in `output`."""

    #: What a message calls them.
    name: str
    records: Iterable[Record]
    #: What pairs them with gold: `id`, `text` or `order`.
    join: str = "id"
    #: Whether they may have sentences without a target that gold lacks, as CoNLL files do.
    keeps_empty: bool = False
    #: Whether the records were read with their sentences.
    has_text: bool = True
    unread: UnreadField = field(default_factory=UnreadField)


def with_answers(
    joined: Iterable[Joined], predictions: Predictions, options: Options
) -> Iterator[Joined]:
    """Yield the same pairs, with each prediction's final projection and each string's format.

    Each prediction must already have gold's text. Strings that need detection come last, once
    all of them have been seen. Raise FactError if it is unclear what the system's answer is.
    """
    copy_check = _GoldCopyCheck(predictions.name, predictions.unread, options.label_map)
    waiting: list[tuple[int, Record, Record]] = []
    for number, gold, record in joined:
        if record is None:
            yield number, gold, None
            continue
        if not predictions.has_text and record.attitudes:
            record = replace(
                record, attitudes=with_sources_spelled_out(record.attitudes, record.text)
            )
        record = _as_stated(record, options, gold.projection)
        if needs_detection(record):
            waiting.append((number, gold, record))
        else:
            copy_check.add(gold, record)
            yield number, gold, record
    whole_gold = [gold for _, gold, _ in waiting if gold.projection == "chains"]
    records = detected([record for _, _, record in waiting], options.label_map, whole_gold)
    for (number, gold, _), record in zip(waiting, records, strict=True):
        copy_check.add(gold, record)
        yield number, gold, record
    if not options.field:
        copy_check.finish()


def with_format_and_projection(records: Iterable[Record], options: Options) -> list[Record]:
    """Return the records as `with_answers` would, in their order, when there is no gold."""
    stated = [_as_stated(record, options, "chains") for record in records]
    found = iter(detected(list(filter(needs_detection, stated)), options.label_map))
    return [next(found) if needs_detection(record) else record for record in stated]


def _as_stated(record: Record, options: Options, gold_projection: str) -> Record:
    """Return `record` with the format and the projection that the user, it or gold states."""
    if not needs_parsing(record):
        return replace(record, projection=options.projection) if options.projection else record
    if options.projection:
        projection = options.projection
    elif record.projection != "chains" or record.states_chains:
        projection = record.projection
    else:
        projection = gold_projection
    format = options.format or record.format
    return replace(
        record,
        format=format,
        projection=projection_read(format, projection),
        states_chains=record.states_chains or options.projection == "chains",
    )


@dataclass
class _GoldCopyCheck:
    """Notices when predictions are a copy of gold, with the system's real answer in another field.

    Users often add their model's answer to each gold row. Scoring such a file's `attitudes` would
    score gold against itself. A field's name proves nothing, so values are compared with gold's.
    """

    _name: str
    _unread: UnreadField
    _aliases: Mapping[str, str]
    _labelled: list[tuple[Record, Record]] = field(default_factory=list)
    _with_other_fields: list[tuple[Record, Record]] = field(default_factory=list)

    def add(self, gold: Record, prediction: Record) -> None:
        """Take note of one pair. If the prediction is a string, its format must be known."""
        if not gold.attitudes:
            return
        if len(self._labelled) < _SENTENCES_COMPARED:
            self._labelled.append((gold, prediction))
        has_two_answers = prediction.attitudes and prediction.output is not None
        has_other_fields = prediction.extra or has_two_answers
        if has_other_fields and len(self._with_other_fields) < _SENTENCES_COMPARED:
            self._with_other_fields.append((gold, prediction))

    def finish(self) -> None:
        """Raise FactError if the predictions equal gold and have a field that may be the answer."""
        has_odd_scores = any(_has_odd_score(*pair) for pair in self._labelled)
        is_suspect = self._unread.name is not None or self._with_other_fields or has_odd_scores
        if not is_suspect or not self._is_copy():
            return
        if self._unread.name is not None:
            raise _two_answers(f"{self._name}, line {self._unread.line}", self._unread.name)
        if has_odd_scores:
            raise _two_answers(self._name, "attitudes.score")
        for gold, prediction in self._with_other_fields:
            for name, value in _other_fields(prediction).items():
                if self._may_be_answer(name, value, gold, prediction):
                    raise _two_answers(f"{self._name}, sentence {shown(gold.id)}", name)

    def _is_copy(self) -> bool:
        differing = 0
        for gold, prediction in self._labelled:
            differing += not self._equals_gold(gold, prediction)
            if differing > _MOST_DIFFERING_SHARE * len(self._labelled):
                return False
        return bool(self._labelled)

    def _equals_gold(self, gold: Record, prediction: Record) -> bool:
        if notes_of(prediction).decoding != notes_of(gold).decoding:
            return False
        if needs_parsing(prediction):
            parsed = parse_record(prediction, self._aliases)
            prediction = replace(prediction, attitudes=parsed.attitudes)
        ours, theirs = _comparable(prediction, gold)
        if _claims(ours) != _claims(theirs):
            return False
        if self._unread.name is not None or _has_odd_score(gold, prediction):
            # This toolkit did not write the file, so equal labels are enough to show a copy.
            return any(each.label for each in ours) or _scores(ours) == _scores(theirs)
        # A system that is always right still gives scores or confidences of its own.
        if any(each.score is not None for each in ours) and _scores(ours) != _scores(theirs):
            return False
        gold_confidences = {each.confidence for each in theirs}
        return all(each.confidence is None or each.confidence in gold_confidences for each in ours)

    def _may_be_answer(self, field: str, value: Any, gold: Record, prediction: Record) -> bool:
        """Return whether a field of a copy of gold could hold an answer other than gold's."""
        gold_fields = gold.extra | {"output": gold.output}
        is_golds_too = field in gold_fields and gold_fields[field] == value
        if is_golds_too and (gold.format or any(each.confidence for each in gold.attitudes)):
            return False  # A system's own file is scored against itself.
        attitudes = self._attitudes_in(value, prediction)
        if attitudes:
            ours, theirs = _comparable(replace(prediction, attitudes=attitudes), gold)
            return _claims(ours) != _claims(theirs)
        if _ANSWER_NAME.search(field):
            return True
        # Beside a string that is right, other fields are usual: the prompt, or the model's name.
        return not needs_parsing(prediction) and not is_golds_too

    def _attitudes_in(self, value: Any, prediction: Record) -> tuple[Attitude, ...]:
        """Return the attitudes that a field's value gives to words of the sentence, if any."""
        try:
            record = replace(prediction, output=read_output(value))
        except (FactError, TypeError):
            return ()
        parsed = parse_record(replace(record, format=best_format([record], self._aliases)))
        if any(attitude.target.start is not None for attitude in parsed.attitudes):
            return parsed.attitudes
        return ()


def _other_fields(prediction: Record) -> dict[str, Any]:
    """Return the fields of a prediction that scoring does not read."""
    notes = notes_of(prediction)
    fields = {
        name: value
        for name, value in prediction.extra.items()
        if name.lower() not in _CORPUS_FIELDS and not (name in NOTE_NAMES and getattr(notes, name))
    }
    if prediction.output is not None and not needs_parsing(prediction):
        fields["output"] = prediction.output
    # The message names the first field that may be the answer, so the likeliest come first.
    return dict(sorted(fields.items(), key=lambda item: not _ANSWER_NAME.search(item[0])))


def _comparable(prediction: Record, gold: Record) -> tuple[Iterable[Attitude], Iterable[Attitude]]:
    """Return the predicted and the gold attitudes, in the narrower of the two projections."""
    if not coverage_of(prediction.projection).sources and not coverage_of(gold.projection).sources:
        return prediction.attitudes, gold.attitudes
    if prediction.projection in narrower_projections(gold.projection):
        return prediction.attitudes, narrow(gold, prediction.projection).attitudes
    if gold.projection in narrower_projections(prediction.projection):
        return narrow(prediction, gold.projection).attitudes, gold.attitudes
    return prediction.attitudes, gold.attitudes


def _claims(attitudes: Iterable[Attitude]) -> Counter[Hashable]:
    """Count the attitudes by their sources' words, their target's words and their label."""
    return Counter(
        (tuple(source.text for source in chain_of(each)), each.target.text, label_of(each))
        for each in attitudes
    )


def _scores(attitudes: Iterable[Attitude]) -> Counter[float | None]:
    return Counter(map(score_of, attitudes))


def _has_odd_score(gold: Record, prediction: Record) -> bool:
    """Return whether a predicted score contradicts its own label, and is not one of gold's.

    A model that gives a confidence may do that, as its score is the mean over all five labels.
    """
    return any(
        each.label is not None
        and each.confidence is None
        and each.score is not None
        and label_of_score(each.score) != label_of(each)
        and each.score not in _scores(gold.attitudes)
        for each in prediction.attitudes
    )


def _two_answers(place: str, field: str) -> FactError:
    kind = "column" if field.isdigit() else "field"
    return FactError(
        f"{place}: The predictions are a copy of gold, and the {kind} {shown(field)} may hold the "
        f"system's real answer. Name the {kind} to score with --field."
    )
