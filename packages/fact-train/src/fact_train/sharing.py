"""Write a run as a folder that is fit to publish.

The folder is still a run. It has a README.md that is a model card for the hub, and neither the
corpus's text nor any path. It is built from a list of what may be shared, so the predictions,
the logs and any other file in the run stay behind.
"""

import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import ModelCardData

from fact_eval import FactError, listing, markdown_table, reporting_full_disk
from fact_train.harness.family import load_plugin
from fact_train.harness.run import (
    CARD,
    MANIFEST,
    MODEL,
    USABLE_FILES,
    Run,
    read_json,
    summary_rows_and_warnings,
    write_json,
)

_SHARED_FIELDS = (
    "format",
    "family",
    "tasks",
    "sentences",
    "data_hashes",
    "parent_hash",
    "parents",
    "trained_on",
    "versions",
    "training",
    "calibration",
    "compact",
)
# In these files, some versions of transformers note where they read a model from.
_TRANSFORMERS_FILES = ("config.json", "tokenizer_config.json")
_PATH_KEY = re.compile(r"(name_or_path|_file)$")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")

#: This stands in a shared run wherever a setting named a folder.
LOCAL_FOLDER = "(a local folder)"

_OPENING = """\
This {family} model of event factuality says who presents which event in a sentence as true,
probable, unknown or false. It is a run of fact-train, and holds none of the text that it was
trained or scored on."""

_USE = """\
Give this folder wherever a run is expected. On the Hugging Face hub its name is `hf://USER/REPO`.

```sh
fact annotate RUN article.txt
fact-train predict RUN article.txt --out article.jsonl
```"""


def share_run(
    run: str | Path,
    out: str | Path,
    *,
    compact: bool = False,
    notes: str = "",
    license: str | None = None,
) -> Run:
    """Write `run` to the new folder `out` in a form that is fit to publish, and return the copy.

    With `compact`, a span run's weights take a quarter of the space. `notes` is Markdown that goes
    into the card after its first paragraph. `license` is an identifier of the hub, such as `mit`.
    """
    original, out = Run.open(run), Path(out)
    if os.path.lexists(out):
        raise FactError(f"{out}: This exists already. Name a new folder, or delete this one.")
    if compact and original.family == "generative":
        raise FactError(f"{run}: A generative run has no compact form. Leave out --compact.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with reporting_full_disk(out), TemporaryDirectory(dir=out.parent, prefix=".") as temporary:
        copy = Path(temporary, "whole")
        _copy_usable_files(original, copy)
        manifest = _shared_manifest(original)
        if compact:
            manifest["compact"] = True
        write_json(manifest, copy / MANIFEST)
        card = _model_card(Run.open(copy), out.name, notes, license)
        (copy / CARD).write_text(card, encoding="utf-8")
        if compact:
            write_compact = load_plugin("fact.compact_writers", "compact form", original.family)
            copy = write_compact(copy, Path(temporary, "compact")).path
        copy.rename(out)
    return Run.open(out)


def _copy_usable_files(run: Run, folder: Path) -> None:
    (folder / run.model.name).mkdir(parents=True)
    for pattern in USABLE_FILES:
        for path in run.path.glob(pattern):
            shutil.copyfile(path, folder / path.relative_to(run.path))
    for name in _TRANSFORMERS_FILES:
        path = folder / MODEL / name
        if path.exists():
            content = read_json(path)
            write_json({key: content[key] for key in content if not _PATH_KEY.search(key)}, path)


def _shared_manifest(run: Run) -> dict[str, Any]:
    """Return the run's manifest with names in place of its paths."""
    manifest = {name: run.manifest[name] for name in _SHARED_FIELDS if name in run.manifest}
    config = {name: value for name, value in run.manifest["config"].items() if name != "db"}
    for name, value in config.items():  # A model family may add any setting.
        if isinstance(value, str) and re.search(r"[/\\]", value):
            config[name] = LOCAL_FOLDER
    config["data"] = [task.name for task in run.tasks]
    model = run.pretrained_model
    is_from_hub = _HUB_NAME.fullmatch(model) and not os.path.exists(model)
    config["model"] = model if is_from_hub else LOCAL_FOLDER
    if config.get("init"):
        config["init"] = run.parents[0].name or LOCAL_FOLDER
    return manifest | {"config": config}


def _model_card(run: Run, title: str, notes: str, license: str | None) -> str:
    """Return the card of a run whose manifest has no paths. `notes` follow the first paragraph."""
    model = run.manifest["config"]["model"]
    base_model = None if model == LOCAL_FOLDER else model
    header = ModelCardData(
        base_model=base_model, library_name="fact-train", license=license, tags=["event-factuality"]
    )
    settings = [[name, _setting_text(value)] for name, value in run.manifest["config"].items()]
    versions = [f"{name} {version}" for name, version in run.manifest.get("versions", {}).items()]
    blocks = [
        f"---\n{header.to_yaml()}\n---",
        f"# {title}",
        _OPENING.format(family=run.family),
        notes.strip(),
        "## Use",
        _USE,
        "## Training data",
        _data_table(run),
        "## Parents",
        _parents(run, base_model),
        "## Scores",
        *_scores(run),
        "## Settings",
        markdown_table([["setting", "value"], *settings], left=2),
        f"It was trained with {listing(versions)}." if versions else "",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def _data_table(run: Run) -> str:
    splits = ("train", "dev", "test")
    rows = [["corpus", "projection", *(f"{split} sentences" for split in splits)]]
    for task in run.tasks:
        counts = run.manifest.get("sentences", {}).get(task.name, {})  # fact-train 0.2 saved none.
        cells = [f"{counts[split]:,}" if split in counts else "-" for split in splits]
        rows.append([task.corpus, task.projection, *cells])
    return markdown_table(rows, left=2)


def _parents(run: Run, base_model: str | None) -> str:
    lines = ["The weights come from these models, with the nearest first.", ""]
    for parent in run.parents:
        name = f"The run `{parent.name}`" if parent.name else "An unpublished run"
        tasks = listing(f"`{task}`" for task in parent.tasks)
        lines.append(f"- {name}, which was trained on {tasks or 'data that is not recorded'}.")
    if base_model:
        lines.append(f"- The pretrained model `{base_model}`.")
    else:
        lines.append("- A pretrained model whose name is not recorded.")
    return "\n".join(lines)


def _scores(run: Run) -> list[str]:
    """Return the paragraphs that say how good the model is."""
    if not run.scores:
        return ["The run has no scores, because its corpus has no dev or test split."]
    rows, warnings = summary_rows_and_warnings([run])
    errors = [result.get("calibration_error") for result in run.scores.values()]
    if None not in errors:
        rows.append(["calibration_error", *(f"{error:.3f}" for error in errors)])
    opening = f"These are fact-eval's figures for `{run.tasks[0].name}`."
    paragraphs = [opening, markdown_table(rows), *warnings]
    if run.calibrations:
        paragraphs.append(
            "The confidences were calibrated on dev, so the calibration error on new text is "
            "likely to be higher than dev's."
        )
    else:
        paragraphs.append("The confidences are not calibrated.")
    if run.is_compact:
        paragraphs.append("The weights were rounded to int8 after these figures were measured.")
    return paragraphs
