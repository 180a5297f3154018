"""Load pretrained models and tokenizers, and prepare text in the form that they know.

A model comes from the Hugging Face hub or from a folder. Each way in which loading can fail
becomes a FactError that says what to do. transformers is imported inside the functions, because
that takes seconds and a span model predicts without it.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tokenizers import Tokenizer

from fact_eval import FactError

Loaded = TypeVar("Loaded")

# A complete checkpoint may lack the weights with these names. No model family reads them.
_UNUSED_WEIGHTS = ("pooler", "embed_tokens")

_TEX_OR_CURLY_QUOTE = re.compile(r"``|''|[“”„‟«»]|[`‘’‚‛]")
_SINGLE_QUOTES = set("`‘’‚‛")


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' load reports and progress bars, on which a user cannot act."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


def load_pretrained(loader: Callable[..., Loaded], name: str | Path, **options: Any) -> Loaded:
    """Call a `from_pretrained` method, and raise FactError if it fails.

    For example: `load_pretrained(AutoConfig.from_pretrained, "google/flan-t5-small")`.
    """
    try:
        with quiet_transformers():
            # Left unset, transformers would offer to run the code that a model names.
            return loader(str(name), trust_remote_code=False, **options)
    except Exception as error:  # The tokenizers library raises plain `Exception`.
        cause = str(error).strip().partition("\n")[0]
        if os.path.isdir(name):
            advice = "Give a folder that transformers' `save_pretrained` wrote."
        else:
            advice = "Check its spelling and the network, or give a folder that holds the model."
        raise FactError(f"{name}: The model cannot be loaded ({cause}). {advice}") from error


def load_weights(loader: Callable[..., Any], name: str | Path, **options: Any) -> Any:
    """Return a model in fp32, and raise FactError if some of its weights are missing.

    transformers itself would fill the missing weights with random numbers.
    """
    # Without `use_kernels=False`, transformers may download compiled code from the hub.
    options |= {"dtype": "float32", "use_kernels": False}
    model, report = load_pretrained(loader, name, output_loading_info=True, **options)
    missing = [key for key in report["missing_keys"] if not _is_unused(key)]
    if missing:
        raise FactError(
            f"{name}: The model lacks {len(missing)} of its weights, such as {min(missing)}. "
            "Give a complete model."
        )
    return model


def _is_unused(weight_name: str) -> bool:
    return any(part in weight_name for part in _UNUSED_WEIGHTS)


def load_tokenizer(name: str | Path) -> Any:
    """Return a tokenizer that reports character offsets, or raise FactError."""
    from transformers import AutoTokenizer

    tokenizer = load_pretrained(AutoTokenizer.from_pretrained, name)
    # When the tokenizer's files are missing, transformers makes one with no vocabulary.
    is_empty = len(tokenizer) <= len(tokenizer.all_special_ids) + 1
    if is_empty or not hasattr(tokenizer, "backend_tokenizer"):
        raise FactError(
            f"{name}: The model has no tokenizer.json. Copy that file from the model that this "
            "one was made from, or choose another model."
        )
    return tokenizer


def plain_tokenizer(tokenizer: Any) -> Any:
    """Return a `tokenizers.Tokenizer` copy of `tokenizer` that neither cuts nor pads a text.

    The copy reads `</s>` or `[SEP]` in a user's sentence as text, not as a special token.
    """
    plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    plain.no_truncation()
    plain.no_padding()
    plain.encode_special_tokens = True
    return plain


def straighten(text: str) -> str:
    """Return `text` with straight quotation marks in place of TeX's and curly ones."""
    return _TEX_OR_CURLY_QUOTE.sub(_straight_quote, text)


def _straight_quote(match: re.Match[str]) -> str:
    return "'" if match[0] in _SINGLE_QUOTES else '"'


def plain_quotes(text: str) -> tuple[str, list[int]]:
    """Return `straighten(text)`, and the offset in `text` of each of its characters.

    The offsets differ because TeX writes a double quotation mark as two characters. The list
    ends with `len(text)`, so that it can translate the end of a span too.
    """
    quotes = _TEX_OR_CURLY_QUOTE.finditer(text)
    dropped = {quote.start() + 1 for quote in quotes if len(quote[0]) == 2}
    offsets = [offset for offset in range(len(text) + 1) if offset not in dropped]
    return straighten(text), offsets
