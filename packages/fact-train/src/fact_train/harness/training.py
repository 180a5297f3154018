"""One training, from the data to the finished run. `train` shows its steps in order."""

import logging
import platform
import stat
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import msgspec
import torch

from fact_eval import FactError, reporting_full_disk, write_records
from fact_train.harness import run
from fact_train.harness.calibration import Calibration, calibrated
from fact_train.harness.config import TrainConfig, make_config
from fact_train.harness.data import TaskData, data_hashes, load_data, load_resumed_data
from fact_train.harness.evaluation import Evaluator
from fact_train.harness.family import Family, Refused, family_type
from fact_train.harness.launch import StopSignals, local_share, train_in_workers
from fact_train.harness.logs import logging_to
from fact_train.harness.loop import Loop, TrainingJob, is_first_process, run_epochs
from fact_train.harness.run import (
    ParentRun,
    Run,
    fingerprint,
    fingerprints_of,
    is_finished,
    parent_name,
    write_fingerprints,
)
from fact_train.harness.schedule import stages
from fact_train.harness.step import uses_cuda_graph
from fact_train.harness.workspace import Workspace, discard
from fact_train.modeling.device import explaining_memory, pick_device, pick_dtype, tune_cpu_memory
from fact_train.modeling.pretrained import quiet_transformers

log = logging.getLogger(__name__)


def fit(
    config: TrainConfig, out: str | Path, *, resume: bool = False, overwrite: bool = False
) -> Run:
    """Train a model into the folder `out`, score its best epoch on dev and test, and return it.

    With `resume`, an unfinished run goes on from its saved state, and a finished run is returned
    as it is. Either must have the same settings and the same data. With `overwrite`, a run in
    `out` is replaced once the new one is complete.
    """
    out = Path(out)
    config = make_config(type(config), msgspec.to_builtins(config))  # This checks every value.
    if resume and not overwrite and is_finished(out) and not Workspace(out).resumable:
        finished = Run.open(out)
        load_resumed_data(config, finished.manifest, out)  # This raises if anything has changed.
        return finished
    if config.distributed:
        share = local_share(config)
        train_in_workers(config, share, out, resume, overwrite)
        if not share.has_first_process:
            sys.exit(0)  # The command was started several times, and only one reports the result.
    else:
        train(config, out, resume, overwrite)
    return Run.open(out)


def fit_seeds(
    config: TrainConfig,
    seeds: Sequence[int],
    out: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> list[Run]:
    """Train one run for each seed, into `out/seed-N`, and return the runs."""
    if len(set(seeds)) > 1 and config.distributed:
        local_processes = len(local_share(config).local_ranks)
        if local_processes < config.devices * config.nodes:
            raise FactError(
                "A job that starts this command several times can train only one seed. "
                "Give each seed a command of its own."
            )
    runs = []
    for seed in dict.fromkeys(seeds):
        folder = Path(out, f"seed-{seed}")
        runs.append(fit(replace(config, seed=seed), folder, resume=resume, overwrite=overwrite))
    return runs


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
    """Train a run into `out`. Under DDP every process calls this, and only the first one writes."""
    started = time.monotonic()
    workspace = Workspace(out)
    writes = is_first_process(config)
    signals = StopSignals()

    # 1. Lock the run's folder. What is written there moves into place at the end of the block.
    with (
        signals.caught(),
        _writing_run(workspace, writes, resume, overwrite) as on_failure,
        explaining_memory(_LESS_MEMORY),
    ):
        # 2. Load the data. A resumed run must have the settings and the data that it began with.
        state = None
        if resume and workspace.resumable:
            state = workspace.load_state()
            data = load_resumed_data(config, state["manifest"], out)
            _log_resuming(state["progress"])
            started -= state.get("seconds", 0)  # The time before the stop counts too.
        else:
            data = load_data(config)

        # 3. Note what the model learns from: this data, and that of the run it starts from.
        parent = _open_parent(config)
        fingerprints = _training_fingerprints(data, parent)
        manifest = _manifest(config, data, parent, fingerprints)

        # 4. Build the model and encode every sentence, so that a fault shows before any training.
        job = _prepare_job(config, data, fingerprints)
        lora_model = _add_lora(job.family, config.lora_rank) if config.lora_rank else None

        # 5. Run the epochs, and validate each one on dev. The state is saved for --resume.
        def save_state(of_loop: dict[str, Any]) -> None:
            seconds = time.monotonic() - started
            workspace.save_state(of_loop | {"manifest": manifest, "seconds": seconds})

        loop = Loop(job, signals, save_state, state)
        del state  # The loop has taken what it needs, and the rest is as large as the model.
        if writes:
            on_failure.callback(loop.save_if_finished)
        run_epochs(loop, workspace.folder / run.METRICS, run_name=out.as_posix())
        if not writes:
            return

        # 6. Go back to the best epoch, save its weights, calibrate it, and score it.
        loop.restore_best()
        if lora_model:
            _merge_lora(lora_model)
        manifest["training"] = _training_report(loop, seconds=time.monotonic() - started)
        _save_model(job.family, workspace.folder / run.MODEL)
        job.family.network.to(job.device, job.dtype).eval()
        calibrations = _calibrate(job.evaluator)
        manifest["calibration"] = msgspec.to_builtins(calibrations)
        scores = _predict_and_score(job, calibrations, workspace.folder)
        run.write_json(scores, workspace.folder / run.SCORES)
        write_fingerprints(fingerprints, workspace.folder / run.FINGERPRINTS)
        run.write_json(manifest, workspace.folder / run.MANIFEST)
        log.info("kept epoch %d", loop.progress.best_epoch)


@contextmanager
def _writing_run(
    workspace: Workspace, writes: bool, resume: bool, overwrite: bool
) -> Iterator[ExitStack]:
    """Claim the workspace, log into it, and publish it if the block succeeds.

    The callbacks of the stack that it yields are called if the run does not get published.
    """
    if not writes:
        yield ExitStack()
        return
    with (
        reporting_full_disk(workspace.out, "resume the run"),
        workspace.claimed(resume, overwrite),
        ExitStack() as on_failure,
    ):
        with logging_to(workspace.folder / run.LOG):
            yield on_failure
        workspace.publish()  # The log is closed by now, so Windows can move it.
        on_failure.pop_all()


def _log_resuming(progress: dict[str, Any]) -> None:
    updates = progress.get("updates_in_epoch")
    further = f" and {updates} updates of the next" if updates else ""
    log.info("resuming after epoch %d%s", len(progress["history"]), further)


def _open_parent(config: TrainConfig) -> Run | None:
    """Return the run whose weights this training starts from, if it starts from a run."""
    name = parent_name(config)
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
            "%s does not record all the sentences that it trained on, because fact-train 0.2 "
            "trained it or a parent of it. Check yourself that it has not seen this dev or test "
            "split, or train it again.",
            name,
        )
    return parent


def _training_fingerprints(data: Sequence[TaskData], parent: Run | None) -> frozenset[bytes]:
    own = fingerprints_of(record.text for task_data in data for record in task_data.train)
    return own | parent.fingerprints if parent else own


def _manifest(
    config: TrainConfig,
    data: Sequence[TaskData],
    parent: Run | None,
    fingerprints: frozenset[bytes],
) -> dict[str, Any]:
    """Return the contents of run.json, apart from what is known only after the training."""
    if parent and config.init:
        config = replace(config, model=parent.pretrained_model)
    return {
        "format": run.FORMAT,
        "family": config.family,
        "config": msgspec.to_builtins(config),
        "tasks": [asdict(task_data.task) for task_data in data],
        "sentences": {task_data.task.name: _sentence_counts(task_data) for task_data in data},
        "data_hashes": data_hashes(data),
        "parent_hash": parent.manifest_hash if parent else None,
        "parents": msgspec.to_builtins(_parents(parent)),
        "trained_on": {
            "sentences": len(fingerprints),
            **_count_trained_on(data[0], fingerprints),
            "complete": parent is None or parent.remembers_training,
        },
        "versions": _versions(config),
    }


def _parents(parent: Run | None) -> list[ParentRun]:
    """Return what the new run remembers of `parent`, and of the runs before it."""
    if parent is None:
        return []
    tasks = tuple(task.name for task in parent.tasks)
    return [ParentRun(parent.published_name, tasks), *parent.parents]


def _sentence_counts(data: TaskData) -> dict[str, int]:
    counts = {split: len(records) for split, records in data.splits().items()}
    return counts | {"overlap_left_out": data.overlap_left_out, "overlap_kept": data.overlap_kept}


def _count_trained_on(data: TaskData, fingerprints: frozenset[bytes]) -> dict[str, int]:
    """Return how many dev and test sentences the model trains on, and warn of any."""
    counts = {}
    for split, records in data.held_out().items():
        counts[split] = sum(fingerprint(record.text) in fingerprints for record in records)
        if counts[split]:
            log.warning(
                "%s: The model is trained on %d of the %d %s sentences, by this run or by one "
                "that it starts from. Its scores count them.",
                data.task.name,
                counts[split],
                len(records),
                split,
            )
    return counts


def _versions(config: TrainConfig) -> dict[str, str]:
    """Return the versions of Python, of the main libraries, and of the family's own package."""
    family_module = type(config).__module__.partition(".")[0]
    family_packages = distributions(name=family_module.replace("_", "-"))
    names = [*_RECORDED_VERSIONS, *(package.name for package in family_packages)]
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def _prepare_job(
    config: TrainConfig, data: Sequence[TaskData], fingerprints: frozenset[bytes]
) -> TrainingJob:
    device = pick_device(config.device, config.devices, training=True)
    dtype = pick_dtype(config.precision, device)
    tune_cpu_memory()

    torch.manual_seed(config.seed)
    tasks = [task_data.task for task_data in data]
    train_records = [task_data.train for task_data in data]
    family = family_type(config.family).build(config, tasks, train_records)
    is_graphed = uses_cuda_graph(config, device, family)
    examples = [_encode(family, task_data) for task_data in data]

    evaluator = Evaluator(family, config, data[0], fingerprints)
    if evaluator.data.dev:
        best = evaluator.best_possible_dev_figure()
        log.info("the best dev %s that this model's output allows is %.4f", evaluator.monitor, best)
    else:
        log.warning("%s has no dev split, so the last epoch is kept.", tasks[0].name)
    planned = stages(config, examples)
    return TrainingJob(family, config, planned, evaluator, device, dtype, is_graphed)


def _encode(family: Family, data: TaskData) -> list[Any]:
    """Return a task's training examples. Dev and test are encoded too, only to check them."""
    name = data.task.name
    encoded = {}
    for split, records in data.splits().items():
        try:
            encoded[split] = [family.encode(record, data.task) for record in records]
        except Refused as error:
            raise FactError(f"{name}, {split} split: {error}") from error
    sizes = ", ".join(f"{len(examples):,} {split}" for split, examples in encoded.items())
    log.info("%s: %s sentences", name, sizes)
    partly_labelled = sum(not record.exhaustive for record in data.train)
    if partly_labelled and data.task.exhaustive:
        log.info("%s: %d training sentences have only some targets labelled", name, partly_labelled)
    examples = [example for example in encoded.get("train", []) if example is not None]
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


def _merge_lora(lora_model: Any) -> None:
    # peft warns that Flan-T5's output layer is not tied to its embeddings, but it never was.
    with warnings.catch_warnings(action="ignore"):
        lora_model.merge_and_unload()


def _training_report(loop: Loop, seconds: float) -> dict[str, Any]:
    return {
        "monitor": loop.job.evaluator.monitor,
        "best_epoch": loop.progress.best_epoch,
        "history": loop.progress.history,
        "device": loop.job.device.type,
        "precision": str(loop.job.dtype).removeprefix("torch."),
        "seconds": round(seconds, 1),
    }


def _save_model(family: Family, folder: Path) -> None:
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


def _predict_and_score(
    job: TrainingJob, calibrations: Sequence[Calibration], folder: Path
) -> dict[str, dict[str, Any]]:
    """Write the predictions for dev and test into `folder`, and return their scores."""
    task = job.evaluator.data.task.name
    scores = {}
    for split in job.evaluator.data.held_out():
        predictions = [calibrated(raw, task, calibrations) for raw in job.evaluator.predict(split)]
        write_records(predictions, folder / run.predictions_name(split))
        scores[split] = job.evaluator.score(split, predictions)
    return scores
