import json

import pytest

from fact_eval.problems import FactError
from factbank_db import corpus_available, how_to_obtain, import_corpus, load_corpus, read_corpus
from tests.factbank_db_tests import examples
from tests.factbank_db_tests.examples import brief, flat, write


def stored(corpus_format, path):
    import_corpus(corpus_format, path, "corpus")
    return [record for _, record in sorted(flat(load_corpus("corpus")).items())]


def test_gate_gives_a_sentence_a_line_with_the_authors_beliefs():
    first, second = stored("gate", write("lu/news/doc.xml", examples.GATE).parent.parent)
    assert (first.id, first.text, first.projection) == ("news/doc:1", "Ana left & wept.", "author")
    assert brief(first) + brief(second) == ["left CB", "come back NCB", "sing NA"]
    assert [(a.label, a.score) for a in second.attitudes] == [("PR+", 2), ("UU", 0)]
    assert second.extra == {"future_targets": [[8, 17]]}


def test_gate_notes_what_it_cannot_use():
    odd = examples.GATE.replace("Not Applicable", "Rumour").replace('EndNode="8"', 'EndNode="34"')
    assert [note.kind for note in read_corpus("gate", write("doc.xml", odd)).notes] == [
        "annotation of another type: skipped",
        "annotation that is not within one sentence: skipped",
    ]


@pytest.mark.parametrize("corpus_format", ["gate", "ldccb"])
@pytest.mark.parametrize("entity", ['"many words"', 'SYSTEM "doc.txt"'])
def test_xml_expands_no_entity(corpus_format, entity):
    write("doc.txt", "Ana left.")
    path = write("doc.xml", f"<!DOCTYPE a [<!ENTITY e {entity}>]><a>&e;</a>")
    with pytest.raises(FactError, match="declares XML entities"):
        read_corpus(corpus_format, path)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_ldccb_finds_sentences_between_markup(ending):
    write("cb/source/post.cmp.txt", examples.LDCCB_SOURCE.replace("\n", ending))
    write("cb/annotation/post.cb.xml", examples.LDCCB)
    first, second = stored("ldccb", "cb")
    assert (first.text, brief(first)) == ("Dr. Ames left.", ["left CB"])
    assert second.text == "He says taxes will rise, and they may rise again."
    assert [(a.target.start, a.raw_label) for a in second.attitudes] == [(19, "ROB"), (38, "NCB")]


def test_ldccb_notes_offsets_that_have_drifted():
    write("post.txt", "  " + examples.LDCCB_SOURCE)
    corpus = read_corpus("ldccb", write("post.xml", examples.LDCCB))
    assert [a.target.start for a in corpus.records[1].attitudes] == [19, 38]
    assert len(corpus.notes) == 3


def test_ldccb_needs_its_source_text():
    with pytest.raises(FactError, match=r"Put one post\.txt beside it"):
        read_corpus("ldccb", write("post.xml", examples.LDCCB))


def test_mpqa_pairs_holders_with_targets():
    first, second = stored("mpqa", write("orl/aaai19srl.dev0.conll.json", examples.MPQA).parent)
    assert (first.id, first.projection) == ("dev:0", "opinion")
    assert brief(first) + brief(second) == ["Ana > heavy rain None", "GEN > Tolls None"]
    assert [e["expression"]["text"] for e in second.extra["expressions"]] == ["hated", "sighs"]


def test_mpqa_refuses_a_span_outside_the_sentence():
    with pytest.raises(FactError, match="line 1: The words 2 to 4"):
        read_corpus("mpqa", write("orl.json", examples.MPQA.replace("2,3", "2,4")))


def test_umr_gives_chains_and_keeps_strengths():
    first, second = stored("umr", write("doc.umr", examples.UMR))
    assert brief(first) == [
        "says AFF",
        "Ana > doubts full-affirmative",
        "Ana > Bo > fell down partial-negative",
    ]
    assert [a.label for a in first.attitudes] == ["CT+", "CT+", "PR-"]
    assert brief(second) == ["DUMMY > broke neutral-affirmative"]


def test_a_cycle_of_umr_sources_is_noted_and_ends():
    cyclic = examples.UMR.replace("(author :full-affirmative s1p)", "(s1p2 :full-affirmative s1p)")
    corpus = read_corpus("umr", write("doc.umr", cyclic))
    assert (brief(corpus.records[0]), corpus.records[0].exhaustive) == (["says AFF"], False)
    assert ["cycle" in note.kind for note in corpus.notes] == [True] * 3


def test_a_folder_keeps_its_ids_and_the_store_adds_the_split():
    for split in ("train", "dev", "test"):
        write(f"uw/{split}.jsonl", examples.JIANT)
    assert [records[0].id for records in load_corpus("uw").values()] == ["0", "0", "0"]
    assert [record.id for record in stored("jiant", "uw")] == ["dev:0", "test:0", "train:0"]
    assert [entry.split for entry in read_corpus("jiant", "uw").entries] == ["train", "dev", "test"]


def test_a_folder_may_hold_any_format():
    write("mixed/train.jsonl", examples.JIANT)
    write("mixed/uw.dev.conll", examples.CONLL)
    write("mixed/test.txt", "Cy ran.\n  ran PS+\n")
    splits = load_corpus("mixed", "author")
    assert [records[0].attitudes[0].score for records in splits.values()] == [2.25, -1.5, 1]


def test_two_files_for_one_split_are_refused():
    write("both/a.test.conll", examples.CONLL)
    write("both/b.test.conll", examples.CONLL)
    with pytest.raises(FactError, match="could be the test file"):
        read_corpus("conll", "both")


def test_jiant_is_not_taken_for_records_with_no_attitudes():
    with pytest.raises(FactError, match="Import it as jiant"):
        read_corpus("records", write("train.jsonl", examples.JIANT))


def test_records_keep_their_other_fields():
    attitude = {"source": ["Al"], "target": "ran", "label": "CT+", "confidence": 0.5}
    line = {"id": "a", "text": "Al ran", "attitudes": [attitude], "exhaustive": False, "url": [1]}
    (record,) = stored("records", write("mine.jsonl", json.dumps(line)))
    assert (brief(record), record.attitudes[0].confidence) == (["Al > ran CT+"], 0.5)
    assert (record.extra, record.exhaustive) == ({"url": [1]}, False)


def test_a_missing_corpus_says_how_to_get_it():
    assert corpus_available("sample")
    assert not corpus_available("uw")
    with pytest.raises(FactError, match="factbank-db fetch uw"):
        load_corpus("uw")
    assert "--by sentence --as factbank-old" in how_to_obtain("factbank-old")


def test_ldccb_keeps_titles_with_their_names_and_never_cuts_an_annotation():
    text = "<p>Lt. Col. Li met Prof. Wu. They left. Then it rained. It stopped.</p>"
    write("post.txt", text)
    annotation = (
        f'<doc><annotation offset="{text.index("left")}"><annotation_text>left. Then'
        "</annotation_text><belief_type>CB</belief_type></annotation></doc>"
    )
    assert [
        record.text for record in read_corpus("ldccb", write("post.xml", annotation)).records
    ] == [
        "Lt. Col. Li met Prof. Wu.",
        "They left. Then it rained.",
        "It stopped.",
    ]


def test_the_folders_of_ldccb_are_its_split_and_no_text_goes_unread():
    for split in ("train", "test"):
        write(f"cb/data/source/{split}/post.cmp.txt", examples.LDCCB_SOURCE)
        write(f"cb/data/annotation/{split}/post.cb.xml", examples.LDCCB)
    corpus = import_corpus("ldccb", "cb", "ldccb")
    assert {entry.record.document: entry.split for entry in corpus.entries} == {
        "data/annotation/test/post.cb": "test",
        "data/annotation/train/post.cb": "train",
    }
    write("cb/data/source/test/other.cmp.txt", "It fell.")
    with pytest.raises(FactError, match=r"other\.cmp\.txt: No \.xml file"):
        read_corpus("ldccb", "cb")


def umr_block(words, graph, alignment, modal="", number=1):
    return (
        f"# :: snt{number}\nWords: {words}\n# sentence level graph:\n{graph}\n# alignment:\n"
        f"{alignment}\n# document level annotation:\n(s{number}s0 / sentence :modal ({modal}))\n"
    )


def test_withheld_umr_sentences_and_empty_files_are_noted():
    withheld = "# meta-info :: type = not_in_release\n# :: snt1\n# sentence level graph:\n"
    sank = umr_block("It sank", "(s2s / sink-01)", "s2s: 2-2", "(s1p :full-negative s2s)", 2)
    write("umr/a.umr", withheld + sank)
    write("umr/b.umr", withheld)
    write("umr/c.umr", "\n")
    corpus = read_corpus("umr", "umr")
    assert [(r.id, brief(r)) for r in corpus.records] == [("a:2", ["DUMMY > sank full-negative"])]
    assert sum(note.kind.endswith("skipped") for note in corpus.notes) == 3
    with pytest.raises(FactError, match="line 1: This sentence has no 'Words:' line"):
        read_corpus("umr", write("damaged.umr", sank.replace("Words:", "")))


@pytest.mark.parametrize("relation", [":modal-strength", ":modstr"])
def test_a_strength_in_the_sentence_graph_is_the_authors_only_in_a_main_clause(relation):
    graph = (
        f"(s1a / and :op1 (s1l / leave-01 {relation} full-negative)\n"
        f":op2 (s1s / say-01 :ARG1 (s1f / fall-01 {relation} full-affirmative)\n"
        f"{relation} partial-affirmative) :op3 (s1r / rain-01 {relation} AFF :quote s1s))"
    )
    block = umr_block("left said fell rained", graph, "s1l: 1-1\ns1s: 2-2\ns1f: 3-3\ns1r: 4-4")
    corpus = read_corpus("umr", write("doc.umr", block))
    (record,) = corpus.records
    assert brief(record) == ["left full-negative", "said partial-affirmative"]
    assert not record.exhaustive
    assert [note.place for note in corpus.notes] == ["doc.umr, line 5", "doc.umr, line 6"]


@pytest.mark.parametrize("node", ["have-condition-91", "have-condition", "purpose", "s1c"])
def test_a_condition_or_a_purpose_is_no_source(node):
    graph = "(s1r / row-01 :mod (s1c / purpose :ARG1 (s1f / fish-01)))"
    modal = f"(AUTH :AFF s1r) (author :neutral-affirmative {node}) ({node} :full-affirmative s1f)"
    block = umr_block("Dray rowed to fish", graph, "s1r: 2-2\ns1c: 3-3\ns1f: 4-4", modal)
    corpus = read_corpus("umr", write("doc.umr", block))
    assert (brief(corpus.records[0]), corpus.records[0].exhaustive) == (["rowed AFF"], False)
    assert [note.kind for note in corpus.notes] == ["edge from a condition or a purpose: skipped"]


@pytest.mark.parametrize(
    "content",
    [
        "id,sentence,mean\n1,Wu left.,3\n",
        "0_1_1\tEvent\tpos\n",
        examples.CONLL,
        "Prose.",
    ],
)
def test_a_file_with_no_label_is_not_taken_for_labelled_text(content):
    with pytest.raises(FactError, match="no target with a label"):
        read_corpus("text", write("other.txt", content))


def test_import_text_names_the_reader_of_an_edge_list():
    with pytest.raises(FactError, match="import modal-dependency"):
        read_corpus("text", write("trees.txt", examples.MODAL_DEPENDENCY))


def test_modal_dependency_trees_give_chains_and_their_files_split():
    corpus = read_corpus("modal-dependency", write("dev_trees.txt", examples.MODAL_DEPENDENCY))
    assert {record.id: (brief(record), record.exhaustive) for record in corpus.records} == {
        "gazette_17:1": (["says pos", "Ana > Bo > closed neg"], False),
        "gazette_17:2": (["DUMMY > thought pn", "GEN > want pp"], False),
        "gazette_18:1": (["took off pos"], True),
    }
    labels = [attitude.label for record in corpus.records for attitude in record.attitudes]
    assert labels == ["CT+", "CT-", "UU", "PR+", "CT+"]
    assert {entry.split for entry in corpus.entries} == {"dev"}
    assert [note.place for note in corpus.notes] == [f"dev_trees.txt, line {n}" for n in (10, 12)]


@pytest.mark.parametrize(
    ("edges", "reason"),
    [
        ("0_0_0 Event -3_-3_-3 maybe", "known label"),
        ("0_4_4 Event -3_-3_-3 pos", "outside the text"),
        ("0_3_3 Event 0_0_0 pos", "no parent"),
        ("0_3_3 Event 0_0_0 pos\n0_0_0 Conceiver 0_0_0 pos", "cycle"),
    ],
)
def test_an_odd_modal_edge_is_noted_and_gives_no_attitude(edges, reason):
    corpus = read_corpus("modal-dependency", write("a.txt", f"{examples.MODAL_DEPENDENCY}{edges}"))
    assert (brief(corpus.records[-1]), corpus.records[-1].exhaustive) == (["took off pos"], False)
    assert reason in corpus.notes[-1].kind


def test_modal_trees_without_text_say_how_to_obtain_it():
    trees = write("a.txt", "filename:<doc id=a\nEDGE_LIST\n0_1_1\tEvent\t-3_-3_-3\tpos\n")
    with pytest.raises(FactError, match=r"line 1: This tree has no text.*Ask the first author"):
        read_corpus("modal-dependency", trees)


def test_maven_fact_gives_the_authors_labels_in_its_own_split():
    write("maven/train.jsonl", examples.MAVEN_FACT)
    # The relations between a document's events can make its line longer than other formats allow.
    long_line = examples.MAVEN_FACT.replace('"d1"', f'"d2","relations":"{"x" * 1_100_000}"')
    write("maven/valid.jsonl", f"\ufeff{long_line}\r\n")
    corpus = read_corpus("maven-fact", "maven")
    assert [brief(record) for record in corpus.records[:3]] == [["left Uu"], ["Come back PS+"], []]
    assert [entry.split for entry in corpus.entries] == ["train"] * 3 + ["dev"] * 3
    (attitude,) = corpus.records[1].attitudes
    assert (attitude.label, attitude.score, corpus.projection) == ("PR+", 1, "author")


@pytest.mark.parametrize(("right", "wrong"), [("[1,2]", "[0,1]"), ("[1,2]", "[1,9]"), ("Uu", "?")])
def test_an_odd_maven_fact_event_is_noted_and_gives_no_attitude(right, wrong):
    corpus = read_corpus("maven-fact", write("a.jsonl", examples.MAVEN_FACT.replace(right, wrong)))
    assert (corpus.records[0].attitudes, corpus.records[0].exhaustive) == ((), False)
    assert [note.place for note in corpus.notes] == ["a.jsonl, line 1"]
