"""The settings of a span model. They load without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from fact_baselines.attitudes import SOURCE_PROJECTIONS
from fact_eval import FactError
from fact_train import Positive, Share, Task, TrainConfig, setting

Head = Literal["regression", "classifier", "tagger", "polarity", "pair"]
Smoothing = Literal["none", "inverse", "sqrt"]
Fraction = Annotated[float, Meta(gt=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class SpanConfig(TrainConfig):
    """An encoder with one kind of head, and how to train it."""

    family: ClassVar[str] = "span"

    model: str = setting(
        "FacebookAI/roberta-base", "An encoder's name on the Hugging Face hub, or its folder."
    )
    learning_rate: Positive = setting(5e-5, "The peak rate of the encoder's top layer.")
    warmup: Share = setting(0.1, "The share of the updates over which the rate rises.")
    weight_decay: Share = setting(0.01, "AdamW's weight decay, on matrices only.")

    head: Head = setting(
        "pair",
        "`regression`, `classifier` and `polarity` label given targets; `tagger` finds them too; "
        "`pair` also finds sources and their chains.",
    )
    sharing: Literal["mtl", "shared"] = setting(
        "mtl", "With several --data: a head for each corpus, or one for all."
    )
    lds: Smoothing = setting(
        "none", "Label distribution smoothing for `regression`: weigh rare scores up."
    )
    smooth_l1_beta: Positive = setting(1.0, "The error at which the regression loss turns linear.")
    loss: Literal["cross-entropy", "focal"] = setting("cross-entropy", "The loss on labels.")
    threshold: Fraction = setting(
        0.5, "`tagger` and `pair` report a target or a source at this probability or more."
    )
    head_rate: Positive = setting(10.0, "The heads learn at this multiple of the rate.")
    layer_decay: Fraction = setting(
        0.9, "Each layer of the encoder learns at this share of the rate of the one above."
    )
    train_embeddings: bool = setting(False, "Also train the table of subword embeddings.")

    @property
    def finds_targets(self) -> bool:
        return self.head in ("tagger", "pair")


def check_settings(config: SpanConfig, tasks: Sequence[Task]) -> None:
    """Refuse data that the head cannot learn from, and a setting that it would ignore."""
    if config.lds != "none" and config.head != "regression":
        raise FactError(f"--lds weighs scores, so it needs --head regression, not {config.head}.")
    if config.loss == "focal" and config.head == "regression":
        raise FactError("--loss focal is for labels. For --head regression, use --lds.")
    for task in tasks:
        if task.projection in SOURCE_PROJECTIONS and config.head != "pair":
            raise FactError(
                f"{task.name} holds no view of the author's, which is all that --head "
                f"{config.head} learns. Use --head pair, or the author projection."
            )
