"""Plan an experiment: find each system's runs and test data, or the reason why it is skipped.

A run's folder is named by hashes of its data, its first weights and its settings. So systems and
experiments that need the same run share one folder, and any change leads to another folder.
"""

import gc
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from filelock import FileLock

from fact_eval import FactError, Record, figure_name, listing, unknown_name
from fact_train.experiments.definition import Experiment, ExperimentSystem, check_names
from fact_train.experiments.overrides import ExperimentOptions, parse_corpus_option, with_options
from fact_train.harness.config import (
    TrainConfig,
    check_data_settings,
    differences,
    errors_at,
    significant_settings,
)
from fact_train.harness.data import DataHashes, TaskData, data_hashes, split_data_name
from fact_train.harness.family import Task, load_plugin
from fact_train.harness.run import MANIFEST, UNFINISHED, Run, is_finished
from factbank_db import corpus_available, how_to_obtain, load_corpus, open_corpus


class DataUnavailable(FactError):
    """A corpus is absent, or lacks a projection or a split. Its systems are skipped."""


@dataclass(frozen=True)
class Dataset:
    """A corpus in one projection and under one protocol."""

    #: A name in the store, the name of a bundled corpus, or the full path of a folder.
    corpus: str
    projection: str
    protocol: str
    data: TaskData = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        """The name that `fit --data` takes."""
        return f"{self.corpus}:{self.projection}"

    @property
    def short_corpus(self) -> str:
        """The corpus's name, without the path that leads to a folder."""
        return self.data.task.corpus

    @property
    def short_name(self) -> str:
        """The name that a table shows."""
        return self.data.task.name

    @cached_property
    def hashes(self) -> DataHashes:
        """The dataset's short name, with a hash of each of its splits."""
        return data_hashes([self.data])


@dataclass(frozen=True)
class PlannedRun:
    """The training of one model with one seed. Two are equal if they have the same folder."""

    folder: Path
    config: TrainConfig = field(compare=False)
    datasets: Sequence[Dataset] = field(compare=False)
    #: The run of the experiment whose weights this one starts from.
    parent: "PlannedRun | None" = field(compare=False)

    @property
    def finished(self) -> bool:
        """Whether the folder holds a complete run."""
        return is_finished(self.folder)

    @property
    def state(self) -> str:
        """`finished`, `begun` or `to train`."""
        if self.finished:
            return "finished"
        return "begun" if (self.folder / UNFINISHED).is_dir() else "to train"

    @property
    def lineage(self) -> list["PlannedRun"]:
        """The runs that this one starts from, with the earliest first, and then this one."""
        return [*self.parent.lineage, self] if self.parent else [self]


@dataclass
class PlannedRow:
    """One system of the experiment, with what it needs in order to run."""

    system: ExperimentSystem
    #: A model has one run for each seed.
    runs: list[PlannedRun] = field(default_factory=list)
    #: A combiner or a search has the rows that it is made from.
    inputs: list["PlannedRow"] = field(default_factory=list)
    #: The datasets on which the system is scored.
    tests: list[Dataset] = field(default_factory=list)
    #: The reason why the system cannot run, if it cannot.
    skipped: str | None = None

    @property
    def models(self) -> list["PlannedRow"]:
        """The rows of the models that this row's predictions come from."""
        return [model for row in self.inputs for model in row.models] or [self]


class RunCache:
    """The folder of trained runs, which experiments share, and the corpora that they train on."""

    def __init__(self, folder: Path, db: str | Path) -> None:
        self.folder = folder
        self.db = db
        #: Each corpus that was asked for and is absent, with a line that says how to obtain it.
        self.missing_corpora: dict[str, str] = {}
        # Each corpus and each folder of weights is read only once.
        self.dataset = cache(self._load_dataset)
        self._folder_hash = cache(_folder_hash)

    def require(self, names: Sequence[str]) -> None:
        """Raise DataUnavailable if the corpus of any `CORPUS[:PROJECTION]` name is absent."""
        corpora = dict.fromkeys(corpus for corpus, _ in map(split_data_name, names))
        absent = [corpus for corpus in corpora if not corpus_available(corpus, self.db)]
        if absent:
            self.missing_corpora |= {corpus: how_to_obtain(corpus) for corpus in absent}
            raise DataUnavailable(f"It needs {listing(absent)}.")

    def _load_dataset(self, name: str, protocol: str) -> Dataset:
        """Return the dataset that `CORPUS[:PROJECTION]` names, in its one full spelling."""
        self.require([name])
        corpus, projection = split_data_name(name)
        try:
            splits = load_corpus(corpus, projection, self.db, protocol)
        except FactError as error:
            # A damaged corpus raises again here. One that only lacks the projection is skipped.
            open_corpus(corpus, self.db)
            raise DataUnavailable(str(error)) from error
        records = [record for split in splits.values() for record in split]
        if not records:
            raise DataUnavailable(f"{corpus} has no sentence under the {protocol} protocol.")
        if Path(corpus).name != corpus:  # A bare name may be that of a corpus in the store.
            corpus = str(Path(corpus).expanduser().resolve())
        task = Task(Path(corpus).name, records[0].projection)
        data = TaskData(task, splits["train"], splits["dev"], splits["test"])
        return Dataset(corpus, task.projection, protocol, data)

    def find(self, config: TrainConfig, parent: PlannedRun | None = None) -> PlannedRun:
        """Return the run for `config`, whether or not it has been trained."""
        # `--corpus` can make two of the names equal. Only the first is kept, with its weight.
        weights: dict[Dataset, float] = {}
        for name, weight in zip(config.data, config.weights, strict=True):
            weights.setdefault(self.dataset(name, config.protocol), weight)
        datasets = list(weights)
        config = replace(
            _with_full_paths(config, parent),
            data=tuple(dataset.name for dataset in datasets),
            weight=tuple(weights.values()) if config.weight else (),
            db=str(self.db),
        )
        content = [[dataset.hashes for dataset in datasets], self._first_weights(config, parent)]
        is_mixed = len({dataset.corpus for dataset in datasets}) > 1
        if is_mixed and config.family == "generative" and config.protocol == "paper":
            content.append("plain prefixes")  # Such a run of fact-train 0.2 learnt other prefixes.
        corpora = "+".join(dict.fromkeys(dataset.short_corpus for dataset in datasets))
        corpora = re.sub(r"[^\w+-]", "_", corpora)[:60]
        stem = f"{config.family}-{corpora}-seed{config.seed}-{short_hash(content)}"
        return PlannedRun(self._folder_for(stem, _without_paths(config)), config, datasets, parent)

    def _first_weights(self, config: TrainConfig, parent: PlannedRun | None) -> str:
        """Return what identifies the first weights: a run's name, a hub name or a folder's hash."""
        if parent:
            return parent.folder.name
        model = str(Run.open(config.init).model) if config.init else config.model
        return self._folder_hash(Path(model)) if model and Path(model).is_dir() else model

    def _folder_for(self, stem: str, config: TrainConfig) -> Path:
        """Return the folder whose name is `stem` and a hash of the settings.

        That hash changes whenever the family gains a setting, so a finished run with the same
        stem and the same settings also serves.
        """
        folder = self.folder / f"{stem}-{short_hash(significant_settings(config))}"
        if not folder.exists():
            for manifest in sorted(self.folder.glob(f"{stem}-*/{MANIFEST}")):
                with suppress(FactError):
                    if not differences(_without_paths(Run.open(manifest.parent).config), config):
                        return manifest.parent
        return folder

    def train(self, run: PlannedRun) -> None:
        """Train a run, or continue it from its saved state. Wait if another process is doing so."""
        from fact_train.harness.training import fit  # This imports torch, which is slow.

        if run.parent and not run.parent.finished:
            raise FactError(
                f"It starts from {run.parent.folder.name}, which has not finished. "
                "Train that run first."
            )
        lock = self.folder / ".locks" / run.folder.name
        lock.parent.mkdir(parents=True, exist_ok=True)
        # Under DDP a cluster may start the command once for each rank, and no rank must wait.
        with nullcontext() if run.config.distributed else FileLock(lock):
            if run.finished:
                return
            # Training reads the files again, perhaps hours later. The folder's name must stay true.
            if RunCache(self.folder, self.db).find(run.config, run.parent) != run:
                raise FactError(
                    "Its data or its first weights changed while the experiment was running. "
                    "Run the command again."
                )
            fit(run.config, run.folder, resume=True)
        # Lightning's reference cycles would keep this model in memory while the next one trains.
        gc.collect()


def short_hash(value: object) -> str:
    """Return eight hexadecimal digits that identify a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _folder_hash(folder: Path) -> str:
    hashes = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return short_hash(hashes)


def _with_full_paths(config: TrainConfig, parent: PlannedRun | None) -> TrainConfig:
    if config.model and Path(config.model).is_dir():
        config = replace(config, model=str(Path(config.model).resolve()))
    if parent:
        return replace(config, init=str(parent.folder))
    if config.init:
        start = Run.open(config.init)
        return replace(config, init=start.published_name or str(start.path.resolve()))
    return config


def _without_paths(config: TrainConfig) -> TrainConfig:
    """Return `config` without the settings that name files, since those count by their content."""
    return replace(config, data=(), model="", init=None)


@dataclass(frozen=True)
class ExperimentPlan:
    """Everything that an experiment will do. Making a plan trains nothing and writes nothing."""

    experiment: Experiment
    options: ExperimentOptions
    #: The full names of the figures that the experiment's file asks for.
    figures: list[str]
    run_cache: RunCache
    rows: dict[str, PlannedRow] = field(default_factory=dict)

    @property
    def runnable_rows(self) -> list[PlannedRow]:
        """The rows that are not skipped."""
        return [row for row in self.rows.values() if not row.skipped]

    @property
    def runs(self) -> list[PlannedRun]:
        """Each run once, after the run that it starts from. A search may add more runs later."""
        runs = [run for row in self.rows.values() for run in row.runs]
        return list(dict.fromkeys(each for run in runs for each in run.lineage))

    @property
    def results_folder(self) -> Path:
        """The folder for the table. `--corpus NEW`, `--quick` and `--split dev` add to its name."""
        corpora = map(parse_corpus_option, self.options.corpus)
        parts = [self.experiment.path.stem, *(Path(new).name for old, new in corpora if not old)]
        if self.options.quick:
            parts.append("quick")
        if self.options.split == "dev":
            parts.append("dev")
        return Path(self.options.out, "experiments", "-".join(parts))

    def gold(self, test: Dataset) -> Sequence[Record]:
        """Return the records of the split that is scored. There may be none."""
        return test.data.splits.get(self.options.split, ())

    def systems_using(self, run: PlannedRun) -> list[str]:
        """Return the names of the models that share a run."""
        return [name for name, row in self.rows.items() if run in row.runs]

    def share(self, number: int, count: int) -> list[PlannedRun]:
        """Return the runs of share `number` of `count`. A run is in the share of its parent."""
        own_roots = [run for run in self.runs if run.parent is None][number - 1 :: count]
        return [run for run in self.runs if run.lineage[0] in own_roots]


def make_plan(experiment: Experiment, options: ExperimentOptions | None = None) -> ExperimentPlan:
    """Return the plan of an experiment, or raise FactError if it or an option has a mistake."""
    options = options or ExperimentOptions()
    with errors_at(experiment.path.name):
        check_names("split", [options.split], ("dev", "test"))
        experiment = with_options(experiment, options)
        figures = [figure_name(name) for name in experiment.figures]
        run_cache = RunCache(Path(options.out, "trained").resolve(), options.db)
        test_on = [name for name in options.test_on if _can_test_on(name, options.split, run_cache)]
        plan = ExperimentPlan(experiment, replace(options, test_on=test_on), figures, run_cache)
        for name, system in experiment.systems.items():
            plan_row = _plan_model if system.family else _plan_combiner_or_search
            try:
                plan.rows[name] = plan_row(system, plan)
            except DataUnavailable as reason:
                plan.rows[name] = PlannedRow(system, skipped=str(reason))
    return plan


def dataset_of_task(system: ExperimentSystem, datasets: Sequence[Dataset]) -> Dataset | None:
    """Return the dataset that a model's `task` names, or None if it names no single one.

    The task is written as a corpus, as a projection, or as `CORPUS:PROJECTION`.
    """
    if system.task is None or system.task == "all":
        return None
    corpus, projection = split_data_name(system.task)
    for each in datasets:
        if Path(corpus).name == each.short_corpus and projection in (None, each.projection):
            return each
    for each in datasets:
        if system.task == each.projection:
            return each
    choices = [*(each.short_name for each in datasets), "all"]
    raise FactError(f"system {system.name}: {unknown_name('task', system.task, choices)}")


def _can_test_on(name: str, split: str, run_cache: RunCache) -> bool:
    """Return whether a corpus of `--test-on` is present, or raise FactError if it lacks `split`."""
    try:
        run_cache.require([name])
    except DataUnavailable:
        return False
    if split not in run_cache.dataset(name, "default").data.splits:
        raise FactError(f"--test-on {name}: The corpus has no {split} split. Name another corpus.")
    return True


def _plan_model(system: ExperimentSystem, plan: ExperimentPlan) -> PlannedRow:
    config = system.config()
    with errors_at(f"system {system.name}"):
        check_data_settings(config)
    plan.run_cache.require([*config.data, *system.test])
    parents = []
    if config.init in plan.rows:
        _require_rows([plan.rows[config.init]])
        parents = plan.rows[config.init].runs
    runs = []
    seeds = [config.seed] if "seed" in system.settings else plan.experiment.seeds
    for seed in seeds:
        # A run starts from the parent's run with the same seed, or else from its first run.
        candidates = [run for run in parents if run.config.seed == seed] or parents
        parent = candidates[0] if candidates else None
        runs.append(plan.run_cache.find(replace(config, seed=seed), parent))
    default_test = dataset_of_task(system, runs[0].datasets) or runs[0].datasets[0]
    if system.task == "all":
        default_test = replace(default_test, projection="chains")
    return PlannedRow(system, runs, tests=_test_datasets(system, [default_test], plan))


def _plan_combiner_or_search(system: ExperimentSystem, plan: ExperimentPlan) -> PlannedRow:
    inputs = [plan.rows[name] for name in system.dependencies]
    if system.combiner:  # A mistyped name is reported before any training.
        load_plugin("fact.combiners", "combiner", system.combiner)
    else:  # A search goes on without the candidates whose corpus is absent.
        inputs = [inputs[0], *(row for row in inputs[1:] if not row.skipped)]
    plan.run_cache.require(system.test)
    _require_rows(inputs)
    return PlannedRow(system, inputs=inputs, tests=_test_datasets(system, inputs[0].tests, plan))


def _require_rows(rows: Iterable[PlannedRow]) -> None:
    """Raise DataUnavailable, with their reasons, if any of the rows are skipped."""
    if reasons := dict.fromkeys(row.skipped for row in rows if row.skipped):
        raise DataUnavailable(" ".join(reasons))


def _test_datasets(
    system: ExperimentSystem, defaults: Sequence[Dataset], plan: ExperimentPlan
) -> list[Dataset]:
    """Return the datasets of the system's `test`, or else `defaults`, and those of `--test-on`."""
    protocol = system.test_protocol or defaults[0].protocol
    names = system.test or [dataset.name for dataset in defaults]
    tests = [plan.run_cache.dataset(name, protocol) for name in (*names, *plan.options.test_on)]
    for test in tests:
        if not plan.gold(test):
            raise DataUnavailable(f"{test.short_name} has no {plan.options.split} split.")
    return list(dict.fromkeys(tests))
