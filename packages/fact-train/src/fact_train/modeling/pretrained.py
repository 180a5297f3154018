"""Loading from the Hugging Face hub or a folder, with its failures put plainly."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from transformers import AutoTokenizer
from transformers.utils import logging

from fact_eval import FactError

Loaded = TypeVar("Loaded")

# Sound checkpoints lack these, and no family reads them.
_UNUSED_WEIGHTS = ("pooler", "embed_tokens")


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
    except Exception as error:  # each library below it has its own kinds, and tokenizers has none
        cause = str(error).strip().partition("\n")[0]
        fix = (
            "Give a folder that transformers' `save_pretrained` wrote."
            if os.path.isdir(name)
            else "Check its spelling and the network, or give a folder that holds the model."
        )
        raise FactError(f"cannot load the model {str(name)!r}. {fix} ({cause})") from error


def load_weights(loader: Callable[..., Any], name: str | Path, **options: Any) -> Any:
    """A model in fp32. Left to itself, transformers draws missing weights at random."""
    options |= {"dtype": "float32", "use_kernels": False}  # or kernels may come from the hub
    model, report = load_pretrained(loader, name, output_loading_info=True, **options)
    missing = [key for key in report["missing_keys"] if not any(u in key for u in _UNUSED_WEIGHTS)]
    if missing:
        raise FactError(
            f"the model {str(name)!r} lacks {len(missing)} of its weights, such as "
            f"{min(missing)}. Give a whole model."
        )
    return model


def load_tokenizer(name: str | Path) -> Any:
    """A tokenizer with offsets. Where its files are missing, transformers makes an empty one."""
    tokenizer = load_pretrained(AutoTokenizer.from_pretrained, name)
    is_empty = len(tokenizer) <= len(tokenizer.all_special_ids) + 1
    if is_empty or not hasattr(tokenizer, "backend_tokenizer"):
        raise FactError(
            f"the model {str(name)!r} has no tokenizer.json. Copy it from the model that this "
            "one was made from, or choose another."
        )
    return tokenizer


_QUOTES = re.compile(r"``|''|[“”„‟«»]|[`‘’‚‛]")
_SINGLE_QUOTES = set("`‘’‚‛")


def plain_quotes(text: str) -> tuple[str, list[int]]:
    """`text` with straight quotes for TeX and curly ones, and each character's place in `text`.

    The places end with `len(text)`, so that they map exclusive ends too.
    """
    second_halves = {match.start() + 1 for match in _QUOTES.finditer(text) if len(match[0]) == 2}
    return straighten(text), [i for i in range(len(text) + 1) if i not in second_halves]


def straighten(text: str) -> str:
    """`text` with straight quotes for TeX and curly ones."""
    return _QUOTES.sub(lambda match: "'" if match[0] in _SINGLE_QUOTES else '"', text)
