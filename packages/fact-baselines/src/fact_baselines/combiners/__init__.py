"""Combiners: functions from several systems' predictions, of any family, to one system's."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fact_baselines.attitudes import SOURCE_PROJECTIONS
from fact_eval import AUTHOR_PROJECTIONS, Attitude, FactError, Options, Record, predicted_records
from fact_train import Run, as_prediction, load_plugin

#: One sequence of records for each system.
Predictions = Sequence[Sequence[Record]]


def aligned(predictions: Predictions) -> list[list[Record]]:
    """For each sentence, in the first system's order, every system's record with offsets."""
    systems = [_by_id(records, number) for number, records in enumerate(predictions, start=1)]
    rows = []
    for name in dict.fromkeys(name for system in systems for name in system):
        present = [system[name] for system in systems if name in system]
        if any(record.text != present[0].text for record in present):
            raise FactError(
                f"sentence {name} has different text in different systems. Combine predictions "
                "that were made on the same input."
            )
        rows.append([s.get(name) or _absent(s, n, present) for n, s in enumerate(systems, start=1)])
    return rows


def _by_id(records: Sequence[Record], number: int) -> dict[str, Record]:
    by_id: dict[str, Record] = {}
    for record in records:
        if record.id in by_id:
            raise FactError(
                f"system {number} has sentence {record.id} twice. Give ids that differ."
            )
        if not record.text and (record.attitudes or record.output):
            raise FactError(f'system {number} has no "text" for sentence {record.id}. Add it.')
        by_id[record.id] = record
    return _as_scored(by_id)


def _as_scored(by_id: dict[str, Record]) -> dict[str, Record]:
    """The attitudes that the scorer would see: generated strings parsed, and mentions placed."""
    from fact_eval import read_predictions  # This would slow `--help`.

    return {record.id: record for record in read_predictions(list(by_id.values()))}


def _absent(system: dict[str, Record], number: int, present: Sequence[Record]) -> Record:
    """On gold heads, a system may leave out a sentence that has no target."""
    other = next(iter(system.values()), None)
    if other is None or not on_gold_heads(other) or any(r.attitudes for r in present):
        raise FactError(
            f"system {number} has no prediction for sentence {present[0].id}. Combine predictions "
            "that were made on the same input."
        )
    return as_prediction(
        present[0], (), other.projection, gold_heads=True, polarity_only=polarity_only(other)
    )


def on_gold_heads(record: Record) -> bool:
    """Whether the targets were given to the system, and not found by it."""
    return bool(record.extra.get("gold_heads")) or not record.exhaustive


def polarity_only(record: Record) -> bool:
    """Whether the labels stand for signs alone."""
    return bool(record.extra.get("polarity_only"))


def covers_author(record: Record) -> bool:
    return record.projection not in SOURCE_PROJECTIONS


def covers_sources(record: Record) -> bool:
    return record.projection not in AUTHOR_PROJECTIONS


def like(record: Record, attitudes: Sequence[Attitude]) -> Record:
    """A prediction that covers what `record` covers, with other attitudes."""
    return as_prediction(
        record,
        attitudes,
        record.projection,
        gold_heads=on_gold_heads(record),
        polarity_only=polarity_only(record),
    )


def require_two(predictions: Predictions, name: str, order: str) -> None:
    """Refuse any number of systems but two."""
    if len(predictions) != 2:
        raise FactError(f"{name} combines two systems, {order}; it was given {len(predictions)}.")


def require_alike(row: Sequence[Record]) -> None:
    """Refuse a mixture that would be scored as something that it is not."""
    if len(set(map(on_gold_heads, row))) > 1:
        raise FactError(
            f"sentence {row[0].id}: some systems were given its targets and others found their "
            "own. Predict with --gold-heads for all of them, or for none."
        )
    if len(set(map(polarity_only, row))) > 1:
        raise FactError(
            f"sentence {row[0].id}: one system gives only polarity. Join it with another by "
            "`combine polarity` first."
        )


def combine(
    combiner: str,
    systems: Sequence[str | Path],
    *,
    split: str = "test",
    inputs: Iterable[Record] | None = None,
    gold_heads: bool = False,
) -> list[Record]:
    """Combine `systems`, each a run folder or a file of predictions, of any model family.

    A run stands for its saved predictions on `split`, or, given `inputs`, for what it predicts
    for those.
    """
    function = load_plugin("fact.combiners", "combiner", combiner)
    getattr(function, "check", lambda: None)()
    if gold_heads and inputs is None:
        raise FactError("--gold-heads needs --input, the records whose targets are to be labelled.")
    opened = [Run.open(s) if Path(s).is_dir() else _read(s) for s in systems]
    if inputs is None:
        predictions = [_saved(s, split) if isinstance(s, Run) else s for s in opened]
    else:
        predictions = _predicted(opened, list(inputs), gold_heads)
    combined: list[Record] = function(predictions)
    return combined


def _read(path: str | Path) -> list[Record]:
    return list(predicted_records(path, Options()).records)


def _saved(run: Run, split: str) -> list[Record]:
    if not run.predictions(split).is_file():
        raise FactError(
            f"{run.path} has no predictions for a {split} split. Choose another --split, or give "
            "sentences with --input."
        )
    return _read(run.predictions(split))


def _predicted(
    systems: Sequence[Run | list[Record]], inputs: Sequence[Record], gold_heads: bool
) -> list[list[Record]]:
    """Each system's predictions. A polarity head finds no targets, so it takes another's."""
    done: dict[int, list[Record]] = {}
    for number, system in sorted(enumerate(systems), key=lambda pair: _is_polarity(pair[1])):
        if isinstance(system, Run):
            given = next(iter(done.values())) if done and _is_polarity(system) else inputs
            done[number] = _predict(system, given, gold_heads)
        else:
            done[number] = system
    return [done[number] for number in range(len(systems))]


def _is_polarity(system: Run | list[Record]) -> bool:
    return isinstance(system, Run) and system.manifest["config"].get("head") == "polarity"


def _predict(run: Run, inputs: Sequence[Record], gold_heads: bool) -> list[Record]:
    from fact_train import Predictor  # torch loads only when there is a model to run

    return Predictor.load(run.path).predict(inputs, gold_heads=gold_heads)
