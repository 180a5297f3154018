"""Time training and prediction beside their peers, on the same weights, inputs and format.

Each contender runs in a process of its own, one after another. Warm-up and graph capture are
timed. Loading the model is timed only in whole commands, and a peer's torch.compile never is. Run
this on a machine that is doing nothing else.
"""

import inspect
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import peers
import torch
from msgspec.structs import replace
from processes import Command, measure, script
from transformers.utils import logging

from fact_baselines import SpanConfig
from fact_eval import Record, get_format, score, task_prefix, write_records
from fact_train import (
    GenerativeConfig,
    GraphedStep,
    Predictor,
    Run,
    Task,
    TrainConfig,
    TrainingStep,
    decoder_pass,
    encoder_pass,
    family_type,
    model_text,
    pick_device,
    pick_dtype,
    tune_cpu_memory,
)
from factbank_db import load_corpus

DEVICE = pick_device("auto", training=True)
DTYPE = pick_dtype("auto", DEVICE)
ON_GPU = DEVICE.type == "cuda"
USUAL_T5 = "google/flan-t5-base" if ON_GPU else "google/flan-t5-small"
TABLES = ("t5", "roberta", "fit", "predict", "first-answer")
PAPER, PLAIN, COMPILED = "the paper's recipe", "plain transformers", "transformers, torch.compile"
GROUNDED, FREE = "ours, grounded decoding", "ours, free decoding"


@dataclass
class Timing:
    """One contender's figures."""

    sentences: int
    seconds: float
    peak_mib: float
    f1: float | None = None
    #: The parts of `seconds` inside the family's `predict`, and inside T5's passes within that.
    family_seconds: float = 0.0
    network_seconds: float = 0.0

    @property
    def per_second(self) -> float:
        return self.sentences / self.seconds


Contenders = dict[str, Callable[[], Timing]]


class Stopwatch:
    """Adds up the time spent in some functions. It waits for the GPU to finish each call's work."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function`, and return its result."""
        start = time.perf_counter()
        result = function(*arguments)
        if ON_GPU:
            torch.cuda.synchronize()
        self.seconds += time.perf_counter() - start
        return result

    def watch(self, owner: object, name: str) -> None:
        """Time every later call of a function of a module, or of a method of an object."""
        setattr(owner, name, partial(self.call, getattr(owner, name)))


def _timed(work: Callable[[], Any], sentences: int) -> tuple[Any, Timing]:
    watch = Stopwatch()
    result = watch.call(work)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if ON_GPU:
        peak_mib = torch.cuda.max_memory_allocated() / 2**20  # CTranslate2's is not seen here.
    return result, Timing(sentences, watch.seconds, peak_mib)


def time_training(contender: str, config: TrainConfig, corpus: str, steps: int) -> Timing:
    """Time the first `steps` updates, with the packing or padding of their batches."""
    task = Task("corpus", "chains" if config.family == "generative" else "author")
    records = load_corpus(corpus, task.projection)["train"]
    random.Random(0).shuffle(records)
    family = family_type(config.family).build(config, [task], [records])
    examples = cycle(filter(None, (family.encode(record, task) for record in records)))
    batches = [list(islice(examples, config.batch_size)) for _ in range(steps)]
    update: Callable[[Any], object]
    if contender.startswith("ours"):
        update = _our_step(family, config, graph="graph" in contender)
    else:
        del family, examples
        compiled = contender == COMPILED
        if config.family == "generative":
            update = peers.t5_step(config.model, DEVICE, DTYPE, contender == PAPER, compiled)
        else:
            update = peers.encoder_step(config.model, DEVICE, DTYPE, compiled)

    def train() -> None:
        for batch in batches:
            update(batch)

    if contender == COMPILED:
        train()
    _, timing = _timed(train, steps * config.batch_size)
    return timing


def _our_step(family: Any, config: TrainConfig, graph: bool) -> Callable[[Any], object]:
    tune_cpu_memory()
    family.network.to(DEVICE).train()
    step = TrainingStep(family, config, DTYPE)
    run = GraphedStep(step) if graph else step
    return lambda batch: run([{k: v.to(DEVICE) for k, v in family.collate(batch, graph).items()}])


def time_command(command: Command, sentences: int) -> Timing:
    """Time a whole command that trains on `sentences`. Its peak memory is the host's."""
    figures = measure([command])
    return Timing(sentences, figures["seconds"], figures["peak_mib"])


def time_our_prediction(run: str, gold: Sequence[Record], precision: str, decoding: Any) -> Timing:
    """Time the way from text to records, and the parts of it in the family and in T5."""
    predictor = Predictor.load(run, device=DEVICE.type, precision=precision)
    family, network = Stopwatch(), Stopwatch()
    family.watch(predictor.family, "predict")
    for one_pass in (encoder_pass, decoder_pass):
        network.watch(inspect.getmodule(one_pass), one_pass.__name__)
    predicted, timing = _timed(partial(predictor.predict, gold, decoding=decoding), len(gold))
    timing.f1 = score(gold, predicted)["full"]["f1"]
    timing.family_seconds, timing.network_seconds = family.seconds, network.seconds
    return timing


def time_peer_prediction(
    load: Callable[[], peers.Writer], gold: Sequence[Record], warm_up: bool = False
) -> Timing:
    """Time the way from text to strings. Parsing them is not counted against the peer."""
    write = partial(load(), [_prompt(record) for record in gold])
    if warm_up:
        write()
    outputs, timing = _timed(write, len(gold))
    predicted = [
        Record(record.id, record.text, output=output, format="chain")
        for record, output in zip(gold, outputs, strict=True)
    ]
    timing.f1 = score(gold, predicted)["full"]["f1"]
    return timing


def _prompt(record: Record) -> str:
    return task_prefix("chains") + model_text(record.text)


def _quiet() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()


def _in_new_process(work: Callable[[], Any]) -> Future[Any]:
    """Finish `work` in another process, so that its memory counts in no later peak."""
    with ProcessPoolExecutor(1, get_context("spawn"), _quiet) as process:
        return process.submit(work)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table in Markdown."""
    click.echo(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        click.echo(f"| {' | '.join(cells)} |")


def compare(title: str, contenders: Contenders, skip: Sequence[str]) -> dict[str, Timing]:
    """Run each contender in a new process, and print its speed against the fastest peer's."""
    timings = {}
    failures = []
    for name, contender in contenders.items():
        if any(words in name for words in skip):
            continue
        outcome = _in_new_process(contender)
        if outcome.exception():
            click.echo(f"{name} failed: {outcome.exception()!r}", err=True)
            failures.append([name, "failed", "", "", ""])
        else:
            timings[name] = outcome.result()
            click.echo(f"{name}: {timings[name].per_second:.1f} sentences a second", err=True)
    peer_speeds = [each.per_second for name, each in timings.items() if not name.startswith("ours")]
    rows = []
    for name, timing in timings.items():
        ratio = f"{timing.per_second / max(peer_speeds):.2f}" if peer_speeds else ""
        peak = f"{timing.peak_mib:,.0f}" if timing.peak_mib else ""
        f1 = "" if timing.f1 is None else f"{timing.f1:.4f}"
        rows.append([name, f"{timing.per_second:.1f}", ratio, peak, f1])
    print_table(title, ["", "sentences a second", "ratio", "peak MiB", "full F1"], rows + failures)
    return timings


def training_contenders(config: TrainConfig, corpus: str, steps: int) -> Contenders:
    """Return the contenders of the training step for one model."""
    names = [PLAIN, COMPILED, "ours", "ours, CUDA graph"] if ON_GPU else [PLAIN, "ours"]
    contenders: Contenders = {}
    if config.family == "generative":
        # This is far the slowest on a CPU, and every step of it has the same shape.
        paper_steps = steps if ON_GPU else max(1, steps // 8)
        contenders[PAPER] = partial(time_training, PAPER, config, corpus, paper_steps)
    for name in names:
        contenders[name] = partial(time_training, name, config, corpus, steps)
    return contenders


def fit_contenders(model: str, corpus: str, most: int, epochs: int, scratch: Path) -> Contenders:
    """Return two commands that train on up to `most` sentences, and decode dev in each epoch."""
    splits = load_corpus(corpus, "chains")
    folder, pairs_file = scratch / "corpus", scratch / "pairs.json"
    folder.mkdir()
    pairs = {}
    for split in ("train", "dev"):
        records = splits[split][:most]
        write_records(records, folder / f"{split}.jsonl")
        pairs[split] = [(_prompt(record), get_format("chain").write(record)) for record in records]
    pairs_file.write_text(json.dumps(pairs), "utf-8")
    out = scratch / "weights"
    theirs: Command = [sys.executable, peers.__file__, pairs_file, model, str(epochs), out]
    ours: Command = [
        *(script("fact-train"), "fit", "--data", f"{folder}:chains", "--model", model),
        *("--epochs", str(epochs), "--patience", str(epochs), "--out", scratch / "run"),
    ]
    sentences = epochs * len(pairs["train"])
    return {
        f"{PAPER} in plain transformers": partial(time_command, theirs, sentences),
        "ours, `fact-train fit`": partial(time_command, ours, sentences),
    }


def prediction_contenders(run: str, span: str, gold: Sequence[Record], scratch: Path) -> Contenders:
    """Return the contenders of prediction. All but the span model have the weights of `run`."""
    model, converted = Run.open(run).model, scratch / "ctranslate2"
    if not converted.exists():
        _in_new_process(partial(peers.convert_for_ctranslate2, model, converted)).result()
    contenders: Contenders = {}
    for size in (256, 1024) if ON_GPU else (32,):
        load = partial(peers.transformers_outputs, model, DEVICE, DTYPE, size)
        contenders[f"transformers, batch {size}"] = partial(time_peer_prediction, load, gold)
        if ON_GPU:
            contenders[f"{COMPILED}, batch {size}"] = partial(
                time_peer_prediction, partial(load, compiled=True), gold, warm_up=True
            )
    settings = [("int8", 32, True), ("int8", 128, True), ("int8", 128, False)]
    if ON_GPU:
        precisions = ("bfloat16", "int8_bfloat16")
        settings = [(precision, size, False) for precision in precisions for size in (256, 1024)]
    for precision, size, parallel in settings:
        name = f"CTranslate2 {precision}, batch {size}"
        if parallel:
            name += ", a batch a thread"
        load = partial(
            peers.ctranslate2_outputs, model, converted, DEVICE.type, precision, size, parallel
        )
        contenders[name] = partial(time_peer_prediction, load, gold)
    contenders[FREE] = partial(time_our_prediction, run, gold, "auto", "free")
    contenders[GROUNDED] = partial(time_our_prediction, run, gold, "auto", "grounded")
    if not ON_GPU:
        contenders["ours, int8"] = partial(time_our_prediction, run, gold, "int8", "grounded")
    contenders[f"ours, the span model {span}"] = partial(
        time_our_prediction, span, gold, "auto", None
    )
    return contenders


def sentences_to_predict(corpus: str, count: int) -> list[Record]:
    """Return `count` records: those of dev, then those of train, repeated if they are too few."""
    splits = load_corpus(corpus, "chains")
    records = islice(cycle([*splits["dev"], *splits["train"]]), count)
    return [replace(record, id=str(number)) for number, record in enumerate(records)]


def report_outside_network(grounded: Timing, free: Timing) -> None:
    """Print the time of both kinds of decoding, less the time in T5's passes."""
    spans = {
        "all of `Predictor.predict`": (grounded.seconds, free.seconds),
        "the family's `predict` alone": (grounded.family_seconds, free.family_seconds),
    }
    rows = []
    for name, (grounded_seconds, free_seconds) in spans.items():
        grounded_ms = 1000 * (grounded_seconds - grounded.network_seconds) / grounded.sentences
        free_ms = 1000 * (free_seconds - free.network_seconds) / free.sentences
        rows.append([name, f"{grounded_ms:.2f}", f"{free_ms:.2f}", f"{grounded_ms / free_ms:.2f}"])
    title = "Milliseconds a sentence outside the network"
    print_table(title, ["", "grounded", "free", "ratio"], rows)


def report_first_answer(span: str, scratch: Path) -> None:
    """Print the time of a whole process that labels one sentence, against importing torch."""
    path = scratch / "sentence.txt"
    path.write_text("The clerk said that the mill may close.\n", "utf-8")
    commands: dict[str, Command] = {
        '`python -c "import torch"`': [sys.executable, "-c", "import torch"],
        f"`fact annotate {span}`": [script("fact"), "annotate", span, path],
    }
    seconds = [measure([command], repeats=3)["seconds"] for command in commands.values()]
    rows = [
        [name, f"{taken:.2f}", f"{taken / seconds[0]:.2f}"]
        for name, taken in zip(commands, seconds, strict=True)
    ]
    print_table("The first answer, as the median of three runs", ["", "seconds", "ratio"], rows)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--only", multiple=True, type=click.Choice(TABLES), help="Run only these tables.")
@click.option("--skip", multiple=True, help="Leave out the contenders with this in their name.")
@click.option("--data", default="sample", help="A corpus folder with chains, or `sample`.")
@click.option("--run", default="runs/demo", help="A generative run in the chain format.")
@click.option("--span", default="en", help="A span run that finds its own targets.")
@click.option("--t5", default=USUAL_T5, help="The T5 model to train.")
@click.option("--steps", default=300 if ON_GPU else 40, help="Training steps to time.")
@click.option("--epochs", default=10 if ON_GPU else 1, help="The epochs of a whole fit.")
@click.option("--fit-sentences", default=100_000 if ON_GPU else 128, help="Its most sentences.")
@click.option(
    "--sentences",
    multiple=True,
    default=(1000, 10_000) if ON_GPU else (1000,),
    help="How many sentences to predict.",
)
def main(
    only: Sequence[str],
    skip: Sequence[str],
    data: str,
    run: str,
    span: str,
    t5: str,
    steps: int,
    epochs: int,
    fit_sentences: int,
    sentences: Sequence[int],
) -> None:
    _quiet()
    tables = only or TABLES
    machine = f"{DEVICE.type}, {DTYPE}"
    configs = {
        "t5": GenerativeConfig(model=t5),
        "roberta": SpanConfig(head="regression", train_embeddings=True),
    }
    for table, config in configs.items():
        if table in tables:
            title = f"Training {config.model}, {machine}, {steps} steps of {config.batch_size}"
            compare(title, training_contenders(config, data, steps), skip)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if "fit" in tables:
            contenders = fit_contenders(t5, data, fit_sentences, epochs, scratch)
            compare(f"A whole fit of {t5}, {machine}, --epochs {epochs}", contenders, skip)
        if "predict" in tables:
            for count in sentences:
                gold = sentences_to_predict(data, count)
                contenders = prediction_contenders(run, span, gold, scratch)
                timings = compare(f"Predicting {count:,} sentences, {machine}", contenders, skip)
                if GROUNDED in timings and FREE in timings:
                    report_outside_network(timings[GROUNDED], timings[FREE])
        if "first-answer" in tables:
            report_first_answer(span, scratch)


if __name__ == "__main__":
    main()
