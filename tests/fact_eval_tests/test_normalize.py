"""Normalization: what each of its two rules repairs, and what it must leave wrong."""

import random
import unicodedata
from importlib import import_module

import pytest
from msgspec.structs import replace

from fact_eval import Attitude, FactError, Mention, Record, normalize, read_predictions, score
from fact_eval.mentions import edit_distance
from fact_eval.normalize import normalize_attitudes
from tests.fact_eval_tests.samples import output, record, run_json, saved, wu


def normalized(written, text, rule="near-miss"):
    (attitude,) = normalize_attitudes([Attitude((), Mention(written), "CT+")], text, rule)
    return attitude.target


@pytest.mark.parametrize(
    "written,text,expected",
    [
        ("wu", "Then Wu left", "Wu"),
        ("MICHAEL  WU", "Then Michael Wu left", "Michael Wu"),
        ("he 'd", "Wu said he’d leave", "he’d"),
        ('"said."', "Wu said so", "said"),
        ("house", "Her mouse left the houses", "houses"),
        ("say", "Wu says so", "says"),
        ("report", "Wu reported it", "reported"),
        ("doubling", "Fares will double", "double"),
        ("denies", "Ana denied it", "denied"),
        ("anounced", "Ana announced it", "announced"),
        ("doubel", "Fares will double", "double"),
        ("doubl", "Fares will double", "double"),
        ("Muoz", "Then Muñoz left", "Muñoz"),
        ("Jose", "Then José left", "José"),
        (unicodedata.normalize("NFD", "Muñoz"), "Then Muñoz left", "Muñoz"),
        ("flood", "Floods follow floods", "Floods"),
    ],
)
def test_a_near_miss_is_repaired(written, text, expected):
    start = text.index(expected)
    assert normalized(written, text) == Mention(expected, start, start + len(expected))


@pytest.mark.parametrize(
    "written,text",
    [
        ("Li", "Wu said so"),
        ("Lu", "Li said so"),
        ("she", "Then he left"),
        ("Iran", "Iraq said so"),
        ("told", "Wu sold it"),
        ("trouble", "Fares will double"),
        ("hired", "Wu fired Ana"),
        ("employer", "The employee left"),
        ("typical", "It is atypical"),
        ("atypical", "It is typical"),
        ("unable", "Wu is able to"),
        ("unused", "It is used"),
        ("increased", "Fares decreased"),
        ("not able", "It is notable"),
        ("20014", "It cost 20024 yen"),
        ("1990s", "It was 1990"),
        ("-5", "It is 5 below"),
        ("A320neo", "The A330neo flew"),
        ("stake", "They state the stage"),
        ("the big house", "Wu sold the house"),
        ("?", "Wu left ."),
    ],
)
def test_another_word_a_number_or_a_tie_stays_wrong(written, text):
    assert normalized(written, text) == Mention(written)


def plain_distance(first, second):
    row = list(range(len(second) + 1))
    for i, one in enumerate(first, start=1):
        previous, row = row, [i]
        for j, other in enumerate(second, start=1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (one != other)))
    return row[-1]


def random_word(chance, letters, longest=7):
    return "".join(chance.choices(letters, k=chance.randint(1, longest)))


@pytest.mark.parametrize(
    "module,name", [("editdistance", "eval"), ("rapidfuzz.distance.Levenshtein", "distance")]
)
def test_both_libraries_give_the_edit_distance(module, name):
    pytest.importorskip(module)
    from_library = getattr(import_module(module), name)
    chance = random.Random(0)
    for longest in [0] + [5] * 200 + [90] * 10:
        first = random_word(chance, "abAñ北😀 ", longest) if longest else ""
        second = random_word(chance, "abAñ北😀 ", longest + 1)
        expected = plain_distance(first, second)
        assert from_library(first, second) == edit_distance(first, second) == expected


def test_the_papers_rule_takes_the_earliest_of_the_nearest_words():
    chance = random.Random(0)
    for size in [8] * 200 + [200] * 40:
        words = [random_word(chance, "abAñß") for _ in range(size)]
        written = random_word(chance, "abAñß")
        if written.lower() not in map(str.lower, words):
            expected = min(words, key=lambda word: plain_distance(written, word))
            assert normalized(written, " ".join(words), "nearest-word").text == expected


def long_sentence(size):
    chance = random.Random(size)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxy", k=7)) for _ in range(size)]
    return words, " ".join(words)


@pytest.mark.parametrize("rule", ["near-miss", "nearest-word"])
def test_a_misspelling_is_not_compared_with_every_word(rule, monkeypatch):
    compared = []

    def counted_distance(first, second):
        compared.append(second)
        return edit_distance(first, second)

    monkeypatch.setattr(normalize, "edit_distance", counted_distance)
    words, text = long_sentence(600)
    attitudes = [Attitude((), Mention(f"{word[:3]}z{word[4:]}"), "CT+") for word in words]
    assert [a.target.text for a in normalize_attitudes(attitudes, text, rule)] == words
    assert len(compared) < 2 * len(words)


def test_the_papers_rule_refuses_too_many_far_mentions_in_a_long_sentence():
    words, text = long_sentence(600)
    gold = [record(text, (words[0], "CT+"))]
    invented = [record(text, *((f"zz{word[2:]}", "CT+") for word in words))]
    assert score(gold, invented)["full"]["f1"] == 0
    with pytest.raises(FactError, match=r"Sentence '1'.*--normalize near-miss"):
        score(gold, invented, normalize="nearest-word")


def test_only_the_papers_rule_gives_an_invented_word_a_hit(tmp_path):
    gold = saved(tmp_path / "gold.jsonl", [wu()])
    system = saved(tmp_path / "system.txt", "(Wo, trouble, true)\n")
    default = run_json("score", gold, system)
    paper = run_json("score", gold, system, "--normalize", "nearest-word")
    assert (default["triplet"]["f1"], default["counts"]["repaired_mentions"]) == (0, 0)
    assert (paper["triplet"]["f1"], paper["counts"]["repaired_mentions"]) == (1, 2)
    assert "norm:near-miss" in default["signature"] and "norm:nearest-word" in paper["signature"]


def test_a_freely_decoded_string_is_normalized_by_the_scorer_and_keeps_its_confidences():
    repaired_by_the_system = replace(wu().attitudes[-1], confidence=0.75)
    predicted = replace(
        wu(projection="source-target", extra={"decoding": "free"}),
        attitudes=(repaired_by_the_system,),
        output="(Wo, trouble, true)",
        format="tuple",
    )
    assert score([wu()], [predicted])["triplet"]["f1"] == 0
    paper = score([wu()], [predicted], normalize="nearest-word")
    assert (paper["triplet"]["f1"], paper["calibration_error"]) == (1, 0.25)


def test_read_predictions_gives_the_attitudes_that_are_scored():
    written = replace(output("(wu, doubled, true); (Li, sold, false); (oops"), text=wu().text)
    (read,) = read_predictions([written])
    assert (
        read.attitudes
        == record(wu().text, ("Wu", "double", "CT+"), ("Li", "sold", "CT-")).attitudes
    )
    assert (read.output, read.projection) == (None, "source-target")
    assert score([wu()], [read])["triplet"] == score([wu()], [written])["triplet"]
    with pytest.raises(FactError, match='no "text"'):
        read_predictions([Record("1", "", output="(Wu, double, true)")])
