"""Plan an experiment: find each system's runs and test data, or the reason why it is skipped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fact_eval import FactError, figure_name, unknown_name
from fact_train.experiments.caches import (
    CorpusCache,
    Dataset,
    DataUnavailable,
    PlannedRun,
    RunCache,
)
from fact_train.experiments.definition import Experiment, ExperimentSystem
from fact_train.experiments.overrides import ExperimentOptions, parse_corpus_option, with_options
from fact_train.harness.config import check_weights
from fact_train.harness.data import split_data_name
from fact_train.harness.family import load_plugin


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
