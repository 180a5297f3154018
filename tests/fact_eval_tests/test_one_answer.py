"""A score is that of the system's own answer, or the input is refused with its cause."""

import csv
import gzip
import json

import pytest
from msgspec.structs import replace
from pytest import approx

from fact_eval import FactError, compare, convert, errors, read_jiant, read_records, score
from fact_eval.files.jsonl import record_to_json
from tests.fact_eval_tests.samples import WU, output, record, run, run_json, saved, wu

GOLD = [wu(), record("Ana denied it rose.", ("denied", "CT+"), ("Ana", "rose", "CT-"), id="2")]
ROWS = [json.loads(record_to_json(sentence)) for sentence in GOLD]
RIGHT = ["sold true, said true, double unknown Wu true", "denied true, rose Ana false"]
WRONG = ["sold false", "denied false"]
TRIPLETS = [
    [
        ("AUTHOR", "sold", "CT+"),
        ("AUTHOR", "said", "CT+"),
        ("AUTHOR", "double", "UU"),
        ("Wu", "double", "CT+"),
    ],
    [("AUTHOR", "denied", "CT+"), ("Ana", "rose", "CT-")],
]


def answers(*written):
    return [output(each, str(number)) for number, each in enumerate(written, 1)]


def as_tuples(triplets):
    return "\n".join(f"- ({', '.join(triplet)})" for triplet in triplets)


def jiant(label, idx=0, text="Ana left .", **fields):
    return {"text": text, "targets": [{"span1": [1, 2], "label": label, **fields}], "idx": idx}


@pytest.mark.parametrize(
    "path,wrap",
    [
        ("output", lambda answer: {"output": answer}),
        ("mistral", lambda answer: {"mistral": answer}),
        ("run.7b", lambda answer: {"run.7b": answer}),
        ("reply.choices.0.text", lambda answer: {"reply": {"choices": [{"text": answer}]}}),
        ("reply[-1]", lambda answer: {"reply": ["draft", answer]}),
        ("reply.text", lambda answer: {"reply": json.dumps({"text": answer})}),
    ],
)
def test_an_answer_beside_gold_is_refused_until_its_field_is_named(path, wrap):
    both = [row | wrap(answer) for row, answer in zip(ROWS, WRONG, strict=True)]
    with pytest.raises(FactError, match=f"copy of gold.*'{next(iter(wrap('')))}'.*--field"):
        score(GOLD, both)
    for result in score(GOLD, both, field=path), score(both, field=path):
        assert result["full"]["f1"] == 0 and f"field:{path}" in result["signature"]
    assert score(GOLD, both, field="attitudes")["full"]["f1"] == 1


@pytest.mark.parametrize("answer", ["I cannot help with that", None, 2.5, []])
def test_a_field_that_gold_lacks_counts_whatever_it_holds(answer):
    with pytest.raises(FactError, match="'m'"):
        score(GOLD, [ROWS[0], ROWS[1] | {"m": answer}])


def test_a_file_with_both_is_not_perfect_against_itself():
    both = [row | {"m": answer} for row, answer in zip(ROWS, WRONG, strict=True)]
    with pytest.raises(FactError, match="'m'"):
        score(both, both)


def test_an_answer_beside_the_gold_string_is_refused_but_a_models_name_is_not():
    rows = [{"id": row["id"], "output": gold} for row, gold in zip(ROWS, RIGHT, strict=True)]
    assert score(GOLD, [row | {"model": "t5"} for row in rows])["full"]["f1"] == 1
    with pytest.raises(FactError, match="'m'"):
        score(GOLD, [row | {"m": answer} for row, answer in zip(rows, WRONG, strict=True)])


@pytest.mark.parametrize("name,value", [("mine", "PR-"), ("mine", -2), ("score", -2)])
def test_an_answer_inside_each_attitude(name, value):
    both = [row | {"attitudes": [a | {name: value} for a in row["attitudes"]]} for row in ROWS]
    with pytest.raises(FactError, match=f"'attitudes.{name}'"):
        score(GOLD, both)
    result = score(GOLD, both, field=f"attitudes.{name}")
    assert (result["full"]["f1"], result["author_target"]["f1"]) == (0, 1)


def test_an_answer_inside_an_attitude_without_a_target_is_named():
    row = ROWS[0] | {"attitudes": [{"source": [], "mine": "PR-"}]}
    with pytest.raises(FactError, match='has no "target"'):
        score(GOLD[:1], [row], field="attitudes.mine")


def test_a_narrowed_copy_is_a_copy():
    narrowed = replace(wu(projection="author"), attitudes=wu().attitudes[:3])
    with pytest.raises(FactError, match="'output'"):
        score([wu()], [replace(narrowed, output="(sold, false)")])


def test_real_predictions_score_whatever_their_other_fields():
    fields = {"response": "thanks", "prediction": "sold false"}
    sure = tuple(replace(attitude, confidence=0.9) for attitude in wu().attitudes)
    assert score([wu()], [replace(wu(extra=fields), attitudes=sure)])["full"]["f1"] == 1
    own = [replace(wu(extra=fields), attitudes=sure)]
    assert score(own, own)["full"]["f1"] == 1
    partly_right = replace(wu(extra=fields), attitudes=wu().attitudes[:2])
    assert score([wu()], [partly_right])["full"]["recall"] == 0.5
    tagged = [wu(extra={"genre": "news"})]
    assert score(tagged, tagged)["full"]["f1"] == 1


def test_field_names_a_csv_column_in_every_command(tmp_path):
    table = tmp_path / "both.csv"
    with table.open("w", newline="") as file:
        rows = zip([sentence.text for sentence in GOLD], RIGHT, WRONG, strict=True)
        csv.writer(file).writerows([("Sentence", "output", "My Model"), *rows])
    gold = saved(tmp_path / "gold", GOLD)
    assert "'my_model' may hold" in run("score", gold, table).stderr
    assert run_json("score", gold, table, "--field", "My Model")["full"]["f1"] == 0
    assert run_json("errors", gold, table, "--field", "my_model") == errors(
        GOLD, answers(*WRONG), field="output"
    ) | {"signature": run_json("score", gold, table, "--field", "my_model")["signature"]}
    assert run_json("compare", gold, table, "--field", "output") == compare(
        gold, {"both": table}, field="output"
    )
    assert "no column 'other'" in run("score", gold, table, "--field", "other").stderr


def test_an_answer_in_a_column_without_a_name_is_refused(tmp_path):
    gold = saved(tmp_path / "gold", "sentence,gold,\nLi left,left true,\n")
    assert score(gold, gold)["author"]["f1"] == 1
    with pytest.raises(FactError, match=r"line 2: .*Name every column"):
        score(gold, saved(tmp_path / "both", "sentence,gold,\nLi left,left true,left false\n"))


def test_a_second_conll_column_of_scores(tmp_path):
    gold = saved(tmp_path / "gold", "0\tAna\t_\tN\t1\tsubj\tana\n1\tleft\t3.0\tV\t1\tROOT\tleave\n")
    both = saved(tmp_path / "both", "0\tAna\t_\t_\n1\tleft\t3.0\t-1\n")
    assert score(gold, gold)["mae"] == 0
    with pytest.raises(FactError, match=r"line 2: .*column '4'"):
        score(gold, both)
    with pytest.raises(FactError, match="column '4'"):
        score(gold, saved(tmp_path / "words", "0\tAna\t_\n1\tleft\t3.0\tdoubtful\n"))
    assert score(gold, both, field="4")["mae"] == score(both, field="4")["mae"] == 4


@pytest.mark.parametrize(
    "line,path",
    [
        (jiant(3.0, mine=-1), "mine"),
        (jiant(3.0, preds={"proba": [-1]}), "preds.proba"),
        (jiant(3.0) | {"mine": [-1]}, "mine"),
    ],
)
def test_a_jiant_prediction_under_another_name(line, path):
    with pytest.raises(FactError, match=f"'{path.partition('.')[0]}'"):
        score([jiant(3.0)], [line])
    assert score([jiant(3.0)], [line], field=path)["mae"] == 4


def test_jiants_own_predictions_count_subwords():
    line = jiant(3.0, text="A na Ġleft Ġ.", orig_span1=[1, 2], prediction=2.5)
    line["targets"][0]["span1"] = [2, 3]
    assert score([jiant(3.0)], [line | {"orig_text": "Ana left ."}])["mae"] == approx(0.5)


def test_a_jiant_idx_may_restart(tmp_path):
    path = saved(tmp_path / "all", [jiant(3, 0), jiant(1, 1), jiant(2, 0, text="Wu left .")])
    assert [sentence.id for sentence in read_jiant(path)] == ["0", "1", "0#2"]
    assert score(path, path)["mae"] == 0


def test_rows_with_another_id_are_not_paired_by_their_order():
    rows = [{"row_id": 2, "output": RIGHT[1]}, {"row_id": 1, "output": RIGHT[0]}]
    with pytest.raises(FactError, match=r"'row_id'.*--join order"):
        score(GOLD, rows)
    batch = [
        {"id": f"r{n}", "custom_id": r["row_id"], "a": r["output"]} for n, r in enumerate(rows)
    ]
    assert score(GOLD, batch, field="a")["full"]["f1"] == 1


@pytest.mark.parametrize(
    "written,chain",
    [
        ("the author", []),
        ("The Author", []),
        ("Wu > Ana", ["Wu", "Ana"]),
        ("Author -> Wu", ["Wu"]),
        ("AUTHOR_Wu_Ana", ["Wu", "Ana"]),
        ("AUTHOR_GEN_li_88", ["GEN", "li_88"]),
        ("li_88", ["li_88"]),
    ],
)
def test_a_source_is_what_it_spells(written, chain):
    text = "Wu said Ana told li_88 and the authorities it sank."
    gold = [record(text, (*chain, "sank", "CT-"))]
    item = {"source": written, "target": "sank", "label": "CT-"}
    for row in (
        {"output": [item]},
        {"output": f"({written}, sank, false)"},
        {"attitudes": [item]},
        {"attitudes": [item], "text": text},
    ):
        assert score(gold, [{"id": "1"} | row])["raw"]["full"]["f1"] == 1


def test_the_author_of_a_book_in_the_sentence_is_a_source():
    gold = [record("So the author said it sank.", ("the author", "sank", "CT+"))]
    assert score(gold, answers("(the author, sank, true)"))["triplet"]["f1"] == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: f"<think>```\n(Wu, sold, false)\n```</think>\n{as_tuples(t)}",
        lambda t: f'Perhaps [["sold", "false"]]?\n</think>\n<answer>{json.dumps(t)}</answer>',
        lambda t: f"Here they are (in order):\n\n{as_tuples(t)}\nHope this helps.",
        lambda t: f"<pad> {as_tuples(t)}</s><pad>",
        lambda t: f"{json.dumps(t)}<|im_end|>",
        repr,
    ],
)
def test_a_wrapped_answer_is_read(wrap):
    result = score(GOLD, answers(*map(wrap, TRIPLETS)))
    assert (result["raw"]["full"]["f1"], result["malformed"]) == (1, 0)


def test_a_thought_that_never_ends_is_one_malformed_fragment():
    result = score(GOLD, answers(RIGHT[0], f"<think>{RIGHT[1]}"))
    assert (result["counts"]["predicted"], result["malformed"]) == (4, 1)


@pytest.mark.parametrize(
    "pattern", ["I cannot help.", "{} END", "7\t{}", "Answer: {}", '"{}"', "| a | {} |"]
)
def test_answers_that_mostly_do_not_parse_are_refused_unless_the_format_is_named(pattern):
    written = answers(*map(pattern.format, RIGHT))
    with pytest.raises(FactError, match=r"Most answers do not parse.*--format"):
        score(GOLD, written)
    assert score(GOLD, written, format="chain")["full"]["f1"] < 1


def test_a_stated_chains_is_not_narrowed(tmp_path):
    row = {"id": "1", "output": "(Wu, double, true)"}
    assert score([wu()], [row])["full"] is None
    stated = row | {"projection": "chains"}
    assert score([wu()], [stated])["full"]["recall"] == 0.25
    convert([stated], tmp_path / "out", gold=[wu()])
    assert score([wu()], tmp_path / "out")["full"]["recall"] == 0.25


def test_a_few_pairs_among_triplets_need_a_projection():
    written = answers("(Wu, double, true); (he, double, true); (said, true)")
    with pytest.raises(FactError, match="--projection source-target"):
        score([wu()], written)
    assert score([wu()], written, projection="source-target")["malformed"] == 1


def test_own_label_words_survive_a_conversion(tmp_path):
    written, words = answers("(Wu, double, yes); (oops"), {"yes": "CT+"}
    convert(written, tmp_path / "out", gold=[wu()], label_map=words)
    assert (
        score([wu()], tmp_path / "out")["triplet"]
        == (score([wu()], written, label_map=words)["triplet"])
    )


def test_gzip_is_read_and_a_cut_off_file_is_named(tmp_path):
    packed = gzip.compress("\n".join(map(json.dumps, ROWS)).encode())
    (tmp_path / "gold.gz").write_bytes(packed)
    assert read_records(tmp_path / "gold.gz") == GOLD
    (tmp_path / "gold.gz").write_bytes(packed[:-20])
    with pytest.raises(FactError, match="compressed file is damaged"):
        read_records(tmp_path / "gold.gz")


def test_a_lone_surrogate_is_named(tmp_path):
    broken = ROWS[0] | {"text": WU + "\ud83d"}
    for gold in saved(tmp_path / "gold", [broken]), [broken], [replace(wu(), text=broken["text"])]:
        with pytest.raises(FactError, match=r"\\ud83d', a lone surrogate"):
            score(gold, gold)


@pytest.mark.parametrize("predicted", [ROWS[0], RIGHT, [GOLD[0], ROWS[1]], 7, [{"id": object()}]])
def test_what_is_neither_records_nor_dicts_is_refused(predicted):
    with pytest.raises(FactError, match="dict"):
        score(ROWS, predicted)
