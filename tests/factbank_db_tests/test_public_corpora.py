import json

import pytest

from factbank_db import check_corpora, corpus_statistics, import_corpus, leak_key, load_corpus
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


def test_check_finds_all_of_newswire_in_uw():
    import_corpus("records", SHARED / "newswire", "newswire")
    import_corpus("jiant", SHARED / "jiant" / "uw", "uw")
    leaks = {(leak.first, leak.second): leak.sentences for leak in check_corpora().leaks}
    for split, records in load_corpus("newswire").items():
        shared = leaks[("newswire", split), ("uw", split)]
        assert {leak_key(s.text) for s in shared} == {leak_key(r.text) for r in records}
