"""The protocol between the harness and a model family, and how families are found."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from fact_eval import Attitude, FactError, Record, unknown_name
from fact_train.harness.config import TrainConfig

if TYPE_CHECKING:
    from torch import Tensor, nn


class Refused(FactError):
    """One sentence that a model cannot take, such as one past `max_tokens`.

    The message begins `sentence ID`.
    """


def accepted(results: Iterable[Record | Refused]) -> list[Record]:
    """The predictions among `results`, of which the first refusal is raised."""
    records = []
    for result in results:
        if isinstance(result, Refused):
            raise result
        records.append(result)
    return records


@dataclass(frozen=True)
class Task:
    """One `--data`: a corpus under a projection. The first task of a run is its main one."""

    corpus: str
    projection: str
    exhaustive: bool = True

    @property
    def name(self) -> str:
        return f"{self.corpus}:{self.projection}"


@dataclass(frozen=True)
class PredictOptions:
    """How to predict. `decoding` concerns generative models; None means as in training."""

    gold_heads: bool = False
    decoding: Literal["grounded", "free"] | None = None
    batch_size: int | None = None


class Family(Protocol):
    """A kind of model. The harness owns devices, precision, batches, updates and files."""

    #: Every weight. The harness moves it, casts it, trains it and may add LoRA adapters to it.
    #: A parameter may carry `rate_scale`, which multiplies its learning rate, and
    #: `always_trained`, which keeps it unfrozen under LoRA.
    network: nn.Module
    #: A regular expression for the full names of the linear layers that LoRA may adapt.
    lora_targets: str
    #: Whether the model only labels given targets, and finds none itself.
    needs_gold_heads: bool

    @classmethod
    def build(cls, config: Any, tasks: Sequence[Task], train: Sequence[Sequence[Record]]) -> Self:
        """A model from pretrained weights, or from `config.init`. `train` parallels `tasks`."""

    @classmethod
    def load(cls, folder: Path, config: Any, tasks: Sequence[Task]) -> Self:
        """The model that `save` wrote, read from safetensors and JSON alone."""

    def save(self, folder: Path) -> None:
        """Write all that `load` needs into an existing, empty folder."""

    def monitor(self, task: Task) -> str | None:
        """The dev figure to stop on, or None for the one that suits the task's projection."""

    def encode(self, record: Record, task: Task) -> Any | None:
        """A training example, or None if the record teaches nothing. May raise `Refused`."""

    def ceiling(self, record: Record, task: Task) -> Record:
        """What a perfect model of this kind would predict for a gold record."""

    def collate(self, examples: Sequence[Any], fixed_shapes: bool) -> dict[str, Tensor]:
        """Pack examples into tensors; with `fixed_shapes`, into one of a few recurring shapes."""

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """The mean loss. It must not wait on the host, so that it can be captured in a graph."""

    def predict(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> list[Record | Refused]:
        """One result for each record, in order. Called in eval and inference mode."""


@cache
def load_plugin(group: str, kind: str, name: str) -> Any:
    """The object that an installed package registers as `name` under an entry-point group."""
    found = entry_points(group=group)
    if name in found.names:
        return found[name].load()
    raise FactError(
        f"{unknown_name(kind, name, sorted(found.names))} Span heads and combiners come with "
        "fact-baselines: in a clone, run `pip install . ./packages/*`."
    )


def family_type(name: str) -> type[Family]:
    """The family that a run or an experiment names."""
    found: type[Family] = load_plugin("fact.families", "model family", name)
    return found


def config_type(family: str) -> type[TrainConfig]:
    """A family's settings. Unlike the family itself, they load without torch."""
    found: type[TrainConfig] = load_plugin("fact.configs", "model family", family)
    return found


# What an earlier prediction says of itself is untrue of a new one.
_NOTES = ("decoding", "gold_heads", "malformed", "polarity_only", "truncated")


def as_prediction(
    record: Record, attitudes: Iterable[Attitude], projection: str, **notes: object
) -> Record:
    """`record` with predicted attitudes, and the notes that hold. Its other fields pass through."""
    extra = {key: value for key, value in record.extra.items() if key not in _NOTES}
    extra |= {key: value for key, value in notes.items() if value}
    exhaustive = not notes.get("gold_heads")
    return Record(
        record.id,
        record.text,
        tuple(attitudes),
        record.document,
        projection,
        exhaustive,
        extra=extra,
    )
