import json
import re
from collections import Counter

import pytest

from factbank_db import corpus_statistics, import_corpus, open_corpus
from tests.factbank_db_tests.examples import write
from tests.support import SHARED, needs_shared


@pytest.fixture(scope="module")
def sample():
    return open_corpus("sample")


@pytest.fixture(scope="module")
def large():
    return open_corpus("sample-large")


def grams(text, size):
    words = re.findall(r"[^\W_]+", text.lower())
    return set(zip(*(words[start:] for start in range(size)), strict=False))


def public_texts():
    for path in SHARED.rglob("*.jsonl"):
        yield from (json.loads(line)["text"] for line in path.read_text("utf-8").splitlines())
    for path in SHARED.rglob("*.umr"):
        yield from re.findall("^Words:(.*)", path.read_text("utf-8"), re.MULTILINE)
    for path in SHARED.rglob("*.conll"):
        yield " ".join(re.findall(r"^\d+\t(\S+)", path.read_text("utf-8"), re.MULTILINE))


def test_the_sample_has_the_size_and_mix_of_news(sample):
    stats = corpus_statistics(sample)
    assert stats["sentences"] >= 2000
    assert stats["documents"] >= 150
    shares = [split["documents"] / stats["documents"] for split in stats["splits"].values()]
    assert shares == pytest.approx([0.7, 0.2, 0.1], abs=0.02)
    assert stats["words_per_sentence"] == pytest.approx(25, abs=2)
    assert stats["with_nested_source"]["share"] == pytest.approx(0.5, abs=0.1)
    assert stats["with_chain_of_two"]["share"] >= 0.1
    assert min(stats["with_no_event"]["sentences"], *stats["unplaced_sources"].values()) > 0


@pytest.mark.parametrize(("label", "least"), [("PR+", 200), ("CT-", 200), ("PR-", 80)])
def test_rare_labels_are_frequent_enough_to_learn(sample, label, least):
    author, nested = (counts[label] for counts in corpus_statistics(sample)["labels"].values())
    assert author + nested >= least
    assert author >= (author + nested) / 3


def test_the_large_sample_adds_only_training_articles_rich_in_sources(sample, large):
    further = large.entries[len(sample.entries) :]
    assert large.entries == sample.entries + further
    assert {entry.split for entry in further} == {"train"}
    sourced = [e for e in further if any(attitude.source for attitude in e.record.attitudes)]
    assert len(sourced) > 0.8 * len(further) > 3600


@pytest.mark.parametrize("name", ["sample", "sample-large"])
def test_a_users_own_folder_or_stored_corpus_goes_before_a_bundled_one(name):
    write(f"{name}/train.txt", "Prices fell.\n  fell CT+\n")
    assert [record.text for record in open_corpus(name).records] == ["Prices fell."]
    import_corpus("text", write("own.txt", "Prices rose.\n  rose CT+\n"), name)
    assert [record.text for record in open_corpus(name).records] == ["Prices rose."]


def test_no_6_gram_is_in_more_than_five_sentences(large):
    counts = Counter(gram for record in large.records for gram in grams(record.text, 6))
    assert [gram for gram, count in counts.items() if count > 5] == []


@needs_shared
def test_no_10_gram_is_shared_with_the_public_corpora(large):
    ours = {gram for record in large.records for gram in grams(record.text, 10)}
    assert {gram for text in public_texts() for gram in grams(text, 10) & ours} == set()


@pytest.mark.parametrize("name", ["sample", "sample-large"])
def test_the_sample_is_sound_and_has_no_leak(run, name):
    report = json.loads(run("check", name, "--strict", "--json"))
    assert (report["corpora"], report["problems"], report["leaks"]) == ([name], [], [])
