"""The figures, against cases worked on paper and against scikit-learn, scipy and plain counting."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace
from pytest import approx
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, mean_absolute_error, precision_recall_fscore_support

from fact_eval import Attitude, FactError, Mention, Record, score
from fact_eval.figure_names import EXACT_MATCH_GROUPS
from fact_eval.labels import LABELS, polarity_of
from fact_eval.mentions import word_spans
from fact_eval.records import mention_at
from tests.fact_eval_tests.samples import WU, noisy, output, random_gold, record, run, saved, wu
from tests.support import SHARED, needs_shared


def three(precision, recall):
    f1 = 2 * precision * recall / (precision + recall) if precision else 0
    return approx({"precision": precision, "recall": recall, "f1": f1})


def test_a_case_worked_on_paper():
    predicted = record(WU, ("sold", "CT+"), ("double", "CT+"), ("he", "double", "CT+"))
    result = score([wu()], [predicted])
    assert result["full"] == three(1 / 3, 1 / 4)
    assert result["author"] == three(1 / 2, 1 / 3)
    assert result["author_target"] == three(1, 2 / 3)
    assert result["target"] == three(1, 1)
    assert result["triplet"] == result["source"] == result["source_target"] == three(0, 0)
    assert result["macro_f1"] == approx((1 / 2 + 0) / 2)
    assert list(result["per_label"]) == ["CT+", "UU"]
    # Of 14 words, gold leaves 11 unmarked and the system 12.
    assert result["macro_f1_with_o"] == approx((1 / 2 + 0 + 22 / 23) / 3)
    assert result["pearson"] is result["mae"] is result["calibration_error"] is None


def test_triplets_keep_only_the_innermost_source():
    gold = record(WU, ("Wu", "he", "double", "CT+"))
    result = score([gold], [record(WU, ("he", "double", "CT+"))])
    assert (result["triplet"]["f1"], result["nested"]["f1"]) == (1, 0)


def test_a_repeated_prediction_uses_gold_once():
    result = score([wu()], [output("(Wu, double, true); " * 2 + "(Wu, double, true)")])
    assert result["triplet"] == three(1 / 3, 1)


def test_a_sentence_without_gold_still_counts_false_alarms():
    gold = [wu(), Record("2", "It rained.")]
    result = score(gold, [wu(), record("It rained.", ("rained", "CT+"), id="2")])
    assert result["full"] == three(4 / 5, 1)


def counted_plainly(gold, predicted, name, key):
    def items(records):
        rows = ((r.id, a, tuple(map(key, a.source))) for r in records for a in r.attitudes)
        return Counter(
            {
                "full": (id, chain, key(a.target), a.label),
                "author": not chain and (id, key(a.target), a.label),
                "nested": chain and (id, chain, key(a.target), a.label),
                "triplet": chain and (id, chain[-1], key(a.target), a.label),
                "source": chain and (id, chain[-1]),
                "target": chain and (id, key(a.target)),
                "source_target": chain and (id, chain[-1], key(a.target)),
                "author_target": not chain and (id, key(a.target)),
            }[name]
            or None
            for id, a, chain in rows
        )

    truth, guesses = items(gold), items(predicted)
    del truth[None], guesses[None]
    right = (truth & guesses).total()
    return three(right / guesses.total(), right / truth.total())


@pytest.mark.parametrize("match", ["words", "span"])
@pytest.mark.parametrize("seed,size", [(0, 40), (1, 40), (2, 200), (3, 2100)])
def test_exact_match_equals_a_plain_multiset_count(seed, size, match):
    gold = random_gold(seed, size)
    predicted = noisy(gold, seed)
    result = score(gold, predicted, match=match)
    key = (lambda mention: mention.text) if match == "words" else (lambda mention: mention)
    for name in EXACT_MATCH_GROUPS:
        assert result[name] == counted_plainly(gold, predicted, name, key)


def tagged(texts, tags):
    """Records with a label, a score or O for each word."""
    tags, records = iter(tags), []
    for number, text in enumerate(texts):
        attitudes = tuple(
            Attitude((), mention_at(text, *span), *((tag,) if tag in LABELS else (None, tag)))
            for span in word_spans(text)
            if (tag := next(tags)) != "O"
        )
        records.append(Record(str(number), text, attitudes, projection="author"))
    return records


TEXTS = [sentence.text for sentence in random_gold(0, 150)]
WORD_COUNT = sum(len(word_spans(text)) for text in TEXTS)


@pytest.mark.parametrize("seed", range(3))
def test_label_figures_equal_scikit_learns(seed):
    chance = random.Random(seed)
    present = LABELS[: 5 - seed]
    truth = chance.choices([*present, "O", "O"], k=WORD_COUNT)
    guesses = [tag if chance.random() < 0.6 else chance.choice([*LABELS, "O"]) for tag in truth]
    result = score(tagged(TEXTS, truth), tagged(TEXTS, guesses), match="span")

    def macro(labels, rename=str):
        renamed = ([tag if tag == "O" else rename(tag) for tag in x] for x in (truth, guesses))
        return approx(f1_score(*renamed, labels=labels, average="macro"))

    assert result["macro_f1"] == macro(present)
    assert result["macro_f1_with_o"] == macro([*present, "O"])
    assert result["polarity"]["macro_f1"] == macro(
        list(set(map(polarity_of, present))), polarity_of
    )
    columns = precision_recall_fscore_support(truth, guesses, labels=present)
    for label, row in zip(present, zip(*columns, strict=True), strict=True):
        assert list(result["per_label"][label].values()) == approx(row)
    assert f"labels:{','.join(present)}|" in result["signature"]


def test_pearson_and_mae_equal_scipys_and_join_by_offsets():
    chance = random.Random(0)
    truth = [chance.uniform(-3, 3) for _ in range(WORD_COUNT)]
    guesses = [x / 2 + chance.uniform(-1, 1) for x in truth]
    backwards = [replace(r, attitudes=r.attitudes[::-1]) for r in tagged(TEXTS, guesses)]
    result = score(tagged(TEXTS, truth), backwards)
    assert result["pearson"] == approx(pearsonr(truth, guesses).statistic)
    assert result["mae"] == approx(mean_absolute_error(truth, guesses))
    assert not result["gold_heads"] and result["author_target"]["f1"] == 1
    given = score(tagged(TEXTS, truth), backwards, gold_heads=True)
    assert given["gold_heads"] and given["author_target"] is given["macro_f1_with_o"] is None


def test_a_constant_prediction_has_mae_but_no_pearson():
    result = score(tagged(["a b c"], [1.0, 2.0, 3.0]), tagged(["a b c"], [0.1] * 3))
    assert (result["pearson"], result["mae"]) == (None, approx(1.9))


@pytest.mark.parametrize("match", ["words", "span", "contains-head"])
@pytest.mark.parametrize("seed", range(3))
def test_gold_against_gold_is_one_and_order_does_not_matter(seed, match):
    gold = random_gold(seed)
    perfect = score(gold, gold, match=match)
    assert {perfect[name]["f1"] for name in EXACT_MATCH_GROUPS} == {1}
    assert (perfect["macro_f1"], perfect["macro_f1_with_o"], perfect["mae"]) == (1, 1, 0)

    def shuffled(records, chance):
        mixed = (chance.sample(r.attitudes, len(r.attitudes)) for r in records)
        again = [replace(r, attitudes=tuple(a)) for r, a in zip(records, mixed, strict=True)]
        return chance.sample(again, len(again))

    chance, predicted = random.Random(seed), noisy(gold, seed)
    result = score(gold, predicted, match=match)
    assert score(shuffled(gold, chance), shuffled(predicted, chance), match=match) == result
    assert all(0 < result[name]["recall"] <= 1 for name in EXACT_MATCH_GROUPS)


def test_the_signature_follows_gold_and_the_matching():
    def signature(gold, **options):
        return score([gold], [wu()], **options)["signature"]

    relabelled = replace(wu(), attitudes=(*wu().attitudes[:3], wu().attitudes[2]))
    assert len({signature(wu()), signature(relabelled), signature(wu(), match="span")}) == 3
    assert signature(wu()) == score([wu()], [record(WU)])["signature"]


@pytest.mark.parametrize(
    "projection,supported",
    [
        ("author", {"author", "author_target"}),
        ("source-target", {"triplet", "source", "target", "source_target"}),
        ("opinion", {"source", "target", "source_target"}),
    ],
)
def test_what_either_side_cannot_support_is_null(projection, supported):
    narrow = wu(projection=projection)
    for result in score([narrow], [wu()]), score([wu()], [narrow]):
        assert {name for name in EXACT_MATCH_GROUPS if result[name]} == supported
        assert (result["macro_f1"] is not None) == (projection == "author")


@pytest.mark.parametrize("format", [None, "inline"])
def test_inline_output_is_refused_against_gold_without_the_author(format):
    gold = wu(projection="source-target")
    marked = gold.text.replace("said", "[said | true]")
    with pytest.raises(FactError, match="share no figure"):
        score([gold], [Record(gold.id, gold.text, output=marked, format=format)])


def test_projections_that_share_nothing_are_refused():
    with pytest.raises(FactError, match="share no figure"):
        score([wu(projection="author")], [wu(projection="source-target")])


def test_a_polarity_model_gets_only_polarity_figures():
    gold = record("a b c", ("a", "PR+"), ("b", "PR-"), ("c", "UU"), projection="author")
    flags = {"polarity_only": True, "gold_heads": True}
    predicted = record("a b c", ("a", "CT+"), ("b", "CT-"), ("c", "CT+"), extra=flags)
    result = score([gold], [predicted])
    assert result["polarity"]["macro_f1"] == approx((2 / 3 + 1 + 0) / 3)
    assert result["author"] is result["macro_f1"] is result["mae"] is None


def test_partly_labelled_gold_cannot_judge_false_alarms():
    gold = record(WU, ("double", "UU"), projection="author", exhaustive=False)
    result = score([gold], [wu()])
    assert result["author"] == {"precision": None, "recall": 1, "f1": None}
    assert (result["macro_f1"], result["macro_f1_with_o"]) == (1, None)
    assert score([gold], [wu()], gold_heads=True)["author"]["f1"] == 1


def test_missing_and_stray_ids_are_named():
    gold = [wu(), Record("empty", "Hello.")]
    with pytest.raises(FactError, match=r"'empty'.*--missing empty"):
        score(gold, [wu()])
    with pytest.raises(FactError, match="'stray'"):
        score([wu()], [wu(), Record("stray", "Hello.", projection="author")], missing="empty")
    with pytest.raises(FactError, match="twice"):
        score([wu()], [wu(), wu()])
    result = score([wu(), wu(id="2")], [wu()], missing="empty")
    assert (result["full"], result["counts"]["missing"]) == (three(1, 1 / 2), 1)


def test_on_gold_heads_a_sentence_without_targets_may_be_absent():
    given = wu(exhaustive=False, extra={"gold_heads": True})
    assert score([wu(), Record("2", "Hello.")], [given])["counts"]["missing"] == 0
    with pytest.raises(FactError, match="'2'"):
        score([wu(), wu(id="2")], [given])


def test_a_prediction_for_another_text_is_refused_but_spacing_may_differ():
    with pytest.raises(FactError, match="--join text"):
        score([wu()], [record("It rained.")])
    spaced = record(" It  rained .", ("rained", "CT+"))
    assert score([record("It rained.", ("rained", "CT+"))], [spaced], match="span")["mae"] == 0
    assert score([wu()], [wu(id="other")], join="text")["full"]["f1"] == 1


def test_an_attitude_without_a_label_is_refused():
    unlabelled = Record("1", WU, (Attitude((), Mention("sold")),))
    with pytest.raises(FactError, match="no label and no score"):
        score([wu()], [unlabelled])


def test_calibration_error_is_the_weighted_gap_of_the_bins():
    gold = record("a b c", ("a", "CT+"), ("b", "CT+"), ("c", "CT+"))
    predicted = record("a b c", ("a", "CT+"), ("a", "CT+"), ("b", "UU"), ("c", "CT+"))
    confidences = zip(predicted.attitudes, (0.25, 1.0, 0.9, 0.65), strict=True)
    sure = replace(predicted, attitudes=tuple(replace(a, confidence=c) for a, c in confidences))
    assert score([gold], [sure])["calibration_error"] == approx((0.25 + 0.9 + 0.35) / 4)


@needs_shared
@pytest.mark.parametrize("gold", ["conll/uw.test.conll", "jiant/uw/test.jsonl"])
def test_the_published_predictions_on_uw(gold):
    predicted = SHARED / "conll" / "uw.test.predicted.conll"
    result = score(SHARED / gold, predicted, default_score=3)
    assert (round(result["pearson"], 3), round(result["mae"], 3)) == (0.668, 0.399)


@pytest.mark.parametrize("exhaustive", [True, False])
@pytest.mark.parametrize("match", ["words", "span", "contains-head"])
@pytest.mark.parametrize("odd", ["Said", "said ", "say", "Mun\u0303oz", "invented"])
def test_gold_whose_mention_is_not_in_its_sentence_scores_one_against_itself(
    odd, match, exhaustive
):
    text = "Muñoz said it fell."
    gold = [record(text, (odd, "CT+"), (odd, "fell", "CT-"), exhaustive=exhaustive)]
    assert score(gold, gold, match=match)["full"] == three(1, 1)


def test_gold_with_an_empty_mention_is_refused():
    with pytest.raises(FactError, match="gold sentence '1' has an empty mention"):
        score([record(WU, (" ", "CT+"))], [wu()])


def test_records_in_memory_score_as_they_do_from_a_file(tmp_path):
    rise = Mention("rise", 11, 15)
    possible = [
        Attitude((), rise, "PR+", 1),
        Attitude((), rise, "PS+"),
        Attitude((), rise, "PR+", raw_label="PS+"),
        Attitude((Mention("AUTHOR"),), rise, "PS+"),
    ]
    systems = [[Record("1", "Prices may rise.", (attitude,))] for attitude in possible]
    systems += [saved(tmp_path / f"{n}.jsonl", records) for n, records in enumerate(systems)]
    results = [score(gold, predicted) for gold in systems for predicted in systems]
    assert {(result["mae"], result["author"]["f1"]) for result in results} == {(0, 1)}
    assert len({result["signature"] for result in results}) == 1


def test_a_system_is_on_gold_heads_only_if_it_or_the_user_says_so():
    gold, system = tagged(["a b", "c"], [3.0, 1.0, "O"]), tagged(["a b"], [2.0, 1.0])
    with pytest.raises(FactError, match="say so with --gold-heads"):
        score(gold, system)
    assert score(gold, system, gold_heads=True)["gold_heads"]
    assert score(gold, [replace(system[0], extra={"gold_heads": True})])["gold_heads"]
    assert not score(gold[:1], system)["gold_heads"]
    assert not score([replace(gold[0], exhaustive=False)], system)["gold_heads"]


def test_every_way_of_reading_an_answer_has_its_own_signature():
    ways = [
        {},
        {"projection": "chains"},
        {"format": "attribute-value", "projection": "source-target"},
        {"normalize": "nearest-word"},
        {"label_map": {"true": "CT-"}},
        {"label_map": {"true": "PR+"}},
        {"join": "order"},
        {"missing": "empty"},
        {"gold_heads": True},
    ]
    answer = [output("(Wu, double, true)")]
    assert len({score([wu()], answer, **way)["signature"] for way in ways}) == len(ways)


def test_a_score_on_sentences_that_were_trained_on_says_so(tmp_path):
    gold = saved(tmp_path / "gold.jsonl", [wu(), wu(id="2")])
    seen = saved(tmp_path / "seen.jsonl", [wu(extra={"trained_on": True}), wu(id="2")])
    result = score(gold, seen)
    assert result["counts"]["trained_on"] == 1 and "trained-on:1" in result["signature"]
    assert "trained on 1 of these 2 sentences" in run("score", gold, seen).output
    assert "“seen” was trained on 1 of" in run("compare", gold, gold, seen).output
    assert "trained" not in run("score", gold, gold).output


def test_a_refused_sentence_is_counted_and_scored_as_no_output():
    refused = Record("2", WU, extra={"refusal": "The sentence is too long."})
    result = score([wu(), wu(id="2")], [wu(), refused])
    assert (result["counts"]["refused"], result["full"]["recall"]) == (1, 0.5)


def test_the_field_that_was_read_is_in_the_signature(tmp_path):
    row = {"id": "1", "draft": "(Wu, double, false)", "final": "(Wu, double, true)"}
    answers = saved(tmp_path / "answers.jsonl", [row])
    for field, f1 in ("draft", 0), ("final", 1):
        result = score([wu()], answers, field=field)
        assert result["triplet"]["f1"] == f1 and f"|field:{field}" in result["signature"]
