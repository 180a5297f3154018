"""Training settings: one dataclass serves Python, the flags, TOML files and the run folder."""

import dataclasses
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Meta

from fact_eval import FactError, unknown_name

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[int, Meta(ge=0)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "bf16", "fp32"]
Monitor = Literal[
    "auto", "full", "triplet", "author", "nested", "macro-f1", "polarity", "pearson-mae"
]


def setting(default: Any, description: str, *, unstated: Any = None) -> Any:
    """A field of a config, with the text that `--help` shows for it.

    `unstated` is what a saved run without this setting was trained with, if not the default.
    """
    metadata = {"help": description, "unstated": default if unstated is None else unstated}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """What every family is trained with. A family subclasses it, and may change defaults."""

    family: ClassVar[str]

    data: tuple[str, ...] = setting(
        (), "CORPUS[:PROJECTION]; repeat to mix. The first is validated and tested on."
    )
    model: str = setting("", "A pretrained model's name on the Hugging Face hub, or its folder.")
    db: str = setting("facts.db", "The store that holds the corpora named in --data.")
    init: str | None = setting(None, "A finished run whose weights to start from.")
    weight: tuple[Positive, ...] = setting(
        (), "Passes over each --data in an epoch, one for each. Default: 1, so in proportion."
    )
    max_train: Count | None = setting(None, "Train on at most this many sentences of each corpus.")
    protocol: Literal["default", "paper"] = setting(
        "default", "`paper` filters the data and decodes as the 2023 paper does."
    )
    seed: Seed = setting(42, "Decides the initial weights, the batches and dropout.")
    epochs: Count = setting(10, "The most epochs to train for.")
    finetune_epochs: Amount = setting(0, "Further epochs on the first --data alone.")
    patience: Count = setting(5, "Stop after this many epochs without a better dev score.")
    monitor: Monitor = setting("auto", "The dev figure that picks the best epoch.")
    batch_size: Count = setting(16, "Sentences in a batch, on each device.")
    accumulate: Count = setting(1, "Batches whose gradients make one update.")
    learning_rate: Positive = setting(3e-4, "The peak rate of AdamW; it decays linearly to 0.")
    warmup: Share = setting(0.0, "The share of the updates over which the rate rises.")
    weight_decay: Share = setting(0.0, "AdamW's weight decay, on matrices only.")
    clip: Positive = setting(1.0, "The largest gradient norm.")
    max_tokens: Count = setting(512, "The longest input, and output, in subword tokens.")
    lora_rank: Amount = setting(0, "Train LoRA adapters of this rank, and save them merged.")
    checkpointing: bool = setting(False, "Recompute activations to save memory.")
    device: Device = setting("auto", "`auto` takes a GPU when there is one.")
    precision: Precision = setting("auto", "`auto` takes bf16 where the hardware has it.")
    devices: Count = setting(1, "Processes on each node, under DDP.")
    nodes: Count = setting(1, "Nodes, under DDP.")
    cuda_graph: bool = setting(
        False, "Capture the step in a CUDA graph (one GPU, full fine-tuning). Untested on a GPU."
    )

    @property
    def distributed(self) -> bool:
        return self.devices * self.nodes > 1


Config = TypeVar("Config", bound=TrainConfig)


def make_config(
    config_type: type[Config], settings: Mapping[str, Any], origin: str = "settings"
) -> Config:
    """Check `settings` against a config's fields. Keys may be spelled as flags are, with `-`."""
    names = [field.name for field in dataclasses.fields(config_type)]
    values = {key.replace("-", "_").lower(): value for key, value in settings.items()}
    if isinstance(values.get("data"), str):
        values["data"] = [values["data"]]
    for key in values:
        if key not in names:
            raise FactError(f"{origin}: {unknown_name('setting', key, names)}")
    try:
        # msgspec leaves defaults unset, and would then omit them from a run's saved settings.
        return dataclasses.replace(msgspec.convert(values, config_type))
    except msgspec.ValidationError as error:
        raise FactError(f"{origin}: {error}. `fit --help` lists the valid values.") from error


def saved_config(config_type: type[Config], saved: Mapping[str, Any], origin: str) -> Config:
    """The settings that a run was trained with, those that it does not state included."""
    fields = dataclasses.fields(config_type)
    unstated = {f.name: f.metadata["unstated"] for f in fields if "unstated" in f.metadata}
    return make_config(config_type, {**unstated, **saved}, origin)


def differences(saved: Mapping[str, Any], config: TrainConfig) -> list[str]:
    """How `config` differs from saved settings, apart from where and how fast it runs."""
    free = ("db", "device", "checkpointing", "cuda_graph")
    return [
        f"{name} was {saved.get(name)!r} and is now {value!r}"
        for name, value in msgspec.to_builtins(config).items()
        if name not in free and saved.get(name) != value
    ]


def check_weights(config: TrainConfig) -> None:
    """Raise FactError unless `config` gives one weight for each corpus, or no weight at all."""
    if config.weight and len(config.weight) != len(config.data):
        raise FactError(
            f"There are {len(config.weight)} values of --weight for {len(config.data)} of --data. "
            "Give one --weight for each --data, or none."
        )


def read_toml(path: Path) -> dict[str, Any]:
    """The table in a TOML file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FactError(f"{path}: not TOML in UTF-8: {error}") from error
