"""The settings of a span model. This module does not import torch, so `--help` is quick."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from fact_eval import FactError, coverage_of
from fact_train import Positive, Share, Task, TrainConfig, setting

HeadKind = Literal["regression", "classifier", "tagger", "polarity", "pair"]
PositiveShare = Annotated[float, Meta(gt=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class SpanConfig(TrainConfig):
    """Which encoder and which kind of head to train, and how to train them."""

    family: ClassVar[str] = "span"

    model: str = setting(
        "FacebookAI/roberta-base", "An encoder's name on the Hugging Face hub, or its folder."
    )
    learning_rate: Positive = setting(5e-5, "The peak learning rate of the encoder's top layer.")
    warmup: Share = setting(0.1, "The share of the updates during which the learning rate rises.")
    weight_decay: Share = setting(0.01, "AdamW's weight decay, which applies to matrices only.")

    head: HeadKind = setting(
        "pair",
        "`regression`, `classifier` and `polarity` label the targets that they are given. "
        "`tagger` finds the targets too. `pair` also finds sources and their chains.",
    )
    sharing: Literal["mtl", "shared"] = setting(
        "mtl", "With several --data, `mtl` trains a head for each and `shared` one head for all."
    )
    lds: Literal["none", "inverse", "sqrt"] = setting(
        "none", "Label distribution smoothing, which gives rare scores more weight in `regression`."
    )
    smooth_l1_beta: Positive = setting(
        1.0, "The size of error above which the regression loss is linear."
    )
    loss: Literal["cross-entropy", "focal"] = setting("cross-entropy", "The loss on labels.")
    threshold: PositiveShare = setting(
        0.5, "`tagger` and `pair` report a target or a source at this probability or more."
    )
    head_rate: Positive = setting(10.0, "The heads learn at this multiple of the learning rate.")
    layer_decay: PositiveShare = setting(
        0.9, "Each layer of the encoder learns at this share of the rate of the layer above it."
    )
    train_embeddings: bool = setting(False, "Also train the table of subword embeddings.")
    teacher: str | None = setting(
        None, "A `pair` run to imitate, wherever it agrees with the labels of the training data."
    )

    @property
    def finds_targets(self) -> bool:
        """Whether this kind of head finds targets in plain text."""
        return self.head in ("tagger", "pair")


def check_settings(config: SpanConfig, tasks: Sequence[Task]) -> None:
    """Raise FactError if the head cannot learn from a task, or would ignore a setting."""
    if config.lds != "none" and config.head != "regression":
        raise FactError(
            f"--lds applies to scores, and --head {config.head} learns labels. "
            "Use --head regression, or leave out --lds."
        )
    if config.loss == "focal" and config.head == "regression":
        raise FactError(
            "--loss focal applies to labels, and --head regression learns scores. "
            "To give rare scores more weight, use --lds."
        )
    if config.teacher and config.head != "pair":
        raise FactError(
            f"--teacher applies to --head pair, and this is --head {config.head}. "
            "Leave out one of the two."
        )
    for task in tasks:
        if config.head != "pair" and not coverage_of(task.projection).author:
            raise FactError(
                f"{task.name}: This data has none of the author's attitudes, and --head "
                f"{config.head} learns only those. Use --head pair, or the author projection."
            )
