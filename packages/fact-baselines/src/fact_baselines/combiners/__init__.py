"""Combiners, which make one system's predictions from those of several systems of any family.

A combiner is a function that takes a list of records for each system, and returns a list of
records. `combine` finds one by name, and gets its input from runs and files.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fact_eval import FactError, Record
from fact_train import Run, load_plugin, names_run

if TYPE_CHECKING:
    from fact_eval import Source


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
