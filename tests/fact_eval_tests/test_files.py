"""Readers and writers: files as people save them, faults named by line, limits and damage."""

import json
import os
import random

import pytest
from msgspec.structs import replace
from pytest import approx

from fact_eval import (
    FactError,
    Mention,
    convert,
    read_jiant,
    read_records,
    record_from_dict,
    score,
    write_records,
)
from fact_eval.conversion import load
from fact_eval.files.jsonl import record_to_json
from fact_eval.inputs import open_input
from fact_eval.prefixes import task_prefix
from tests.fact_eval_tests.samples import WU, random_gold, record, saved, wu

RECORDS = (
    '{"id": "a", "text": "Ana may not leave", "attitudes": [{"source": [], '
    '"target": {"text": "leave", "start": 12, "end": 17}, "label": "PR-", "score": -1.5}]}\n'
    '{"id": "b", "text": "Muñoz left", "attitudes": [{"source": ["Muñoz"], "target": "left", '
    '"label": "CT+"}]}\n'
)
JIANT = (
    '{"text": " Ana may not leave", "targets": [{"span1": [3, 4], "label": -1.5}], "idx": 0}\n'
    '{"text": "Li left", "targets": [{"span1": [1, 2], "label": 3.0}], "idx": 1, "file_idx": 4}\n'
)
CONLL = "0\tAna\t_\tN\n1\tleaves\t-1.5\tV\n\n0\t#\t_\t#\n1\trose\t3.0\tV\n"
CSV = (
    "input_text,target_text\n"
    'source target factuality: Ana fears rain,"(Ana, rain, unknown)"\n'
    "source target factuality: Li left,none\n"
)
CLEAN = {"records": RECORDS, "jiant": JIANT, "conll": CONLL, "csv": CSV}
AS_SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
}


def read(tmp_path, text):
    return list(load(saved(tmp_path / "file", text)))


def with_attitude(**fields):
    attitude = {"source": [], "target": "sold", "label": "CT+"} | fields
    return {"id": 1, "text": WU, "attitudes": [attitude]}


@pytest.mark.parametrize("change", AS_SAVED)
@pytest.mark.parametrize("kind", CLEAN)
def test_any_editors_file_reads_as_the_clean_one(tmp_path, kind, change):
    clean = read(tmp_path, CLEAN[kind])
    assert len(clean) == 2 and read(tmp_path, AS_SAVED[change](CLEAN[kind])) == clean


@pytest.mark.parametrize(
    "clean,old,new",
    [
        (RECORDS, '"PR-"', '" pr−"'),
        (RECORDS, '"text"', '"Text"'),
        (RECORDS, '"attitudes"', '"ATTITUDES"'),
        (RECORDS, "-1.5", '"−1,5"'),
        (RECORDS, '["Muñoz"]', '["AUTHOR", "Muñoz"]'),
        (RECORDS, '["Muñoz"]', '"Muñoz"'),
        (JIANT, "-1.5", '"-1,5"'),
        (JIANT, '"targets"', '"Targets"'),
        (CONLL, "-1.5", "−1,5"),
        (CONLL, "\t", "  "),
        (CONLL, "\n\n", "\n"),
        (CONLL, "0\tAna", "# sent_id = 1\n0\tAna"),
        (CSV, "input_text,target_text", "My export\n,\nINPUT_TEXT, Target Text"),
        (CSV, "unknown", "UNKNOWN"),
        (CSV, CSV, "sep=;\n" + CSV.replace("t,", "t;").replace('n,"', 'n;"') + ";\n"),
    ],
)
def test_another_spelling_reads_the_same(tmp_path, clean, old, new):
    assert old in clean and read(tmp_path, clean.replace(old, new)) == read(tmp_path, clean)


@pytest.mark.parametrize(
    "clean,old,new,message",
    [
        (RECORDS, '"end": 17', '"end": 16', "line 1: .*end exclusive"),
        (RECORDS, '"start": 12', '"start": -5', "line 1: .*from 0"),
        (RECORDS, '"CT+"', '"sure"', "line 2: The label 'sure' is unknown"),
        (RECORDS, "-1.5", "7", r"line 1: .*outside \[-3, 3\]"),
        (RECORDS, "-1.5", "NaN", "line 1: NaN is not a JSON value"),
        (CONLL, "1\trose", "#REF!\trose", "line 5: .*not a token"),
        (CSV, "target_text", "answer", "line 1: A column is missing"),
        (RECORDS, '"b"', '"a"', "line 2: .*also on line 1"),
        (RECORDS, '"source": ["M', '"sources": ["M', 'line 2: .*no "source"'),
        (RECORDS, '"CT+"}]}', '"CT+"}', "line 2: .*one JSON object on each line"),
        (RECORDS, '["Muñoz"]', json.dumps(["GEN"] * 17), "line 2: .*more than 16 sources"),
        (RECORDS, '["Muñoz"]', "[" * 5000, "line 2: "),
        (RECORDS, "Muñoz left", "x" * 20_001, "line 2: .*limit of 20,000"),
        (RECORDS, "Muñoz left", "x" * 1_000_000, "line 2: The line is longer than 1,000,000"),
        (RECORDS, RECORDS, json.dumps([with_attitude()], indent=1), "line 1: .*each line"),
        (RECORDS, RECORDS, json.dumps([with_attitude()]), "line 1: .*each line"),
        (JIANT, "[1, 2]", "[1, 3]", "line 2: .*2 tokens"),
        (CONLL, "3.0", "DEFAULT", "line 5: .*DEFAULT.*file of gold scores"),
        (CONLL, "3.0", "nan", "line 5: .*not a number"),
        (CONLL, "1\trose", "2\trose", "line 5: Token 2"),
        (CONLL, "0\tAna", "A title\n0\tAna", "line 1: .*not a token"),
        (CSV, '"', "", "line 2: The row has 4 cells under 2 columns"),
        (CSV, ')"', ")", "line 2: .*quotes"),
        (CSV, "unknown", "unknwn", "line 2: .*does not parse"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, clean, old, new, message):
    with pytest.raises(FactError, match=f"file, {message}"):
        read(tmp_path, clean.replace(old, new))


@pytest.mark.parametrize("encoding,line", [("cp1252", 2), ("utf-16", 1)])
def test_another_encoding_is_named(tmp_path, encoding, line):
    (tmp_path / "file").write_bytes(RECORDS.encode(encoding))
    with pytest.raises(FactError, match=f"line {line}: .*UTF-8"):
        read_records(tmp_path / "file")


@pytest.mark.parametrize("kind", CLEAN)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, kind):
    chance, refused = random.Random(0), 0
    pieces = [*'[]{}",:\t\n-9 ', "null", "true", "1e999", "9" * 30, "[]", "{}", '""', "\\ud800", ""]
    gold = saved(tmp_path / "gold", CLEAN[kind])
    for _ in range(250):
        text = CLEAN[kind]
        start = chance.randrange(len(text))
        end = chance.choice([start, start + 1, max(start, text.find(",", start))])
        damaged = saved(tmp_path / "file", text[:start] + chance.choice(pieces) + text[end:])
        for sides in (gold, damaged), (damaged, gold):
            try:
                score(*sides)
            except FactError as error:
                refused += 1
                assert "\n" not in str(error)
    assert 0 < refused < 500


@pytest.mark.parametrize("kind", ["records", "jiant"])
def test_a_field_of_any_wrong_type_is_read_or_refused(tmp_path, kind):
    def variants(value):
        yield from [None, True, -1, 10**30, 0.5, "", "x", [], [[]], {}, {"text": 1}]
        if not isinstance(value, dict | list):
            return
        for key in value if isinstance(value, dict) else range(len(value)):
            for variant in variants(value[key]):
                copy = value.copy()
                copy[key] = variant
                yield copy

    line, refused = json.loads(CLEAN[kind].splitlines()[0]), 0
    gold = saved(tmp_path / "gold", [line])
    for variant in variants(line):
        damaged = saved(tmp_path / "file", json.dumps(variant))
        for sides in (gold, damaged), (damaged, gold):
            try:
                score(*sides)
            except FactError:
                refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    "written,expected",
    [
        ("PS+", ("PR+", "PS+", 1.0)),
        ("Uu", ("UU", "Uu", None)),
        ("CTu", ("UU", "CTu", None)),
        ("NCB", ("PR+", "NCB", None)),
        ("possibly false", ("PR-", None, None)),
    ],
)
def test_a_raw_label_becomes_one_of_the_five(written, expected):
    (attitude,) = record_from_dict(with_attitude(label=written)).attitudes
    assert (attitude.label, attitude.raw_label, attitude.score) == expected


def test_records_survive_a_file_with_their_other_fields(tmp_path):
    odd = record("a\u2028b", id="odd", document="d", projection="author", exhaustive=False)
    records = [*random_gold(0), replace(odd, output="none", format="chain", extra={"x": [1]})]
    assert read_records(saved(tmp_path / "file", records)) == records
    assert len((tmp_path / "file").read_text("utf-8").splitlines()) == len(records)
    assert [record_from_dict(json.loads(record_to_json(r))) for r in records] == records
    assert json.loads(record_to_json(record("Hi"))) == {"id": "1", "text": "Hi", "attitudes": []}


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    def failing():
        yield wu(id="new")
        raise OSError(28, "No space left on device")

    path = saved(tmp_path / "file", [wu()])
    with pytest.raises(OSError, match=r"No space.*file"):
        write_records(failing(), path)
    assert read_records(path) == [wu()] and os.listdir(tmp_path) == ["file"]


def test_jiant_gives_offsets_ids_labels_and_coverage(tmp_path):
    first, second = read_jiant(saved(tmp_path / "f", JIANT.replace('"idx": 0', '"uID": "x"')))
    assert (first.attitudes[0].target, first.attitudes[0].label) == (
        Mention("leave", 13, 18),
        "PR-",
    )
    assert (first.id, first.exhaustive, second.id, second.exhaustive) == ("0", False, "4", True)


@pytest.mark.parametrize(
    "predictions,options,expected",
    [
        ((-1, [3.2]), {}, {"mae": 0.35, "gold_heads": True}),
        (([0, 9, 0, 0, 0], [0, 0, 0, 1, 0]), {}, {"macro_f1": 0.5}),
        (([0.2, 0.8], [0.7, 0.3]), {"logit_labels": ["CT+", "PR-"]}, {"calibration_error": 0.25}),
        (([0, 9, 0, 0, 0, 0], [0, 0, 0, 0, 0, 9]), {}, {"mae": None, "gold_heads": False}),
        (([9, 0, 0], [0, 0, 9]), {}, {"macro_f1": None}),
    ],
)
def test_jiant_predictions_are_numbers_or_logits(tmp_path, predictions, options, expected):
    lines = [json.loads(line) for line in JIANT.splitlines()]
    for line, prediction in zip(lines, predictions, strict=True):
        line["targets"][0]["prediction"] = prediction
    path = saved(tmp_path / "predicted", lines)
    for result in score(path, **options), score(saved(tmp_path / "gold", JIANT), path, **options):
        assert {name: result[name] for name in expected} == approx(expected)


def test_the_authors_table_holds_gold_and_predictions(tmp_path):
    table = f',sentence,gold,pred\n0,{WU},"(Wu, double, true)","(wu, double, true)"\n1,Hi,none,\n'
    path = saved(tmp_path / "predictions.csv", table)
    result = score(path)
    assert (result["triplet"]["f1"], result["raw"]["triplet"]["f1"]) == (1, 0)
    assert score([record("Hi", id="x"), wu()], path)["triplet"]["f1"] == 1


@pytest.mark.parametrize("word", ["gold", "text", "id"])
def test_a_word_that_names_a_column_makes_no_table(tmp_path, word):
    (sentence,) = read(tmp_path, f"0\t{word}\t3.0\tNN\t{word}\n")
    strings = saved(tmp_path / "strings", f"(GEN, {word}, true)\n")
    assert score([record(sentence.text, ("GEN", word, "CT+"))], strings)["triplet"]["f1"] == 1


def test_strings_pair_line_by_line(tmp_path):
    gold = [record("Hi", id="x"), wu()]
    assert score(gold, saved(tmp_path / "f", "\n(Wu, double, true)\n\n"))["triplet"]["f1"] == 1
    with pytest.raises(FactError, match="one line for each sentence"):
        score(gold, saved(tmp_path / "f", "title\nnone\n(Wu, double, true)\n"))


@pytest.mark.parametrize("kind", ["records", "jiant", "conll", "csv", "outputs", "strings"])
def test_every_conversion_scores_one_against_its_source(tmp_path, kind):
    gold = [record("Sales rose, Ana said.", ("rose", "UU"), ("said", "PR+"), id="0"), wu()]
    convert(gold, tmp_path / "file", kind)
    result = score(gold, tmp_path / "file", match="span")
    assert (result["author"]["f1"], result["mae"]) == (1, 0)
    assert (result["full"] is None) == (kind in ("jiant", "conll"))


def test_conversion_narrows_on_request_and_refuses_what_cannot_be_held(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(FactError, match="--to-projection"):
        convert([wu()], path, "csv", to_format="tuple")
    with pytest.raises(FactError, match="one score for one token"):
        convert([record(WU, ("double his money", "UU"))], path, "conll")
    assert not path.exists()
    convert([wu()], path, "csv", to_format="tuple", to_projection="source-target")
    row = f'{task_prefix("source-target")}{WU},"(Wu, double, true)"'
    assert path.read_text().splitlines() == ["input_text,target_text", row]


def test_converted_strings_score_as_they_did(tmp_path):
    strings = saved(tmp_path / "strings", "(wu, double, true); (oops\n")
    with pytest.raises(FactError, match="--gold"):
        convert(strings, tmp_path / "records")
    convert(strings, tmp_path / "records", gold=[wu()])
    assert read_records(tmp_path / "records")[0].attitudes == wu().attitudes[3:]
    assert score([wu()], tmp_path / "records") == score([wu()], strings)


@pytest.mark.parametrize(
    "text,kind",
    [
        ("1 in 3 voters left.\n", "strings"),
        ("1 in 3 left.\n2 in 5 stayed.\n", "strings"),
        ("0 Ana _\n1 left 3\n", "conll"),
        ("0\tGo\t3\n", "conll"),
    ],
)
def test_prose_that_starts_with_a_number_is_not_conll(tmp_path, text, kind):
    assert open_input(saved(tmp_path / "file", text)).kind == kind


def test_a_csv_row_of_units_is_no_sentence(tmp_path):
    text = 'id,sentence,gold\n-,,\n7,Li left,"(left, true)"\n'
    assert [r.id for r in read(tmp_path, text)] == ["7"]


@pytest.mark.parametrize(
    "text,message",
    [
        (
            "input_text,target_text,Generated\nLi left,left true,none\n",
            "'generated'. Name their column with --field",
        ),
        (JIANT.replace('"label"', '"preds": 0, "label"'), "the field 'preds' may hold"),
    ],
)
def test_gold_is_not_scored_in_place_of_misnamed_predictions(tmp_path, text, message):
    path = saved(tmp_path / "file", text)
    with pytest.raises(FactError, match=f"line 1: .*{message}"):
        score(path, path)


def test_gen_may_have_the_offsets_of_the_papers_database():
    fields = with_attitude(
        source=[{"text": name, "start": -1, "end": -1} for name in ("AUTHOR", "GEN")]
    )
    assert record_from_dict(fields).attitudes[0].source == (Mention("GEN"),)
