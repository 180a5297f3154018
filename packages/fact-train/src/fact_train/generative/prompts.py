"""What each task of a run reads and writes: its prefix, its format and its grammar's shape."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import Metaspace

from fact_eval import WORD, Format, Record, Shape, get_format, task_prefix
from fact_train.generative.config import GenerativeConfig
from fact_train.harness.family import Task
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


@dataclass(frozen=True)
class Prompt:
    """One task's input prefix and output form. A run keeps these in `model/prompts.json`."""

    prefix: str
    format: str
    raw_labels: bool
    shape: Shape

    @property
    def writer(self) -> Format:
        return get_format(self.format, self.raw_labels)


def make_prompts(
    config: GenerativeConfig, tasks: Sequence[Task], train: Sequence[Sequence[Record]]
) -> dict[str, Prompt]:
    """A prompt for each task, by its name."""
    prompts = {}
    for task, records in zip(tasks, train, strict=True):
        # Corpora label the same sentence differently, so each auxiliary one has its own prefix.
        corpus = "" if task.corpus == tasks[0].corpus else f"{task.corpus} "
        name = _format_name(config, task, is_main=task == tasks[0])
        prefix = corpus + task_prefix(task.projection)
        prompts[task.name] = Prompt(prefix, name, config.labels == "raw", _shape(records))
    return prompts


def _format_name(config: GenerativeConfig, task: Task, is_main: bool) -> str:
    usual = "attribute-value" if config.protocol == "paper" else "chain"
    wanted = usual if config.format == "auto" else config.format
    if is_main and config.format != "auto":
        get_format(wanted).check(task.projection)
    names = (wanted, "attribute-value", "chain")
    return next(name for name in names if task.projection in get_format(name).projections)


def _shape(records: Sequence[Record]) -> Shape:
    """The grammar allows phrases and unlabelled levels only if the training data has them."""
    phrases = gaps = False
    for record in records:
        labelled = {(attitude.source, attitude.target) for attitude in record.attitudes}
        for source, target in labelled:
            phrases |= any(not WORD.fullmatch(mention.text) for mention in (*source, target))
            gaps |= bool(source) and (source[:-1], target) not in labelled
    return Shape(phrases, gaps)
