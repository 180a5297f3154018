"""Text as sentences: kinds of input, splitting, and quotations. No model is involved."""

import gzip
import json
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fact_eval.problems import FactError
from fact_train.documents import find_inputs, read_sentences
from fact_train.documents import sentences as splitting
from fact_train.documents.quotations import MAX_SENTENCES


@pytest.fixture
def read(tmp_path):
    def read(content, kind="auto", name="news.txt", **options):
        (tmp_path / name).write_bytes(content.encode())
        return list(read_sentences([tmp_path / name], kind=kind, **options))

    return read


def texts(records):
    return [" ".join(record.text.split()) for record in records]


def quoted(records):
    return [r.text[start:end].strip() for r in records for start, end in r.extra.get("quoted", [])]


def json_lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


SENTENCES = [
    "Dr. J. R. Smith of the U.S. Army met Lt. Col. Li at 5 p.m. on Jan. 5.",
    "Sgt. Roe, who is No. 2 on the list, said it cost $5.3 bn. in all.",
    '"Why?" Wu asked.',
    "The firm, Acme Inc., left the U.S.",
    "The rest fell... and rose.",
    "(See Fig. 3 below.)",
    "“It is over.”",
    "Yahoo! said so.",
    "They chose plan B.",
    "It failed, so I doubt that Mr. Wu will stay.",
]


@pytest.mark.parametrize("width", [30, 47, 60, 72, 80, 10_000])
def test_a_paragraph_splits_the_same_however_it_is_wrapped(read, width):
    assert texts(read(textwrap.fill(" ".join(SENTENCES), width))) == SENTENCES


def test_headlines_and_list_items_stand_alone(read):
    body = textwrap.fill(" ".join(SENTENCES[:2]), 60)
    records = read(f"Mill to shut in May\n{body}\n\nWhat We Know\n- Wu left\n1. Rain fell.\n")
    rest = ["What We Know", "- Wu left", "1. Rain fell."]
    assert texts(records) == ["Mill to shut in May", *SENTENCES[:2], *rest]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Wu left. Rain fell.\n", ["Wu left.", "Rain fell."]),
        ("Wu said that prices\nwill rise.\n", ["Wu said that prices will rise."]),
        ("The yard was sold to Mr.\nOkafor.\n", ["The yard was sold to Mr. Okafor."]),
        ("Prices rise\nWu quits\nMill shuts\n", ["Prices rise", "Wu quits", "Mill shuts"]),
        ("prices rose\nwu left\n", ["prices rose", "wu left"]),
        ("1 in 3 voters left.\nRain fell.\n", ["1 in 3 voters left.", "Rain fell."]),
        ("他走了。雨停了。\n", ["他走了。", "雨停了。"]),
    ],
)
def test_the_layout_of_a_text_is_found(read, content, expected):
    assert texts(read(content)) == expected


def test_lines_keep_their_numbers_and_an_odd_one_is_named(read, caplog):
    records = read("Wu left.\n\n" * 12 + "Wu left. The mill shut.\n")
    assert [record.id for record in records[-2:]] == ["news.txt:23", "news.txt:25"]
    assert "line 25: This line seems to hold several sentences" in caplog.text


def test_the_kind_can_be_forced(read):
    assert texts(read("Wu left. Rain fell.\n", "sentences")) == ["Wu left. Rain fell."]
    one = json_lines({"id": "a", "text": "Wu left."})
    assert [r.id for r in read(one, "documents")] == ["a:1"]


def test_a_byte_order_mark_and_crlf_change_nothing(read):
    clean = "Mill shuts\n\nWu said that prices\nwill rise. Rain fell.\n"
    assert read("\ufeff" + clean.replace("\n", "\r\n")) == read(clean)


def test_json_sentences_keep_their_ids_and_json_documents_are_split(read):
    assert [r.id for r in read(json_lines({"id": "a", "text": "Wu left."}))] == ["a"]
    records = read(json_lines({"id": "a", "text": "Wu left. " * 3000, "year": 2020}))
    assert (len(records), records[1].id, records[1].document) == (3000, "a:2", "a")
    assert records[1].extra == {"year": 2020, "document_start": 9, "document_end": 17}


def test_blank_documents_and_files_are_named(read, caplog):
    assert not read(json_lines({"id": "a", "text": " "}), "documents") + read("\n")
    assert (
        "document a is blank" in caplog.text and "news.txt: This input holds no text" in caplog.text
    )


def test_a_record_with_gold_is_never_split(read):
    record = {"id": "a", "text": "Wu left. Rain fell. It shut. He came.", "attitudes": []}
    assert texts(read(json_lines(record))) == [record["text"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.html", "<p>Wu left.</p>\n", "Save the text as .txt"),
        ("a.txt", '{"sentence": "Wu left."}\n', 'line 1: There is no "text"'),
        ("a.txt", 'Export\n{"id": 1, "text": "Wu left."}\n', "line 1"),
        ("a.json", '[\n {"id": 1, "text": "Wu left."}\n]\n', "one JSON object on each line"),
    ],
)
def test_other_formats_are_not_read_as_sentences(read, name, content, message):
    with pytest.raises(FactError, match=message):
        read(content, name=name)


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.csv", 'id,Text,year\r\na,"Wu left, ""sadly"".",2020\r\n,,\r\n', None),
        ("a.csv", '\ufeffid;body;year\na;"Wu left, ""sadly"".";2020\n', "body"),
        ("a.tsv", 'id\tbody\tyear\na\tWu left, "sadly".\t2020\n', "body"),
        ("a.jsonl", json_lines({"id": "a", "body": 'Wu left, "sadly".', "year": "2020"}), "body"),
    ],
)
def test_a_rows_text_comes_from_the_named_column(read, name, content, column):
    [record] = read(content, name=name, text_column=column)
    assert (record.id, record.text, record.extra) == ("a", 'Wu left, "sadly".', {"year": "2020"})


def test_a_table_with_a_column_of_outputs_is_no_corpus(read):
    [record] = read("text,output\nWu left.,mine\n", name="a.csv")
    assert (record.text, record.extra) == ("Wu left.", {"input_output": "mine"})


def test_a_cell_may_hold_a_long_document(read):
    records = read('text\n"' + "Wu left.\n\n" * 15_000 + '"\n', name="a.csv")
    assert (len(records), records[-1].id) == (15_000, "0:15000")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;body\n1;Wu left.\n", r"line 1: .*\['id', 'body'\]"),
        ("id,body\n1,Wu left.\n", "line 1: .*'body'.*--text-column"),
        ("id,text\n1,Wu left.\n2,Wu left, sadly.\n", "line 3: .*3 cells"),
        ('id,text\n1,"Wu left.\n2,Rain fell.\n', "line 2: This row cannot be read"),
        ("id,text\n1,Wu left.\n1,Rain fell.\n", "line 3: .*also on line 2"),
        ("text,text\nWu left.,Rain fell.\n", "line 1: Two columns"),
    ],
)
def test_a_fault_in_a_table_is_named_by_line(read, content, message):
    with pytest.raises(FactError, match=message):
        read(content, name="a.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "Wu left. Rain fell."), ("a.csv", "text\nWu left. Rain fell.\n")],
)
def test_a_compressed_file_gives_the_same_sentences(tmp_path, name, content):
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content.encode()))
    assert texts(read_sentences([tmp_path / f"{name}.gz"])) == ["Wu left.", "Rain fell."]


def test_splitting_loses_no_field_of_a_row(read, caplog):
    fields = {"document": "a.pdf", "document_start": 7, "Format": "PDF", "quoted": [[0, 2]]}
    first, _ = read(json_lines({"id": "a", "text": "Wu left. Rain fell."} | fields))
    kept = {f"input_{name}": value for name, value in fields.items()}
    assert first.extra == kept | {"document_start": 0, "document_end": 8}
    assert all(name in caplog.text for name in kept)


def test_a_row_with_several_sentences_is_named_however_late(read, caplog):
    rows = [{"text": "Wu left."}] * 2000 + [{"id": "last", "text": "Wu left. Rain fell."}]
    assert len(read(json_lines(*rows))) == 2001
    assert "The text of last seems to hold several sentences" in caplog.text


def test_joined_lines_are_named_unless_the_user_asked_for_documents(read, caplog):
    read("Wu said that prices\nwill rise.\n", "documents")
    assert not caplog.text
    read("Wu said that prices\nwill rise.\n")
    assert "line 2: This line seems to continue the one above" in caplog.text


def test_ids_from_several_inputs_never_repeat(tmp_path):
    paths = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for path in paths:
        path.write_text(json_lines({"text": "Wu left."}))
    assert [record.id for record in read_sentences(paths)] == ["a.jsonl:0", "b.jsonl:0"]
    for path in paths:
        path.write_text(json_lines({"id": "1", "text": "Wu left."}))
    with pytest.raises(FactError, match=r"b\.jsonl: The id '1' is also in .*a\.jsonl"):
        list(read_sentences(paths))


def test_a_spacy_pipeline_can_find_the_sentences(read, tmp_path):
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer", config={"punct_chars": [";"]})
    nlp.to_disk(tmp_path / "pipeline")
    records = read("Wu left; Rain fell. It shut.", "documents", spacy_model=tmp_path / "pipeline")
    assert texts(records) == ["Wu left;", "Rain fell. It shut."]


def test_a_folder_gives_its_text_files_in_order(tmp_path, caplog):
    for name in ("b.txt", "a/b.TXT", ".hidden.txt", "scan.pdf"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Wu left.")
    assert [source.name for source in find_inputs([tmp_path], warn=True)] == ["a/b.TXT", "b.txt"]
    assert "scan.pdf). Save a PDF" in caplog.text


@pytest.mark.parametrize("kind", ["auto", "documents"])
@pytest.mark.parametrize("name", ["a.pdf", "a.DOCX", "a.xlsx"])
def test_a_pdf_or_an_office_file_is_named_as_such(tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n")
    with pytest.raises(FactError, match=r"Save a document as \.txt"):
        list(read_sentences([tmp_path / name], kind=kind))
    with pytest.raises(FactError, match="Save a PDF"):
        find_inputs([tmp_path])


def test_a_text_column_is_blamed_when_the_file_is_plain_text(read):
    with pytest.raises(FactError, match="plain text, leave that option out"):
        read("Wu left.\n", text_column="body")


def test_text_with_no_blank_line_is_split_before_it_is_all_read(monkeypatch):
    monkeypatch.setattr(splitting, "_PIECE_CHARACTERS", 300)
    lines = iter(["Wu said that", "prices will rise."] * 200)
    sentences = splitting.split_document(lines)
    assert {next(sentences).text for _ in range(50)} == {"Wu said that\nprices will rise."}
    assert len(list(lines)) > 200


ENTITIES = [("&quot;", "&quot;"), ("&#8220;", "&#x201D;"), ("&lsquo;", "&rsquo;")]


@pytest.mark.parametrize(
    "marks", ['""', "“”", "‘’", "''", "«»", "„“", ("``", "''"), "`'", *ENTITIES]
)
def test_a_quotation_is_followed_across_sentences(read, marks):
    text = "Wu spoke. {}We won. The workers' mill didn't shut. It is over,{} he said. Rain fell."
    found = quoted(read(text.format(*marks)))
    assert found == ["We won.", "The workers' mill didn't shut.", "It is over,"]


FOUR = "We won. It shut. Rain fell. He left."


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"We won. It shut.\n\n"Rain fell. He left."\n\nWu came.', FOUR),
        ('"We won. It shut.\n"Rain fell. He left."\nWu came.', FOUR),
        ("“We won. It shut.\n\nRain fell.” Wu came.", "We won. It shut. Rain fell."),
        ("`` We won .\nIt shut .\nHe left . ''\nWu came .", "We won . It shut . He left ."),
        ('" We won .\nIt shut .\nHe left , " Wu said .', "We won . It shut . He left ,"),
        ('"The 12" pipe burst. It shut." Wu came.', 'The 12" pipe burst. It shut.'),
        ("“We won. He said “go” twice. It shut.” Wu came.", "We won. He said “go” twice. It shut."),
        ('The 12" pipe burst. It shut. The 6" pipe held.', ""),
        ('Wu said "it is over. It shut. The 6" pipe held.', ""),
        ('"We won. It shut.\n\nRain fell. Wu came.\n\n"He left."', "He left."),
        ("Wu liked the '90s. It shut. The workers' pay rose.", ""),
        ('"We won," Wu said. It shut. He called it "over".', ""),
    ],
)
def test_only_what_lies_between_paired_marks_is_quoted(read, content, expected):
    assert " ".join(quoted(read(content))) == expected


def test_a_mark_with_no_partner_in_reach_quotes_nothing(read):
    assert not quoted(read('"We won. ' + "It shut. " * (MAX_SENTENCES + 1) + 'He left."'))
    assert not quoted(read('"We won. It shut.\n\n' + "It shut.\n\n" * 10 + 'He left."'))


def test_shuffled_sentences_are_not_read_as_one_quotation(read):
    assert not quoted(read('He left."\nIt shut."\n"We won.\nRain fell.\nWu came."\n'))


def test_quotations_are_followed_within_a_document_of_json_sentences(read):
    lines = zip(
        "aaabb", ['"We won.', "It shut.", 'He left."', '"Rain fell.', "Wu came."], strict=True
    )
    content = json_lines(*({"document": name, "text": text} for name, text in lines))
    assert quoted(read(content)) == ["We won.", "It shut.", "He left."]
    assert not quoted(read(content, quotations=False))


PIECES = ["Wu", "left", "Mr.", "J.", "12", "北京。", "é", "x" * 250, *".!?,\"“”'’`(){-#", "''"]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*PIECES, *" " * 12, *"\n" * 5, "\t", "\xa0", "\x0c"]), max_size=60),
    st.sampled_from(["auto", "sentences", "documents"]),
)
def test_any_text_is_covered_once_and_offsets_lead_back(tmp_path_factory, pieces, kind):
    text, path = "It " + "".join(pieces), tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode())
    records = list(read_sentences([path], kind=kind))
    assert "".join("".join(record.text for record in records).split()) == "".join(text.split())
    for record in records:
        assert text[record.extra["document_start"] : record.extra["document_end"]] == record.text
        assert all(0 <= a < b <= len(record.text) for a, b in record.extra.get("quoted", []))
