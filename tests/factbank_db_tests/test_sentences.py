"""Where the sentences of a text start and end."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factbank_db import sentence_spans, spans_from_starts, unescape_quotation_marks


def sentences(text):
    return [" ".join(text[start:end].split()) for start, end in sentence_spans(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["The pier fell in 1931.[1]", "The owner denied it.[2][3]", "Divers may raise it."],
        ["The book (Lantern Press, 220 pp., $18) says so.", "Dray et al., 2011, disagree."],
        ["The vote failed.", "#OrloFerry trended all night."],
        ["The ferry left at 5 p.m.", "Officials denied it."],
        ["Asst. Chief Kollo met Ms. Dray at 5 p.m. Monday.", "Lt. Col. Li met Prof. Wu."],
        ["It scares me.", "Nobody said no.", "Fares rose."],
        ['"It is finished!" Kollo told reporters.', '"Who sank it?" Mayor Dray asked at noon.'],
        ['"Why?" he asked.', '"It is over!" Wu said on Monday.'],
        ['"Is it over?"', "Wu said that he would not answer."],
        ['"We won.', "The mill will shut.", 'It is over," Wu said.'],
        ["&quot;We won.", "It shut.&quot;", "&#8220;Why?&#8221; Wu asked."],
        ["`` We won .", "It shut . ''", "`` He left . ''"],
        ["Wu liked the '90s.", "It shut.", "The workers' pay rose."],
        ["Wu left.", "(It was cold.", "We froze.)", "Rain fell."],
        ['"The pier is gone."', "— Ines Kollo"],
        ["The vote failed.", "nobody was happy."],
    ],
)
def test_a_text_is_cut_where_its_sentences_end(expected):
    assert sentences(" ".join(expected)) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("width", [30, 45, 60, 80, 10_000])
def test_a_long_paragraph_splits_the_same_however_it_is_wrapped(width, newline):
    expected = ["Mr. Okafor of the U.S. Army sold the Orlo Yard.", '"Why?" Ana Wu asked.'] * 150
    assert sentences(newline.join(textwrap.wrap(" ".join(expected), width))) == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["Okafor sold the yard", "prices will rise, Wu said", "rain fell"],
        ["the ferry is late again", "who sank it?", "no idea", "fares rose"],
        ["Okafor sells the U.S. yard after a long and bitter dispute"] * 5 + ["Who is next?"],
    ],
)
def test_a_list_of_headlines_or_posts_is_not_joined(lines):
    assert sentences("\n".join(lines)) == lines


def test_another_splitters_breaks_leave_each_mark_with_its_sentence():
    text = 'Wu left. "It shut." Rain fell.'
    starts = [text.index("It"), text.index('" Rain')]
    expected = [(0, 8), (9, 19), (20, 30)]
    assert spans_from_starts(text, starts) == sentence_spans(text, lambda _: starts) == expected


def test_only_entities_of_quotation_marks_are_unescaped():
    text, offsets = unescape_quotation_marks("&ldquo;A&amp;B&#x201D;")
    assert text == "“A&amp;B”"
    assert [offsets[0], offsets[1], offsets[-2], offsets[-1]] == [0, 7, 14, 22]


PIECES = ["Wu", "left", "Mr.", "12", "北京。", "😀", "\ud800", "&quot;", *".!?,\"“”'`()[]-#"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, *"      \n\n\r\t\xa0\x0c\u2028"]), max_size=50))
def test_every_character_lies_in_one_sentence(pieces):
    text = "".join(pieces)
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())
