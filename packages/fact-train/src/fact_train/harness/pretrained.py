"""Loading from the Hugging Face hub or a folder, with its failures put plainly."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from transformers.utils import logging

from fact_eval.problems import FactError

Loaded = TypeVar("Loaded")


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence the load reports and progress bars, which say nothing that a user can act on."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_pretrained(loader: Callable[..., Loaded], name: str | Path, **options: Any) -> Loaded:
    """Call a `from_pretrained`, as in `load_pretrained(AutoModel.from_pretrained, name)`."""
    try:
        with quiet_transformers():
            return loader(str(name), **options)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        fix = (
            "Give a folder that transformers' `save_pretrained` wrote."
            if os.path.isdir(name)
            else "Check its spelling and the network, or give a folder that holds the model."
        )
        raise FactError(f"cannot load the model {str(name)!r}. {fix} ({cause})") from error


def load_weights(loader: Callable[..., Loaded], name: str | Path, **options: Any) -> Loaded:
    """A model in fp32. Left to itself, transformers may swap in kernels from the hub."""
    return load_pretrained(loader, name, dtype="float32", use_kernels=False, **options)
