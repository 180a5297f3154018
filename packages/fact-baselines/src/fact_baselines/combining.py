"""`combine`: a combiner by name, applied to runs and files of predictions."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fact_eval import FactError, Options, Record, predicted_records
from fact_train import PredictOptions, Run, accepted, load_plugin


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
    from fact_train import (
        Predictor,  # torch loads only when there is a model to run
        predict_in_context,
    )

    predictor = Predictor.load(run.path)
    if inputs and not any(record.attitudes for record in inputs):
        predictor.check_finds_targets()
    pairs = predict_in_context(predictor, inputs, PredictOptions(gold_heads))
    return accepted(result for _, result in pairs)
