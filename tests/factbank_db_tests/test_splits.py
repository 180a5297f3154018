import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fact_eval.problems import FactError
from fact_eval.records import Record
from factbank_db import Corpus, Entry, SplitRule, is_split_as_published, load_corpus, open_corpus
from tests.factbank_db_tests.examples import TEXT, write
from tests.support import INVENTED_FACTBANK


def assignment(name):
    return {entry.record.id: entry.split for entry in open_corpus(name).entries}


def table(name):
    lines = (INVENTED_FACTBANK / "data" / "annotation" / f"{name}.txt").read_text().splitlines()
    return [[re.sub("^'|'$", "", field) for field in line.split("|||")] for line in lines]


def recipe_from_the_tables(seed):
    """The 2022 recipe, straight from the tables."""
    labelled = {(r[0], r[1], r[3], r[6]) for r in table("fb_factValue") if r[7] == "AUTHOR"}
    counts = Counter((r[0], r[1]) for r in table("tokens_tml") if (*r[:2], r[5], r[3]) in labelled)
    sentences, articles = list(counts), Counter()
    np.random.RandomState(seed).shuffle(sentences)
    for sentence in sentences:
        articles[sentence[0].removesuffix(".tml")] += counts[sentence]
    taken, result = Counter(), {}
    for article, count in articles.items():
        short = (
            s for s, share in [("train", 0.7), ("dev", 0.2)] if taken[s] < share * counts.total()
        )
        result[article] = next(short, "test")
        taken[result[article]] += count
    return result


def by_document(corpus):
    return {entry.record.document: entry.split for entry in corpus.entries}


def test_factbank_is_split_by_the_seed_6_recipe_with_an_article_left_for_test(db):
    recipe = recipe_from_the_tables(6)
    assert "test" not in recipe.values()  # on this small release the original would never end
    assert by_document(open_corpus("factbank")) == recipe | {list(recipe)[-1]: "test"}


def test_the_recipe_is_exact_wherever_the_original_ends(db):
    recipes = {seed: recipe_from_the_tables(seed) for seed in range(30)}
    ending = {seed: recipe for seed, recipe in recipes.items() if "test" in recipe.values()}
    assert ending
    for seed, recipe in ending.items():
        assert by_document(SplitRule(seed=seed).apply(open_corpus("factbank"))) == recipe


def test_the_old_split_stands_beside_the_default_one(db, run):
    before = assignment("factbank")
    run("split", "factbank", "--by", "sentence", "--as", "factbank-old")
    run("import", "factbank", INVENTED_FACTBANK, "--name", "direct", "--split-by", "sentence")
    assert assignment("factbank") == before != assignment("factbank-old") == assignment("direct")
    assert list(map(len, load_corpus("factbank-old", "legacy-2017").values())) == [28, 11, 3]
    assert "factbank-old" in json.loads(run("check", "--json"))["divided_documents"]


def test_a_stored_split_is_given_up_only_with_replace(db, run):
    before = assignment("factbank")
    assert "--replace" in run("split", "factbank", "--seed", 1, fails=True)
    assert assignment("factbank") == before
    run("split", "factbank", "--seed", 1, "--ratios", "0,5/0,25/0,25", "--replace")
    assert assignment("factbank") != before
    assert open_corpus("factbank").split_method == "by article, seed 1, 0.5/0.25/0.25"


@pytest.mark.parametrize("by", ["article", "sentence"])
def test_a_saved_manifest_gives_the_same_split(db, run, by):
    run("split", "factbank", "--by", by, "--seed", 3, "--as", "a", "--save-manifest", "a.json")
    run("import", "factbank", INVENTED_FACTBANK, "--name", "b", "--manifest", "a.json")
    assert assignment("b") == assignment("a") != assignment("factbank")
    unit = json.loads(Path("a.json").read_text())["unit"]
    assert unit == {"article": "document", "sentence": "sentence"}[by]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"train": ["mill-01"]}, "not in the manifest, such as 'mill-02'"),
        ({"train": ["mill-01", "mill-02", "x"]}, "not in the corpus, such as 'x'"),
        ({"train": ["mill-01", "mill-02"], "dev": ["mill-01"]}, "is in train and dev"),
        ({"training": []}, "not a split manifest"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(run, manifest, message):
    arguments = write("mine.txt", TEXT), "--manifest", write("m.json", json.dumps(manifest))
    assert message in run("import", "text", *arguments, fails=True)
    assert not Path("facts.db").exists()


def unsplit(texts, documents):
    pairs = enumerate(zip(texts, documents, strict=True))
    return Corpus("records", [Entry(Record(str(n), text, (), doc)) for n, (text, doc) in pairs])


@pytest.mark.parametrize("articles", [0, 1, 2, 3, 4])
def test_the_recipe_ends_and_fills_as_many_splits_as_it_can(articles):
    names = "abcd"[:articles]
    splits = {entry.split for entry in SplitRule().apply(unsplit(names, names)).entries}
    assert splits == set(["train", "dev", "test"][:articles])


def test_equal_sentences_with_no_article_stay_together():
    texts = [text for n in range(50) for text in (f"It's {n}.", f"it 's {n} .")]
    splits = [entry.split for entry in SplitRule().apply(unsplit(texts, [None] * 100)).entries]
    assert splits[::2] == splits[1::2]
    assert Counter(splits) == {"train": 70, "dev": 20, "test": 10}


@pytest.mark.parametrize(
    "rule",
    [
        SplitRule(ratios=(1, 1)),
        SplitRule(ratios=(1, float("nan"), 1)),
        SplitRule(seed=-1),
        SplitRule("own"),
        SplitRule(seed=1, manifest="m.json"),
    ],
)
def test_an_impossible_rule_is_refused(rule):
    with pytest.raises(FactError):
        rule.apply(unsplit("ab", "ab"))


def test_articles_that_share_a_sentence_stay_together():
    texts, documents = [], []
    for number in range(30):
        # Each article shares a sentence with the one before it, in runs of three.
        shared = number - 1 if number % 3 else number
        texts += [f"Story {number}.", f"story {shared} ."]
        documents += [f"article {number}"] * 2
    splits = [entry.split for entry in SplitRule().apply(unsplit(texts, documents)).entries]
    assert all(len(set(splits[start : start + 6])) == 1 for start in range(0, 60, 6))
    assert Counter(splits) == {"train": 42, "dev": 12, "test": 6}


def test_a_sentence_in_every_article_stops_the_default_split():
    texts = [text for number in range(10) for text in (f"Story {number}.", "Read more.")]
    corpus = unsplit(texts, [str(index // 2) for index in range(20)])
    with pytest.raises(FactError, match=r"'Read more\.'.*--split-by article-only"):
        SplitRule().apply(corpus)
    splits = Counter(entry.split for entry in SplitRule("article-only").apply(corpus).entries)
    assert splits == {"train": 14, "dev": 4, "test": 2}


def test_a_split_is_called_by_article_only_if_there_are_articles():
    assert SplitRule().apply(unsplit("abc", "abc")).split_method.startswith("by article,")
    assert SplitRule().apply(unsplit("abc", [None] * 3)).split_method.startswith("by distinct")


def test_only_a_stated_split_or_a_papers_recipe_is_the_published_one(db, run):
    run("import", "text", write("mine.txt", TEXT))
    run("split", "factbank", "--by", "sentence", "--as", "factbank-old")
    run("split", "factbank", "--seed", 1, "--as", "seeded", "--save-manifest", "recipe.json")
    run("split", "factbank", "--manifest", "recipe.json", "--as", "listed")
    assert all(map(is_split_as_published, ["mine", "factbank", "factbank-old", "sample"]))
    assert not any(map(is_split_as_published, ["seeded", "listed"]))
    run("split", "factbank", "--by", "sentence", "--replace")
    assert not is_split_as_published("factbank")
