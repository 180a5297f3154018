"""The settings of a generative training. They load without torch, so `--help` can show them."""

from dataclasses import dataclass
from typing import Literal

from fact_eval import FormatName
from fact_train.harness.config import Positive, Share, TrainConfig, setting


@dataclass(frozen=True, kw_only=True)
class GenerativeConfig(TrainConfig):
    """The settings for fine-tuning a T5, Flan-T5 or mT5 model."""

    family = "generative"

    model: str = setting("google/flan-t5-base", "A T5, Flan-T5 or mT5 model, by name or folder.")
    learning_rate: Positive = setting(1e-3, "The peak rate of AdamW; it decays linearly to 0.")
    warmup: Share = setting(0.05, "The share of the updates over which the rate rises.")
    rates: Literal["relative", "uniform"] = setting(
        "relative",
        "`relative` scales each tensor's rate by the size of its weights.",
        unstated="uniform",
    )
    format: Literal["auto", FormatName] = setting(
        "auto", "The output format. `auto` is chain, or the paper's under its protocol."
    )
    labels: Literal["words", "raw"] = setting("words", "Write `true`, or the label itself: CT+.")
    decoding: Literal["auto", "grounded", "free"] = setting(
        "auto", "`auto` is grounded, or free with normalization under the paper's protocol."
    )
