"""What the trainer needs from a model family, and how installed families are found.

A family is a kind of model. `generative` is in this package, and `span` is in fact-baselines. A
package adds one by registering its class under the entry-point group `fact.families`, and its
settings under `fact.configs`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from fact_eval import FactError, Record, unknown_name
from fact_train.harness.config import TrainConfig

if TYPE_CHECKING:
    from torch import Tensor, nn


class Refused(FactError):
    """The reason why a model cannot take one sentence, such as one that is over `max_tokens`."""


def accepted(results: Iterable[Record | Refused]) -> list[Record]:
    """Return the predictions in `results`, or raise the first refusal among them."""
    records = []
    for result in results:
        if isinstance(result, Refused):
            raise result
        records.append(result)
    return records


@dataclass(frozen=True)
class Task:
    """One `--data`, which is a corpus in one projection. A run is scored on its first task."""

    corpus: str
    projection: str
    #: Whether a model can learn to find targets here, because some training sentence has all of
    #: its targets labelled. `Record.exhaustive` says which sentences do.
    exhaustive: bool = True

    @property
    def name(self) -> str:
        """The task as `CORPUS:PROJECTION`."""
        return f"{self.corpus}:{self.projection}"


@dataclass(frozen=True)
class PredictOptions:
    """How a family is to predict."""

    #: Label the targets that each record lists, and find no others.
    gold_heads: bool = False
    #: How a generative model writes. None means as the run's settings say.
    decoding: Literal["grounded", "free"] | None = None
    #: The most sentences in one pass of the model. None lets the family choose.
    batch_size: int | None = None


class Family(Protocol):
    """A kind of model. The trainer looks after devices, precision, batches, updates and files."""

    #: Every weight. The trainer moves it, casts it, trains it and may add LoRA adapters to it.
    #: A parameter may carry the attribute `rate_scale`, which multiplies its learning rate, and
    #: `always_trained`, which keeps it from being frozen under LoRA.
    network: nn.Module
    #: A regular expression for the full names of the linear layers that LoRA may adapt.
    lora_targets: str
    #: Whether the model only labels given targets, and finds none itself.
    needs_gold_heads: bool

    @classmethod
    def build(cls, config: Any, tasks: Sequence[Task], train: Sequence[Sequence[Record]]) -> Self:
        """Return a model to train, with the weights of `config.init` or else `config.model`.

        `train` holds the training records of each task, in the order of `tasks`.
        """

    @classmethod
    def load(cls, folder: Path, config: Any, tasks: Sequence[Task]) -> Self:
        """Return the model that `save` wrote. Only safetensors and JSON may be read."""

    def save(self, folder: Path) -> None:
        """Write all that `load` needs into an existing, empty folder."""

    def monitor(self, task: Task) -> str | None:
        """Return the dev figure to stop on, or None for the usual F1 of the task's projection."""

    def encode(self, record: Record, task: Task) -> Any | None:
        """Return a training example, or None if the record teaches nothing.

        Raise `Refused` if the model cannot take the record.
        """

    def ceiling(self, record: Record, task: Task) -> Record:
        """Return what a perfect model of this kind would predict for a gold record."""

    def collate(self, examples: Sequence[Any], fixed_shapes: bool) -> dict[str, Tensor]:
        """Return the examples as tensors. With `fixed_shapes`, use only a few different shapes."""

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the mean loss. Read no value back from the GPU, or a CUDA graph cannot hold it.

        A family that must do so sets its attribute `fits_cuda_graph` to False.
        """

    def predict(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> list[Record | Refused]:
        """Return one result for each record, in order. It is called in eval and inference mode."""


@cache
def load_plugin(group: str, kind: str, name: str) -> Any:
    """Return the object that an installed package registers as `name` in an entry-point group.

    `kind` is what the error message calls such an object, such as "combiner".
    """
    registered = entry_points(group=group)
    if name not in registered.names:
        raise FactError(
            f"{unknown_name(kind, name, sorted(registered.names))} Span heads and combiners come "
            "with fact-baselines. In a clone, run `pip install . ./packages/*` to install it."
        )
    return registered[name].load()


def family_type(name: str) -> type[Family]:
    """Return the class of the family with this name."""
    found: type[Family] = load_plugin("fact.families", "model family", name)
    return found


def config_type(family: str) -> type[TrainConfig]:
    """Return the class of a family's settings. Unlike the family itself, it loads without torch."""
    found: type[TrainConfig] = load_plugin("fact.configs", "model family", family)
    return found
