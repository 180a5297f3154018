"""The data card's counts and agreement are those of the sample corpus and its second pass."""

from collections import Counter, defaultdict
from functools import cache

import pytest
from msgspec.structs import replace

from fact_eval import score
from fact_eval.labels import LABELS
from factbank_db import corpus_statistics, open_corpus, project
from factbank_db.corpus import Corpus
from factbank_db.labelled_text import read_labelled_text
from tests.support import ROOT

BEYOND_NEWS = ("everyday", "research", "verbs-of-speech", "verbs-of-mind")


@cache
def sample():
    return open_corpus("sample")


@cache
def passes():
    """The first and the second labels of the same sentences, with PS counted as PR."""
    by_text = {entry.record.text: entry.record for entry in sample().entries}
    entries = read_labelled_text(ROOT / "tests" / "data" / "sample-second-pass.txt")
    second = [project(entry.record, "chains") for entry in entries]
    return [project(replace(by_text[r.text], id=r.id), "chains") for r in second], second


def assert_card_has_row(*cells):
    row = " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells)
    assert f"| {row} |" in (ROOT / "docs" / "sample.md").read_text(encoding="utf-8")


def labels_by_item(records):
    return {(r.id, a.source, a.target): a.label for r in records for a in r.attitudes}


def cohens_kappa(pairs):
    observed = sum(first == second for first, second in pairs) / len(pairs)
    firsts, seconds = map(Counter, zip(*pairs, strict=True))
    chance = sum(firsts[label] * seconds[label] for label in firsts) / len(pairs) ** 2
    return (observed - chance) / (1 - chance)


def test_kappa_matches_a_table_worked_by_hand():
    pairs = ["yy"] * 20 + ["yn"] * 5 + ["ny"] * 10 + ["nn"] * 15  # observed 0.7, chance 0.5
    assert cohens_kappa(pairs) == pytest.approx(0.4)


def test_the_second_pass_holds_100_different_sentences_of_the_corpus():
    first, _ = passes()
    assert len({record.text for record in first}) == 100


def test_the_card_states_the_f1_between_the_passes():
    figures = score(*passes())
    names = {"Full": "full", "Author": "author", "Nested": "nested", "Target": "author_target"}
    for name, key in names.items():
        assert_card_has_row(name, f"{figures[key]['f1']:.3f}")


@pytest.mark.parametrize(
    ("name", "nested"), [("all", (False, True)), ("author", (False,)), ("nested", (True,))]
)
def test_the_card_states_kappa_on_the_shared_items(name, nested):
    first, second = (
        {item: label for item, label in labels_by_item(records).items() if bool(item[1]) in nested}
        for records in passes()
    )
    shared = [(first[item], second[item]) for item in first if item in second]
    same = sum(one == other for one, other in shared)
    kappa = f"{cohens_kappa(shared):.3f}"
    assert_card_has_row(name, len(first), len(second), len(shared), same, kappa)


def test_the_card_states_what_the_large_sample_adds():
    added = open_corpus("sample-large").entries[len(sample().entries) :]
    parts = defaultdict(list)
    for entry in added:
        topic = entry.record.document.rpartition("-")[0]
        parts[f"`{topic}`" if topic in BEYOND_NEWS else "news, in eight files"].append(entry)
    assert len(parts) == 1 + len(BEYOND_NEWS)
    for name, entries in {**parts, "all": added}.items():
        counts = corpus_statistics(Corpus("text", entries))
        sizes = map(counts.get, ("documents", "sentences", "targets", "attitudes"))
        assert_card_has_row(name, *sizes, counts["with_nested_source"]["sentences"])


def test_the_card_states_the_counts():
    counts = corpus_statistics(sample())
    for split, sizes in {**counts["splits"], "all": counts}.items():
        columns = ("documents", "sentences", "targets", "attitudes")
        assert_card_has_row(split, *(sizes[column] for column in columns))
    for holder, labels in counts["labels"].items():
        assert_card_has_row(holder, *(labels[label] for label in LABELS))
    kinds = {
        "a nested source": "with_nested_source",
        "a chain of two or more": "with_chain_of_two",
        "no event": "with_no_event",
    }
    for name, key in kinds.items():
        assert_card_has_row(name, counts[key]["sentences"], f"{counts[key]['share']:.1%}")
