"""Fetch a run from the Hugging Face hub, for a name such as `hf://USER/REPO@REVISION`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from fact_eval import FactError

log = logging.getLogger(__name__)

# pathlib turns `hf://USER/REPO` into `hf:/USER/REPO`, so that spelling counts too.
_PREFIX = re.compile(r"hf://?")


def is_on_hub(name: str) -> bool:
    """Return whether `name` names a run on the hub, and not a folder."""
    return _PREFIX.match(name) is not None


def download_run(name: str, manifest: str, patterns: Sequence[str]) -> tuple[Path, str]:
    """Return the run's folder in the hub's cache, and its name with the commit that it is at.

    The file `manifest` is fetched first, so that a model that is no run costs no long download.
    Only the files that match `patterns` follow. Without a network, the cached copy is used.
    """
    # This takes a moment to import, and few commands need it.
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    repository, _, revision = _PREFIX.sub("", name, count=1).partition("@")
    repository = repository.rstrip("/")
    if repository.count("/") != 1:
        raise FactError(
            f"{name}: This names no repository. Write hf://USER/REPO or hf://USER/REPO@REVISION."
        )
    try:
        with disable_progress_bars():
            folder = Path(hf_hub_download(repository, manifest, revision=revision or None)).parent
            if len(list(folder.iterdir())) == 1:
                log.info("Downloading %s. Later uses read it from the cache.", name)
            snapshot_download(repository, revision=folder.name, allow_patterns=list(patterns))
    except RemoteEntryNotFoundError as error:
        raise FactError(
            f"{name}: This repository holds no run, as it has no {manifest}. Name one that "
            "`share` wrote. To train from a pretrained model, give its name to --model."
        ) from error
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise FactError(
            f"{name}: The run cannot be fetched ({cause}). Check the name, the revision and the "
            "network. For a private repository, run `hf auth login`."
        ) from error
    return folder, f"hf://{repository}@{folder.name}"
