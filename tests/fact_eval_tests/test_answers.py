"""Generated strings: telling their format, normalizing them, and what prompted models write."""

import random
import unicodedata

import pytest
from msgspec.structs import replace
from pytest import approx

from fact_eval import Attitude, FactError, Mention, Record, score
from fact_eval.answers import parse_output
from fact_eval.formats import ANSWER_FORMATS, FORMATS, get_format
from fact_eval.normalize import normalize_attitudes
from tests.fact_eval_tests.samples import WU, output, record, wu

TREE = "(sold true) (said true) (double unknown) (Wu nest (double true))"
JSON = (
    '[{"source": "AUTHOR", "target": "sold", "label": "true"}, ["said", "CT+"],'
    ' {"Event": "double", "Factuality": "Unknown"}, {"source": ["Wu"], "target": "double",'
    ' "label": true}]'
)


@pytest.mark.parametrize(
    "written,text,expected",
    [
        ("house", "Her mouse left the houses", Mention("mouse", 4, 9)),
        ("houses", "Her mouse left the house", Mention("house", 19, 24)),
        ("mary", "many saw Mary", Mention("Mary", 9, 13)),
        ("michael wu", WU, Mention("Michael Wu", 0, 10)),
        ("Muoz", "Then Muñoz left", Mention("Muñoz", 5, 10)),
        ("he'd double", WU, Mention("he'd double", 36, 47)),
        ("sol", WU, Mention("sold", 11, 15)),
        ("GEN", "A GEM", Mention("GEN")),
    ],
)
def test_a_mention_becomes_the_nearest_word_with_offsets(written, text, expected):
    (attitude,) = normalize_attitudes([Attitude((), Mention(written), "CT+")], text, "nearest-word")
    assert attitude.target == expected


def test_offsets_that_match_outrank_word_boundaries():
    attitudes = (Attitude((), Mention("did", 3, 6), "CT-"),)
    assert normalize_attitudes(attitudes, "He didn't") == attitudes


def test_raw_figures_come_before_repairs_which_are_counted():
    result = score([wu()], [output("(wu, doubled, tru)")])
    assert (result["triplet"]["f1"], result["raw"]["triplet"]["f1"]) == (1, 0)
    assert (result["counts"]["repaired_mentions"], result["counts"]["repaired_labels"]) == (2, 1)
    assert (result["malformed"], result["raw"]["malformed"]) == (0, 1)


@pytest.mark.parametrize(
    "bad",
    ["(Wu, said, untrue)", "(Wu, said, not true)", "(, said, true)", "(Wu, sa", "(said, true)"],
)
def test_a_bad_fragment_is_one_false_positive(bad):
    result = score([wu(projection="source-target")], [output(f"(Wu, double, true); {bad}")])
    assert (result["triplet"]["precision"], result["malformed"]) == (0.5, 1)


def test_an_empty_mention_in_a_record_is_malformed():
    empty = replace(wu(), attitudes=(*wu().attitudes, Attitude((), Mention(" "), "CT+")))
    assert score([wu()], [empty])["malformed"] == 1


def test_free_decoding_is_parsed_again_and_grounded_is_not():
    made = wu(output="sold true, said true, double unknown wu true, oops", format="chain")
    free = score([wu()], [replace(made, extra={"decoding": "free"})])
    assert (free["full"]["precision"], free["raw"]["full"]["precision"]) == (4 / 5, 3 / 5)
    grounded = replace(made, extra={"decoding": "grounded"})
    assert score([wu()], [grounded])["raw"]["full"]["f1"] == 1


@pytest.mark.parametrize("raw_labels", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_the_format_and_projection_are_detected(name, raw_labels):
    format = get_format(name, raw_labels)
    for projection in {"author", "author-triplets", "source-target"} & set(format.projections):
        sources = projection == "source-target"
        kept = tuple(a for a in wu().attitudes if bool(a.source) == sources)
        written = format.write(Record("1", WU, kept, projection=projection))
        result = score([wu(), Record("2", "Hi.")], [output(written), output("None", "2")])
        assert result["read_as"]["formats"] == [name]
        assert result["triplet" if sources else "author"]["f1"] == 1
        assert name == "chain" or result["full"] is None


@pytest.mark.parametrize(
    "answer",
    [
        TREE,
        JSON,
        f"Sure! Here it is:\n```json\n{JSON}\n```\nAnything (else, true)?",
        f'The answer is {{"attitudes": {JSON}}}.',
        f"```\n{TREE}\n```",
        "1. (sold, true)\n2. (said, true)\n3. (double, unknown)\n4. (Wu, double, true)",
    ],
)
def test_answers_of_prompted_models_and_beleaf(answer):
    result = score([wu()], [output(answer)])
    assert (result["raw"]["full"]["f1"], result["malformed"]) == (1, 0)


def test_trees_nest_and_keep_what_is_whole():
    written = "(Wu nest (sold pfalse) (he nest (double ptrue) (his not true))) oops (said"
    parsed = parse_output(written, WU, "tree", repair=True)
    assert (
        parsed.attitudes
        == record(WU, ("Wu", "sold", "PR-"), ("Wu", "he", "double", "PR+")).attitudes
    )
    assert parsed.malformed == ("(his not true)", "oops", "(said")


def test_cut_off_json_keeps_its_whole_items():
    result = score([wu()], [output(JSON[:-20])], projection="chains")
    assert (result["full"]["recall"], result["malformed"]) == (3 / 4, 1)


def test_an_answer_outside_json_is_read_among_json_answers():
    answers = [output(JSON), output(JSON, "2"), output(TREE, "3"), output("I cannot help.", "4")]
    result = score([wu(id=a.id) for a in answers], answers)
    assert (result["full"]["recall"], result["malformed"]) == (3 / 4, 1)


def test_own_label_words_need_a_map():
    answer = [output("(Wu, double, Surely so)")]
    with pytest.raises(FactError, match="--label-map"):
        score([wu()], answer)
    assert score([wu()], answer, format="tuple")["malformed"] == 1
    assert score([wu()], answer, label_map={"surely SO": "ct+"})["triplet"]["f1"] == 1


def test_opinion_pairs_have_no_label():
    gold = record(WU, ("Wu", "the houses", None), ("money", None), projection="opinion")
    result = score([gold], [output("(Wu, the houses); (AUTHOR, his)")])
    assert (result["source"]["f1"], result["source_target"]["f1"]) == (1, 0.5)


@pytest.mark.parametrize("source,f1", [("Michael Wu", 1), ("Mr. Wu", 1), ("Michael", 0)])
def test_contains_head_accepts_a_phrase_with_the_head(source, f1):
    answer = [output(f"({source}, double his money, true)")]
    assert score([wu()], answer, match="contains-head")["triplet"]["f1"] == f1
    assert score([wu()], answer)["triplet"]["f1"] == 0


def test_contains_head_uses_each_head_once_and_finds_the_best_pairing():
    def author(answer):
        return score([wu()], [output(answer)], match="contains-head")["author"]

    assert author("(houses and said, true); (sold the houses and said, true)")["precision"] == 1
    assert author("(sold the houses and said, true); (sold the, true)")["precision"] == 1
    assert author(f"({WU}, true)")["recall"] == approx(1 / 3)


@pytest.mark.parametrize("format", [None, *ANSWER_FORMATS])
def test_damaged_answers_are_scored_and_never_crash(format):
    chance = random.Random(0)
    whole = [
        TREE,
        JSON,
        "(source = Wu, target = double, true)",
        "Wu [sold | true] the",
        "sold true",
    ]
    pieces = [
        *'()[]{},;|"=: \n',
        "```",
        "nest",
        "true",
        "Wu",
        "null",
        "1e999",
        "\\ud800",
        "@9",
        "2",
    ]

    def damaged(text):
        for _ in range(chance.randint(1, 4)):
            cut = chance.randrange(len(text) + 1)
            text = text[:cut] + chance.choice(pieces) + text[cut + chance.randint(0, 6) :]
        return text

    answers = [output(damaged(chance.choice(whole)), str(n)) for n in range(400)]
    answers += [output(piece * 3000, f"run of {piece}") for piece in pieces]
    if format is None:  # Detection needs most answers to be whole.
        answers += [output(JSON, f"whole {n}") for n in range(500)]
    result = score([wu(id=a.id) for a in answers], answers, format=format, projection="chains")
    assert result["malformed"] > 0 and 0 <= result["author"]["recall"] < 1


@pytest.mark.parametrize("label", ["not true", "possibly true"])
def test_a_word_before_a_chain_label_is_not_repaired_into_a_source(label):
    result = score([wu()], [output(f"sold true, double {label}")])
    assert (result["target"]["recall"], result["malformed"]) == (0, 1)


@pytest.mark.parametrize("projection", ["chains", "legacy-2017"])
def test_the_author_may_be_named_in_any_letter_case(projection):
    gold = record(WU, ("sold", "CT+"), ("said", "CT+"), projection=projection)
    result = score([gold], [output("(Author, sold, true); (AUTHOR, said, true)")])
    assert result["raw"]["author"]["f1"] == 1


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_may_be_stored_in_either_unicode_form(forms):
    gold, predicted = (
        record(f"{name} said Muniz left", (name, "left", "CT+"))
        for name in (unicodedata.normalize(form, "Muñoz") for form in forms)
    )
    for join in ("id", "text"):
        assert score([gold], [predicted], match="span", join=join)["raw"]["full"]["f1"] == 1
    written = output(f"({predicted.attitudes[0].source[0].text}, left, true)")
    assert score([gold], [written])["triplet"]["f1"] == 1


def test_a_runaway_output_on_a_sentence_of_one_repeated_word_is_placed_in_order():
    parsed = parse_output("(a, a, true); " * 3000, "a " * 9999, "tuple")
    assert [a.target.start for a in parsed.attitudes] == list(range(0, 6000, 2))
