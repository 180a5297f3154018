"""What a generative model reads and writes: each task's prefix and format, and their token ids."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from msgspec import Struct
from tokenizers.pre_tokenizers import Metaspace

from fact_eval import Format, GrammarLimits, Record, get_format, task_prefix
from fact_train.generative.config import GenerativeConfig
from fact_train.harness.family import Task
from fact_train.modeling.pretrained import plain_tokenizer, straighten

TokenIds = tuple[int, ...]

# These spaces come from a corpus's tokenizer. T5 never saw them, and each costs a token.
_TOKENIZER_SPACE = re.compile(r" (?=(?:[,.;:!?%)\]]|n't|'(?:s|re|ve|ll|d|m))(?: |$))|(?<=[(\[$]) ")


class EncodedOptions(Struct, frozen=True, gc=False):
    """The options of one of a grammar's choices, as token ids."""

    ids: Sequence[TokenIds]
    #: The options' numbers, by their first token.
    by_token: dict[int, list[int]]
    #: The number of the option that has no tokens, if there is one.
    empty: int | None = None


@dataclass(frozen=True)
class TaskPrompt:
    """One task's input prefix and output format. A run keeps these in `model/prompts.json`."""

    prefix: str
    format: str
    raw_labels: bool
    #: What grounded decoding allows for this task.
    shape: GrammarLimits

    @property
    def output_format(self) -> Format:
        """The format that the model writes for this task."""
        return get_format(self.format, self.raw_labels)


def make_prompts(
    config: GenerativeConfig, tasks: Sequence[Task], train: Sequence[Sequence[Record]]
) -> dict[str, TaskPrompt]:
    """Return a prompt for each task, by the task's name. `train` has each task's records."""
    main_task = tasks[0]
    if config.format != "auto":
        get_format(config.format).check(main_task.projection)
    prompts = {}
    for task, records in zip(tasks, train, strict=True):
        prefix = task_prefix(task.projection)
        # Corpora label the same sentence differently, so each further one has its own prefix.
        # The 2023 paper gives it the task's plain prefix (section 6.3).
        if task.corpus != main_task.corpus and config.protocol != "paper":
            prefix = f"{task.corpus} {prefix}"
        prompts[task.name] = TaskPrompt(
            prefix,
            _choose_format(config, task),
            raw_labels=config.labels == "raw",
            shape=GrammarLimits.needed_for(records),
        )
    return prompts


def _choose_format(config: GenerativeConfig, task: Task) -> str:
    """Return the name of the run's format, or of another if that cannot hold the task."""
    wanted: str = config.format
    if wanted == "auto":
        wanted = "attribute-value" if config.protocol == "paper" else "chain"
    for name in (wanted, "attribute-value"):
        if task.projection in get_format(name).projections:
            return name
    return "chain"


def model_text(sentence: str) -> str:
    """Return a sentence as the model reads it: with straight quotes, and not tokenized."""
    return _TOKENIZER_SPACE.sub("", " ".join(straighten(sentence).split()))


def group_by_token(
    ids: Sequence[TokenIds], options: Iterable[int], index: int
) -> dict[int, list[int]]:
    """Group the numbers in `options` by the token that each option's `ids` have at `index`.

    An option that is too short to have such a token is left out.
    """
    groups: dict[int, list[int]] = {}
    for option in options:
        tokens = ids[option]
        if len(tokens) > index:
            groups.setdefault(tokens[index], []).append(option)
    return groups


class T5Vocabulary:
    """A T5 tokenizer that adds no space of its own, so that an output can be encoded in pieces."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.end: int = tokenizer.eos_token_id
        #: The choice to end the output, as `encode_options` would give it.
        self.encoded_end = EncodedOptions([(self.end,)], {self.end: [0]})
        self._unknown: int = tokenizer.unk_token_id
        self._special = set(tokenizer.all_special_ids)
        self._plain = plain_tokenizer(tokenizer)
        self._plain.pre_tokenizer = Metaspace(prepend_scheme="never")
        self.encode_piece = lru_cache(maxsize=1 << 16)(self._encode_piece)
        # A sentence's options are needed only while it is decoded, beside about 1,000 others.
        self.encode_options = lru_cache(maxsize=1 << 12)(self._encode_options)

    def encode_input(self, prefix: str, sentence: str) -> list[int]:
        """Return the ids of a whole input, with its end token."""
        ids: list[int] = []
        for word in (prefix + model_text(sentence)).split():
            ids += self.encode_piece(f" {word}")
        return [*ids, self.end]

    def text(self, ids: list[int]) -> str:
        """Return the text of freely generated ids."""
        return str(self._plain.decode(ids, skip_special_tokens=True)).strip()

    def _encode_piece(self, text: str) -> TokenIds:
        """Return the ids of one piece of text. Only the empty piece has none."""
        spaced = re.sub(r"\s+", " ", straighten(text))
        ids = self._plain.encode(spaced, add_special_tokens=False).ids
        if text and not ids:
            return (self._unknown,)
        return tuple(self._unknown if token in self._special else token for token in ids)

    def _encode_options(self, options: tuple[tuple[str, ...], ...]) -> EncodedOptions:
        encode = self.encode_piece
        ids = [
            encode(pieces[0]) if len(pieces) == 1 else sum(map(encode, pieces), ())
            for pieces in options
        ]
        empty = ids.index(()) if () in ids else None
        return EncodedOptions(ids, group_by_token(ids, range(len(ids)), 0), empty)
