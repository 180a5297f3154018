"""Write a run as a folder that is fit to publish.

The folder is still a run. It has a model card, which `card.py` writes, and it has neither the
corpus's text nor any path. It is built from a list of what may be shared, so the predictions,
the logs and any other file in the run stay behind.
"""

import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fact_eval import FactError, reporting_full_disk
from fact_train.harness.family import load_plugin
from fact_train.harness.run import CARD, MANIFEST, MODEL, USABLE_FILES, Run, read_json, write_json
from fact_train.sharing.card import LOCAL_FOLDER, model_card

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
        card = model_card(Run.open(copy), out.name, notes, license)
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
    config = {name: _without_path(value) for name, value in run.manifest["config"].items()}
    config.pop("db", None)
    config["data"] = [task.name for task in run.tasks]
    model = run.pretrained_model
    is_from_hub = _HUB_NAME.fullmatch(model) and not os.path.exists(model)
    config["model"] = model if is_from_hub else LOCAL_FOLDER
    if config.get("init"):
        config["init"] = run.parents[0].name or LOCAL_FOLDER
    return manifest | {"config": config}


def _without_path(value: Any) -> Any:
    """Return a setting's value, unless it is a path. A model family may add any setting."""
    if isinstance(value, str) and re.search(r"[/\\]", value):
        return LOCAL_FOLDER
    return value
