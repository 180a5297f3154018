"""`score`: gold and predictions in, every figure out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fact_eval import __version__
from fact_eval.inputs import Opened, Source, gold_records, predicted_records, rereadable
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.scoring.calibration import calibration_error
from fact_eval.scoring.figures import figures
from fact_eval.scoring.pairs import Pair, read_pairs
from fact_eval.scoring.tally import Tally, tally_pairs


def score(gold: Source, predicted: Source | None = None, **options: Any) -> dict[str, Any]:
    """Every figure for one system: the object that `fact-eval score --json` prints.

    `gold` and `predicted` are records or paths. Leave `predicted` out if one file holds both.
    The keywords are the fields of `Options`.
    """
    settings = Options(**options)
    return result_of(tally_pairs(pairs_of(gold, predicted, settings), settings))


def pairs_of(gold: Source, predicted: Source | None, options: Options) -> Iterator[Pair]:
    """Each gold sentence with its prediction, from records or from files of any kind."""
    if predicted is not None:
        if isinstance(gold, str | Path) and str(gold) == "-" and predicted == gold:
            raise FactError("only one of gold and predictions can be standard input; name a file")
        return read_pairs(gold_records(gold), predicted_records(predicted, options), options)
    file = rereadable(gold)
    if not isinstance(file, Opened) or not file.holds_both:
        name = file.name if isinstance(file, Opened) else "the gold data"
        raise FactError(f"{name} holds no predictions beside its gold; give them as a second file")
    in_order = predicted_records(file, options)._replace(join="order")
    return read_pairs(gold_records(file), in_order, options)


def result_of(tally: Tally) -> dict[str, Any]:
    """The figures of a tally, with what was counted and the signature."""
    covers = set() if tally.polarity_only else tally.covers
    return {
        **figures(tally, tally.counts),
        "calibration_error": calibration_error(tally.confidences, covers),
        "raw": figures(tally, tally.raw_counts),
        "gold_heads": tally.gold_heads,
        "read_as": {"formats": sorted(tally.formats), "projections": sorted(tally.projections)},
        "counts": {
            "sentences": len(tally.ids),
            "gold": int(tally.total("full.gold")),
            "predicted": int(tally.total("full.predicted") - tally.total("malformed")),
            "missing": len(tally.missing),
            "repaired_mentions": tally.repairs.mentions,
            "repaired_labels": tally.repairs.labels,
            "misplaced": tally.repairs.misplaced,
            "unjudged": tally.repairs.unjudged,
        },
        "signature": signature(tally),
    }


def signature(tally: Tally) -> str:
    """What must be equal for two results to be compared."""
    fields = {
        "fact-eval": __version__,
        "match": tally.options.match,
        "norm": "nearest-word",
        "heads": "gold" if tally.gold_heads else "predicted",
        "labels": ",".join(tally.labels) or "none",
        "gold": f"{tally.gold_digest % 2**48:012x}",
    }
    if tally.options.missing == "empty":
        fields["missing"] = "empty"
    if tally.options.default_score is not None:
        fields["default"] = f"{tally.options.default_score:g}"
    return "|".join(f"{name}:{value}" for name, value in fields.items())
