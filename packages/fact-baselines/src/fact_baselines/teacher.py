"""Distillation, which is `--teacher`: a `pair` model learns to imitate a trained one.

The teacher reads each training sentence once, before the training. The student then learns:

- the teacher's probabilities in place of the data's answer, wherever the teacher agrees with that
  answer. They tell the student how near each wrong choice came;
- the data's answer, wherever the teacher disagrees with it;
- the teacher's state of each word, through a linear layer that is not saved.

The two models may have different tokenizers, because both divide a sentence into the same columns.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fact_baselines.config import SpanConfig
from fact_baselines.examples import UNKNOWN, SpanExample
from fact_baselines.model.network import PairOutputs, SpanNetwork, pair_loss, target_count
from fact_eval import LABELS, FactError, Record
from fact_train import Batch, Predictor, Refused, Run, Task, batches_by_length, pick_device

log = logging.getLogger(__name__)

_TOKENS_IN_A_BATCH = 1024
# With this weight, the words' states give a smaller share of the gradient than the answers do.
_WEIGHT_OF_STATES = 4.0
# The mean and the spread of the teacher's states are estimated from about this many sentences.
_SENTENCES_FOR_SCALE = 500


class Lesson(NamedTuple):
    """What the teacher says of one sentence. All but `states` are probabilities."""

    states: Tensor  # [columns, the teacher's size]
    tags: Tensor  # [columns, tags]
    pointer: Tensor  # [targets, columns]
    links: Tensor  # [targets, columns]
    labels: Tensor  # [targets, sources, labels]


class Teacher:
    """The lessons of the run `config.teacher` for the training records, and the loss on them."""

    def __init__(
        self, config: SpanConfig, tasks: Sequence[Task], records: Sequence[Record]
    ) -> None:
        run = Run.open(config.teacher or "")
        _check_teacher(run, tasks)
        is_on_cpu = pick_device(config.device).type == "cpu"
        precision = "int8" if is_on_cpu else "auto"
        family = Predictor.load(run.path, device=config.device, precision=precision).family
        log.info("the teacher reads %s training sentences", f"{len(records):,}")
        self.lessons = dict(_give_lessons(family, run.tasks[0], records))
        if not self.lessons:
            raise FactError(f"{run.path}: This teacher can read none of the training sentences.")
        lessons = list(self.lessons.values())
        step = len(lessons) // _SENTENCES_FOR_SCALE + 1
        states = torch.cat([lesson.states for lesson in lessons[::step]]).float()
        # A few features of a transformer's states are far larger than the rest. Scaling each
        # feature keeps those from taking up the whole loss.
        self.mean = states.mean(0)
        self.spread = states.std(0).clamp(min=1e-3)

    def prepare_student(self, network: SpanNetwork) -> None:
        """Give the student the layer that maps its states to the teacher's."""
        network.to_teacher = nn.Linear(network.encoder.size, len(self.mean))
        # The teacher's probabilities keep the student from learning sentences by heart.
        network.encoder.turn_off_dropout()

    def collate(self, examples: Sequence[SpanExample], batch: Batch) -> Batch:
        """Return the examples' lessons in the layout of `batch`. A missing lesson is all zeros."""
        states = torch.zeros(len(batch["tags"]), len(self.mean))
        tags = torch.zeros(batch["tags"].shape)
        pointer = torch.zeros(batch["links"].shape)
        links = torch.zeros(batch["links"].shape)
        labels = torch.zeros(*batch["labels"].shape, len(LABELS))
        for example, (words, targets) in zip(examples, _rows_of(examples), strict=True):
            lesson = self.lessons.get(_lesson_key(example))
            if lesson is None:
                continue
            states[words] = (lesson.states - self.mean) / self.spread
            tags[words] = lesson.tags
            pointer[targets, : len(lesson.tags)] = lesson.pointer
            links[targets, : len(lesson.tags)] = lesson.links
            labels[targets, : lesson.labels.shape[1]] = lesson.labels
        taught = Lesson(states, tags, pointer, links, labels)
        return {f"teacher_{name}": table for name, table in taught._asdict().items()}

    def loss(self, network: SpanNetwork, batch: Batch) -> Tensor:
        """Return the student's loss, as a mean over the batch's targets."""
        taught = Lesson(*(batch[f"teacher_{name}"] for name in Lesson._fields))
        outputs = network.pair_outputs(batch)
        imitation_loss, disputed = _imitate(outputs, taught, batch)
        answer_loss = pair_loss(outputs, batch | disputed, network.focal_gamma)
        state_loss = _state_loss(network.to_teacher(outputs.words), taught.states)
        return (imitation_loss + answer_loss) / target_count(batch) + _WEIGHT_OF_STATES * state_loss


def _check_teacher(run: Run, tasks: Sequence[Task]) -> None:
    if not isinstance(run.config, SpanConfig) or run.config.head != "pair":
        raise FactError(f"{run.path}: A teacher must be a span run with --head pair.")
    projection = run.tasks[0].projection
    for task in tasks:
        if task.projection != projection:
            raise FactError(
                f"{task.name}: The teacher learnt the projection `{projection}`. "
                "Give every --data in that projection."
            )


def _lesson_key(example: SpanExample) -> tuple[object, ...]:
    """Return what a lesson depends on: the text, its columns, and the targets and their sources."""
    trees = [
        (target.span, *(source.columns.start for source in target.sources))
        for target in example.targets
    ]
    return (example.sentence.text, len(example.sentence.columns), *trees)


def _give_lessons(
    family: Any, task: Task, records: Sequence[Record]
) -> Iterator[tuple[tuple[object, ...], Lesson]]:
    """Yield the key and the lesson of each record that the teacher's `family` can read."""
    encoded = []
    for record in records:
        with suppress(Refused):
            encoded.append(family.encode(record, task))
    examples = [example for example in encoded if example is not None]
    lengths = [len(example.sentence.ids) for example in examples]
    device = family.network.device
    for numbers in batches_by_length(lengths, _TOKENS_IN_A_BATCH, _TOKENS_IN_A_BATCH):
        chosen = [examples[number] for number in numbers]
        batch = {name: table.to(device) for name, table in family.collate(chosen, False).items()}
        with torch.inference_mode():
            whole = _as_lesson(family.network.pair_outputs(batch))
        for example, (words, targets) in zip(chosen, _rows_of(chosen), strict=True):
            column_count = len(example.sentence.columns)
            source_count = max((len(target.sources) for target in example.targets), default=0)
            lesson = Lesson(
                states=whole.states[words],
                tags=whole.tags[words],
                pointer=whole.pointer[targets, :column_count],
                links=whole.links[targets, :column_count],
                labels=whole.labels[targets, :source_count],
            )
            yield _lesson_key(example), lesson


def _as_lesson(outputs: PairOutputs) -> Lesson:
    """Return the probabilities of a whole batch, on the CPU. The states take 16 bits a number."""
    return Lesson(
        states=outputs.words.to("cpu", torch.bfloat16),
        tags=outputs.tag_logits.sigmoid().cpu(),
        pointer=outputs.pointer.exp().cpu(),
        links=outputs.link_logits.sigmoid().cpu(),
        labels=outputs.label_logits.softmax(-1).cpu(),
    )


def _rows_of(examples: Sequence[SpanExample]) -> Iterator[tuple[slice, slice]]:
    """Yield each example's rows in a batch's tables of words, and in its tables of targets."""
    words = targets = slice(0, 0)
    for example in examples:
        words = slice(words.stop, words.stop + len(example.sentence.columns))
        targets = slice(targets.stop, targets.stop + len(example.targets))
        yield words, targets


def _imitate(outputs: PairOutputs, taught: Lesson, batch: Batch) -> tuple[Tensor, Batch]:
    """Return the summed loss where the teacher agrees with the data, and the other answers."""
    tag_loss, tags = _imitate_yes_or_no(outputs.tag_logits, taught.tags, batch["tags"])
    link_loss, links = _imitate_yes_or_no(outputs.link_logits, taught.links, batch["links"])

    labels = batch["labels"]
    on_label = taught.labels.gather(-1, labels.clamp(min=0)[..., None]).squeeze(-1)
    label_agrees = (on_label > 0.5) & (labels != UNKNOWN)
    label_losses = -(taught.labels * outputs.label_logits.log_softmax(-1)).sum(-1)

    is_innermost = batch["is_innermost"]
    on_sources = taught.pointer.gather(1, batch["source_columns"].clamp(min=0))
    pointer_agrees = (on_sources * is_innermost).sum(-1) > 0.5
    pointer_losses = -(taught.pointer * outputs.pointer).sum(-1)

    label_loss = (label_losses * label_agrees).sum()
    pointer_loss = (pointer_losses * pointer_agrees).sum()
    disputed = {
        "tags": tags,
        "links": links,
        "labels": labels.masked_fill(label_agrees, UNKNOWN),
        "is_innermost": is_innermost & ~pointer_agrees[:, None],
    }
    return tag_loss + link_loss + label_loss + pointer_loss, disputed


def _imitate_yes_or_no(logits: Tensor, taught: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss where the teacher agrees with `answers`, and the answers left over."""
    agrees = (taught > 0.5).to(answers.dtype) == answers
    losses = functional.binary_cross_entropy_with_logits(logits.float(), taught, reduction="none")
    return (losses * agrees).sum(), answers.masked_fill(agrees, UNKNOWN)


def _state_loss(states: Tensor, taught: Tensor) -> Tensor:
    """Return the mean squared difference, over the words that have a lesson."""
    has_lesson = taught.any(-1)
    errors = (states.float() - taught).square().mean(-1)
    return (errors * has_lesson).sum() / has_lesson.sum().clamp(min=1)
