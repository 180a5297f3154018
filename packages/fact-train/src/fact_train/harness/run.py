"""A finished run: how it is found, the files in its folder, and a summary of its scores.

A run is named by its folder, by `hf://USER/REPO`, or by the name of a bundled model such as `en`.
It remembers each training sentence by a fingerprint, which is a hash of its lower-cased letters and
digits. So it keeps no text, and knows the sentence under any tokenization.
"""

import dataclasses
import hashlib
import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated, Any

import msgspec

from fact_eval import AUTHOR_PROJECTIONS, FactError, faults_at, listing, read_figure, text_table
from fact_train.harness.calibration import Calibration
from fact_train.harness.config import TrainConfig, make_config
from fact_train.harness.family import Task, config_type
from factbank_db import leak_key

log = logging.getLogger(__name__)

#: The version of the folder's layout. It rises when older code could no longer read a run.
FORMAT = 1

# The files and folders of a run. docs/training.md says what each one holds.
MANIFEST = "run.json"
MODEL = "model"
SCORES = "scores.json"
FINGERPRINTS = "trained-on.json"
LOG = "train.log"
METRICS = "logs"
UNFINISHED = "unfinished"
CARD = "README.md"
#: The files that a shared run has. None of them holds code, a pickle or a corpus's text.
USABLE_FILES = (
    MANIFEST,
    SCORES,
    FINGERPRINTS,
    CARD,
    *(f"{MODEL}/*.{suffix}" for suffix in ("json", "safetensors", "txt", "model")),
)

#: The run that is used where none is named. fact-baselines bundles it.
DEFAULT_RUN = "en"

# pathlib turns `hf://USER/REPO` into `hf:/USER/REPO`, so that spelling counts too.
_HUB_PREFIX = re.compile(r"hf://?")
_FINGERPRINT_BYTES = 8
_F1_FIGURES = ("full_f1", "author_f1", "nested_f1", "triplet_f1", "source_target_f1", "macro_f1")
_SUMMARY_FIGURES = (*_F1_FIGURES, "pearson", "mae", "polarity_f1")


def predictions_name(split: str) -> str:
    """Return the name of the file that holds a run's predictions for `dev` or `test`."""
    return f"{split}.predictions.jsonl"


class ParentRun(msgspec.Struct, frozen=True):
    """What a run remembers of a run that its weights come from."""

    #: The parent's `published_name`, if it has one.
    name: str | None = None
    tasks: tuple[str, ...] = ()


class _RequiredFields(msgspec.Struct):
    """The fields of run.json without which a run cannot be used."""

    format: int
    family: str
    config: dict[str, Any]
    tasks: Annotated[list[Task], msgspec.Meta(min_length=1)]
    calibration: tuple[Calibration, ...] = ()
    parents: tuple[ParentRun, ...] = ()


@dataclasses.dataclass(frozen=True)
class Run:
    """A trained model of any family. Opening one needs neither torch nor the store."""

    path: Path
    #: The contents of run.json.
    manifest: dict[str, Any]
    #: The name that finds the run on any machine, such as `en`. A run in a folder has none.
    published_name: str | None = None

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        """Return the finished run that a folder, `en` or `hf://USER/REPO` names."""
        path, published_name = _find(path if isinstance(path, str) else path.as_posix())
        if not is_finished(path):
            raise FactError(f"{path}: {_why_no_run(path)}")
        manifest = read_json(path / MANIFEST)
        if manifest.get("format", FORMAT) != FORMAT:
            raise FactError(
                f"{path}: This run has format {manifest['format']}, but this fact-train reads "
                f"format {FORMAT}. Upgrade fact-train."
            )
        try:
            msgspec.convert(manifest, _RequiredFields)
        except msgspec.ValidationError as error:
            raise FactError(
                f"{path / MANIFEST}: This is not the manifest of a run ({error}). "
                "Copy the run again."
            ) from error
        return cls(path, manifest, published_name)

    @property
    def family(self) -> str:
        """The name of the model's family, such as `generative`."""
        return str(self.manifest["family"])

    @property
    def config(self) -> TrainConfig:
        """The settings that the run was trained with."""
        settings_type = config_type(self.family)
        # A run does not state the settings that were added after it was saved.
        unstated = {
            field.name: field.metadata["unstated"]
            for field in dataclasses.fields(settings_type)
            if "unstated" in field.metadata
        }
        with faults_at(self.path / MANIFEST):
            return make_config(settings_type, unstated | self.manifest["config"])

    @cached_property
    def tasks(self) -> list[Task]:
        """The tasks that the run learnt, in the order of `--data`."""
        return msgspec.convert(self.manifest["tasks"], list[Task])

    @property
    def joinable_tasks(self) -> list[Task]:
        """The first corpus's author task and its source task, or no task unless it has both."""
        own = [task for task in self.tasks if task.corpus == self.tasks[0].corpus]
        authors = [task for task in own if task.projection in AUTHOR_PROJECTIONS]
        sources = [task for task in own if task.projection == "source-target"]
        return [authors[0], sources[0]] if authors and sources else []

    @property
    def parents(self) -> list[ParentRun]:
        """The runs that the weights come from, with the nearest first."""
        parents = msgspec.convert(self.manifest.get("parents", []), list[ParentRun])
        if not parents and self.manifest["config"].get("init"):  # fact-train 0.2 listed none.
            return [ParentRun()]
        return parents

    @property
    def pretrained_model(self) -> str:
        """The name or the folder of the pretrained model that the weights come from."""
        # After --init, fact-train 0.2 saved the unused default of --model. So name the folder.
        if self.config.init and "trained_on" not in self.manifest:
            return str(self.model)
        return self.config.model

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """The maps of confidence that were learnt on dev. A run of fact-train 0.2 has none."""
        return msgspec.convert(self.manifest.get("calibration", []), list[Calibration])

    @property
    def model(self) -> Path:
        """The folder of the best epoch's weights."""
        # transformers would take the path of a missing folder for a name on the hub.
        if not (self.path / MODEL).is_dir():
            raise FactError(f"{self.path}: The run has no {MODEL} folder. Copy the run again.")
        return self.path / MODEL

    @property
    def is_compact(self) -> bool:
        """Whether the weights are stored in int8, as `share --compact` writes them."""
        return bool(self.manifest.get("compact"))

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The result of `fact_eval.score` for `dev` and for `test`, where the corpus has them."""
        return read_json(self.path / SCORES)

    def predictions(self, split: str) -> Path:
        """Return the file of the best epoch's predictions for `dev` or `test`."""
        return self.path / predictions_name(split)

    @property
    def manifest_hash(self) -> str:
        """The SHA-256 of the manifest, which changes when the run is trained again."""
        return hashlib.sha256(json.dumps(self.manifest, sort_keys=True).encode()).hexdigest()

    @cached_property
    def fingerprints(self) -> frozenset[bytes]:
        """The fingerprints of the sentences that this run and its `--init` parents trained on."""
        if "trained_on" not in self.manifest:  # fact-train 0.2 saved none.
            return frozenset()
        path = self.path / FINGERPRINTS
        try:
            joined = msgspec.json.decode(path.read_bytes(), type=dict[str, bytes])["fingerprints"]
        except (FileNotFoundError, msgspec.DecodeError, KeyError) as error:
            raise FactError(f"{path}: It is missing or damaged. Copy the run again.") from error
        starts = range(0, len(joined), _FINGERPRINT_BYTES)
        return frozenset(joined[start : start + _FINGERPRINT_BYTES] for start in starts)

    @property
    def remembers_training(self) -> bool:
        """Whether `fingerprints` is complete. It is not if fact-train 0.2 did any of the work."""
        return bool(self.manifest.get("trained_on", {}).get("complete"))

    def trained_on(self, text: str) -> bool:
        """Return whether this run, or one of its `--init` parents, trained on the sentence."""
        return fingerprint(text) in self.fingerprints


def is_finished(path: str | Path) -> bool:
    """Return whether the folder `path` holds a finished run."""
    return (Path(path) / MANIFEST).is_file()


def names_run(name: str | Path) -> bool:
    """Return whether `name` is meant as a run, even if it is unfinished or cannot be fetched."""
    text = name if isinstance(name, str) else name.as_posix()
    return bool(_HUB_PREFIX.match(text)) or _is_bundled(text) or _was_trained_into(Path(name))


def parent_name(config: TrainConfig) -> str | Path | None:
    """Return the run that `config` starts from, with `--init RUN` or with `--model RUN/model`."""
    if config.init:
        return config.init
    model = Path(config.model).resolve()
    return model.parent if model.name == MODEL and is_finished(model.parent) else None


def _is_bundled(name: str) -> bool:
    return name == DEFAULT_RUN or name in entry_points(group="fact.models").names


def _was_trained_into(folder: Path) -> bool:
    return is_finished(folder) or (folder / UNFINISHED).is_dir() or bool(_seed_runs(folder))


def _seed_runs(folder: Path) -> list[str]:
    return sorted(manifest.parent.name for manifest in folder.glob(f"seed-*/{MANIFEST}"))


def _find(name: str) -> tuple[Path, str | None]:
    """Return the folder that `name` stands for, and the run's published name if it has one."""
    if _HUB_PREFIX.match(name):
        return _download(name)
    if is_finished(name) or not _is_bundled(name):
        return Path(name), None
    if _was_trained_into(Path(name)):
        raise FactError(
            f"{name}: This folder hides the bundled model of that name, but it is not one finished "
            "run. Finish it, name a seed's run inside it, or train into a folder of another name."
        )
    bundled = entry_points(group="fact.models")
    if name not in bundled.names:
        raise FactError(
            f"The model {name} comes with fact-baselines, which is not installed. In a clone, run "
            "`pip install . ./packages/*`, or name a run of your own."
        )
    return Path(bundled[name].load()), name


def _download(name: str) -> tuple[Path, str]:
    """Return the folder of `hf://USER/REPO` in the hub's cache, and its name with its commit."""
    # This takes a moment to import, and few commands need it.
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    repository, _, revision = _HUB_PREFIX.sub("", name, count=1).partition("@")
    repository = repository.rstrip("/")
    if repository.count("/") != 1:
        raise FactError(
            f"{name}: This names no repository. Write hf://USER/REPO or hf://USER/REPO@REVISION."
        )
    try:
        with disable_progress_bars():
            # The manifest comes first, so that a model that is no run costs no long download.
            folder = Path(hf_hub_download(repository, MANIFEST, revision=revision or None)).parent
            if len(list(folder.iterdir())) == 1:
                log.info("Downloading %s. Later uses read it from the cache.", name)
            patterns = [*USABLE_FILES, predictions_name("*")]
            snapshot_download(repository, revision=folder.name, allow_patterns=patterns)
    except RemoteEntryNotFoundError as error:
        raise FactError(
            f"{name}: This repository holds no run, as it has no {MANIFEST}. Name one that "
            "`share` wrote. To train from a pretrained model, give its name to --model."
        ) from error
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise FactError(
            f"{name}: The run cannot be fetched ({cause}). Check the name, the revision and the "
            "network. For a private repository, run `hf auth login`."
        ) from error
    return folder, f"hf://{repository}@{folder.name}"


def _why_no_run(path: Path) -> str:
    if (path / UNFINISHED).is_dir():
        return "This run has not finished. Continue it with `fit --resume`."
    if seeds := _seed_runs(path):
        return f"This folder holds one run for each seed. Name {listing(seeds, 'or')} in it."
    return (
        f"This is not a run folder, as it has no {MANIFEST}. Give a folder that `fit` wrote, "
        f"`{DEFAULT_RUN}` or hf://USER/REPO."
    )


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in one of a run's JSON files, or raise FactError if it is damaged."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise FactError(f"{path}: The file is damaged ({error}). Copy the run again.") from error
    if not isinstance(content, dict):
        raise FactError(f"{path}: The file is damaged (not a JSON object). Copy the run again.")
    return content


def write_json(content: dict[str, Any], path: Path) -> None:
    """Write one of a run's JSON files."""
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def monitored_figure(result: Mapping[str, Any], monitor: str) -> float | None:
    """Return the figure that `--monitor` names from a result of `fact_eval.score`, or None."""
    if monitor != "pearson-mae":
        return read_figure(result, monitor)
    mae = read_figure(result, "mae")
    if mae is None:
        return None
    pearson = read_figure(result, "pearson") or 0.0  # Constant scores have no correlation.
    return pearson - mae


def summarize(runs: Sequence[Run]) -> dict[str, dict[str, dict[str, Any]]]:
    """Return each main figure's `values` in the runs, with their `mean` and sample `sd`.

    An example is `summarize(runs)["test"]["full_f1"]["mean"]`. If a model had trained on some of
    a split's sentences, the split also has their number, as the figure `trained_on`.
    """
    summary = {}
    for split in runs[0].scores:
        results = [run.scores[split] for run in runs]
        figures = {name: [read_figure(each, name) for each in results] for name in _SUMMARY_FIGURES}
        trained_on = [result["counts"].get("trained_on", 0) for result in results]
        if any(trained_on):
            figures["trained_on"] = trained_on
        summary[split] = {
            name: _with_mean_and_sd(values)
            for name, values in figures.items()
            if None not in values
        }
    return summary


def _with_mean_and_sd(values: Sequence[Any]) -> dict[str, Any]:
    sd = stdev(values) if len(values) > 1 else None
    return {"mean": mean(values), "sd": sd, "values": values}


def summary_table(runs: Sequence[Run]) -> str:
    """Return the figures of `summarize` as a table, with one column for each split."""
    rows, warnings = summary_rows_and_warnings(runs)
    return "\n".join([text_table(rows), *warnings])


def summary_rows_and_warnings(runs: Sequence[Run]) -> tuple[list[list[str]], list[str]]:
    """Return the cells of `summary_table`, and a sentence for each split that was trained on."""
    summary = summarize(runs)
    rows = [["", *summary]]
    for name in _SUMMARY_FIGURES:
        figures = [of_split.get(name) for of_split in summary.values()]
        if any(figures):
            rows.append([name, *map(_cell, figures)])
    warnings = [
        f"The model trained on {max(of_split['trained_on']['values']):,} of the {split} sentences, "
        f"so its {split} figures may be too good."
        for split, of_split in summary.items()
        if "trained_on" in of_split
    ]
    return rows, warnings


def _cell(figure: Mapping[str, Any] | None) -> str:
    if figure is None:
        return "-"
    deviation = "" if figure["sd"] is None else f" ± {figure['sd']:.3f}"
    return f"{figure['mean']:.3f}{deviation}"


def fingerprint(text: str) -> bytes:
    """Return the fingerprint of a sentence. Saved runs depend on it, so it must never change."""
    return hashlib.blake2b(leak_key(text).encode(), digest_size=_FINGERPRINT_BYTES).digest()


def fingerprints_of(texts: Iterable[str]) -> frozenset[bytes]:
    """Return the fingerprints of those `texts` that have a letter or a digit."""
    return frozenset(map(fingerprint, texts)) - {fingerprint("")}


def write_fingerprints(fingerprints: Iterable[bytes], path: Path) -> None:
    """Write `fingerprints` to a JSON file, sorted and joined into one base64 string."""
    path.write_bytes(msgspec.json.encode({"fingerprints": b"".join(sorted(fingerprints))}) + b"\n")
