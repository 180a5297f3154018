"""Train a model of any family. Users call `fit`, and `train` shows a training's steps in order."""

import json
import logging
import platform
import stat
import time
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import click
import msgspec
import torch

from fact_eval import FactError, faults_at, reporting_faults, write_records
from fact_train.harness import run
from fact_train.harness.calibration import Calibration, calibrated
from fact_train.harness.config import TrainConfig, make_config
from fact_train.harness.data import TaskData, data_hashes, load_data, load_resumed_data
from fact_train.harness.evaluation import Evaluator
from fact_train.harness.family import Family, config_type, family_type
from fact_train.harness.launch import StopSignals, is_first_process, local_ranks, train_in_workers
from fact_train.harness.logs import show_progress
from fact_train.harness.loop import Loop, run_epochs
from fact_train.harness.run import ParentRun, Run
from fact_train.harness.schedule import stages
from fact_train.harness.workspace import Workspace, discard
from fact_train.modeling.device import explaining_memory, pick_device, tune_cpu_memory
from fact_train.modeling.pretrained import quiet_transformers

log = logging.getLogger(__name__)

_LESS_MEMORY = "Lower --batch-size and raise --accumulate, or add --checkpointing or --lora-rank."


def fit(
    config: TrainConfig, out: str | Path, *, resume: bool = False, overwrite: bool = False
) -> Run:
    """Train a model into the folder `out`, score its best epoch on dev and test, and return it.

    With `resume`, an unfinished run goes on from its saved state, and a finished run is returned
    as it is. Either must have the same settings and the same data. With `overwrite`, a run in
    `out` is replaced once the new one is complete.
    """
    workspace = Workspace(Path(out))
    config = make_config(type(config), msgspec.to_builtins(config))  # This checks every value.
    if resume and not overwrite and run.is_finished(out) and not workspace.resumable:
        load_resumed_data(config, Run.open(out))  # This raises if anything has changed.
    elif config.distributed:
        train_in_workers(config, workspace, resume, overwrite)  # Each process runs `worker`.
    else:
        train(config, workspace, resume, overwrite)
    return Run.open(workspace.out)


def train(config: TrainConfig, workspace: Workspace, resume: bool, overwrite: bool) -> None:
    """Train one run. Under DDP every process calls this, and only the first one writes."""
    started = time.monotonic()
    signals = StopSignals()
    writes = is_first_process(config)

    # 1. Lock the run's folder.
    claim = workspace.claimed(resume, overwrite) if writes else nullcontext()
    with signals.caught(), claim, explaining_memory(_LESS_MEMORY):
        # 2. Load the data. A resumed run must have the settings and the data that it began with.
        state = workspace.load_state() if resume and workspace.resumable else None
        if state:
            data = load_resumed_data(config, Run(workspace.out, state["manifest"]))
            started -= state.get("seconds", 0)  # The time before the stop counts too.
        else:
            data = load_data(config)

        # 3. Note what the model learns from: this data, and that of the run it starts from.
        parent = _open_parent(config)
        fingerprints = run.fingerprints_of(record.text for each in data for record in each.train)
        if parent:
            fingerprints |= parent.fingerprints
        manifest = _manifest(config, data, parent, fingerprints)

        # 4. Build the model and encode every sentence, so that a fault shows before any training.
        device = pick_device(config.device, config.devices, training=True)
        family = _build_family(config, data)
        examples = [_encode(family, each) for each in data]
        evaluator = Evaluator(family, config, data[0], fingerprints)
        evaluator.check_monitor()
        lora_model = _add_lora(family, config.lora_rank) if config.lora_rank else None

        def save_state(of_loop: dict[str, Any]) -> None:
            seconds = time.monotonic() - started
            workspace.save_state(of_loop | {"manifest": manifest, "seconds": seconds})

        loop = Loop(evaluator, stages(config, examples), device, signals, save_state)
        if state:
            loop.restore(state)
            del state  # The loop has taken what it needs, and the rest is as large as the model.
        try:
            # 5. Run the epochs, and validate each one on dev. The state is saved for --resume.
            run_epochs(loop, workspace)
            if not writes:
                return

            # 6. Go back to the best epoch, and save its weights.
            loop.restore_best()
            manifest["training"] = loop.report(seconds=time.monotonic() - started)
            _save_model(family, lora_model, workspace.folder / run.MODEL)

            # 7. Calibrate the model on dev, score it, and move the finished run into place.
            family.network.to(device, loop.step_dtype).eval()
            _write_results(evaluator, manifest, workspace.folder)
            log.info("kept epoch %d", loop.progress.best_epoch)
            workspace.publish()
        except BaseException:
            if writes and loop.finished:
                loop.save_best_weights()
            raise


def fit_seeds(
    config: TrainConfig,
    seeds: Sequence[int],
    out: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> list[Run]:
    """Train one run for each seed, into `out/seed-N`, and return the runs."""
    if len(set(seeds)) > 1 and config.distributed and len(local_ranks(config)) < config.processes:
        raise FactError(
            "A job that starts this command several times can train only one seed. "
            "Give each seed a command of its own."
        )
    runs = []
    for seed in dict.fromkeys(seeds):
        folder = Path(out, f"seed-{seed}")
        runs.append(fit(replace(config, seed=seed), folder, resume=resume, overwrite=overwrite))
    return runs


@click.command()
@click.argument("job")
def worker(job: str) -> None:
    """Be one process of a distributed training. `train_in_workers` describes it as JSON in JOB."""
    family, settings, out, resume, overwrite = json.loads(job)
    with reporting_faults():
        config = make_config(config_type(family), settings)
        if is_first_process(config):
            show_progress()
        train(config, Workspace(Path(out)), resume, overwrite)


def _open_parent(config: TrainConfig) -> Run | None:
    """Return the run whose weights this training starts from, if it starts from a run."""
    name = run.parent_name(config)
    if name is None:
        return None
    parent = Run.open(name)
    if config.init and parent.family != config.family:
        raise FactError(
            f"--init {config.init}: This is a {parent.family} run. Give a {config.family} run."
        )
    log.info("starting from the weights of the run %s", name)
    if not parent.remembers_training:
        log.warning(
            f"{name} does not record all the sentences that it trained on, because fact-train 0.2 "
            "trained it or a parent of it. Check yourself that it has not seen this dev or test "
            "split, or train it again."
        )
    return parent


def _manifest(
    config: TrainConfig, data: list[TaskData], parent: Run | None, fingerprints: frozenset[bytes]
) -> dict[str, Any]:
    """Return the contents of run.json, apart from what is known only after the training."""
    parents = []
    if parent:
        parent_tasks = tuple(task.name for task in parent.tasks)
        parents = [ParentRun(parent.published_name, parent_tasks), *parent.parents]
        if config.init:
            config = replace(config, model=parent.pretrained_model)
    return {
        "format": run.FORMAT,
        "family": config.family,
        "config": msgspec.to_builtins(config),
        "tasks": [asdict(each.task) for each in data],
        "sentences": {each.task.name: each.counts for each in data},
        "data_hashes": data_hashes(data),
        "parent_hash": parent.manifest_hash if parent else None,
        "parents": msgspec.to_builtins(parents),
        "trained_on": {
            "sentences": len(fingerprints),
            **_count_trained_on(data[0], fingerprints),
            "complete": parent is None or parent.remembers_training,
        },
        "versions": _versions(config),
    }


def _count_trained_on(data: TaskData, fingerprints: frozenset[bytes]) -> dict[str, int]:
    """Return how many dev and test sentences the model trains on, and warn of any."""
    counts = {}
    for split, records in data.held_out.items():
        counts[split] = sum(run.fingerprint(record.text) in fingerprints for record in records)
        if counts[split]:
            log.warning(
                f"{data.task.name}: The model is trained on {counts[split]} of the {len(records)} "
                f"{split} sentences, by this run or by one that it starts from. "
                "Its scores count them."
            )
    return counts


def _versions(config: TrainConfig) -> dict[str, str]:
    """Return the versions of Python, of the main libraries, and of the family's own package."""
    names = ["fact-eval", "factbank-db", "fact-train", "torch", "transformers", "pytorch-lightning"]
    family_module = type(config).__module__.partition(".")[0]
    names += [package.name for package in distributions(name=family_module.replace("_", "-"))]
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def _build_family(config: TrainConfig, data: Sequence[TaskData]) -> Family:
    tune_cpu_memory()
    torch.manual_seed(config.seed)
    tasks = [each.task for each in data]
    return family_type(config.family).build(config, tasks, [each.train for each in data])


def _encode(family: Family, data: TaskData) -> list[Any]:
    """Return a task's training examples. Dev and test are encoded too, only to check them."""
    name = data.task.name
    encoded = {}
    for split, records in data.splits.items():
        with faults_at(f"{name}, {split} split"):
            encoded[split] = [family.encode(record, data.task) for record in records]
    sizes = ", ".join(f"{len(examples):,} {split}" for split, examples in encoded.items())
    log.info("%s: %s sentences", name, sizes)
    partly_labelled = sum(not record.exhaustive for record in data.train)
    if partly_labelled and data.task.exhaustive:
        log.info("%s: %d training sentences have only some targets labelled", name, partly_labelled)
    examples = [example for example in encoded["train"] if example is not None]
    if not examples:
        raise FactError(
            f"{name}: This model can learn from none of the training sentences. "
            "Choose another corpus or projection."
        )
    return examples


def _add_lora(family: Family, rank: int) -> Any:
    """Add LoRA adapters to the network in place, and return peft's wrapper around it."""
    from peft import LoraConfig, get_peft_model  # It is slow to import, and seldom needed.

    settings = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=family.lora_targets)
    network: Any = family.network
    lora_model = get_peft_model(network, settings)
    for parameter in family.network.parameters():
        if getattr(parameter, "always_trained", False):  # peft has frozen even new output layers.
            parameter.requires_grad = True
    return lora_model


def _save_model(family: Family, lora_model: Any, folder: Path) -> None:
    if lora_model:
        # peft warns that Flan-T5's output layer is not tied to its embeddings, but it never was.
        with warnings.catch_warnings(action="ignore"):
            lora_model.merge_and_unload()
    discard(folder)  # A run that was stopped in this last step has left a part of it.
    folder.mkdir()
    with quiet_transformers():
        family.save(folder)
    # safetensors makes files that only their owner can read. The new folder shows what the umask
    # allows, so each file gets the folder's permissions to read and write.
    file_mode = stat.S_IMODE(folder.stat().st_mode) & 0o666
    for path in folder.rglob("*"):
        if path.is_file():
            with suppress(PermissionError):  # Some network disks have no permissions to change.
                path.chmod(file_mode)


def _calibrate(evaluator: Evaluator) -> list[Calibration]:
    try:
        return evaluator.calibrations()
    except FactError as error:  # A fault in this last step must not cost the trained model.
        log.warning("The confidences are not calibrated. %s", error)
        return []


def _write_results(evaluator: Evaluator, manifest: dict[str, Any], folder: Path) -> None:
    """Write the predictions for dev and test, their scores, and the run's other files."""
    calibrations = _calibrate(evaluator)
    task = evaluator.data.task.name
    scores = {}
    for split, gold in evaluator.data.held_out.items():
        predictions = [calibrated(raw, task, calibrations) for raw in evaluator.predict(split)]
        write_records(predictions, folder / run.predictions_name(split))
        scores[split] = evaluator.score(gold, predictions)
    run.write_json(scores, folder / run.SCORES)
    run.write_fingerprints(evaluator.fingerprints, folder / run.FINGERPRINTS)
    manifest = manifest | {"calibration": msgspec.to_builtins(calibrations)}
    run.write_json(manifest, folder / run.MANIFEST)
