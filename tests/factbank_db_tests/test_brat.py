import json

import pytest

from fact_eval import FactError
from factbank_db import ReadOptions, import_corpus, load_corpus, read_corpus
from tests.factbank_db_tests.examples import brief, write

TEXT = "The clerk said the judge doubts the deal will close.\nShe took the sign down.\n"


def mark(mark_id, mark_type, *pieces, text=TEXT):
    offsets = ";".join(f"{text.index(p)} {text.index(p) + len(p)}" for p in pieces)
    return f"{mark_id}\t{mark_type} {offsets}\t{' '.join(pieces)}"


CLERK, JUDGE = mark("T1", "Source", "clerk"), mark("T2", "Source", "judge")
CLOSE, SAID = mark("T3", "Event", "close"), mark("T4", "Event", "said")
LABELLED = [CLOSE, "A1\tFactuality T3 PR-"]
EVENT = [JUDGE, CLOSE, "E1\tEvent:T3 Source:T2", "A1\tFactuality E1 PR-"]


def document(lines, name="doc", text=TEXT):
    write(f"marked/{name}.txt", text)
    return write(f"marked/{name}.ann", "".join(f"{line}\n" for line in lines))


def read(lines, text=TEXT, **names):
    document(lines, text=text)
    return read_corpus("brat", "marked", ReadOptions(brat_names=names))


def kinds(corpus):
    return [note.kind.partition(":")[0] for note in corpus.notes]


@pytest.mark.parametrize(
    "lines",
    [
        LABELLED,
        [CLOSE, "A1\tlabel T3 PR_minus"],
        [CLOSE, "E1\tEvent:T3 ", "A1\tFactuality E1 PR-"],
        [CLOSE, "E1\tEvent:T3", "A1\tFactuality T3 PR-"],
        [CLOSE, "A1\tPR_minus T3"],
        [mark("T3", "PR-", "close")],
        [mark("T3", "PRneg", "close"), "E1\tPRneg:T3"],
        [*LABELLED, mark("T1", "Author", "The"), "R1\tSource Arg1:T3 Arg2:T1"],
    ],
)
def test_a_label_is_an_attribute_or_a_type(lines):
    corpus = read(lines)
    assert [brief(record) for record in corpus.records] == [["close PR-"], []]
    assert (corpus.projection, corpus.records[0].exhaustive, corpus.notes) == ("author", True, [])


@pytest.mark.parametrize("written", ["-2.6", "-2,6", "−2.60"])
def test_a_score_is_kept(written):
    document([CLOSE, f"A1\tFactuality T3 {written}"])
    import_corpus("brat", "marked", "marked")
    (attitude,) = load_corpus("marked")["train"][0].attitudes
    assert (attitude.score, attitude.label, attitude.raw_label) == (-2.6, "CT-", None)


@pytest.mark.parametrize(
    "lines",
    [
        EVENT,
        [JUDGE, *LABELLED, "R1\tSource Arg1:T3 Arg2:T2"],
        [JUDGE, *LABELLED, "R1\tSource_of Arg1:T2 Arg2:T3"],
        [JUDGE, mark("T3", "PR-", "close"), "E1\tPR-:T3 Holder:T2"],
    ],
)
def test_a_label_with_a_source_is_that_sources_alone(lines):
    record = read(lines).records[0]
    assert brief(record) == ["judge > close PR-"]
    assert (record.projection, record.exhaustive) == ("chains", False)


@pytest.mark.parametrize(
    "links",
    [
        ["R1\tSource Arg1:T3 Arg2:T2", "R2\tWithin Arg1:T2 Arg2:T1"],
        ["R1\tSource Arg1:T3 Arg2:T2", "R2\tWithin Arg2:T1 Arg1:T2"],
        ["R1\tSource Arg1:T3 Arg2:T2", "R2\tSource Arg1:T2 Arg2:T1"],
        ["R1\tSource Arg1:T2 Arg2:T3", "R2\tSource Arg1:T1 Arg2:T2"],
    ],
)
def test_sources_nest_and_each_has_its_own_label(links):
    authors = [mark("T5", "Event", "close"), "A2\tFactuality T5 UU"]
    record = read([*links, CLERK, JUDGE, *LABELLED, *authors]).records[0]
    assert (brief(record), record.exhaustive) == (["close UU", "clerk > judge > close PR-"], True)


def test_sources_without_words_in_the_sentence_are_gen_and_dummy():
    lines = [CLERK, mark("T2", "GEN", "She"), mark("T3", "UU", "took")]
    corpus = read([*lines, "E1\tUU:T3 Source:T1", "E2\tUU:T3 Source:T2"])
    assert sorted(brief(corpus.records[1])) == ["DUMMY > took UU", "GEN > took UU"]
    assert [note.detail for note in corpus.notes] == ["clerk"]


@pytest.mark.parametrize("counted", ["\n", "\r\n"])
@pytest.mark.parametrize("saved", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("counted_mark", "saved_mark"), [("", ""), ("", "\ufeff"), ("\ufeff",) * 2]
)
def test_line_endings_and_byte_order_marks_change_nothing(counted, saved, counted_mark, saved_mark):
    text = "Café news 🙂\n\nThe old mill was sold and the\nworkers left.\nNobody came.\n"

    def lines(text):
        return [mark("T1", "CT+", "left", text=text), mark("T2", "CT-", "came", text=text)]

    clean = read(lines(text), text).records
    assert [brief(record) for record in clean] == [[], ["left CT+"], ["came CT-"]]
    written = [line + saved[:-1] for line in lines(counted_mark + text.replace("\n", counted))]
    assert read(written, saved_mark + text.replace("\n", saved)).records == clean


def test_a_discontinuous_span_runs_from_its_first_word_to_its_last():
    corpus = read([mark("T1", "CT+", "took", "down")])
    assert brief(corpus.records[1]) == ["took the sign down CT+"]
    assert kinds(corpus) == ["discontinuous span"]


def test_a_span_over_a_line_break_stays_in_one_sentence():
    text = "Plane takes\r\nOff at last\r\n"
    corpus = read([mark("T1", "CT+", "takes\r", "Off", text=text)], text)
    assert ([brief(record) for record in corpus.records], corpus.notes) == ([["takes Off CT+"]], [])


def test_an_annotators_folder_is_read_whole_with_its_split(run):
    remarks = ["#1\tAnnotatorNotes T3\tcheck \x1b[2J this", "A2\tTense T3 future"]
    document([*LABELLED, *remarks], "train/week1/a")
    document(LABELLED, "test/a")
    document([], "train/later")
    write("marked/annotation.conf", "[entities]\nEvent\n")
    write("marked/.stats_cache", b"\x80")
    printed = run("import", "brat", "marked")
    assert "\x1b" not in printed
    assert all(word in printed for word in ("annotation.conf", "later.ann", "Tense", "check"))
    splits = load_corpus("marked")
    assert [record.id for record in splits["test"]] == ["test/a:1", "test/a:2"]
    assert {record.document for record in splits["train"]} == {"train/week1/a"}


@pytest.mark.parametrize("suffix", [".ann", ".txt"])
def test_one_document_is_read_by_either_of_its_files(suffix):
    records = read_corpus("brat", document(LABELLED).with_suffix(suffix)).records
    assert (records[0].id, brief(records[0])) == ("doc:1", ["close PR-"])


@pytest.mark.parametrize("suffix", [".ann", ".txt"])
def test_a_file_without_its_partner_is_named_until_it_is_skipped(run, suffix):
    document(LABELLED)
    write(f"marked/alone{suffix}", "")
    assert f"alone{suffix}: This file has no" in run("import", "brat", "marked", fails=True)
    run("import", "brat", "marked", "--skip", "alone.*")


def test_an_event_with_no_label_gets_none():
    corpus = read([*LABELLED, SAID])
    assert (brief(corpus.records[0]), kinds(corpus)) == (["close PR-"], ["event with no label"])
    assert [record.exhaustive for record in corpus.records] == [False, True]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "Nothing is annotated"),
        ([mark("T1", "Fact", "said")], "No annotation has a label.*'Fact'"),
        ([CLOSE, "A1\tFactuality T3 likely"], "line 2: The value 'likely'"),
        ([CLOSE, "A1\tFactuality T3 5"], "line 2: The value '5'"),
        ([*LABELLED, "A2\tNegation T3"], "line 3.*Negation=ignore"),
        ([*LABELLED, "A2\tSecondPass T3 CT-"], "SecondPass=Factuality"),
        ([*LABELLED, "A2\tFactuality T3 UU"], "two labels"),
        ([*LABELLED, mark("T5", "UU", "close")], "two labels from the author"),
        ([mark("T1", "UU", "close"), mark("T2", "CT_plsu", "said")], "CT_plsu=LABEL"),
        ([JUDGE, *LABELLED, "R1\tSaidBy Arg1:T3 Arg2:T2"], "SaidBy=Source"),
        ([CLERK, *EVENT, "R1\tNested Arg1:T1 Arg2:T2"], "Nested=Within"),
        ([CLERK, *EVENT, "R1\tSource Arg1:T1 Arg2:T2"], "which end"),
        ([CLERK, *EVENT, "R1\tWithin Arg1:T1 Arg2:T2", "R2\tWithin Arg1:T2 Arg2:T1"], "cycle"),
        (
            [CLERK, JUDGE, mark("T3", "UU", "close"), "E1\tUU:T3 Source:T1 Source2:T2"],
            "two sources",
        ),
        ([JUDGE, *LABELLED, "E1\tEvent:T3 Source:T2"], "label is on T3 and the source is on E1"),
        ([*LABELLED, "R1\tSource Arg1:T3 Arg2:T9"], "line 3: No entity or event has the id 'T9'"),
        ([*LABELLED, CLOSE], "used twice"),
        (["T1\tCT+ 11 15\tsaid"], "line 1: The text has 'aid '"),
        (["said CT+"], "line 1: The line 'said CT\\+' is not"),
    ],
)
def test_what_could_change_a_label_stops_the_import(lines, message):
    with pytest.raises(FactError, match=message):
        read(lines)


def test_an_annotators_own_names_are_translated(run):
    links = ["R1\tSaidBy Arg1:T3 Arg2:T2", "R2\tTheme Arg1:T3 Arg2:T1"]
    document([CLERK, JUDGE, CLOSE, "A1\tCertainty T3 unlikely", *links])
    names = ["Certainty=Factuality", "unlikely=PR-", "saidby=Source", "Theme=ignore"]
    report = run("import", "brat", "marked", "--json", *(f"--brat-name={name}" for name in names))
    assert json.loads(report)["attitudes"] == 1
    assert brief(load_corpus("marked")["train"][0]) == ["judge > close PR-"]


@pytest.mark.parametrize("path", ["marked", "marked/doc.txt", "marked/doc.ann"])
def test_import_text_names_the_brat_reader(run, path):
    document(LABELLED)
    assert "import brat" in run("import", "text", path, fails=True)
