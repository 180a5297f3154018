import random

import pytest

from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record, mention_at
from factbank_db import Entry, load_corpus, project, read_corpus
from factbank_db.labelled_text.writing import labelled_text_lines
from tests.factbank_db_tests.examples import TEXT, brief, flat, write


def read(content):
    return read_corpus("text", write("mine.txt", content))


def test_articles_give_ids_documents_and_splits():
    assert [(e.record.id, e.record.document, e.split) for e in read(TEXT).entries] == [
        ("mill-01:1", "mill-01", "train"),
        ("mill-01:2", "mill-01", "train"),
        ("mill-02:1", "mill-02", "test"),
        ("mill-02:2", "mill-02", "test"),
    ]


def test_chains_repeats_and_phrases_are_placed():
    _, second, third, fourth = read(TEXT).records
    assert "clerk > judge > close PR-" in brief(second)
    assert [a.target.start for a in second.attitudes if a.target.text == "said"] == [10, 57]
    assert third.attitudes[1] == Attitude((Mention("GEN"),), Mention("take off", 11, 19), "PS+")
    assert fourth.attitudes == ()


def test_headers_are_optional_and_a_backslash_starts_any_sentence():
    records = read('\\# 1 fell; GEN wept\n  "fell;" -; "GEN" CT+\n\\== ends in CT+\n').records
    assert [(r.id, r.text) for r in records] == [
        ("mine:1", "# 1 fell; GEN wept"),
        ("mine:2", "== ends in CT+"),
    ]
    assert records[0].attitudes == (
        Attitude((Mention("GEN", 10, 13),), Mention("fell;", 4, 9), "CT+"),
    )


def test_a_chain_may_start_with_the_author():
    spelled_out = read("Wu said it fell.\n  fell -; AUTHOR UU; AUTHOR > Wu CT+")
    assert spelled_out == read("Wu said it fell.\n  fell UU; Wu CT+")


def test_a_source_whose_word_is_author_reads_back_as_written():
    entries = read('AUTHOR SAYS IT FELL\n  FELL UU; "AUTHOR" CT+').entries
    assert entries[0].record.attitudes[1].source == (Mention("AUTHOR", 0, 6),)
    assert read("\n".join(labelled_text_lines(entries))).records == [entries[0].record]


def test_a_setting_needs_no_space_after_its_colon():
    (record,) = read("== a\n== Projection:author\n== exhaustive:false\nIt fell.").records
    assert (record.document, record.projection, record.exhaustive) == ("a", "author", False)


def test_headers_that_name_only_a_split_are_not_split_at_random(run):
    path = write("mine.txt", "== test\nIt fell.\n  fell CT+\n== Train\nIt rose.\n  rose CT+")
    assert "'== NAME train'" in run("import", "text", path, fails=True)
    run("import", "text", path, "--split-by", "article")
    assert read("== test\nIt fell.\n== bus\nIt rose.").records[0].document == "test"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n  ", "\n\t").replace("\n", "  \n\n"),
        lambda text: text.replace("CT-", "ct−").replace("UU", "uu").replace("train", "Train"),
        lambda text: text.replace("; ", ";").replace(" > ", ">").replace("CT+\n", "CT+;\n"),
    ],
)
def test_a_file_as_people_type_it_reads_the_same(change):
    assert read(change(TEXT)) == read(TEXT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("He said and said.\n  said CT+", "line 2: 'said' occurs 2 times"),
        ("He said.\n  said#2 CT+", "line 2: There is no said#2"),
        ("He said.\n  sai CT+", "line 2: 'sai' is not in the sentence"),
        ("He said.\n  said@0 CT+", "line 2: .* at character 0"),
        ("He said.\n  said maybe", "line 2: 'maybe' is not a label"),
        ("He said.\n  said", "line 2: 'said' is not a word and its label"),
        ("He said.\n  said -", "line 2: 'said' has no label"),
        ('He said.\n  "said CT+', "line 2: The mention .* cannot be read"),
        ('{"id": "1", "text": "He said."}', "line 1: This looks like JSON"),
        ("He said.\nsaid CT+", "line 2: This looks like a target line"),
        ("He said.\n  said CT+\n  said UU", "line 3: The author labels 'said' twice"),
        ("He said.\n  said UU; " + "He > " * 20 + "He UU", "line 2: .* the limit is 16"),
        ("== a tset", "line 1: The split 'tset' is unknown. Did you mean 'test'"),
        ("= a train\nHe said.\n  said CT+", "line 1: This looks like a header"),
        ("He said.\n  said CT+\n  == b test", "line 3: This header is indented"),
        ("He said.\n  said CT+ # not sure", "line 2: A comment follows the label"),
        ("My title\n== a", "line 2: There is text above"),
        ("== a\nHe said.\n== b\n  said CT+", "line 4: An indented line needs a sentence"),
        pytest.param("word " * 5000, "line 1: .* over the limit", id="long"),
        (b"ok\nCaf\xe9", "line 2: This is not UTF-8"),
    ],
)
def test_an_error_names_the_line(content, message):
    with pytest.raises(FactError, match=f"mine.txt, {message}"):
        read(content)


def test_factbank_survives_export_as_text(db, run):
    run("export", "factbank", "--format", "text", "--out", "all.txt")
    run("import", "text", "all.txt")
    for split, records in load_corpus("factbank").items():
        found = load_corpus("all")[split]
        assert [(r.id, r.text, r.attitudes) for r in found] == [
            (r.id, r.text, r.attitudes) for r in records
        ]


def test_an_author_only_export_still_says_so(db, run):
    run("export", "factbank", "--projection", "author", "--format", "text", "--out-dir", "author")
    assert {record.projection for record in flat(load_corpus("author")).values()} == {"author"}


def random_entry(rng, number):
    pieces = ["GEN", "a", "a", "é", "CT+", " ", " ", *'#;>=@"\\-', "==", "id:"]
    text = "".join(rng.choices(pieces, k=rng.randint(1, 9))) + "z"

    def mention():
        start = rng.randrange(len(text))
        return mention_at(text, start, rng.randint(start + 1, len(text)))

    target, names = mention(), [None, "-", "a b", "id:", "exhaustive:true", 'q"', "plain"]
    chains = [(), (mention(),), (Mention("DUMMY"), mention())][rng.randrange(2) :]
    attitudes = tuple(Attitude(chain, target, rng.choice(["CT+", "PS-"])) for chain in chains)
    record = Record(
        f"{text} {number}", text, attitudes, rng.choice(names), exhaustive=number % 3 > 0
    )
    return Entry(project(record, "chains"), rng.choice([None, "dev"]))


def test_any_sentence_and_mention_reads_back_as_written():
    rng = random.Random(0)
    entries = [random_entry(rng, number) for number in range(1000)]
    found = read("\n".join(labelled_text_lines(entries))).entries
    assert [Entry(project(record, "chains"), split) for record, split, _ in found] == entries
