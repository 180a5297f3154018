"""What all combiners share: lining up the systems' records, and checking that they fit together."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from fact_eval import Attitude, FactError, PredictionNotes, Record, as_prediction, notes_of

if TYPE_CHECKING:
    from fact_eval import Source

#: Each system's predictions: records, the path of a file, a data frame or a dataset.
SystemPredictions = Sequence["Source"]


def read_systems(predictions: SystemPredictions) -> list[list[Record]]:
    """Return the records of each system."""
    from fact_eval import read_predictions  # The scorer would make `--help` slow.

    if not isinstance(predictions, list | tuple):
        raise FactError("The systems are not in a list. Give one with each system's predictions.")
    systems = []
    for system in predictions:
        is_records = isinstance(system, list) and all(isinstance(each, Record) for each in system)
        systems.append(cast(list[Record], system) if is_records else read_predictions(system))
    return systems


def by_sentence(predictions: Sequence[Sequence[Record]]) -> list[list[Record]]:
    """Return, for each sentence, the record of every system. The order is the first system's.

    The records are joined by id, and have the attitudes that the scorer would count.
    """
    systems = [_by_id(records, number) for number, records in enumerate(predictions, start=1)]
    sentence_ids = dict.fromkeys(sentence_id for system in systems for sentence_id in system)
    sentences = []
    for sentence_id in sentence_ids:
        present = [system[sentence_id] for system in systems if sentence_id in system]
        if any(record.text != present[0].text for record in present):
            raise FactError(
                f"Sentence {sentence_id} has different text in different systems. Combine "
                "predictions that were made on the same input."
            )
        records = []
        for number, system in enumerate(systems, start=1):
            if sentence_id in system:
                records.append(system[sentence_id])
            else:
                records.append(_record_for_omitted_sentence(system, number, present))
        sentences.append(records)
    return sentences


def _by_id(records: Sequence[Record], system_number: int) -> dict[str, Record]:
    """Return one system's records by id, with generated strings parsed and mentions placed."""
    from fact_eval import read_predictions  # The scorer would make `--help` slow.

    if not records:
        return {}
    seen = set()
    for record in records:
        if record.id in seen:
            raise FactError(
                f"System {system_number} has sentence {record.id} twice. "
                "Give each sentence its own id."
            )
        if not record.text and (record.attitudes or record.output):
            raise FactError(
                f'System {system_number} has no "text" for sentence {record.id}. '
                "Add the sentence's text to each prediction."
            )
        seen.add(record.id)
    return {record.id: record for record in read_predictions(records)}


def _record_for_omitted_sentence(
    system: dict[str, Record], system_number: int, present: Sequence[Record]
) -> Record:
    """Return an empty record for a sentence that `system` lacks and the records `present` are of.

    A system that was given its targets may omit a sentence that has none. Raise FactError for
    any other omission.
    """
    any_record = next(iter(system.values()), None)
    has_targets = any(record.attitudes for record in present)
    if any_record is None or not was_given_targets(any_record) or has_targets:
        raise FactError(
            f"System {system_number} has no prediction for sentence {present[0].id}. Combine "
            "predictions that were made on the same input."
        )
    notes = PredictionNotes(gold_heads=True, polarity_only=notes_of(any_record).polarity_only)
    return as_prediction(present[0], (), any_record.projection, notes)


def was_given_targets(record: Record) -> bool:
    """Return whether a prediction says that its system was given the targets."""
    return notes_of(record).gold_heads or not record.exhaustive


def combined_record(
    main: Record, attitudes: Iterable[Attitude], records: Sequence[Record]
) -> Record:
    """Return the prediction with `attitudes` that was made from the systems' `records`.

    `main` is the one of them whose projection and other fields it takes.
    """
    notes = PredictionNotes(
        gold_heads=was_given_targets(main),
        polarity_only=notes_of(main).polarity_only,
        trained_on=any(notes_of(record).trained_on for record in records),
    )
    if notes_of(main).trained_on:
        # `as_prediction` could take this note for a user's own field, and keep a copy of it.
        extra = {name: value for name, value in main.extra.items() if name != "trained_on"}
        main = replace(main, extra=extra)
    return as_prediction(main, attitudes, main.projection, notes)


def check_comparable(records: Sequence[Record]) -> None:
    """Raise FactError if the systems answered different questions about a sentence."""
    sentence_id = records[0].id
    if len({was_given_targets(record) for record in records}) > 1:
        raise FactError(
            f"Sentence {sentence_id}: Some systems were given its targets, and others found their "
            "own. Predict with --gold-heads for all of them, or for none."
        )
    if len({notes_of(record).polarity_only for record in records}) > 1:
        raise FactError(
            f"Sentence {sentence_id}: One system gives only polarity, and another gives labels. "
            "First join the polarity model to a system with `combine polarity`."
        )
