"""The settings of a prediction, for the commands, Python and the spaCy component alike.

Each setting is written once, as a field with its type, its default and its help. `--help` imports
this module, so it must stay quick to import.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import click

from fact_eval import FactError, unknown_name
from fact_train.modeling import Device

InputKind = Literal["auto", "records", "sentences", "documents"]
Decoding = Literal["grounded", "free"]

_CHOICES = {
    "kind": get_args(InputKind),
    "decoding": get_args(Decoding),
    "device": get_args(Device),
    "precision": ("auto", "bf16", "fp32", "int8"),
}


def _setting(default: Any, description: str, /, flag: str | None = None, **option: Any) -> Any:
    """Return a field that knows its flag. `option` holds further arguments of `click.Option`."""
    metadata = {"flag": flag, "option": {"help": description, **option}}
    return dataclasses.field(default=default, metadata=metadata)


def read_share(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    """Return the two numbers of an option such as `--shard 2/8`. This is a click callback."""
    index, _, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter(
            f"{text!r} names no share. Give I/N, which counts from 1: 2/8 is the second of eight."
        )
    return int(index), int(count)


@dataclass(frozen=True, kw_only=True)
class PredictionSettings:
    """How a model labels sentences. Raise FactError for settings that cannot work."""

    gold_heads: bool = _setting(False, "Label the targets that the input lists.", is_flag=True)
    decoding: Decoding | None = _setting(
        None, "How a generative model writes. By default, as the run was set to."
    )
    task: str | None = _setting(None, "Another of the run's tasks, or `all` to join them.")
    min_confidence: float = _setting(
        0.0, "Drop the attitudes with a lower confidence.", type=click.FloatRange(0, 1)
    )
    batch_size: int | None = _setting(
        None, "Sentences in one pass of the model.", type=click.IntRange(1)
    )
    device: str = _setting("auto", "Where the model runs.")
    precision: str = _setting(
        "auto",
        "Auto is bf16 where the hardware has it. Otherwise it is fp32, "
        "or int8 for `en` and other compact runs.",
    )

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name, None)
            if value is not None and value not in choices:
                raise unknown_name(name, str(value), choices)
        if not 0 <= self.min_confidence <= 1:
            raise FactError(
                f"A min_confidence of {self.min_confidence} is no probability. Give 0 to 1."
            )
        if self.batch_size is not None and self.batch_size < 1:
            raise FactError(f"A batch_size of {self.batch_size} is too small. Give 1 or more.")
        if self.gold_heads and self.decoding == "free":
            raise FactError(
                "--gold-heads needs grounded decoding, which holds the model to the given "
                "targets. Leave out `--decoding free`."
            )
        if self.precision == "int8" and self.device in ("cuda", "mps"):
            raise FactError("int8 runs only on the CPU. Leave out --device, or use bf16.")

    def check_gold_heads(self, has_targets: bool) -> None:
        """Raise FactError if the input's targets are to be labelled, and it has none."""
        if self.gold_heads and not has_targets:
            raise FactError(
                "The input lists no target for --gold-heads to label. Give records, jiant or "
                "CoNLL, or leave the option out."
            )


@dataclass(frozen=True)
class Job(PredictionSettings):
    """A run, the files and folders that it should label, and all the settings of `predict`."""

    run: str | Path
    inputs: Sequence[str | Path]
    _: dataclasses.KW_ONLY
    kind: InputKind = _setting("auto", "What INPUT holds. Only documents are split.", "--as")
    text_column: str | None = _setting(
        None, "The CSV column or JSON field with the text, if it is not `text`.", metavar="NAME"
    )
    quotations: bool = _setting(
        True, "Follow quotations and speakers across sentences.", "--quotations/--no-quotations"
    )
    spacy_model: str | None = _setting(
        None, "A spaCy pipeline to split documents with.", metavar="NAME"
    )
    shard: tuple[int, int] = _setting(
        (1, 1), "Take share I of N.", default="1/1", metavar="I/N", callback=read_share
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.inputs, str | Path):
            object.__setattr__(self, "inputs", [self.inputs])
        elif not isinstance(self.inputs, Sequence):  # A job reads its inputs more than once.
            object.__setattr__(self, "inputs", list(self.inputs))
        index, count = self.shard
        if not 1 <= index <= count:
            raise FactError(
                f"There is no shard {index}/{count}. Count from 1, as in 1/3, 2/3 and 3/3."
            )


def job_options() -> list[click.Option]:
    """Return a command-line option for each setting of `Job`, with the setting's name."""
    options = []
    for field in dataclasses.fields(Job):
        if not field.metadata:
            continue  # The run and the inputs are arguments.
        arguments = {"default": field.default, "show_default": True, **field.metadata["option"]}
        if field.name in _CHOICES:
            arguments["type"] = click.Choice(_CHOICES[field.name], case_sensitive=False)
        flag = field.metadata["flag"] or "--" + field.name.replace("_", "-")
        options.append(click.Option([flag, field.name], **arguments))
    return options
