"""The settings of a training. One dataclass serves Python, the flags, TOML files and run.json."""

import dataclasses
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from fact_eval import FactError, unknown_name
from fact_train.modeling import Device

# The ranges of the numeric settings, which `make_config` enforces.
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[int, Meta(ge=0)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, lt=1)]

Monitor = Literal[
    "auto", "full", "triplet", "author", "nested", "macro-f1", "polarity", "pearson-mae"
]
LoggerName = Literal["csv", "tensorboard", "wandb", "mlflow", "comet", "litlogger"]

# These settings do not shape the trained model. They may change when a training is resumed.
_MACHINE_SETTINGS = ("db", "device", "checkpointing", "cuda_graph", "logger")


def setting(default: Any, description: str, *, unstated: Any = None) -> Any:
    """Return a dataclass field for one setting, with the description that `--help` shows.

    A run that was saved before the setting existed does not state it. Give `unstated` if such a
    run was trained with another value than `default`.
    """
    if unstated is None:
        unstated = default
    return dataclasses.field(default=default, metadata={"help": description, "unstated": unstated})


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The settings that all model families have. A family adds its own in a subclass."""

    family: ClassVar[str]

    data: tuple[str, ...] = setting(
        (), "CORPUS[:PROJECTION]. Repeat it to mix corpora. The first gives dev and test."
    )
    model: str = setting("", "A pretrained model's name on the Hugging Face hub, or its folder.")
    db: str = setting("facts.db", "The store that holds the corpora named in --data.")
    init: str | None = setting(None, "Start from this run, such as `en`, in place of --model.")
    weight: tuple[Positive, ...] = setting(
        (), "How many passes an epoch makes over a corpus. Give one for each --data, or none for 1."
    )
    max_train: Count | None = setting(None, "Train on at most this many sentences of each corpus.")
    keep_overlap: bool = setting(
        False, "Also train on the training sentences that occur in the dev or test split."
    )
    protocol: Literal["default", "paper"] = setting(
        "default", "`paper` filters the data, keeps overlap and decodes as the 2023 paper does."
    )
    seed: Seed = setting(42, "The seed for new weights, the order of the batches, and dropout.")
    epochs: Count = setting(10, "The most epochs to train for.")
    finetune_epochs: Amount = setting(0, "Further epochs on the first --data alone.")
    patience: Count = setting(5, "Stop after this many validations without a better dev score.")
    validate_every: Count | None = setting(
        None, "Validate on dev after this many updates, in place of after each epoch."
    )
    monitor: Monitor = setting("auto", "The dev figure that picks the best epoch.")
    batch_size: Count = setting(16, "The number of sentences in a batch, on each device.")
    accumulate: Count = setting(1, "The number of batches whose gradients make one update.")
    learning_rate: Positive = setting(3e-4, "The peak rate of AdamW. It decays linearly to 0.")
    warmup: Share = setting(0.0, "The share of the updates over which the rate rises.")
    weight_decay: Share = setting(0.0, "AdamW's weight decay, on matrices only.")
    clip: Positive = setting(1.0, "The largest gradient norm.")
    max_tokens: Count = setting(512, "The longest input, and output, in subword tokens.")
    lora_rank: Amount = setting(0, "Train LoRA adapters of this rank, and save them merged.")
    checkpointing: bool = setting(False, "Recompute activations to save memory.")
    device: Device = setting("auto", "`auto` takes a GPU when there is one.")
    precision: Literal["auto", "bf16", "fp32"] = setting(
        "auto", "`auto` takes bf16 where the hardware has it."
    )
    devices: Count = setting(1, "The number of processes on each node, under DDP.")
    nodes: Count = setting(1, "The number of nodes, under DDP.")
    cuda_graph: bool | None = setting(
        None, "Capture the step in a CUDA graph (one GPU, full fine-tuning). Untested on a GPU."
    )
    logger: tuple[LoggerName, ...] = setting(
        (),
        "Also send the loss and the dev figures to this logger of Lightning. Repeat it for more.",
    )

    @property
    def processes(self) -> int:
        """The number of processes that train together."""
        return self.devices * self.nodes

    @property
    def distributed(self) -> bool:
        """Whether several processes train together."""
        return self.processes > 1

    @property
    def weights(self) -> tuple[float, ...]:
        """The weight of each `data`, which is 1 unless `weight` gives it."""
        return self.weight or (1.0,) * len(self.data)


def make_config(config_type: type[TrainConfig], settings: Mapping[str, Any]) -> TrainConfig:
    """Return a config with these settings, or raise FactError if one is unknown or not valid."""
    values = {field_name(key): value for key, value in settings.items()}
    for key, value in values.items():
        if key not in setting_names(config_type):
            raise unknown_name("setting", key, setting_names(config_type))
        if key in ("data", "logger") and isinstance(value, str):
            values[key] = [value]
    try:
        config = msgspec.convert(values, config_type)
    except msgspec.ValidationError as error:
        raise FactError(
            f"A setting is not valid ({error}). See `fit --help` for the valid values."
        ) from error
    # msgspec leaves default values unset, and would omit them from run.json. A copy has them all.
    return dataclasses.replace(config)


def field_name(key: str) -> str:
    """Return a key of a TOML file as a field is spelled: `Learning-Rate` gives `learning_rate`."""
    return key.replace("-", "_").lower()


def setting_names(config_type: type[TrainConfig]) -> list[str]:
    """Return the names of a family's settings."""
    return [field.name for field in dataclasses.fields(config_type)]


def check_data_settings(config: TrainConfig) -> None:
    """Raise FactError unless `config` names a corpus, and gives a weight for each or for none."""
    if not config.data:
        raise FactError(
            "There is nothing to train on. "
            'Name a corpus, as in --data sample, or in TOML as in data = ["sample"].'
        )
    if len(config.weights) != len(config.data):
        raise FactError(
            f"There are {len(config.weight)} values of --weight for {len(config.data)} of --data. "
            "Give one --weight for each --data, or none."
        )


def differences(before: TrainConfig, now: TrainConfig) -> list[str]:
    """Describe each setting that shapes the trained model and is not the same in both configs."""
    return [
        f"{name} was {getattr(before, name)!r} and is now {value!r}"
        for name, value in dataclasses.asdict(now).items()
        if name not in _MACHINE_SETTINGS and getattr(before, name) != value
    ]


def significant_settings(config: TrainConfig) -> list[str]:
    """Return one line for each setting that shapes the trained model.

    An experiment names a run's folder by the hash of these lines. Their wording must not change,
    or the runs that users have begun would no longer be found.
    """
    settings = msgspec.to_builtins(config)
    if not config.keep_overlap or config.protocol == "paper":
        del settings["keep_overlap"]
    return [
        f"{name} was None and is now {value!r}"
        for name, value in settings.items()
        if name not in _MACHINE_SETTINGS and value is not None
    ]


def read_toml(path: Path) -> dict[str, Any]:
    """Return the contents of a TOML file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise FactError("The file is not in UTF-8. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise FactError(f"The file is not TOML ({error}). Correct that line.") from error
