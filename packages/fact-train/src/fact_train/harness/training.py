"""One run in this process, in order: data, model, checks, epochs, then the best weights' files."""

import json
import logging
import os
import platform
import shutil
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import msgspec
import torch

from fact_eval import FactError, score, write_records
from fact_train.harness import run
from fact_train.harness.config import TrainConfig, differences, saved_config
from fact_train.harness.data import TaskData, data_hashes, load_data
from fact_train.harness.evaluation import best_possible, monitor_name, predict_split
from fact_train.harness.family import Family, Refused, family_type
from fact_train.harness.logs import logging_to
from fact_train.harness.loop import Loop, TrainingJob, is_first_process, run_lightning
from fact_train.harness.schedule import stages
from fact_train.harness.workspace import Workspace
from fact_train.modeling.device import (
    explaining_memory,
    pick_device,
    pick_dtype,
    tune_cpu_memory,
)
from fact_train.modeling.pretrained import quiet_transformers

log = logging.getLogger(__name__)

_RECORDED_VERSIONS = (
    "fact-eval",
    "factbank-db",
    "fact-train",
    "torch",
    "transformers",
    "pytorch-lightning",
)
_LESS_MEMORY = "Lower --batch-size and raise --accumulate, or add --checkpointing or --lora-rank."


def train(config: TrainConfig, out: Path, resume: bool, overwrite: bool) -> None:
    """Train into `out`. Under DDP every process runs this, and only the first writes."""
    workspace = Workspace(out)
    writes = not config.distributed or is_first_process()
    with ExitStack() as stack:
        stack.enter_context(_explaining_disk(out))
        if writes:
            stack.enter_context(workspace.claimed(resume, overwrite))
            stack.enter_context(logging_to(workspace.folder / run.LOG))
        stack.enter_context(explaining_memory(_LESS_MEMORY))
        started = time.monotonic()
        data = load_data(config)
        manifest = _manifest(config, data)
        state = _resumed_state(workspace, config, manifest) if resume else None
        job = _prepare(config, data, workspace, manifest)
        adapted = _add_lora(job.family, config.lora_rank) if config.lora_rank else None
        loop = Loop(job, state)
        del state  # the loop has what it needs, and the rest is as large as the model
        if not loop.finished:
            run_lightning(loop, workspace.folder / run.METRICS)
        if not writes:
            return
        loop.restore_best()
        if adapted:
            # peft warns that Flan-T5's output layer is not tied, as it never was.
            with warnings.catch_warnings(action="ignore"):
                adapted.merge_and_unload()
        manifest["training"] = {
            "monitor": job.monitor,
            "best_epoch": loop.progress.best_epoch,
            "history": loop.progress.history,
            "device": pick_device(config.device).type,
            "precision": str(job.dtype).removeprefix("torch."),
            "seconds": round(time.monotonic() - started, 1),
        }
        _write_results(job, workspace.folder, manifest)
        workspace.publish()


@contextmanager
def _explaining_disk(out: Path) -> Iterator[None]:
    """safetensors and tokenizers raise no `OSError`, so a full disk is known by its message."""
    try:
        yield
    except Exception as error:
        for cause in map(os.strerror, run.DISK_FULL):
            if cause in str(error):
                raise FactError(
                    f"cannot write {out}: {cause}. Make room, and add --resume."
                ) from error
        raise


def _manifest(config: TrainConfig, data: Sequence[TaskData]) -> dict[str, Any]:
    owner = type(config).__module__.partition(".")[0].replace("_", "-")
    names = [*_RECORDED_VERSIONS, *(found.name for found in distributions(name=owner))]
    versions = {name: version(name) for name in names}
    return {
        "format": run.FORMAT,
        "family": config.family,
        "config": msgspec.to_builtins(config),
        "tasks": [asdict(task_data.task) for task_data in data],
        "data_hashes": data_hashes(data),
        "versions": {"python": platform.python_version(), **versions},
    }


def _resumed_state(
    workspace: Workspace, config: TrainConfig, manifest: dict[str, Any]
) -> dict[str, Any] | None:
    if not workspace.resumable:
        return None
    state = workspace.load_state()
    saved = saved_config(type(config), state["manifest"]["config"], str(workspace.out))
    changed = differences(msgspec.to_builtins(saved), config)
    if state["manifest"]["data_hashes"] != manifest["data_hashes"]:
        changed.append("the data has changed")
    if changed:
        raise FactError(
            f"cannot resume {workspace.out}: {'; '.join(changed)}. "
            "Repeat its settings, or start again with --overwrite."
        )
    log.info("resuming after epoch %d", len(state["progress"]["history"]))
    return state


def _prepare(
    config: TrainConfig, data: Sequence[TaskData], workspace: Workspace, manifest: dict[str, Any]
) -> TrainingJob:
    dtype = pick_dtype(config.precision, pick_device(config.device, config.devices))
    tune_cpu_memory()
    torch.manual_seed(config.seed)
    if config.init and (parent := run.Run.open(config.init)).family != config.family:
        raise FactError(f"--init {config.init} is a {parent.family} run, not {config.family}")
    tasks, main = [task_data.task for task_data in data], data[0]
    family = family_type(config.family).build(config, tasks, [d.train for d in data])
    examples = [_encode(family, task_data) for task_data in data]
    monitor = monitor_name(config, family, main.task)
    if main.dev:
        ceiling = best_possible(family, main.dev, main.task, monitor)
        log.info("the best dev %s that this model's output allows is %.4f", monitor, ceiling)
    else:
        log.warning("%s has no dev split, so the last epoch is kept", main.task.name)

    def save_state(state: dict[str, Any]) -> None:
        workspace.save_state({**state, "manifest": manifest})

    return TrainingJob(family, config, stages(config, examples), main, monitor, dtype, save_state)


def _encode(family: Family, data: TaskData) -> list[Any]:
    """The training examples. Dev and test are encoded too, so that a refusal comes now."""
    encoded = {}
    for split, records in data.splits().items():
        try:
            encoded[split] = [family.encode(record, data.task) for record in records]
        except Refused as error:
            raise FactError(f"{data.task.name}, {split} split: {error}") from error
    sizes = ", ".join(f"{len(examples):,} {split}" for split, examples in encoded.items())
    log.info("%s: %s sentences", data.task.name, sizes)
    examples = [example for example in encoded.get("train", []) if example is not None]
    if not examples:
        raise FactError(f"{data.task.name} has no training sentence that this model can learn from")
    return examples


def _add_lora(family: Family, rank: int) -> Any:
    """Adapt the network in place. Weights marked `always_trained`, such as new heads, stay so."""
    from peft import LoraConfig, get_peft_model  # slow to import, and seldom needed

    lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=family.lora_targets)
    network: Any = family.network
    adapted = get_peft_model(network, lora)
    for parameter in family.network.parameters():
        parameter.requires_grad |= getattr(parameter, "always_trained", False)
    return adapted


def _write_results(job: TrainingJob, folder: Path, manifest: dict[str, Any]) -> None:
    model = folder / run.MODEL
    shutil.rmtree(model, ignore_errors=True)
    model.mkdir()
    with quiet_transformers():
        job.family.save(model)
    job.family.network.to(pick_device(job.config.device), job.dtype).eval()
    scores = {}
    for split, gold in job.main.splits().items():
        if split != "train":
            predicted = predict_split(job.family, gold, job.main.task)
            write_records(predicted, folder / run.predictions_name(split))
            scores[split] = score(gold, predicted)
    log.info("kept epoch %d", manifest["training"]["best_epoch"])
    for name, content in ((run.SCORES, scores), (run.MANIFEST, manifest)):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
