"""The spaCy component, on a tiny real model."""

import pickle
import subprocess
import sys

import pytest
import spacy
from spacy.tokens import Doc, DocBin
from spacy.util import ignore_error

from fact_train.harness.family import Refused

TEXT = "Okafor sold the yard. Wu said prices will rise."
ROWS = [("sold", "CT+"), ("said", "CT+"), ("rise", "UU"), ("Wu", "rise", "CT+")]


@pytest.fixture(scope="module")
def nlp(memorized_run):
    nlp = spacy.blank("en")
    nlp.add_pipe("factuality", config={"run": str(memorized_run), "precision": "fp32"})
    return nlp


def rows(doc):
    return [(*map(str, a.source), a.target.text, a.label) for a in doc._.attitudes]


def test_attitudes_are_spans_of_the_doc(nlp):
    doc = nlp(TEXT)
    assert rows(doc) == ROWS
    assert (doc._.attitudes[-1].source[0].start, doc._.attitudes[-1].target.start) == (5, 9)
    assert doc[5:].as_doc(copy_user_data=True)._.attitudes is None


def test_speakers_come_from_the_doc_itself(nlp):
    named, alone = (doc._.attitudes[-1] for doc in nlp.pipe([f"Li Wu spoke. {TEXT}", TEXT]))
    assert (named.speakers, alone.speakers) == (("Li Wu",), ("Wu",))
    assert (named.source_phrases[0].text, named.claim.text) == ("Wu", "prices will rise")


def test_pipe_gives_each_doc_its_own_attitudes(nlp):
    docs = nlp.pipe([TEXT, "", "The mill may shut.", " \n", TEXT], batch_size=3)
    assert [rows(doc) for doc in docs] == [ROWS, [], [("shut", "PR+")], [], ROWS]


def test_the_pipelines_own_sentences_are_used(nlp):
    doc = nlp.make_doc("Okafor sold the yard The mill may shut")
    doc[4].is_sent_start = True
    texts = [record.text for record in nlp(doc)._.fact_records]
    assert texts == ["Okafor sold the yard", "The mill may shut"]


@pytest.mark.parametrize("split_first", [False, True])
def test_a_quoted_sentence_is_not_the_authors(nlp, split_first):
    doc = nlp.make_doc('The yard. "The yard. She has not left. The yard."')
    doc = nlp(nlp.create_pipe("sentencizer")(doc) if split_first else doc)
    assert [row for row in rows(doc) if "left" in row] == [("left", "UU"), ("DUMMY", "left", "CT-")]


def test_attitudes_survive_serialization(nlp):
    doc = nlp(TEXT)
    saved = DocBin(docs=[doc], store_user_data=True).to_bytes()
    assert rows(next(DocBin().from_bytes(saved).get_docs(nlp.vocab))) == ROWS
    assert rows(Doc(nlp.vocab).from_bytes(doc.to_bytes())) == ROWS


def test_a_saved_pipeline_loads_again(nlp, tmp_path):
    nlp.to_disk(tmp_path)
    assert rows(spacy.load(tmp_path)(TEXT)) == ROWS


def test_too_long_a_sentence_is_refused_by_name(nlp):
    with pytest.raises(Refused, match="It begins 'Rain rain"):
        nlp("Rain" + " rain" * 600)


def test_the_error_handler_gets_only_the_doc_that_is_refused(nlp):
    texts = [TEXT, "Rain" + " rain" * 600, "The mill may shut."]
    with pytest.raises(Refused):
        list(nlp.pipe(texts))
    tolerant = pickle.loads(pickle.dumps(nlp))
    tolerant.set_error_handler(ignore_error)
    assert [rows(doc) for doc in tolerant.pipe(texts)] == [ROWS, [("shut", "PR+")]]


def test_spacy_finds_the_component_without_loading_torch():
    # spaCy itself imports torch if it can, so here it cannot.
    script = (
        "import sys; sys.modules['torch'] = None; import spacy\n"
        "assert spacy.blank('en').has_factory('factuality') and 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
