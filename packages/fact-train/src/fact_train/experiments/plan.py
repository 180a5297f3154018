"""Plan an experiment: find each system's runs and test data, or the reason why it is skipped."""

import gc
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from fact_eval import FactError, Record, figure_name, listing, unknown_name
from fact_train.experiments.definition import Experiment, ExperimentSystem
from fact_train.experiments.overrides import ExperimentOptions, parse_corpus_option, with_options
from fact_train.harness.config import TrainConfig, check_weights, differences, significant_settings
from fact_train.harness.data import DataHashes, TaskData, data_hashes, split_data_name
from fact_train.harness.family import Task, load_plugin
from fact_train.harness.run import MANIFEST, UNFINISHED, Run, is_finished
from factbank_db import corpus_available, how_to_obtain, load_corpus, open_corpus


class DataUnavailable(FactError):
    """A corpus is absent, or lacks a projection or a split. Its systems are skipped."""


class Dataset(NamedTuple):
    """A corpus in one projection and under one protocol."""

    #: A name in the store, the name of a bundled corpus, or the full path of a folder.
    corpus: str
    projection: str
    protocol: str

    @property
    def name(self) -> str:
        """The name that `fit --data` takes."""
        return f"{self.corpus}:{self.projection}"

    @property
    def short_corpus(self) -> str:
        """The corpus's name, without the path that leads to a folder."""
        return Path(self.corpus).name

    @property
    def short_name(self) -> str:
        """The name that a table shows."""
        return f"{self.short_corpus}:{self.projection}"


class CorpusCache:
    """Loads each dataset once, and remembers which corpora were asked for and are absent."""

    def __init__(self, db: str | Path) -> None:
        self.db = db
        #: Each absent corpus, with a line that says how to obtain it.
        self.missing: dict[str, str] = {}
        self._datasets: dict[tuple[str, str], Dataset] = {}
        self._loaded: dict[Dataset, TaskData] = {}
        self._hashes: dict[Dataset, DataHashes] = {}

    def require(self, names: Sequence[str]) -> None:
        """Raise DataUnavailable if the corpus of any `CORPUS[:PROJECTION]` name is absent."""
        corpora = dict.fromkeys(corpus for corpus, _ in map(split_data_name, names))
        absent = [corpus for corpus in corpora if not corpus_available(corpus, self.db)]
        if absent:
            self.missing |= {corpus: how_to_obtain(corpus) for corpus in absent}
            raise DataUnavailable(f"It needs {listing(absent)}.")

    def find(self, name: str, protocol: str) -> Dataset:
        """Return the dataset that `CORPUS[:PROJECTION]` names. Each has only one spelling."""
        if (name, protocol) not in self._datasets:
            self.require([name])
            corpus, projection = split_data_name(name)
            self._datasets[name, protocol] = self._load(corpus, projection, protocol)
        return self._datasets[name, protocol]

    def records(self, dataset: Dataset, split: str) -> Sequence[Record]:
        """Return the records of one split, which may be empty."""
        return self._loaded[dataset].splits().get(split, ())

    def hashes(self, dataset: Dataset) -> DataHashes:
        """Return the dataset's short name, with a hash of each of its splits."""
        if dataset not in self._hashes:
            self._hashes[dataset] = data_hashes([self._loaded[dataset]])
        return self._hashes[dataset]

    def _load(self, corpus: str, projection: str | None, protocol: str) -> Dataset:
        try:
            splits = load_corpus(corpus, projection, self.db, protocol)
        except FactError as error:
            # A damaged corpus raises again here. One that only lacks the projection is skipped.
            open_corpus(corpus, self.db)
            raise DataUnavailable(str(error)) from error
        records = [record for split in splits.values() for record in split]
        if not records:
            raise DataUnavailable(f"{corpus} has no sentence under the {protocol} protocol.")
        is_path = Path(corpus).name != corpus  # A bare name may be that of a corpus in the store.
        if is_path:
            corpus = str(Path(corpus).expanduser().resolve())
        dataset = Dataset(corpus, records[0].projection, protocol)
        task = Task(dataset.short_corpus, dataset.projection)
        self._loaded[dataset] = TaskData(task, splits["train"], splits["dev"], splits["test"])
        return dataset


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
        if self.parent is None:
            return [self]
        return [*self.parent.lineage, self]


class RunCache:
    """The folder of trained runs, which all experiments with the same `--out` share."""

    def __init__(self, folder: Path, corpora: CorpusCache) -> None:
        self.folder = folder
        self.corpora = corpora
        self._weight_hashes: dict[str, str] = {}

    def find(self, config: TrainConfig, parent: PlannedRun | None = None) -> PlannedRun:
        """Return the run for `config`, whether or not it has been trained."""
        config, datasets = self._with_full_names(config, parent)
        content = [list(map(self.corpora.hashes, datasets)), self._first_weights(config, parent)]
        is_mixed = len({dataset.corpus for dataset in datasets}) > 1
        if is_mixed and config.family == "generative" and config.protocol == "paper":
            content.append("plain prefixes")  # Such a run of fact-train 0.2 learnt other prefixes.
        corpora = "+".join(dict.fromkeys(dataset.short_corpus for dataset in datasets))
        corpora = re.sub(r"[^\w+-]", "_", corpora)[:60]
        stem = f"{config.family}-{corpora}-seed{config.seed}-{short_hash(content)}"
        folder = self.folder / f"{stem}-{short_hash(significant_settings(_without_paths(config)))}"
        if not folder.exists():
            folder = self._equivalent_folder(stem, config) or folder
        return PlannedRun(folder, config, datasets, parent)

    def train(self, run: PlannedRun) -> None:
        """Train a run, or continue it from its last epoch. Wait if another process is doing so."""
        if run.parent and not run.parent.finished:
            raise FactError(
                f"It starts from {run.parent.folder.name}, which has not finished. "
                "Train that run first."
            )
        from fact_train.harness.training import fit  # This imports torch, which is slow.

        lock = self.folder / ".locks" / run.folder.name
        lock.parent.mkdir(parents=True, exist_ok=True)
        # Under DDP a cluster may start the command once for each rank, and no rank must wait.
        with nullcontext() if run.config.distributed else FileLock(lock):
            if not run.finished:
                self._check_inputs_unchanged(run)
                fit(run.config, run.folder, resume=True)
        # Lightning's reference cycles would keep this model in memory while the next one trains.
        gc.collect()

    def _check_inputs_unchanged(self, run: PlannedRun) -> None:
        """Raise FactError if the run's data or first weights have changed since it was planned.

        Training reads them again, perhaps hours later, and the folder's name must stay true.
        """
        fresh = RunCache(self.folder, CorpusCache(self.corpora.db))
        if fresh.find(run.config, run.parent) != run:
            raise FactError(
                "Its data or its first weights changed while the experiment was running. "
                "Run the command again."
            )

    def _with_full_names(
        self, config: TrainConfig, parent: PlannedRun | None
    ) -> tuple[TrainConfig, list[Dataset]]:
        """Return `config` with full paths and projections, and the datasets that it trains on.

        `--corpus` can make two of the names equal. Only the first is kept, with its weight.
        """
        self.corpora.require(config.data)
        named = [self.corpora.find(name, config.protocol) for name in config.data]
        datasets = list(dict.fromkeys(named))
        weights = [config.weight[named.index(each)] for each in datasets] if config.weight else []
        config = replace(
            config,
            data=tuple(dataset.name for dataset in datasets),
            weight=tuple(weights),
            db=str(self.corpora.db),
        )
        if _is_folder(config.model):
            config = replace(config, model=str(Path(config.model).resolve()))
        if parent:
            config = replace(config, init=str(parent.folder))
        elif config.init:
            start = Run.open(config.init)
            config = replace(config, init=start.published_name or str(start.path.resolve()))
        return config, datasets

    def _first_weights(self, config: TrainConfig, parent: PlannedRun | None) -> str:
        """Return what identifies the first weights: a run's name, a hub name or a folder's hash."""
        if parent:
            return parent.folder.name
        model = str(Run.open(config.init).model) if config.init else config.model
        if not _is_folder(model):
            return model
        if model not in self._weight_hashes:
            self._weight_hashes[model] = _folder_hash(Path(model))
        return self._weight_hashes[model]

    def _equivalent_folder(self, stem: str, config: TrainConfig) -> Path | None:
        """Return the folder of a finished run that was trained as `config` would train, if any.

        The last hash in a folder's name changes whenever the family gains a setting.
        """
        for manifest in sorted(self.folder.glob(f"{stem}-*/{MANIFEST}")):
            try:
                saved = Run.open(manifest.parent).config
            except FactError:
                continue
            if not differences(asdict(_without_paths(saved)), _without_paths(config)):
                return manifest.parent
        return None


def short_hash(value: object) -> str:
    """Return eight hexadecimal digits that identify a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _without_paths(config: TrainConfig) -> TrainConfig:
    """Return `config` without the settings that name files, since those count by their content."""
    return replace(config, data=(), model="", init=None)


def _is_folder(model: str) -> bool:
    return bool(model) and Path(model).is_dir()


def _folder_hash(folder: Path) -> str:
    hashes = {}
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return short_hash(hashes)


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
        if not self.inputs:
            return [self]
        return [model for row in self.inputs for model in row.models]


@dataclass(frozen=True)
class ExperimentPlan:
    """Everything that an experiment will do. Making a plan trains nothing and writes nothing."""

    experiment: Experiment
    options: ExperimentOptions
    #: The full names of the figures that the experiment's file asks for.
    figures: list[str]
    rows: dict[str, PlannedRow]
    corpora: CorpusCache
    run_cache: RunCache

    @property
    def runnable_rows(self) -> list[PlannedRow]:
        """The rows that are not skipped."""
        return [row for row in self.rows.values() if not row.skipped]

    @property
    def runs(self) -> list[PlannedRun]:
        """Each run once, after the run that it starts from. A search may add more runs later."""
        runs = []
        for row in self.runnable_rows:
            for run in row.runs:
                runs += run.lineage
        return list(dict.fromkeys(runs))

    @property
    def results_folder(self) -> Path:
        """The folder for the table and the pages.

        `--corpus NEW`, `--quick` and `--split dev` each add a part to its name.
        """
        parts = [self.experiment.path.stem]
        for old, new in map(parse_corpus_option, self.options.corpus):
            if not old:
                parts.append(Path(new).name)
        if self.options.quick:
            parts.append("quick")
        if self.options.split == "dev":
            parts.append("dev")
        return Path(self.options.out, "experiments", "-".join(parts))

    def systems_using(self, run: PlannedRun) -> list[str]:
        """Return the names of the models that share a run."""
        return [name for name, row in self.rows.items() if run in row.runs]

    def share(self, number: int, count: int) -> list[PlannedRun]:
        """Return the runs of one of `count` shares of the work, where `number` counts from 1.

        A run is always in the same share as the run that it starts from.
        """
        runs = self.runs
        roots = [run for run in runs if run.parent is None]
        own_roots = roots[number - 1 :: count]
        return [run for run in runs if run.lineage[0] in own_roots]


def make_plan(experiment: Experiment, options: ExperimentOptions | None = None) -> ExperimentPlan:
    """Return the plan of an experiment, or raise FactError if it or an option has a mistake."""
    try:
        return _make_plan(experiment, options or ExperimentOptions())
    except FactError as error:
        raise FactError(f"{experiment.path.name}: {error}") from error


def load_combiner(name: str) -> Any:
    """Return the function that an installed package registers as the combiner `name`."""
    return load_plugin("fact.combiners", "combiner", name)


def dataset_of_task(system: ExperimentSystem, datasets: Sequence[Dataset]) -> Dataset | None:
    """Return the dataset that a model's `task` names, or None if it names no single one.

    The task is written as a corpus, as a projection, or as `CORPUS:PROJECTION`.
    """
    if system.task is None or system.task == "all":
        return None
    corpus, projection = split_data_name(system.task)
    for dataset in datasets:
        if Path(corpus).name == dataset.short_corpus and projection in (None, dataset.projection):
            return dataset
    for dataset in datasets:
        if system.task == dataset.projection:
            return dataset
    choices = [*(dataset.short_name for dataset in datasets), "all"]
    raise FactError(f"system {system.name}: {unknown_name('task', system.task, choices)}")


def _make_plan(experiment: Experiment, options: ExperimentOptions) -> ExperimentPlan:
    if options.split not in ("dev", "test"):
        raise unknown_name("split", options.split, ("dev", "test"))
    experiment = with_options(experiment, options)
    figures = [figure_name(name) for name in experiment.figures]
    corpora = CorpusCache(options.db)
    options = replace(options, test_on=_available_test_data(options, corpora))
    run_cache = RunCache(Path(options.out, "trained").resolve(), corpora)
    plan = ExperimentPlan(experiment, options, figures, {}, corpora, run_cache)
    for name, system in experiment.systems.items():
        try:
            if system.family:
                plan.rows[name] = _plan_model(system, plan)
            else:
                plan.rows[name] = _plan_combiner_or_search(system, plan)
        except DataUnavailable as reason:
            plan.rows[name] = PlannedRow(system, skipped=str(reason))
    return plan


def _available_test_data(options: ExperimentOptions, corpora: CorpusCache) -> list[str]:
    """Return the names of `--test-on` whose corpus is present. `corpora` remembers the others."""
    available = []
    for name in options.test_on:
        try:
            corpora.require([name])
        except DataUnavailable:
            continue
        if not corpora.records(corpora.find(name, "default"), options.split):
            raise FactError(
                f"--test-on {name}: The corpus has no {options.split} split. Name another corpus."
            )
        available.append(name)
    return available


def _plan_model(system: ExperimentSystem, plan: ExperimentPlan) -> PlannedRow:
    config = system.config()
    if not config.data:
        raise FactError(
            f'system {system.name}: It has no training data. Add a line like data = ["sample"].'
        )
    try:
        check_weights(config)
    except FactError as error:
        raise FactError(f"system {system.name}: {error}") from error
    plan.corpora.require([*config.data, *system.test])
    parent_row = plan.rows.get(config.init or "")
    if parent_row:
        _require_rows([parent_row])
    seeds = [config.seed] if "seed" in system.settings else plan.experiment.seeds
    runs = []
    for seed in seeds:
        parent = _run_with_seed(parent_row, seed) if parent_row else None
        runs.append(plan.run_cache.find(replace(config, seed=seed), parent))
    datasets = runs[0].datasets
    default_test = dataset_of_task(system, datasets) or datasets[0]
    if system.task == "all":
        default_test = default_test._replace(projection="chains")
    return PlannedRow(system, runs, tests=_test_datasets(system, [default_test], plan))


def _run_with_seed(row: PlannedRow, seed: int) -> PlannedRun:
    """Return the row's run with this seed, or its first run if it has no such run."""
    for run in row.runs:
        if run.config.seed == seed:
            return run
    return row.runs[0]


def _plan_combiner_or_search(system: ExperimentSystem, plan: ExperimentPlan) -> PlannedRow:
    inputs = [plan.rows[name] for name in system.dependencies]
    if system.combiner:
        load_combiner(system.combiner)  # This reports a mistyped name before any training.
    else:
        # A search goes on without the candidates whose corpus is absent.
        start, *candidates = inputs
        inputs = [start, *(row for row in candidates if not row.skipped)]
    plan.corpora.require(system.test)
    _require_rows(inputs)
    return PlannedRow(system, inputs=inputs, tests=_test_datasets(system, inputs[0].tests, plan))


def _require_rows(rows: Iterable[PlannedRow]) -> None:
    """Raise DataUnavailable, with their reasons, if any of the rows are skipped."""
    reasons = dict.fromkeys(row.skipped for row in rows if row.skipped)
    if reasons:
        raise DataUnavailable(" ".join(reasons))


def _test_datasets(
    system: ExperimentSystem, defaults: Sequence[Dataset], plan: ExperimentPlan
) -> list[Dataset]:
    """Return the datasets of the system's `test`, or else `defaults`, and those of `--test-on`."""
    protocol = system.test_protocol or defaults[0].protocol
    names = system.test or [dataset.name for dataset in defaults]
    plan.corpora.require(names)
    datasets = [plan.corpora.find(name, protocol) for name in (*names, *plan.options.test_on)]
    for dataset in datasets:
        if not plan.corpora.records(dataset, plan.options.split):
            raise DataUnavailable(f"{dataset.short_name} has no {plan.options.split} split.")
    return list(dict.fromkeys(datasets))
