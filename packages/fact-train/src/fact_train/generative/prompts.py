"""What each task of a run reads and writes: its prefix, its format and its grammar's shape."""

from collections.abc import Sequence
from dataclasses import dataclass

from fact_eval import WORD, Format, Record, Shape, get_format, task_prefix
from fact_train.generative.config import GenerativeConfig
from fact_train.harness.family import Task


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
