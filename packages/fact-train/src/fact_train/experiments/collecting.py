"""From finished runs to a report: predictions are combined, scored and compared."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points

from fact_eval import FactError, Record, compare, score
from fact_train.experiments.plan import Plan, Row, comparable
from fact_train.experiments.predictions import predictions_of, trainings_of
from fact_train.experiments.report import Entry, Report, Section
from fact_train.experiments.running import Failures, reason_of
from fact_train.experiments.search import search_of
from fact_train.experiments.trainings import Data, Training
from fact_train.harness.family import load_plugin
from factbank_db import leak_key

log = logging.getLogger(__name__)

_REFERENCES = "fact.references"
_GIVEN_TARGETS = "It is given gold's targets and sources, so it is not tested against the others."


def collect(plan: Plan, failures: Failures | None = None) -> Report:
    """The report on whatever has finished. Nothing is trained."""
    shown = [row for row in plan.rows.values() if not row.system.hidden]
    tests = dict.fromkeys(test for row in shown for test in row.tests)
    sections = [
        section
        for test in tests
        for section in _sections([row for row in shown if test in row.tests], test, plan, failures)
    ]
    skipped = [
        Entry(row.system.name, row.system.title, "skipped", [f"Skipped: {row.skipped}."])
        for row in shown
        if row.skipped
    ]
    needed = [f"For {corpus}, {how}." for corpus, how in plan.corpora.missing.items()]
    title = f"{plan.experiment.title} ({plan.options.split} split)"
    return Report(title, plan.figures, sections, skipped, [*plan.experiment.notes, *needed])


def _sections(
    rows: Sequence[Row], test: Data, plan: Plan, failures: Failures | None
) -> list[Section]:
    """Rows on one test set, apart where they cannot be ranked against each other."""
    log.info("scoring on %s", test.short_name)
    gold, overlap_notes = without_overlap(rows, test, plan)
    entries = [(row, _entry(row, test, gold, plan, failures or {})) for row in rows]
    usual = next((entry.gold_heads for _, entry in entries if entry.predictions), False)
    groups: defaultdict[tuple[bool, bool], list[Entry]] = defaultdict(list)
    for row, entry in entries:
        groups[entry.gold_heads if entry.predictions else usual, row.system.normalize].append(entry)
    sections = []
    for (gold_heads, normalized), group in groups.items():
        marks = {"paper protocol": test.protocol == "paper", "gold heads": gold_heads}
        marks["not normalized"] = not normalized
        name = ", ".join([test.short_name, *(mark for mark, holds in marks.items() if holds)])
        sections += _compared(Section(name, gold, group, overlap_notes), normalized, plan)
    if any(entry.predictions for _, entry in entries):
        sections[-1].entries += _majority(test, gold, gold_heads, plan)
    return sections


def _entry(row: Row, test: Data, gold: Sequence[Record], plan: Plan, failures: Failures) -> Entry:
    """One row on one test set. Whatever goes wrong here costs this entry alone."""
    system = row.system
    entry = Entry(system.name, system.title, notes=list(system.notes))
    try:
        _note_progress(entry, row, plan, failures)
        kept = {record.id for record in gold}
        for seed, records in predictions_of(row, test, plan).items():
            entry.predictions[seed] = [record for record in records if record.id in kept]
            entry.scores = score(gold, entry.predictions[seed])
        entry.runs = [str(t.folder) for t in trainings_of(row, plan) if t.finished]
    except Exception as error:
        entry.state, entry.predictions = "failed", {}
        entry.notes.append(f"Failed: {reason_of(error)}")
    cells = system.published.get(test.corpus, ())
    corpora = {data.corpus for m in row.models for t in m.trainings for data in t.data}
    if cells and all(map(plan.corpora.is_split_as_published, {test.corpus, *corpora})):
        entry.published = {n: c for n, c in zip(plan.figures, cells, strict=True) if c != "-"}
        entry.published_notes = list(system.published_notes)
    return entry


def _note_progress(entry: Entry, row: Row, plan: Plan, failures: Failures) -> None:
    if row.system.greedy and not (search := search_of(row, plan.shelf)).waiting:
        entry.notes.append(f"The search {search}.")
    if lacking := _unfinished(row, plan):
        failed = [failures[each] for each in lacking if each in failures]
        seeds = ", ".join(dict.fromkeys(str(each.config.seed) for each in lacking))
        entry.state = "failed" if failed else "unfinished"
        entry.notes.append(
            f"Seed {seeds} " + (f"failed: {failed[0]}" if failed else "is to train.")
        )


def _unfinished(row: Row, plan: Plan) -> list[Training]:
    if row.system.greedy:
        return list(search_of(row, plan.shelf).waiting)
    own = [each for each in row.trainings if not each.finished]
    return own + [each for made_of in row.inputs for each in _unfinished(made_of, plan)]


def _compared(section: Section, normalized: bool, plan: Plan) -> list[Section]:
    """The section with its comparison, or one for each entry if they have no figure in common."""
    scored = [entry for entry in section.entries if entry.predictions]
    if not scored:
        return [section]
    baseline = next((e for e in scored if e.name == plan.experiment.baseline), scored[0])
    metrics = comparable(plan.figures, [entry.scores for entry in scored])
    try:
        section.compare(metrics, baseline.label, normalized)
    except FactError:
        if len(scored) == 1:
            raise
        apart = (replace(section, entries=[entry]) for entry in section.entries)
        return [each for alone in apart for each in _compared(alone, normalized, plan)]
    return [section]


def _majority(test: Data, gold: Sequence[Record], gold_heads: bool, plan: Plan) -> list[Entry]:
    """The commonest label of the test corpus's train split, if fact-baselines is installed."""
    train = plan.corpora.records(test, "train")
    labelled = any(attitude.label for record in train for attitude in record.attitudes)
    if not labelled or "majority" not in entry_points(group=_REFERENCES).names:
        return []
    predicted = load_plugin(_REFERENCES, "baseline", "majority")(train, gold)
    metrics = comparable(plan.figures, [score(gold, predicted)])
    alone = compare(gold, {"majority": predicted}, metrics, resamples=1)
    entry = Entry("majority", "majority label")
    if not gold_heads:
        entry.label, entry.notes = "majority label on gold targets", [_GIVEN_TARGETS]
    entry.figures = {
        name: {"mean": summary["mean"], "sd": None}
        for name, summary in alone["systems"][0]["figures"].items()
        if summary
    }
    return [entry]


def without_overlap(
    rows: Sequence[Row], test: Data, plan: Plan
) -> tuple[Sequence[Record], list[str]]:
    """The sentences of `test` to score every row on, and a note on any that were trained on.

    They are left out, unless each system that saw them has `keep_overlap`, as the papers' have.
    """
    gold = plan.corpora.records(test, plan.options.split)
    keys = [leak_key(record.text) for record in gold]
    seen: dict[bool, set[str]] = {True: set(), False: set()}
    for keep, data in set(_unchecked_data(rows, test)):
        seen[keep].update(leak_key(record.text) for record in plan.corpora.records(data, "train"))
    unseen = [r for r, key in zip(gold, keys, strict=True) if not key or key not in seen[False]]
    kept = sum(bool(key) and key in seen[True] and key not in seen[False] for key in keys)
    counts = {"are left out for every system": len(gold) - len(unseen), "are kept": kept}
    note = "Sentences that another corpus's training data holds {}: {:,} of {:,}."
    return unseen, [note.format(fate, n, len(gold)) for fate, n in counts.items() if n]


def _unchecked_data(rows: Sequence[Row], test: Data) -> Iterator[tuple[bool, Data]]:
    """Other corpora that the rows trained on, unless training removed the sentences of `test`."""
    for model in (model for row in rows for model in row.models):
        for training in model.trainings[0].lineage:
            main = training.data[0]
            if main.corpus != test.corpus or main.protocol == "paper":
                others = (data for data in training.data if data.corpus != test.corpus)
                yield from ((model.system.keep_overlap, data) for data in others)
