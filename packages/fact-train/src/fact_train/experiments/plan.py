"""From an experiment to its rows: the trainings of each, its test data, or why it is skipped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fact_eval import LABELS, Attitude, FactError, Record, compare, mention_at, unknown_name
from fact_train.experiments.definition import Experiment, System
from fact_train.experiments.overrides import Options, with_options
from fact_train.experiments.trainings import Corpora, Data, Shelf, Training, Unavailable
from fact_train.harness.config import TrainConfig
from fact_train.harness.data import split_data_name
from fact_train.harness.family import load_plugin

COMBINERS = "fact.combiners"


@dataclass
class Row:
    """A system, ready to run. A model has a training for each seed; any other row has inputs."""

    system: System
    trainings: list[Training] = field(default_factory=list)
    inputs: list["Row"] = field(default_factory=list)
    tests: list[Data] = field(default_factory=list)
    skipped: str | None = None

    @property
    def models(self) -> list["Row"]:
        """The rows whose trainings this one's predictions come from."""
        return [model for row in self.inputs for model in row.models] or [self]


@dataclass(frozen=True)
class Plan:
    """All that an experiment will do. Making one trains nothing and writes nothing."""

    experiment: Experiment
    options: Options
    #: The full names of the table's columns.
    figures: list[str]
    rows: dict[str, Row]
    shelf: Shelf

    @property
    def corpora(self) -> Corpora:
        return self.shelf.corpora

    @property
    def runnable(self) -> list[Row]:
        return [row for row in self.rows.values() if not row.skipped]

    @property
    def trainings(self) -> list[Training]:
        """Each training once, after any that it starts from. A search adds others as it goes."""
        used = (training for row in self.runnable for training in row.trainings)
        return list(dict.fromkeys(each for training in used for each in training.lineage))

    @property
    def results(self) -> Path:
        """The folder for the table and the page. Other options keep theirs apart."""
        options = self.options
        corpora = [Path(text.rpartition("=")[2]).name for text in options.corpus if "=" not in text]
        marks = ["quick"] * options.quick + ["dev"] * (options.split == "dev")
        return Path(
            options.out, "experiments", "-".join([self.experiment.path.stem, *corpora, *marks])
        )

    def users(self, training: Training) -> list[str]:
        """The names of the systems that share a training."""
        return [name for name, row in self.rows.items() if training in row.trainings]

    def share(self, number: int, count: int) -> list[Training]:
        """Share `number` of `count`, from 1. A training stays with the one that it starts from."""
        roots = [training for training in self.trainings if not training.parent]
        return [each for each in self.trainings if each.lineage[0] in roots[number - 1 :: count]]


def make_plan(experiment: Experiment, options: Options | None = None) -> Plan:
    """Check an experiment against its data, and find the run folder of each training."""
    try:
        return _plan(experiment, options or Options())
    except FactError as error:
        raise FactError(f"{experiment.path.name}: {error}") from error


def _plan(experiment: Experiment, options: Options) -> Plan:
    if options.split not in ("dev", "test"):
        raise unknown_name("split", options.split, ("dev", "test"))
    experiment, figures = with_options(experiment, options), full_names(experiment.figures)
    shelf = Shelf(Path(options.out, "trained").resolve(), Corpora(options.db))
    present = [name for name in options.test_on if _can_test_on(name, shelf.corpora, options.split)]
    plan = Plan(experiment, replace(options, test_on=present), figures, {}, shelf)
    for name, system in experiment.systems.items():
        try:
            plan.rows[name] = _model_row(system, plan) if system.family else _made_row(system, plan)
        except Unavailable as reason:
            plan.rows[name] = Row(system, skipped=str(reason))
    return plan


def task_data(system: System, data: Sequence[Data]) -> Data | None:
    """The one of a model's data that its `task` names, by corpus, projection or both."""
    if system.task in (None, "all"):
        return None
    corpus, projection = split_data_name(system.task or "")
    for each in data:
        if Path(corpus).name == Path(each.corpus).name and projection in (None, each.projection):
            return each
    for each in data:
        if system.task == each.projection:
            return each
    choices = [*(each.short_name for each in data), "all"]
    raise FactError(f"system {system.name}: {unknown_name('task', system.task or '', choices)}")


def _can_test_on(name: str, corpora: Corpora, split: str) -> bool:
    """An absent corpus is only listed as needed. One that can never serve is an error."""
    try:
        corpora.require([name])
    except Unavailable:
        return False
    if not corpora.records(corpora.find(name, "default"), split):
        raise FactError(f"--test-on {name}: it has no {split} split")
    return True


def _model_row(system: System, plan: Plan) -> Row:
    config = system.config()
    _check_data(system, config)
    plan.corpora.require(config.data)
    parent = plan.rows.get(config.init or "")
    _require_rows([parent] if parent else [])
    seeds = [config.seed] if "seed" in system.settings else plan.experiment.seeds
    configs = [replace(config, seed=seed) for seed in seeds]
    trainings = [plan.shelf.training(each, _paired(parent, each)) for each in configs]
    data = trainings[0].data
    own = task_data(system, data) or data[0]
    usual = own._replace(projection="chains") if system.task == "all" else own
    return Row(system, trainings, tests=_tests(system, [usual], plan))


def _check_data(system: System, config: TrainConfig) -> None:
    if not config.data:
        raise FactError(f'system {system.name}: give its `data`, such as data = ["sample"]')
    if config.weight and len(config.weight) != len(config.data):
        raise FactError(f"system {system.name}: give one `weight` for each `data`, or none")


def _paired(parent: Row | None, config: TrainConfig) -> Training | None:
    """The parent's training with the same seed, or else its first."""
    if parent is None:
        return None
    same_seed = (each for each in parent.trainings if each.config.seed == config.seed)
    return next(same_seed, parent.trainings[0])


def _made_row(system: System, plan: Plan) -> Row:
    inputs = [plan.rows[name] for name in system.needs]
    if system.greedy:  # a search goes on without the candidates whose corpus is absent
        inputs = [inputs[0], *(row for row in inputs[1:] if not row.skipped)]
    else:
        load_plugin(COMBINERS, "combiner", system.combiner or "")
    _require_rows(inputs)
    return Row(system, inputs=inputs, tests=_tests(system, inputs[0].tests, plan))


def _require_rows(rows: Iterable[Row]) -> None:
    if reasons := dict.fromkeys(row.skipped for row in rows if row.skipped):
        raise Unavailable("; ".join(reasons))


def _tests(system: System, usual: Sequence[Data], plan: Plan) -> list[Data]:
    """The data that a system is scored on: its own, then that of `--test-on`."""
    protocol, split = system.test_protocol or usual[0].protocol, plan.options.split
    own = system.test or [each.name for each in usual]
    plan.corpora.require(own)
    tests = [plan.corpora.find(name, protocol) for name in (*own, *plan.options.test_on)]
    for test in tests:
        if not plan.corpora.records(test, split):
            raise Unavailable(f"{test.short_name} has no {split} split")
    return list(dict.fromkeys(tests))


_LAST_RESORTS = ("author.f1", "triplet.f1", "source_target.f1")


def full_names(figures: Sequence[str]) -> list[str]:
    """`triplet` as `triplet.f1`, and so on. A name that the scorer does not know is an error."""
    if not figures:
        return []
    text = "a b c d e f g"
    words = [mention_at(text, start, start + 1) for start in range(0, len(text), 2)]
    own = [Attitude((), word, label) for word, label in zip(words, LABELS, strict=False)]
    # A sentence that supports every figure, so that a typo shows before any training.
    gold = [Record("1", text, (*own, Attitude((words[-1],), words[0], LABELS[0])))]
    return list(compare(gold, {"gold": gold}, figures, resamples=1)["metrics"])


def value_of(scores: dict[str, Any], figure: str) -> float | None:
    """A figure, by its full name, from a result of `fact_eval.score`."""
    found: Any = scores
    for key in figure.split("."):
        found = found.get(key) if found else None
    return None if found is None else float(found)


def comparable(figures: Sequence[str], results: Sequence[dict[str, Any]]) -> list[str]:
    """The figures that any result holds. The first, which is tested, is one that all hold."""
    if not figures:
        return []  # `compare` chooses
    names = [*figures, *_LAST_RESORTS]
    held = {name: [value_of(each, name) is not None for each in results] for name in names}
    first = next((name for name in names if all(held[name])), None)
    return list(dict.fromkeys([first, *(n for n in figures if any(held[n]))])) if first else []
