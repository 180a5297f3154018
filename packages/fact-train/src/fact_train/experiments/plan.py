"""Plan an experiment: find each system's runs and test data, or the reason why it is skipped."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fact_eval import FactError, Record, faults_at, figure_name, unknown_name
from fact_train.experiments.definition import Experiment, ExperimentSystem, check_names
from fact_train.experiments.overrides import ExperimentOptions, parse_corpus_option, with_options
from fact_train.experiments.run_cache import Dataset, DataUnavailable, PlannedRun, RunCache
from fact_train.harness.config import check_data_settings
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
    #: The corpora whose absence is that reason.
    absent_corpora: Sequence[str] = ()

    @property
    def models(self) -> list["PlannedRow"]:
        """The rows of the models that this row's predictions come from."""
        return [model for row in self.inputs for model in row.models] or [self]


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
    with faults_at(experiment.path.name):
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
                plan.rows[name] = PlannedRow(
                    system, skipped=str(reason), absent_corpora=reason.absent_corpora
                )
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
    with faults_at(f"system {system.name}"):
        check_data_settings(config)
    parent_rows = [plan.rows[config.init]] if config.init in plan.rows else []
    _require(parent_rows, [*config.data, *system.test], plan.run_cache)
    parents = [run for row in parent_rows for run in row.runs]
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
    _require(inputs, system.test, plan.run_cache)
    return PlannedRow(system, inputs=inputs, tests=_test_datasets(system, inputs[0].tests, plan))


def _require(rows: Sequence[PlannedRow], data_names: Sequence[str], run_cache: RunCache) -> None:
    """Raise DataUnavailable if a system's own data is absent, or a row that it needs is skipped."""
    run_cache.require([*(corpus for row in rows for corpus in row.absent_corpora), *data_names])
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
