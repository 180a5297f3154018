"""Text to token ids: whole prompts, and outputs one piece at a time."""

import re
from functools import lru_cache
from typing import Any

from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import Metaspace

from fact_train.modeling.pretrained import straighten

Ids = tuple[int, ...]

# Spaces that only a corpus's tokenizer put there. T5 never saw them, and each costs a token.
_TOKENIZER_SPACE = re.compile(r" (?=(?:[,.;:!?%)\]]|n't|'(?:s|re|ve|ll|d|m))(?: |$))|(?<=[(\[$]) ")


def model_text(sentence: str) -> str:
    """A sentence as the model reads it: straight quotes, and no space before punctuation."""
    return _TOKENIZER_SPACE.sub("", " ".join(straighten(sentence).split()))


class Vocabulary:
    """A T5 tokenizer that adds no space of its own, so that pieces can be encoded apart."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.end: int = tokenizer.eos_token_id
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.pre_tokenizer = Metaspace(prepend_scheme="never")
        self._backend.no_truncation()
        self._backend.no_padding()
        # `</s>` in a user's sentence is text, not the end of the input.
        self._backend.encode_special_tokens = True
        self._special = {*tokenizer.all_special_ids}
        self._unknown: int = tokenizer.unk_token_id
        self.piece = lru_cache(maxsize=1 << 16)(self._piece)

    def _piece(self, text: str) -> Ids:
        """The ids of one piece of output. Only the empty piece has none."""
        spaced = re.sub(r"\s+", " ", straighten(text))
        ids = self._backend.encode(spaced, add_special_tokens=False).ids
        ids = [self._unknown if token in self._special else token for token in ids]
        return tuple(ids) if ids or not text else (self._unknown,)

    def prompt(self, prefix: str, sentence: str) -> list[int]:
        """The ids of a whole input."""
        words = (prefix + model_text(sentence)).split()
        return [*(token for word in words for token in self.piece(f" {word}")), self.end]

    def text(self, ids: list[int]) -> str:
        """The text of freely generated ids."""
        return str(self._backend.decode(ids, skip_special_tokens=True)).strip()
