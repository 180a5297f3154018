"""Combiners, which make one system's predictions from those of several systems of any family.

A combiner is a function that takes a list of records for each system, and returns a list of
records. `combine` finds one by name, and gets its input from runs and files. The functions after
it line up the systems' records, and check that they fit together.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from fact_eval import Attitude, FactError, PredictionNotes, Record, as_prediction, notes_of
from fact_train import Run, load_plugin, names_run

if TYPE_CHECKING:
    from fact_eval import Source


#: Each system's predictions: records, the path of a file, a data frame or a dataset.
SystemPredictions = Sequence["Source"]


def combine(
    combiner: str,
    systems: Sequence["Source"],
    *,
    split: str = "test",
    inputs: "Source | None" = None,
    gold_heads: bool = False,
) -> list[Record]:
    """Return what the named combiner makes of `systems`, which are runs or predictions.

    A run stands for its saved predictions on `split`. If `inputs` are given, it predicts for those
    instead, and with `gold_heads` it labels the targets that they list.
    """
    from fact_eval import read_predictions, records_to_label  # They would make `--help` slow.

    if not isinstance(systems, list | tuple):
        raise FactError("The systems are not in a list. Give one with each run or its predictions.")
    function = load_plugin("fact.combiners", "combiner", combiner)
    # A trial on no sentences reports a wrong number of systems, or a missing library, at once.
    function([[] for _ in systems])
    if gold_heads and inputs is None:
        raise FactError(
            "--gold-heads labels the targets of new input. Give the records with --input."
        )
    runs = {}
    predictions = {}
    for number, system in enumerate(systems):
        if isinstance(system, str | Path) and (names_run(system) or Path(system).is_dir()):
            runs[number] = Run.open(system)
        else:
            predictions[number] = read_predictions(system)
    if inputs is None:
        for number, run in runs.items():
            predictions[number] = read_predictions(_saved_predictions(run, split))
    else:
        _add_new_predictions(predictions, runs, list(records_to_label(inputs)), gold_heads)
    combined: list[Record] = function([predictions[number] for number in range(len(systems))])
    return combined


def _saved_predictions(run: Run, split: str) -> Path:
    if not run.predictions(split).is_file():
        raise FactError(
            f"{run.published_name or run.path}: This run has no predictions for a {split} split. "
            "Choose another --split, or give sentences with --input."
        )
    return run.predictions(split)


def _add_new_predictions(
    predictions: dict[int, list[Record]],
    runs: dict[int, Run],
    inputs: list[Record],
    gold_heads: bool,
) -> None:
    """Add to `predictions` what each run predicts for `inputs`, under the run's number.

    A `polarity` run cannot find targets. It goes last, and labels the first other system's.
    """
    from fact_train import Predictor  # This imports torch, which files of predictions do not need.

    for number in sorted(runs, key=lambda number: _has_polarity_head(runs[number])):
        run = runs[number]
        records = inputs
        if _has_polarity_head(run) and predictions:
            records = predictions[min(predictions)]
        predictions[number] = Predictor.load(run.path).predict(records, gold_heads=gold_heads)


def _has_polarity_head(run: Run) -> bool:
    return getattr(run.config, "head", None) == "polarity"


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
