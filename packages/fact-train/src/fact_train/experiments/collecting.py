"""Make an experiment's report from its finished runs: score each system, and compare them."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from statistics import fmean

from msgspec import structs
from safetensors import safe_open

from fact_eval import (
    RAW_PREFIX,
    Record,
    comparable_figures,
    compare,
    faults_at,
    label_of,
    read_figure,
    read_records,
    score,
)
from fact_train.experiments.definition import ExperimentSystem
from fact_train.experiments.plan import ExperimentPlan, PlannedRow
from fact_train.experiments.report import ExperimentReport, ReportEntry, ReportSection, SystemCosts
from fact_train.experiments.run_cache import Dataset, PlannedRun
from fact_train.experiments.running import (
    TIMING_SUFFIX,
    RunFailures,
    describe_failure,
    predictions_file,
)
from fact_train.experiments.search import search_progress
from fact_train.harness.data import NORMALIZATION_OF_PROTOCOL, choose_training_sentences
from fact_train.harness.family import load_plugin
from fact_train.harness.run import Run, fingerprint, fingerprints_of, read_json
from factbank_db import is_split_as_published, project

log = logging.getLogger(__name__)

_PredictionsBySeed = dict[int, list[Record]]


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
    for corpus, how_to_obtain in plan.run_cache.missing_corpora.items():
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
        gold_heads = scored[0].gold_heads if scored and not entry.predictions else entry.gold_heads
        name = _section_name(test, row.system, gold_heads)
        groups[name, _normalization(row.system, test), gold_heads].append(entry)
    sections = []
    for (name, normalization, _), group in groups.items():
        parts = [group]
        if any(entry.scores for entry in group) and not _shared_figures(group, plan):
            parts = [[entry] for entry in group]
        for part in parts:
            section = ReportSection(name, gold, part, normalization, overlap_notes)
            _compare_entries(section, plan)
            if any(entry.published for entry in part):
                section.entries += _quoted_entries(test, plan)
            sections.append(section)
    if scored:
        _, _, on_gold_heads = list(groups)[-1]
        sections[-1].entries += _reference_entries(test, gold, on_gold_heads, plan)
    return sections


def _normalization(system: ExperimentSystem, test: Dataset) -> str:
    """Return the rule by which the scorer repairs the system's mentions on this dataset."""
    if isinstance(system.normalize, str):
        return system.normalize
    return NORMALIZATION_OF_PROTOCOL[test.protocol]


def _section_name(test: Dataset, system: ExperimentSystem, gold_heads: bool) -> str:
    """Return the dataset's name, with each unusual condition under which a system is scored."""
    parts = [test.short_name]
    if test.protocol == "paper":
        parts.append("paper protocol")
    if gold_heads:
        parts.append("gold heads")
    if system.normalize is False:
        parts.append("not normalized")
    if _normalization(system, test) != NORMALIZATION_OF_PROTOCOL[test.protocol]:
        parts.append(f"{system.normalize} normalization")
    return ", ".join(parts)


def _without_overlap(
    test: Dataset, rows: Sequence[PlannedRow], plan: ExperimentPlan
) -> tuple[list[Record], list[str]]:
    """Return the sentences to score every row on, and notes on those that a model trained on.

    Such a sentence is left out, unless every model that trained on it keeps its overlap.
    """
    gold = plan.gold(test)
    left_out: set[str] = set()
    kept: set[str] = set()
    for model in (model for row in rows for model in row.models):
        trained_on = _training_fingerprints(model)
        seen = {record.id for record in gold if fingerprint(record.text) in trained_on}
        config = model.runs[0].config
        under_papers_protocol = config.protocol == "paper" and test.protocol == "paper"
        if model.system.keep_overlap or config.keep_overlap or under_papers_protocol:
            kept |= seen
        else:
            left_out |= seen
    notes = []
    for ids, fate in ((left_out, "left out for every system"), (kept - left_out, "kept")):
        if ids:
            count = f"{len(ids):,} of the {len(gold):,} sentences"
            notes.append(f"A model trained on {count}, which are {fate}.")
    return [record for record in gold if record.id not in left_out], notes


def _training_fingerprints(model: PlannedRow) -> set[bytes]:
    """Return the fingerprints of what a model, or a run that it starts from, has trained on."""
    finished = [run for run in model.runs if run.finished]
    if not finished:
        return set()
    fingerprints: set[bytes] = set()
    for run in finished[0].lineage:  # Every seed trains on the same sentences.
        if run.finished and Run.open(run.folder).remembers_training:
            fingerprints |= Run.open(run.folder).fingerprints
        else:  # fact-train 0.2 saved none, so take all that it can have trained on.
            data = [dataset.data for dataset in run.datasets]
            config = replace(run.config, max_train=None)
            for each in choose_training_sentences(data, config, keep_own_overlap=True):
                fingerprints |= fingerprints_of(record.text for record in each.train)
    return fingerprints


def _score_row(
    row: PlannedRow, test: Dataset, gold: list[Record], plan: ExperimentPlan, failures: RunFailures
) -> ReportEntry:
    """Return the entry of one system on one dataset. An error makes only this entry fail."""
    system = row.system
    entry = ReportEntry(system.name, system.title, notes=list(system.notes))
    gold_ids = {record.id for record in gold}
    try:
        runs = _runs_behind(row, plan)
        if unfinished := [run for run in runs if not run.finished]:
            _note_unfinished(entry, unfinished, failures)
        elif system.greedy:
            entry.notes.append(search_progress(row, plan.run_cache).note)
        for seed, records in _predictions_of(row, test, plan).items():
            predicted = [record for record in records if record.id in gold_ids]
            entry.predictions[seed] = predicted
            entry.scores.append(score(gold, predicted, normalize=_normalization(system, test)))
        entry.runs = [str(run.folder) for run in runs if run.finished]
        if plan.experiment.costs and entry.predictions:
            entry.costs = _costs_of(row, test, plan)
    except Exception as error:
        entry.fail(describe_failure(error))
    if test.corpus in system.published and _has_published_splits(row, test, plan):
        entry.published = _by_column(system.published[test.corpus], plan)
        entry.published_notes = list(system.published_notes)
    return entry


def _runs_behind(row: PlannedRow, plan: ExperimentPlan) -> Sequence[PlannedRun]:
    """Return the runs that a system's predictions come from, or that its search waits for."""
    if row.system.greedy:
        progress = search_progress(row, plan.run_cache)
        return progress.waiting_for or progress.chosen
    return row.runs or [run for each in row.inputs for run in _runs_behind(each, plan)]


def _note_unfinished(entry: ReportEntry, runs: Sequence[PlannedRun], failures: RunFailures) -> None:
    seeds = ", ".join(dict.fromkeys(str(run.config.seed) for run in runs))
    if reasons := [failures[run] for run in runs if run in failures]:
        entry.state = "failed"
        entry.notes.append(f"Training failed for seed {seeds}. {reasons[0]}")
    else:
        entry.state = "unfinished"
        entry.notes.append(f"Training has not finished for seed {seeds}.")


def _predictions_of(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> _PredictionsBySeed:
    """Return a system's predictions for the sentences of `test`, for each finished seed."""
    if row.system.combiner:
        inputs = [_predictions_of(each, test, plan) for each in row.inputs]
        return _combine(row.system.combiner, inputs) if all(inputs) else {}
    predictions = {}
    for run in _runs_behind(row, plan):
        if run.finished:
            records = read_records(predictions_file(run, row.system, test, plan))
            if test.protocol == "paper" and run.config.protocol != "paper":
                records = [_under_papers_protocol(record) for record in records]
            predictions[run.config.seed] = records
    return predictions


def _under_papers_protocol(prediction: Record) -> Record:
    """Return a prediction filtered as the paper's protocol filters gold.

    That protocol merges equal triplets. A model that was trained without it repeats them, and
    must not lose precision for that. Its `output` is dropped, or the scorer would parse it again.
    """
    filtered = project(prediction, prediction.projection, "paper")
    return structs.replace(filtered, output=None, format=None)


def _combine(combiner: str, inputs: Sequence[_PredictionsBySeed]) -> _PredictionsBySeed:
    """Combine the inputs seed by seed. An input with a single run is used for every seed."""
    combine = load_plugin("fact.combiners", "combiner", combiner)
    first, *others = [each for each in inputs if len(each) > 1] or inputs[:1]
    combined = {}
    for seed in first:
        if all(seed in other for other in others):
            systems = [each[seed] if seed in each else each[min(each)] for each in inputs]
            with faults_at(combiner):
                combined[seed] = combine(systems)
    return combined


def _costs_of(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> SystemCosts:
    """Return the costs of a system that has predictions on `test`, as means over its seeds."""
    models = []
    devices: set[str] = set()
    parameters = 0
    training_seconds = predicting_seconds = 0.0
    for model in _models_used(row).values():
        runs = [run for run in _runs_behind(model, plan) if run.finished]
        lineages = [Run.open(each.folder) for run in runs for each in run.lineage]
        models.append(lineages[0].pretrained_model)
        parameters += _count_parameters(Run.open(runs[0].folder))
        trainings = [run.manifest["training"] for run in lineages]
        training_seconds += sum(training["seconds"] for training in trainings) / len(runs)
        files = [predictions_file(run, model.system, test, plan) for run in runs]
        timings = [read_json(file.with_suffix(TIMING_SUFFIX)) for file in files]
        predicting_seconds += fmean(timing["seconds"] for timing in timings)
        devices.update(work["device"] for work in (*trainings, *timings))
    speed = len(plan.gold(test)) / predicting_seconds
    return SystemCosts(models, parameters, training_seconds, speed, sorted(devices))


def _models_used(row: PlannedRow) -> dict[str, PlannedRow]:
    """Return each model or search that a system's predictions come from, by its name."""
    if not row.system.combiner:
        return {row.system.name: row}
    return {name: model for each in row.inputs for name, model in _models_used(each).items()}


def _count_parameters(run: Run) -> int:
    """Return the number of a run's weights. Only the headers of its files are read."""
    count = 0
    for path in run.model.glob("*.safetensors"):
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
            count += sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    return count


def _has_published_splits(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> bool:
    """Return whether every corpus that the system trains or is tested on is split as published."""
    runs = [run for model in row.models for run in model.runs[0].lineage]
    corpora = {test.corpus, *(dataset.corpus for run in runs for dataset in run.datasets)}
    return all(is_split_as_published(corpus, plan.options.db) for corpus in corpora)


def _by_column(cells: Sequence[str], plan: ExperimentPlan) -> dict[str, str]:
    """Return a paper's cells by the name of their column, without those that the paper lacks."""
    columns = [*plan.figures, "error_reduction"]  # Only some experiments have the last column.
    return {name: cell for name, cell in zip(columns, cells, strict=False) if cell != "-"}


def _quoted_entries(test: Dataset, plan: ExperimentPlan) -> Iterator[ReportEntry]:
    """Yield an entry for each published row on this dataset that no system repeats."""
    for heading, cells in plan.experiment.quoted.items():
        if test.corpus in cells:
            published = _by_column(cells[test.corpus], plan)
            yield ReportEntry(heading, heading, "quoted", published=published)


def _shared_figures(entries: Sequence[ReportEntry], plan: ExperimentPlan) -> list[str]:
    """Return the figures on which to compare the entries. The first one is tested."""
    results = [result for entry in entries for result in entry.scores]
    return comparable_figures(results, plan.figures) if results else []


def _compare_entries(section: ReportSection, plan: ExperimentPlan) -> None:
    """Give the section its comparison, and each entry its figures and its paired test."""
    scored = {entry.label: entry for entry in section.entries if entry.predictions}
    figures = _shared_figures(section.entries, plan)
    if not figures:
        for entry in scored.values():
            entry.fail("Its predictions give no figure on this data. Choose another `test`.")
        return
    if plan.rows[section.entries[0].name].system.normalize is False:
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
    train = test.data.train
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
            if (value := read_figure(result, name)) is not None:
                entry.figures[name] = {"mean": value, "sd": None}
        yield entry
