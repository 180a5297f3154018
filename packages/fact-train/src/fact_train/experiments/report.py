"""An experiment's results: a section for each test, and in it an entry for each system.

An entry may have the system's costs, which are its models' size, training time and speed.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

from safetensors import safe_open

from fact_eval import (
    RAW_PREFIX,
    Comparison,
    Record,
    comparable_figures,
    compare,
    label_of,
    read_figure,
    score,
)
from fact_train.experiments.definition import ExperimentSystem
from fact_train.experiments.plan import CorpusCache, Dataset, ExperimentPlan, PlannedRow, PlannedRun
from fact_train.experiments.running import (
    RunFailures,
    describe_failure,
    predictions_file,
    predictions_of,
    runs_behind,
    timing_file,
)
from fact_train.experiments.search import search_progress
from fact_train.harness.run import Run, read_json
from factbank_db import is_split_as_published, leak_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SystemCosts:
    """The costs of one seed of a system. Those of a combiner are its models' costs together."""

    #: The pretrained models that the system starts from.
    models: list[str]
    parameters: int
    #: This includes the validation, and the experiment's runs that the system starts from.
    training_seconds: float
    #: This is the speed of one pass over the test sentences, without the loading of the model.
    sentences_per_second: float
    #: The kinds of device that trained or predicted, such as `cpu` and `cuda`.
    devices: list[str]

    def texts(self) -> dict[str, str]:
        """Return the cells of the system's row in the table of costs, by their column's title."""
        return {
            "model": " + ".join(Path(model).name for model in self.models),
            "parameters": f"{self.parameters / 1e6:,.1f}M",
            "training (min)": f"{self.training_seconds / 60:,.1f}",
            "sentences/s": f"{self.sentences_per_second:,.1f}",
            "device": ", ".join(self.devices),
        }


def costs_of(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> SystemCosts:
    """Return the costs of a system that has predictions on `test`, as means over its seeds."""
    models = []
    devices: set[str] = set()
    parameters = 0
    training_seconds = predicting_seconds = 0.0
    for model in _models_used(row):
        runs = [run for run in runs_behind(model, plan) if run.finished]
        models.append(Run.open(runs[0].lineage[0].folder).pretrained_model)
        parameters += _count_parameters(Run.open(runs[0].folder))
        lineages = [Run.open(each.folder) for run in runs for each in run.lineage]
        trainings = [run.manifest["training"] for run in lineages]
        training_seconds += sum(training["seconds"] for training in trainings) / len(runs)
        files = [predictions_file(run, model.system, test, plan) for run in runs]
        timings = [read_json(timing_file(file)) for file in files]
        predicting_seconds += fmean(timing["seconds"] for timing in timings)
        devices.update(work["device"] for work in (*trainings, *timings))
    speed = len(plan.corpora.records(test, plan.options.split)) / predicting_seconds
    return SystemCosts(models, parameters, training_seconds, speed, sorted(devices))


def _models_used(row: PlannedRow) -> list[PlannedRow]:
    """Return each model or search that a system's predictions come from, once."""
    if not row.system.combiner:
        return [row]
    used = {model.system.name: model for each in row.inputs for model in _models_used(each)}
    return list(used.values())


def _count_parameters(run: Run) -> int:
    """Return the number of a run's weights. Only the headers of its files are read."""
    count = 0
    for path in run.model.glob("*.safetensors"):
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
            count += sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    return count


@dataclass
class ReportEntry:
    """The result of one system on one dataset.

    An unfinished or failed system still has the figures of the seeds that did finish.
    """

    name: str
    label: str
    #: A quoted entry has only a paper's cells.
    state: Literal["done", "skipped", "unfinished", "failed", "quoted"] = "done"
    notes: list[str] = field(default_factory=list)
    #: The predictions of each finished seed, and the result of `fact_eval.score` for each.
    predictions: dict[int, list[Record]] = field(default_factory=dict)
    scores: list[dict[str, Any]] = field(default_factory=list)
    #: The folders of the runs that made the predictions.
    runs: list[str] = field(default_factory=list)
    #: Each figure's mean, sd and interval, and the paired test, as `fact_eval.compare` gives them.
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    test: dict[str, Any] | None = None
    #: The paper's cell for each figure, as printed.
    published: dict[str, str] = field(default_factory=dict)
    published_notes: list[str] = field(default_factory=list)
    costs: SystemCosts | None = None

    @property
    def gold_heads(self) -> bool:
        """Whether the system was given the targets."""
        return any(result["gold_heads"] for result in self.scores)

    def fail(self, reason: str) -> None:
        """Mark the entry as failed, and drop its predictions."""
        self.state = "failed"
        self.notes.append(f"Failed: {reason}")
        self.predictions = {}
        self.scores = []

    def as_json(self) -> dict[str, Any]:
        """Return the entry's part of the report's JSON, which has seeds in place of predictions."""
        fields = dict(vars(self))
        del fields["predictions"], fields["scores"]
        costs = asdict(self.costs) if self.costs else None
        return {**fields, "costs": costs, "seeds": list(self.predictions)}


@dataclass
class ReportSection:
    """Entries that were scored on the same sentences and in the same way."""

    name: str
    gold: Sequence[Record]
    entries: list[ReportEntry]
    #: The scorer's `normalize` option.
    normalization: str
    notes: Sequence[str] = ()
    #: The result of `fact_eval.compare`, or None if no entry has predictions.
    comparison: Comparison | None = None

    @property
    def systems(self) -> dict[str, list[list[Record]]]:
        """The entries' predictions, in the form that `fact_eval.compare` takes."""
        scored = [entry for entry in self.entries if entry.predictions]
        return {entry.label: list(entry.predictions.values()) for entry in scored}


@dataclass(frozen=True)
class ExperimentReport:
    """Everything that an experiment found."""

    title: str
    #: The figures that the experiment's file asks for. They are the table's first columns.
    figures: Sequence[str]
    sections: Sequence[ReportSection]
    skipped: Sequence[ReportEntry]
    notes: Sequence[str]
    #: The name of the results' folder, which the table's label holds.
    name: str
    shows_error_reduction: bool

    @property
    def entries(self) -> list[ReportEntry]:
        """The entries of every section, and then those of the skipped systems."""
        return [*(entry for section in self.sections for entry in section.entries), *self.skipped]

    @property
    def incomplete(self) -> list[str]:
        """The names of the failed and unfinished systems, or of all if every one was skipped."""
        states = ("failed", "unfinished") if self.sections else ("skipped",)
        return list(dict.fromkeys(entry.name for entry in self.entries if entry.state in states))

    def as_json(self) -> dict[str, Any]:
        """Return the object that `fact experiment --json` prints."""
        sections = [
            {
                "name": section.name,
                "sentences": len(section.gold),
                "notes": list(section.notes),
                "systems": [entry.as_json() for entry in section.entries],
                "comparison": section.comparison,
            }
            for section in self.sections
        ]
        skipped = [entry.as_json() for entry in self.skipped]
        return {"title": self.title, "sections": sections, "skipped": skipped, "notes": self.notes}


# The rule of normalization under each protocol, unless a system names another.
_NORMALIZATIONS = {"default": "near-miss", "paper": "nearest-word"}


class _Conditions(NamedTuple):
    """What systems on the same test data must share, if they are to be ranked together."""

    gold_heads: bool
    normalized: bool
    normalization: str


def collect(plan: ExperimentPlan, failures: RunFailures | None = None) -> ExperimentReport:
    """Return the report on the runs that have finished. Nothing is trained.

    `failures` is the result of `train_missing`, from which a failed row takes its reason.
    """
    shown = [row for row in plan.rows.values() if not row.system.hidden]
    sections = []
    for test in dict.fromkeys(test for row in shown for test in row.tests):
        rows = [row for row in shown if test in row.tests]
        sections += _sections_on(test, rows, plan, failures or {})
    skipped = [
        ReportEntry(row.system.name, row.system.title, "skipped", [f"Skipped: {row.skipped}"])
        for row in shown
        if row.skipped
    ]
    notes = list(plan.experiment.notes)
    for corpus, how_to_obtain in plan.corpora.missing.items():
        notes.append(f"The corpus {corpus} is absent. {how_to_obtain}")
    title = f"{plan.experiment.title} ({plan.options.split} split)"
    name, error_reduction = plan.results_folder.name, plan.experiment.error_reduction
    return ExperimentReport(title, plan.figures, sections, skipped, notes, name, error_reduction)


def _sections_on(
    test: Dataset, rows: Sequence[PlannedRow], plan: ExperimentPlan, failures: RunFailures
) -> list[ReportSection]:
    """Score the rows on one dataset, and return a section for each group that can be ranked."""
    log.info("Scoring on %s.", test.short_name)
    gold, overlap_notes = _without_overlap(test, rows, plan)
    entries = [_score_row(row, test, gold, plan, failures) for row in rows]
    scored = [entry for entry in entries if entry.predictions]
    groups = defaultdict(list)
    for row, entry in zip(rows, entries, strict=True):
        # An entry without predictions is listed with the first entry that has some.
        listed_with = scored[0] if scored and not entry.predictions else entry
        normalized = row.system.normalize is not False
        normalization = _normalization(row.system, test)
        groups[_Conditions(listed_with.gold_heads, normalized, normalization)].append(entry)
    sections = []
    for conditions, group in groups.items():
        name = _section_name(test, conditions)
        section = ReportSection(name, gold, group, conditions.normalization, overlap_notes)
        for part in _split_if_incomparable(section, plan):
            _compare_entries(part, conditions.normalized, plan)
            if any(entry.published for entry in part.entries):
                part.entries = [*part.entries, *_quoted_entries(test, plan)]
            sections.append(part)
    if scored:
        last_conditions = list(groups)[-1]
        sections[-1].entries += _reference_entries(test, gold, last_conditions.gold_heads, plan)
    return sections


def _normalization(system: ExperimentSystem, test: Dataset) -> str:
    """Return the rule by which the scorer repairs the system's mentions on this dataset."""
    if isinstance(system.normalize, str):
        return system.normalize
    return _NORMALIZATIONS[test.protocol]


def _section_name(test: Dataset, conditions: _Conditions) -> str:
    parts = [test.short_name]
    if test.protocol == "paper":
        parts.append("paper protocol")
    if conditions.gold_heads:
        parts.append("gold heads")
    if not conditions.normalized:
        parts.append("not normalized")
    if conditions.normalization != _NORMALIZATIONS[test.protocol]:
        parts.append(f"{conditions.normalization} normalization")
    return ", ".join(parts)


def _without_overlap(
    test: Dataset, rows: Sequence[PlannedRow], plan: ExperimentPlan
) -> tuple[list[Record], list[str]]:
    """Return the sentences to score every row on, and notes on those that a model trained on.

    Such a sentence is left out, unless every model that trained on it keeps its overlap.
    """
    gold = plan.corpora.records(test, plan.options.split)
    left_out: set[str] = set()
    kept: set[str] = set()
    for row in rows:
        for model in row.models:
            seen = _ids_trained_on(model, gold, plan.corpora)
            if _keeps_overlap(model, test):
                kept |= seen
            else:
                left_out |= seen
    kept -= left_out
    notes = []
    for ids, fate in ((left_out, "left out for every system"), (kept, "kept")):
        if ids:
            count = f"{len(ids):,} of the {len(gold):,} sentences"
            notes.append(f"A model trained on {count}, which are {fate}.")
    return [record for record in gold if record.id not in left_out], notes


def _keeps_overlap(model: PlannedRow, test: Dataset) -> bool:
    config = model.runs[0].config
    under_papers_protocol = config.protocol == "paper" and test.protocol == "paper"
    return model.system.keep_overlap or config.keep_overlap or under_papers_protocol


def _ids_trained_on(model: PlannedRow, gold: Sequence[Record], corpora: CorpusCache) -> set[str]:
    """Return the ids of the sentences that a model, or a run that it starts from, trained on."""
    finished = [run for run in model.runs if run.finished]
    if not finished:
        return set()
    ids: set[str] = set()
    for run in finished[0].lineage:  # Every seed trains on the same sentences.
        saved = Run.open(run.folder) if run.finished else None
        if saved and saved.remembers_training:
            ids.update(record.id for record in gold if saved.trained_on(record.text))
        else:
            keys = _training_keys(run, corpora)
            ids.update(record.id for record in gold if leak_key(record.text) in keys)
    return ids


def _training_keys(run: PlannedRun, corpora: CorpusCache) -> set[str]:
    """Return the `leak_key` of each training sentence of a run that kept no list of them.

    The runs of fact-train 0.2 kept none. Under the default protocol they left out the other
    corpora's copies of the first corpus's dev and test sentences, but not its own.
    """

    def keys_of(dataset: Dataset, split: str) -> set[str]:
        return {leak_key(record.text) for record in corpora.records(dataset, split)}

    main = run.datasets[0]
    held_out = keys_of(main, "dev") | keys_of(main, "test")
    keys: set[str] = set()
    for dataset in run.datasets:
        if dataset.corpus == main.corpus or main.protocol == "paper":
            keys |= keys_of(dataset, "train")
        else:
            keys |= keys_of(dataset, "train") - held_out
    return keys - {""}  # Sentences without a letter or a digit are not compared.


def _score_row(
    row: PlannedRow,
    test: Dataset,
    gold: Sequence[Record],
    plan: ExperimentPlan,
    failures: RunFailures,
) -> ReportEntry:
    """Return the entry of one system on one dataset. An error makes only this entry fail."""
    system = row.system
    entry = ReportEntry(system.name, system.title, notes=list(system.notes))
    gold_ids = {record.id for record in gold}
    try:
        _note_progress(entry, row, plan, failures)
        for seed, records in predictions_of(row, test, plan).items():
            predicted = [record for record in records if record.id in gold_ids]
            entry.predictions[seed] = predicted
            entry.scores.append(score(gold, predicted, normalize=_normalization(system, test)))
        entry.runs = [str(run.folder) for run in runs_behind(row, plan) if run.finished]
        if plan.experiment.costs and entry.predictions:
            entry.costs = costs_of(row, test, plan)
    except Exception as error:
        entry.fail(describe_failure(error))
    cells = system.published.get(test.corpus)
    if cells and _has_published_splits(row, test, plan):
        entry.published = _by_column(cells, plan)
        entry.published_notes = list(system.published_notes)
    return entry


def _by_column(cells: Sequence[str], plan: ExperimentPlan) -> dict[str, str]:
    """Return a paper's cells by the name of their column, without those that the paper lacks."""
    columns = list(plan.figures)
    if plan.experiment.error_reduction:
        columns.append("error_reduction")
    return {name: cell for name, cell in zip(columns, cells, strict=True) if cell != "-"}


def _quoted_entries(test: Dataset, plan: ExperimentPlan) -> Iterator[ReportEntry]:
    """Yield an entry for each published row on this dataset that no system repeats."""
    for heading, cells in plan.experiment.quoted.items():
        if test.corpus in cells:
            published = _by_column(cells[test.corpus], plan)
            yield ReportEntry(heading, heading, "quoted", published=published)


def _has_published_splits(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> bool:
    """Return whether every corpus that the system trains or is tested on is split as published."""
    corpora = {test.corpus}
    for model in row.models:
        for run in model.runs[0].lineage:
            corpora.update(dataset.corpus for dataset in run.datasets)
    return all(is_split_as_published(corpus, plan.options.db) for corpus in corpora)


def _note_progress(
    entry: ReportEntry, row: PlannedRow, plan: ExperimentPlan, failures: RunFailures
) -> None:
    """Note the seeds that have not finished, or the choice of a search that has ended."""
    unfinished = _unfinished_runs(row, plan)
    if not unfinished:
        if row.system.greedy:
            entry.notes.append(search_progress(row, plan.run_cache).note())
        return
    seeds = ", ".join(dict.fromkeys(str(run.config.seed) for run in unfinished))
    reasons = [failures[run] for run in unfinished if run in failures]
    if reasons:
        entry.state = "failed"
        entry.notes.append(f"Training failed for seed {seeds}. {reasons[0]}")
    else:
        entry.state = "unfinished"
        entry.notes.append(f"Training has not finished for seed {seeds}.")


def _unfinished_runs(row: PlannedRow, plan: ExperimentPlan) -> list[PlannedRun]:
    if row.system.greedy:
        return list(search_progress(row, plan.run_cache).waiting_for)
    if row.system.combiner:
        return [run for each in row.inputs for run in _unfinished_runs(each, plan)]
    return [run for run in row.runs if not run.finished]


def _shared_figures(section: ReportSection, plan: ExperimentPlan) -> list[str]:
    """Return the figures on which to compare a section's entries. The first one is tested."""
    results = [result for entry in section.entries for result in entry.scores]
    return comparable_figures(results, plan.figures) if results else []


def _split_if_incomparable(section: ReportSection, plan: ExperimentPlan) -> list[ReportSection]:
    """Return the section, or a section for each of its entries if they share no figure."""
    if not section.systems or _shared_figures(section, plan):
        return [section]
    return [replace(section, entries=[entry]) for entry in section.entries]


def _compare_entries(section: ReportSection, normalized: bool, plan: ExperimentPlan) -> None:
    """Give the section its comparison, and each entry its figures and its paired test."""
    scored = {entry.label: entry for entry in section.entries if entry.predictions}
    figures = _shared_figures(section, plan)
    if not figures:
        for entry in scored.values():
            entry.fail("Its predictions give no figure on this data. Choose another `test`.")
        return
    if not normalized:
        figures = [RAW_PREFIX + name for name in figures]
    labels = {entry.name: entry.label for entry in scored.values()}
    baseline = labels.get(plan.experiment.baseline or "", next(iter(scored)))
    pairs = []
    for name, label in labels.items():
        against = plan.rows[name].system.against
        if against in labels:
            pairs.append((labels[against], label))
        elif against is None and label != baseline:
            pairs.append((baseline, label))
    section.comparison = compare(
        section.gold,
        section.systems,
        figures,
        baseline=baseline,
        pairs=pairs,
        normalize=section.normalization,
    )
    for system in section.comparison["systems"]:
        for name, estimate in system["figures"].items():
            if estimate:
                scored[system["name"]].figures[name.removeprefix(RAW_PREFIX)] = estimate
    for paired_test in section.comparison["tests"]:
        scored[paired_test["system"]].test = paired_test


def _reference_entries(
    test: Dataset, gold: Sequence[Record], on_gold_heads: bool, plan: ExperimentPlan
) -> Iterator[ReportEntry]:
    """Yield an entry for each reference that an installed package registers.

    A reference is a function that learns a simple rule from the corpus's train split, and labels
    gold's targets by it. Its row is headed `NAME label`, and it takes part in no paired test.
    """
    train = plan.corpora.records(test, "train")
    if not any(label_of(attitude) for record in train for attitude in record.attitudes):
        return
    for reference in sorted(entry_points(group="fact.references"), key=lambda each: each.name):
        result = score(gold, reference.load()(train, gold))
        entry = ReportEntry(reference.name, f"{reference.name} label")
        if not on_gold_heads:
            entry.label += " on gold targets"
            entry.notes.append(
                "It is given gold's targets and sources, so it is not tested against the others."
            )
        for name in comparable_figures([result], plan.figures):
            value = read_figure(result, name)
            if value is not None:
                entry.figures[name] = {"mean": value, "sd": None}
        yield entry
