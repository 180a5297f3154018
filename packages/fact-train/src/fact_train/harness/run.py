"""A finished run's folder: what it holds, and how it is read."""

import errno
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated, Any

import msgspec

from fact_eval import AUTHOR_PROJECTIONS, FactError
from fact_train.harness.config import TrainConfig, saved_config
from fact_train.harness.family import Task, config_type
from fact_train.harness.fingerprints import fingerprint, read_fingerprints

FORMAT = 1
MANIFEST = "run.json"
MODEL = "model"
SCORES = "scores.json"
FINGERPRINTS = "trained-on.json"
LOG = "train.log"
METRICS = "logs"
UNFINISHED = "unfinished"
#: The failures to write after which a job can be resumed, once there is room.
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def predictions_name(split: str) -> str:
    return f"{split}.predictions.jsonl"


class _Manifest(msgspec.Struct):
    format: int
    family: str
    config: dict[str, Any]
    tasks: Annotated[list[Task], msgspec.Meta(min_length=1)]


@dataclass(frozen=True)
class Run:
    """A trained model of any family. Opening one needs neither torch nor the store."""

    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        """Open a run folder, or say why it is none."""
        path = Path(path)
        if not is_finished(path):
            raise FactError(f"{path}: {_why_no_run(path)}")
        manifest = _read_json(path / MANIFEST)
        if manifest.get("format", FORMAT) != FORMAT:
            raise FactError(
                f"{path}: a run of format {manifest['format']}, and this fact-train reads format "
                f"{FORMAT}. Upgrade fact-train."
            )
        try:
            msgspec.convert(manifest, _Manifest)
        except msgspec.ValidationError as error:
            raise FactError(f"{path / MANIFEST}: not the manifest of a run ({error})") from error
        return cls(path, manifest)

    @property
    def family(self) -> str:
        return str(self.manifest["family"])

    @property
    def config(self) -> TrainConfig:
        origin = str(self.path / MANIFEST)
        return saved_config(config_type(self.family), self.manifest["config"], origin)

    @property
    def tasks(self) -> list[Task]:
        return msgspec.convert(self.manifest["tasks"], list[Task])

    @property
    def joinable_tasks(self) -> list[Task]:
        """The first corpus's author task and source task, if the run learnt both."""
        own = [task for task in self.tasks if task.corpus == self.tasks[0].corpus]
        authors = [task for task in own if task.projection in AUTHOR_PROJECTIONS]
        sources = [task for task in own if task.projection == "source-target"]
        return [authors[0], sources[0]] if authors and sources else []

    @property
    def model(self) -> Path:
        """The folder of the best weights."""
        if not (self.path / MODEL).is_dir():  # or transformers would take it for a name on the hub
            raise FactError(f"{self.path} has no {MODEL} folder. Copy the run again.")
        return self.path / MODEL

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The result of `fact_eval.score` for `dev` and for `test`, where the corpus has them."""
        return _read_json(self.path / SCORES)

    @cached_property
    def fingerprints(self) -> frozenset[bytes]:
        """The fingerprints of the sentences that this run and its `--init` parents trained on."""
        if "trained_on" not in self.manifest:  # fact-train 0.2 kept none.
            return frozenset()
        return read_fingerprints(self.path / FINGERPRINTS)

    def trained_on(self, text: str) -> bool:
        """Return whether this run, or one of its `--init` parents, trained on the sentence."""
        return fingerprint(text) in self.fingerprints

    def predictions(self, split: str) -> Path:
        """The file of the best weights' predictions on `dev` or `test`."""
        return self.path / predictions_name(split)


def is_finished(path: str | Path) -> bool:
    """Whether `path` holds a whole run."""
    return (Path(path) / MANIFEST).is_file()


def _why_no_run(path: Path) -> str:
    if (path / UNFINISHED).is_dir():
        return "this run has not finished. Continue it with `fit --resume`."
    if seeds := sorted(manifest.parent.name for manifest in path.glob(f"seed-*/{MANIFEST}")):
        return f"it holds one run for each seed. Name one of them: {', '.join(seeds)}."
    return f"not a run folder (it has no {MANIFEST}). Give the folder that `fit --out` wrote."


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise FactError(f"{path}: damaged ({error}). Copy the run again.") from error
    if not isinstance(content, dict):
        raise FactError(f"{path}: damaged (not a JSON object). Copy the run again.")
    return content


_F1_GROUPS = ("full", "author", "nested", "triplet", "source_target")
_SINGLE_FIGURES = ("macro_f1", "pearson", "mae")


def _headline(scores: dict[str, Any]) -> dict[str, float | None]:
    return {
        **{f"{group}_f1": (scores[group] or {}).get("f1") for group in _F1_GROUPS},
        **{name: scores[name] for name in _SINGLE_FIGURES},
        "polarity_f1": (scores["polarity"] or {}).get("macro_f1"),
    }


def summarize(runs: Sequence[Run]) -> dict[str, dict[str, dict[str, Any]]]:
    """For each split and figure: its value in each run, their mean and their sample sd."""
    summary: dict[str, dict[str, dict[str, Any]]] = {}
    for split in runs[0].scores:
        headlines = [_headline(run.scores[split]) for run in runs]
        for name in headlines[0]:
            values = [value for headline in headlines if (value := headline[name]) is not None]
            if len(values) == len(runs):
                spread = stdev(values) if len(values) > 1 else None
                figures = {"mean": mean(values), "sd": spread, "values": values}
                summary.setdefault(split, {})[name] = figures
    return summary


def summary_table(runs: Sequence[Run]) -> str:
    """`summarize` as a table, with a column for each split."""
    summary = summarize(runs)
    names = dict.fromkeys(name for figures in summary.values() for name in figures)
    rows = [["", *summary]]
    rows += [[name, *(_cell(figures.get(name)) for figures in summary.values())] for name in names]
    return "\n".join("".join(f"{cell:<18}" for cell in row).rstrip() for row in rows)


def _cell(figures: dict[str, Any] | None) -> str:
    if figures is None:
        return "-"
    spread = "" if figures["sd"] is None else f" ± {figures['sd']:.3f}"
    return f"{figures['mean']:.3f}{spread}"
