import json
import re
from collections import Counter

import pytest

from factbank_db import check_corpora, corpus_statistics, import_corpus, leak_key, load_corpus
from tests.factbank_db_tests.examples import write
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
TARGETS = {
    "cb": [250, 56, 250],
    "mv": [2200, 626, 2200],
    "rp": [1100, 308, 1100],
    "meantime": [1012, 195, 188],
    "uds": [22108, 2642, 2539],
    "uw": [9422, 3358, 864],
}


def content(lines):
    rows = map(json.loads, filter(None, lines.splitlines()))
    return [(row["text"], [(t["span1"], t["label"]) for t in row["targets"]]) for row in rows]


@pytest.mark.parametrize("name", TARGETS)
def test_a_jiant_corpus_exports_back_as_it_came(run, name):
    folder = SHARED / "jiant" / name
    splits = json.loads(run("import", "jiant", folder, "--json"))["splits"]
    assert [split["targets"] for split in splits.values()] == TARGETS[name]
    original = "\n".join((folder / f"{split}.jsonl").read_text("utf-8") for split in splits)
    assert content(run("export", name, "--format", "jiant")) == content(original)


def test_conll_gives_the_targets_that_jiant_does():
    import_corpus("conll", SHARED / "conll" / "uw.test.conll", "conll")
    found, expected = load_corpus("conll")["test"], load_corpus(str(SHARED / "jiant/uw"))["test"]
    assert [r.attitudes for r in found if r.attitudes] == [r.attitudes for r in expected]


def test_the_umr_files_import():
    stats = corpus_statistics(import_corpus("umr", SHARED / "umr", "umr"))
    assert (stats["documents"], stats["sentences"], stats["attitudes"]) == (5, 209, 315)


def with_stand_in_words(tree):
    """Give a tree sentences in which word 4 of sentence 2 is `w2_4`."""
    header, edges = tree.split("\nEDGE_LIST\n")
    nodes = [tuple(map(int, node)) for node in re.findall(r"(\d+)_\d+_(\d+)", edges)]
    sentences, words = (max(numbers) + 1 for numbers in zip(*nodes, strict=True))
    text = [" ".join(f"w{s}_{w}" for w in range(words)) for s in range(sentences)]
    return "\n".join([f"{header}:SNT_LIST", *text, "EDGE_LIST", edges])


def test_every_event_of_the_modal_dependency_trees_is_read_or_accounted_for(run):
    published = SHARED / "modal-dependency" / "dev_trees.txt"
    assert "version with text" in run("import", "modal-dependency", published, fails=True)
    trees = published.read_text("utf-8").strip().split("\n\n")
    path = write("dev_trees.txt", "\n\n".join(map(with_stand_in_words, trees)))
    corpus = import_corpus("modal-dependency", path, "modal")
    skipped = [note for note in corpus.notes if note.kind.endswith("skipped")]
    skipped_lines = {int(note.place.split()[-1]) for note in skipped}
    expected = Counter()
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        if line.startswith("filename"):
            document = line.removeprefix("filename:<doc id=").removesuffix(":SNT_LIST")
        event = re.fullmatch(r"(\d+)_(\d+)_\d+\tEvent\t\S+\t(\w+)", line)
        if event and number not in skipped_lines:
            expected[document, f"w{event[1]}_{event[2]}", event[3]] += 1
    found = Counter(
        (record.document, attitude.target.text.split()[0], attitude.raw_label)
        for record in load_corpus("modal")["dev"]
        for attitude in record.attitudes
    )
    assert found == expected
    assert found.total() + len(skipped) == 2307
    assert Counter(note.kind for note in skipped) == {
        "event below another event: skipped": 54,
        "event below a cycle of sources, or too deep: skipped": 4,
    }


def test_check_finds_all_of_newswire_in_uw():
    import_corpus("records", SHARED / "newswire", "newswire")
    import_corpus("jiant", SHARED / "jiant" / "uw", "uw")
    leaks = {(leak.first, leak.second): leak.sentences for leak in check_corpora().leaks}
    for split, records in load_corpus("newswire").items():
        shared = leaks[("newswire", split), ("uw", split)]
        assert {leak_key(s.text) for s in shared} == {leak_key(r.text) for r in records}
