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
    with pytest.raises(FactError, match=r"put one post\.txt beside it"):
        read_corpus("ldccb", write("post.xml", examples.LDCCB))


def test_mpqa_pairs_holders_with_targets():
    first, second = stored("mpqa", write("orl/aaai19srl.dev0.conll.json", examples.MPQA).parent)
    assert (first.id, first.projection) == ("dev:0", "opinion")
    assert brief(first) + brief(second) == ["Ana > heavy rain None", "GEN > Tolls None"]
    assert [e["expression"]["text"] for e in second.extra["expressions"]] == ["hated", "sighs"]


def test_mpqa_refuses_a_span_outside_the_sentence():
    with pytest.raises(FactError, match="line 1: words 2 to 4"):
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
    with pytest.raises(FactError, match="import it as jiant"):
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
