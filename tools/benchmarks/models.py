"""Times training and prediction beside their peers, on the same weights, inputs and format.

Each contender runs in a process of its own, one after another. Warm-up and graph capture are
timed; loading the model is not. Run it on a machine that is doing nothing else.
"""

import random
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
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
from transformers.utils import logging

from fact_baselines import SpanConfig
from fact_eval import Record, score
from fact_train import (
    GenerativeConfig,
    GraphedStep,
    Predictor,
    Run,
    Task,
    TrainConfig,
    TrainingStep,
    family_type,
    model_text,
    pick_device,
    pick_dtype,
    tune_cpu_memory,
)
from factbank_db import load_corpus

DEVICE = pick_device("auto")
DTYPE = pick_dtype("auto", DEVICE)
ON_GPU = DEVICE.type == "cuda"


@dataclass(frozen=True)
class Timing:
    per_second: float
    peak_mib: float
    f1: float | None = None


def _timed(work: Callable[[], Any], sentences: int) -> tuple[Any, float, float]:
    start = time.perf_counter()
    result = work()
    if ON_GPU:
        torch.cuda.synchronize()
    rate = sentences / (time.perf_counter() - start)
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return result, rate, torch.cuda.max_memory_allocated() / 2**20 if ON_GPU else host_peak


def time_training(contender: str, config: TrainConfig, corpus: str, steps: int) -> Timing:
    """Sentences a second over the first `steps` updates of 16, packing or padding included."""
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
        update = (
            peers.t5_step(config.model, DEVICE, DTYPE, paper="paper" in contender)
            if config.family == "generative"
            else peers.encoder_step(config.model, DEVICE, DTYPE)
        )
    return Timing(*_timed(lambda: list(map(update, batches)), steps * config.batch_size)[1:])


def _our_step(family: Any, config: TrainConfig, graph: bool) -> Callable[[Any], object]:
    tune_cpu_memory()
    family.network.to(DEVICE).train()
    step = TrainingStep(family, config, DTYPE)
    run = GraphedStep(step) if graph else step
    return lambda batch: run([{k: v.to(DEVICE) for k, v in family.collate(batch, graph).items()}])


def time_our_prediction(run: Path, gold: Sequence[Record], precision: str, decoding: Any) -> Timing:
    """Sentences a second from text to records."""
    predict = partial(Predictor.load(run, precision=precision).predict, gold, decoding=decoding)
    predicted, rate, peak = _timed(predict, len(gold))
    return Timing(rate, peak, score(gold, predicted)["full"]["f1"])


def time_peer_prediction(load: Callable[[], Any], gold: Sequence[Record]) -> Timing:
    """Sentences a second from text to strings. Parsing them is not counted against the peer."""
    prompts = [f"factuality: {model_text(record.text)}" for record in gold]
    outputs, rate, peak = _timed(partial(load(), prompts), len(gold))
    predicted = [
        Record(record.id, record.text, output=output, format="chain")
        for record, output in zip(gold, outputs, strict=True)
    ]
    return Timing(rate, peak, score(gold, predicted)["full"]["f1"])


def _quiet() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()


def report(title: str, contenders: dict[str, Callable[[], Timing]]) -> None:
    """Run each contender in a new process, and print it against the fastest peer."""
    timings = {}
    for name, contender in contenders.items():
        click.echo(f"timing {name}", err=True)
        with ProcessPoolExecutor(1, get_context("spawn"), _quiet) as process:
            timings[name] = process.submit(contender).result()
    fastest = max(t.per_second for name, t in timings.items() if not name.startswith("ours"))
    click.echo(
        f"\n{title}\n\n| | sentences a second | ratio | peak MiB | full F1 |\n" + "|---" * 5 + "|"
    )
    for name, timing in timings.items():
        f1 = "" if timing.f1 is None else f"{timing.f1:.4f}"
        rate, ratio = timing.per_second, timing.per_second / fastest
        click.echo(f"| {name} | {rate:.1f} | {ratio:.2f} | {timing.peak_mib:,.0f} | {f1} |")


def report_training(config: TrainConfig, peer_names: list[str], corpus: str, steps: int) -> None:
    """One table of training speeds."""
    names = [*peer_names, "ours", *(["ours, CUDA graph"] if ON_GPU else [])]
    # The paper's recipe is far the slowest on a CPU, and every step of it has the same shape.
    counts = {name: steps if ON_GPU or "paper" not in name else -(-steps // 8) for name in names}
    contenders: dict[str, Callable[[], Timing]] = {
        name: partial(time_training, name, config, corpus, counts[name]) for name in names
    }
    report(f"Training {config.model}, {DEVICE.type}, {DTYPE}, {steps} steps of 16", contenders)


def report_prediction(run: Path, corpus: str, count: int, scratch: Path) -> None:
    """One table of prediction speeds, on dev and test, then train, repeated up to `count`."""
    splits = load_corpus(corpus, "chains")
    records = cycle(record for name in ("dev", "test", "train") for record in splits[name])
    gold = [replace(record, id=str(n)) for n, record in enumerate(islice(records, count))]
    model, converted = Run.open(run).model, scratch / "ctranslate2"
    loaders = {
        f"transformers, batch {size}": partial(
            peers.transformers_outputs, model, DEVICE, DTYPE, size
        )
        for size in ((256, 1024) if ON_GPU else (32,))
    }
    if not ON_GPU:
        if not converted.exists():
            peers.convert_for_ctranslate2(model, converted)
        for size, parallel in ((32, True), (128, True), (128, False)):
            name = f"CTranslate2 int8, batch {size}{', a batch a thread' * parallel}"
            loaders[name] = partial(peers.ctranslate2_outputs, model, converted, size, parallel)
    contenders: dict[str, Callable[[], Timing]] = {
        name: partial(time_peer_prediction, load, gold) for name, load in loaders.items()
    }
    contenders["ours, free decoding"] = partial(time_our_prediction, run, gold, "auto", "free")
    contenders["ours"] = partial(time_our_prediction, run, gold, "auto", "grounded")
    if not ON_GPU:
        contenders["ours, int8"] = partial(time_our_prediction, run, gold, "int8", "grounded")
    report(f"Predicting {count:,} sentences, {DEVICE.type}, {DTYPE}", contenders)


@click.command(help=__doc__)
@click.option("--run", type=Path, default="runs/demo", help="A generative run in the chain format.")
@click.option("--data", default="sample", help="A corpus folder with chains, or `sample`.")
@click.option("--steps", default=300 if ON_GPU else 40, help="Training steps to time.")
@click.option("--sentences", multiple=True, type=int, default=(1000, 10_000) if ON_GPU else (1000,))
@click.option("--only", multiple=True, type=click.Choice(["t5", "roberta", "predict"]))
def main(run: Path, data: str, steps: int, sentences: tuple[int], only: tuple[str]) -> None:
    _quiet()
    if not only or "t5" in only:
        t5 = GenerativeConfig(model=f"google/flan-t5-{'base' if ON_GPU else 'small'}")
        report_training(t5, ["the paper's recipe", "plain transformers"], data, steps)
    if not only or "roberta" in only:
        roberta = SpanConfig(head="regression", train_embeddings=True)
        report_training(roberta, ["plain transformers"], data, steps)
    if not only or "predict" in only:
        with tempfile.TemporaryDirectory() as scratch:
            for count in sentences:
                report_prediction(run, data, count, Path(scratch))


if __name__ == "__main__":
    main()
