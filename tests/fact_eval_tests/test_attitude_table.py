"""The table of attitudes, through a spreadsheet and back."""

import csv
import io
import random

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fact_eval import (
    Attitude,
    FactError,
    Mention,
    Record,
    attitude_rows,
    mention_at,
    read_records,
    score,
    write_records,
)
from fact_eval.cli import cli
from fact_eval.views import write_annotation_csv

TEXT = "Wu said he rose, and he said it rose 007 times, true."
SAID, ROSE, SAID_AGAIN, ROSE_AGAIN = (mention_at(TEXT, at, at + 4) for at in (3, 11, 24, 32))
WU = Mention("Wu", 0, 2, speaker="Li Wu", phrase=(0, 2))
HE = Mention("he", 8, 10, same_as=(Mention("Wu", 0, 2),), speaker="Li Wu")
ATTITUDES = (
    Attitude((), SAID, "CT+", 3.0, confidence=0.9123456789123),
    Attitude((WU,), replace(ROSE, phrase=(8, 15)), "PR+", 1.0, "PS+", 0.5),
    Attitude((Mention("GEN"),), SAID_AGAIN, "UU", 0.0, "NA"),
    Attitude((WU, HE), ROSE_AGAIN, "CT-"),
    Attitude((), mention_at(TEXT, 37, 40), score=-2.25),
    Attitude((), mention_at(TEXT, 48, 52), "UU"),
)
RECORDS = [
    Record("007", TEXT, ATTITUDES, "1-2", extra={"split": "test", "source": "AP", "year": 2020}),
    Record("7", "=1+1 fell", (Attitude((), Mention("=", 0, 1), "CT+"),), projection="author"),
    Record("3:15", "'Tis Łódź.\r\nHi ", extra={"refusal": "Too long.", "sentence_id": [1, "a"]}),
    Record("TRUE", "None", exhaustive=False, extra={"gold_heads": True, "malformed": ["(x"]}),
]


@pytest.fixture
def sheet(tmp_path):
    write_records(RECORDS, tmp_path / "sheet.csv")
    return tmp_path / "sheet.csv"


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def edited(path, number, **cells):
    """Return the first sentence after an edit of the row that a spreadsheet gives `number`."""
    rows = rows_of(path)
    rows[number - 2].update(cells)
    return read_records(save(path, rows))[0]


def as_german_excel(cell):
    changed = {"1-2": "01. Feb", "3:15": "03:15:00", "'=1+1 fell": "#NAME?"}
    changed |= {"true": "WAHR", "TRUE": "WAHR", "True": "WAHR", "False": "FALSCH"}
    try:
        return f"{float(cell):.9g}".replace(".", ",")
    except ValueError:
        return changed.get(cell, cell.removeprefix("'"))


def test_everything_survives_the_table(sheet):
    assert read_records(sheet) == read_records(attitude_rows(RECORDS)) == RECORDS
    assert sheet.read_bytes().startswith(b'\xef\xbb\xbf"id","document","text","source","target"')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "ascii"])
def test_everything_survives_being_sorted_and_saved_by_excel(sheet, encoding):
    rows = [{name: as_german_excel(cell) for name, cell in row.items()} for row in rows_of(sheet)]
    random.Random(1).shuffle(rows)
    if encoding == "ascii":  # Windows-1252 has the ó, and a question mark for the other two.
        rows = [row for row in rows if "Tis" not in row["text"]]
    expected = [record for record in RECORDS if encoding != "ascii" or record.id != "3:15"]
    assert read_records(save(sheet, rows, encoding, delimiter=";")) == expected


def test_windows_1252_is_refused_by_name_and_its_question_marks_are_undone(sheet):
    with pytest.raises(FactError, match=r"line \d+: .*Windows-1252"):
        read_records(save(sheet, rows_of(sheet), "cp1252"))
    write_records([Record("a", "北京 rose")], sheet, overwrite=True)
    assert read_records(save(sheet, rows_of(sheet), "cp1252"))[0].text == "北京 rose"


AWKWARD = st.text("a1 0'\"=+-@,;>\t\r\n\0#.:é北", max_size=8)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(AWKWARD.filter(bool), AWKWARD.filter(str.strip), AWKWARD.filter(str.strip), AWKWARD)
def test_any_text_comes_back_and_is_no_formula(tmp_path_factory, name, source, target, field):
    text = f"{source} {target}"
    chain = (mention_at(text, 0, len(source)),)
    attitude = Attitude(chain, mention_at(text, len(source) + 1, len(text)), "PR-")
    record = Record(name, text, (attitude,), name, extra={"note": field} if field else {})
    path = tmp_path_factory.mktemp("table") / "sheet.csv"
    write_records([record], path)
    assert read_records(path) == [record]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in rows_of(path)[0].values())


@pytest.mark.parametrize(
    ("number", "cells", "expected"),
    [
        (2, {"label": "pr−"}, Attitude((), SAID, "PR-")),
        (2, {"label": "ct+"}, ATTITUDES[0]),
        (2, {"meaning": "unknown"}, Attitude((), SAID, "UU")),
        (2, {"score": "-1,5"}, Attitude((), SAID, "PR-", -1.5)),
        (2, {"label": "PS+"}, Attitude((), SAID, "PR+", 1.0, "PS+")),
        (2, {"target": "times"}, Attitude((), mention_at(TEXT, 41, 46), "CT+", 3.0)),
        (2, {"start": "24"}, Attitude((), SAID_AGAIN, "CT+", 3.0)),
        (2, {"target": "rose", "start": "32"}, Attitude((), ROSE_AGAIN, "CT+", 3.0)),
        (2, {"source": "it"}, Attitude((Mention("it", 29, 31),), SAID, "CT+", 3.0)),
        (5, {"source": "he"}, Attitude((HE,), ROSE_AGAIN, "CT-")),
        (5, {"source": ""}, Attitude((), ROSE_AGAIN, "CT-")),
        (5, {"source_start": "0 > 21"}, Attitude((WU, Mention("he", 21, 23)), ROSE_AGAIN, "CT-")),
        (5, {"speaker": "Ana"}, Attitude((WU, replace(HE, speaker="Ana")), ROSE_AGAIN, "CT-")),
        (
            5,
            {"target_phrase": "it rose"},
            Attitude((WU, HE), replace(ROSE_AGAIN, phrase=(29, 36)), "CT-"),
        ),
    ],
)
def test_an_edit_decides_over_the_cells_that_depended_on_it(sheet, number, cells, expected):
    others = [each for place, each in enumerate(ATTITUDES, 2) if place != number]
    assert set(edited(sheet, number, **cells).attitudes) == {expected, *others}


@pytest.mark.parametrize(
    ("number", "cells", "message"),
    [
        (2, {"label": "CT-", "score": "2"}, "label says CT- and the score says PR+"),
        (2, {"label": "CT-", "meaning": "unknown"}, "disagree"),
        (2, {"label": "CX"}, "label 'CX' is unknown"),
        (2, {"label": ""}, "label is empty"),
        (2, {"target": ""}, "has no target"),
        (2, {"target": "rose"}, "11 or 32 in the column start"),
        (2, {"target": "fell"}, "does not have 'fell'"),
        (2, {"start": "11"}, "where the sentence has 'rose'"),
        (2, {"start": "1.5"}, "whole number"),
        (2, {"source": "he"}, "8 or 21 in the column source_start"),
        (2, {"speaker": "Li Wu"}, "its source is the author"),
        (2, {"original": "{"}, "original was changed"),
        (3, {"text": "Wu rose."}, "row 2 of the same sentence"),
        (3, {"split": "train"}, "split is 'train'"),
        (5, {"source_start": "0"}, "one number for each source"),
        (6, {"target": "said", "start": "3"}, "Row 2 has the same source and target"),
        (8, {"source": "fell"}, "projection author"),
        (9, {"target": "Hi", "label": "UU"}, "Clear the refusal"),
        (10, {"target": "None"}, "no label"),
    ],
)
def test_an_unclear_edit_names_its_row(sheet, number, cells, message):
    with pytest.raises(FactError) as error:
        edited(sheet, number, **cells)
    assert f"sheet.csv, row {number}: " in str(error.value) and message in str(error.value)


@pytest.mark.parametrize("sentence", [{"id": "007"}, {"text": TEXT}, {"id": "7", "text": TEXT}])
def test_rows_are_added_and_deleted(sheet, sentence):
    rows = rows_of(sheet)
    if sentence.get("id") == "7":
        rows = [row | {"id": as_german_excel(row["id"])} for row in rows]
    rows = [*rows[1:], sentence | {"source": "Wu", "target": "times", "label": "UU"}]
    added = Attitude((Mention("Wu", 0, 2),), mention_at(TEXT, 41, 46), "UU")
    first, *others = read_records(save(sheet, rows))
    assert set(first.attitudes) == {*ATTITUDES[1:], added} and others == RECORDS[1:]


def test_a_sentence_stays_when_its_last_attitude_is_cleared(sheet):
    edited(sheet, 8, target="", label="")
    assert read_records(sheet)[1] == replace(RECORDS[1], attitudes=())


def test_offsets_follow_a_corrected_sentence():
    record = Record("a", "Wu sed it fell.", (Attitude((Mention("Wu"),), Mention("fell"), "CT+"),))
    [row] = attitude_rows([record])
    [read] = read_records([row | {"text": "Wu said it fell."}])
    assert read.attitudes[0].target == Mention("fell", 11, 15)


def test_an_edited_year_is_no_damage_and_comments_may_differ(sheet):
    rows = [row | {"comment": ""} for row in rows_of(sheet)]
    rows[:6] = [row | {"year": "2021", "document": "1-3"} for row in rows[:6]]
    rows[0]["comment"], rows[1]["comment"] = "sure", "unsure"
    record = read_records(save(sheet, rows))[0]
    assert (record.document, record.extra["year"]) == ("1-3", "2021")
    assert record.extra["comment"] == ["sure", "unsure"]


OLD_SHEET = """\
"id","document","text","source","target","start","end","label","meaning","score","confidence"
"1","","'- Wu said he and he left","AUTHOR","said",5,9,"CT+","certainly true",2.1,0.5
"1","","'- Wu said he and he left","Wu > GEN","left",20,24,"UU","unknown","",""
"2","","Hi","","","","","","","",""
"""


def test_the_spreadsheet_of_the_first_release_is_read_where_it_is_clear(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text(OLD_SHEET)
    said = Attitude((), Mention("said", 5, 9), "CT+", 2.1, confidence=0.5)
    left = Attitude((Mention("Wu", 2, 4), Mention("GEN")), Mention("left", 20, 24), "UU")
    expected = [Record("1", "- Wu said he and he left", (said, left)), Record("2", "Hi")]
    assert read_records(path) == expected
    for old, new, message in [("Wu > GEN", "he", "row 3: .*10 or 17"), ("UU", "CT-", "disagree")]:
        path.write_text(OLD_SHEET.replace(old, new))
        with pytest.raises(FactError, match=message):
            read_records(path)


def test_a_correction_counts_although_the_prediction_had_a_generated_string():
    gold = [Record("1", "It fell.", (Attitude((), Mention("fell"), "CT-"),))]
    predicted = [
        Record("1", "It fell.", output="(fell, true); (x", format="tuple", states_chains=True)
    ]
    [row] = attitude_rows(predicted)
    assert score(gold, [row])["full"] == score(gold, predicted)["full"]
    assert score(gold, [row | {"label": "CT-"}])["full"]["precision"] == 0.5
    assert score(gold, [row | {"label": "CT-", "malformed": None}])["full"]["f1"] == 1


def test_a_column_of_answers_beside_gold_is_never_passed_over():
    rows = [row | {"mine": "CT+" if row["target"] else None} for row in attitude_rows(RECORDS[:1])]
    with pytest.raises(FactError, match="'mine' may hold"):
        score(RECORDS[:1], rows)
    assert score(rows, field="mine")["full"]["recall"] == pytest.approx(1 / 6)


def test_a_systems_own_table_needs_no_text_and_may_be_wrong():
    row = {"id": "007", "source": None, "label": "CT+"}
    result = score(RECORDS[:1], [row | {"target": "said"}, row | {"target": "vanished"}])
    assert result["full"]["precision"] == 0.5


def test_the_commands_write_one_table_and_read_it(tmp_path, sheet):
    def run(*arguments):
        return CliRunner().invoke(cli, list(map(str, arguments)))

    write_records(RECORDS, tmp_path / "gold.jsonl")
    run("convert", tmp_path / "gold.jsonl", tmp_path / "a.csv", "--to", "table")
    run("view", sheet, "--csv", tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    assert run("convert", sheet).stdout.count("\n") == 4
    with pytest.raises(FactError, match="would change"):
        write_records(RECORDS[:1], sheet)


@pytest.mark.parametrize("start", ["== a train\n\n", ""])
def test_labelled_text_is_named_with_the_way_to_convert_it(tmp_path, start):
    path = tmp_path / "gold.txt"
    path.write_text(f"{start}Wu said it fell.\n  said CT+\n  fell UU; Wu CT+\n")
    for gold in (path, RECORDS):
        with pytest.raises(FactError, match="factbank-db import text"):
            score(gold, path)


def test_a_stream_in_memory_gets_no_byte_order_mark():
    stream = io.StringIO()
    write_annotation_csv(attitude_rows(RECORDS), stream)
    assert stream.getvalue().startswith('"id"')


def test_the_spreadsheet_shows_an_answer_that_is_only_a_string():
    stream = io.StringIO()
    write_annotation_csv([Record("1", "It fell.", output="fell false")], stream)
    assert '"fell",3,7,"CT-"' in stream.getvalue()


@pytest.mark.parametrize(
    ("written", "saved", "typed"),
    [
        ("2020-01-05", "1/5/20", "1/6/2020"),
        ("1,000", "1000", "1001"),
        ("12345678901234567890", "1.2346E+19", "12"),
        ("5 PM", "5:00:00 PM", "6 PM"),
        ("05", "5", "5 km"),
        ("2.496", "2,50", "2.49"),
    ],
)
def test_a_reformatted_value_is_restored_and_an_edited_one_is_not(written, saved, typed):
    [row] = attitude_rows([Record("a", "Hi", extra={"value": written})])
    assert read_records([row | {"value": saved}])[0].extra == {"value": written}
    assert read_records([row | {"value": typed}])[0].extra == {"value": typed}


def test_gold_without_its_sentences_is_refused():
    with pytest.raises(FactError, match="row 1: No row with this id has a text"):
        read_records([row | {"text": ""} for row in attitude_rows(RECORDS[:1])])


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ("text,source,target,label,start\nIt fell.,,fell,CT+,n/a", "a whole number"),
        ("text,source,target,label,confidence\nIt fell.,,fell,CT+,high", "such as 0.5"),
        ("source,target,label\n,fell,CT+", "columns text, source, target and label"),
    ],
)
def test_the_advice_for_a_faulty_table_would_mend_it(table, advice, tmp_path):
    (tmp_path / "mine.csv").write_text(table)
    with pytest.raises(FactError, match=advice):
        read_records(tmp_path / "mine.csv")
