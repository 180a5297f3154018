"""The rules for speakers and phrases, on invented sentences whose heads are given."""

import random
import re

import pytest
from msgspec.structs import replace

from fact_eval import DUMMY, Attitude, Mention, Record, mention_at, phrase_text, write_records
from fact_eval.mentions import word_spans
from fact_train import add_speakers
from fact_train.documents.sentences import document_records, split_document
from tests.toy import labelled


def speakers(marked):
    """The speaker of each word in braces. `{}` stands for a DUMMY in its sentence."""
    text, spans = "", []
    for number, piece in enumerate(re.split("[{}]", marked)):
        if number % 2:
            spans.append((len(text), len(text) + len(piece)))
        text += piece
    records = []
    for record in document_records(Record("d", ""), split_document(text.split("\n"))):
        shift, target = record.extra["document_start"], Mention("event")
        own = [(a - shift, b - shift) for a, b in spans if 0 <= a - shift < len(record.text)]
        sources = [mention_at(record.text, a, b) if a < b else Mention(DUMMY) for a, b in own]
        records.append(replace(record, attitudes=tuple(Attitude((s,), target) for s in sources)))
    return [a.source[0].speaker for record in add_speakers(records) for a in record.attitudes]


NAMED = [
    ("Li Wu", '"We won," {Wu} said. "The {}mill will shut." Li Wu runs it.'),
    ("Li Wu", '"{We} won. The {}mill will shut. {I} am glad," Li {Wu} said.'),
    ("Li Wu", "Li Wu said: &quot;We won. The {}mill will shut.&quot; {He} left."),
    ("Li Wu", "`` We won , '' Li {Wu} said .\n`` The {}mill will shut . ''\n{He} said no more ."),
    ("Li Wu", "‘We won,’ said Li Wu. ‘The {}mill will shut.’"),
    (
        "Li Wu",
        "Senator Li\xa0Wu, {who} denies it, left. The {senator} said no. Mr. {Wu} lied.",
    ),
    ("Li Wu", "A {spokesman}, Li {Wu}, said no. The {spokesman} said that {he} knew."),
    ("Li Wu", "Li Wu is here.\n\n{WU}: We won. {I} think so."),
    ("Li Wu", "Wu Says Mill Will Shut This Year\n\nLi {Wu} said so. {Wu} left."),
    ("Ana Ruiz", "Ana Ruiz, a biologist at Kew, met John Dray. {She} said no."),
    ("Ana Ruiz", "Ana Ruiz, a biologist at Kew {who} led the work, left. The {biologist} said no."),
    (
        "Ana Ruiz",
        "Yesterday Acme Chief Executive Ana {Ruiz} said no. Asked about Dray, {she} left.",
    ),
    ("Ana Ruiz", "Filmmaker Ana {Ruiz} said no."),
    ("Tamsin Rau", '"No," said the {author}, oceanographer Tamsin Rau. "It {}sank."'),
    ("Casimiro Paz", "It was found by Casimiro Paz, a dentist who digs. {He} said no."),
    ("Ana Ruiz", 'When Mary Dray died, Ana Ruiz on Monday released this:\n\n"It {}hurts."'),
    ("Antony Dray", "Secretary of State Antony {Dray} said no."),
    ("Xi Lanping", "President Xi Lanping arrived. {Xi} said that {he} knew."),
    ("Ursula von der Mark", "Ursula von der Mark arrived. Von der {Mark} said no. {She} left."),
    ("José López Durán", "José López Durán arrived. López {Durán} said no. {López} left."),
    ("Omar al-Rashid", "Omar al-Rashid arrived. {Al-Rashid} said no."),
    ("Ngozi Okonjo-Eze", "Dr. Ngozi Okonjo-Eze arrived. {Okonjo-Eze} said no."),
    (
        "Acme Motor Co.",
        "Acme Motor Co. cut jobs. {Acme} said {it} would grow. The {company} agreed.",
    ),
    ("Norvik", "Shares of Norvik fell. {Norvik} said {it} knew. The {company} denied it."),
    ("Bank of Ruritania", "The {Bank} of Ruritania held rates. The {bank} said {it} would act."),
    ("World Grain Council", "The World Grain Council, {which} warned us, met. The {WGC} said no."),
    ("Food and Drug Agency", "The Food and Drug Agency met. The {FDA} said no. The {agency} left."),
    ("Keshmar Times", "The Keshmar Times printed it. The {Times} said no."),
]


@pytest.mark.parametrize(("name", "marked"), NAMED)
def test_every_form_gets_the_fullest_name(name, marked):
    assert speakers(marked) == [name] * marked.count("{")


@pytest.mark.parametrize(
    "marked",
    [
        "{He} said no.",
        "{Officials} said no. {They} left. {Police} agreed.",
        "Li Wu said no. {I} think that {we} lost.",
        "Li Wu left. A {spokesman} for Wu said no. {He} knew.",
        "Li Wu said no. A dentist said yes. {He} left.",
        "Emeka Okafor said no. The {company} agreed.",
        'Li Wu said so."\nPrices rose," he said.\nIt fell."\n{He} said no.',
        """"Bo told me, '{I} quit,' and left," Li Wu said.""",
        "Ana Ruiz, an economist, said no. The {candidate} agreed.",
        "Li Wu was arrested. The {judge} said no.",
        "Ana Ruiz said no. {He} left.",
        "Acme Corp. said no. {He} left.",
        "Iran attacked. {She} said no.",
        'Li Wu left. The report said no. "The {}mill will shut."',
        '"Who left?" Li Wu asked.\n\n"{}Nobody left."',
        "John Dray and Paul Dray met. {Dray} said no.",
        "John Dray met the mayor. The Dray {campaign} said no.",
        "Li Wu said no. The {}mill will shut.",
        "Ana Ruiz and Maria Dray met. {She} said no.",
    ],
)
def test_an_unsure_speaker_is_left_out(marked):
    assert speakers(marked) == [None] * marked.count("{")


@pytest.mark.parametrize("mark", ["*", "•", ">", "##", "1)", "(a)", "[1]", "|", "**Update:**"])
def test_a_pronoun_after_a_list_mark_is_no_name(mark):
    text = f"Li Wu runs the mill.\n\n{mark} {{He}} said no.\n\n{mark} {{They}} denied it."
    assert speakers(text) == ["Li Wu", None]


def test_speakers_are_added_to_a_file_of_records(tmp_path):
    write_records([labelled("1", "Li Wu said no.", "Wu > no UU")], tmp_path / "gold.jsonl")
    [record] = add_speakers(str(tmp_path / "gold.jsonl"))
    assert record.attitudes[0].source[0].speaker == "Li Wu"


def test_people_with_one_surname_stay_apart():
    text = (
        "John {Dray} met Mary {Dray}. Mrs. {Dray} said no. Mr. {Dray} agreed. John {Dray} Jr. left."
    )
    assert speakers(text) == ["John Dray", "Mary Dray", "Mary Dray", "John Dray", "John Dray Jr."]
    assert speakers("Li {Wu} met Bo {Wu}. {Wu} said no.") == ["Li Wu", "Bo Wu", None]


def test_no_name_passes_from_one_document_to_the_next():
    first, second = labelled("1", "Li Wu said no."), labelled("2", "He said no.", "He > no UU")
    for documents, expected in (("aa", "Li Wu"), ("ab", None), ((None, None), None)):
        records = [replace(r, document=d) for r, d in zip((first, second), documents, strict=True)]
        assert list(add_speakers(records))[1].attitudes[0].source[0].speaker == expected


def phrases(text, *rows):
    (record,) = add_speakers([labelled("1", text, *(f"{row} UU" for row in rows))])
    mentions = [m for attitude in record.attitudes for m in (*attitude.source, attitude.target)]
    return {mention.text: phrase_text(mention, text) for mention in mentions}


CLAIMS = {
    "Wu said that prices rose and the mill will shut.": {
        "said": "Wu said that prices rose and the mill will shut",
        "Wu > rose": "prices rose",
        "Wu > shut": "the mill will shut",
    },
    "Wu said prices rose , but the mill did n't shut .": {
        "Wu > rose": "prices rose",
        "Wu > shut": "the mill did n't shut",
    },
    '"Wages, rents and prices rose," Wu said on Monday.': {
        "Wu > rose": "Wages, rents and prices rose",
        "said": "Wu said on Monday",
    },
    "Wu told reporters on Monday the mill will shut if prices fall.": {
        "Wu > shut": "the mill will shut",
        "Wu > fall": "if prices fall",
    },
    "The clerk said the judge doubts it will close.": {
        "clerk > doubts": "the judge doubts it will close",
        "judge > close": "it will close",
    },
    "According to Wu, the firm plans to sell the mill.": {
        "Wu > plans": "the firm plans to sell the mill",
        "firm > sell": "to sell the mill",
    },
    "The attack on the mill, which employs 40, was a failure.": {
        "attack": "The attack on the mill",
        "employs": "the mill, which employs 40",
        "failure": "The attack on the mill, which employs 40, was a failure",
    },
    "Sales fell 3% to $1,200 because demand weakened; costs rose.": {
        "fell": "Sales fell 3% to $1,200",
        "weakened": "demand weakened",
        "rose": "costs rose",
    },
    "Prices rose, Wu said, and the mill will shut.": {
        "Wu > rose": "Prices rose",
        "said": "Wu said",
        "Wu > shut": "the mill will shut",
    },
    "Wu denied that the firm hid losses or bribed officials.": {
        "Wu > hid": "the firm hid losses",
        "Wu > bribed": "bribed officials",
    },
}


@pytest.mark.parametrize("text", CLAIMS)
def test_each_target_has_its_own_clause(text):
    found = phrases(text, *CLAIMS[text])
    assert {row: found[row.split()[-1]] for row in CLAIMS[text]} == CLAIMS[text]


@pytest.mark.parametrize(
    ("marked", "head"),
    [
        ("On Monday, [a senior official of the bank] said prices rose.", "official"),
        ("[Ana Ruiz, a judge in Ohio], said prices rose.", "Ruiz"),
        ('"Prices rose," said [Acme\'s chief economist, Li Wu].', "Wu"),
        ("Prices rose, according to [a report released last week].", "report"),
        ("[Most of the voters] think prices rose.", "voters"),
        ("Ana met Wu, [who] said prices rose.", "who"),
        ("But [he] said prices rose.", "he"),
    ],
)
def test_a_source_has_its_noun_phrase(marked, head):
    text = re.sub(r"[\[\]]", "", marked)
    verb = re.search("said|think|released", text)[0]
    assert phrases(text, verb, f"{head} > rose")[head] == re.search(r"\[(.*)\]", marked)[1]


def test_any_text_gives_phrases_that_hold_their_heads_and_names_from_the_text():
    rng = random.Random(7)
    pieces = " ".join([marked for _, marked in NAMED] + list(CLAIMS)).replace("{", "").split(" ")
    pieces += ["(", ")", "--", "'", "“", "”", "吴", "İ", "\u200b", "of", "and", ",", ":", "'s"] * 8
    for _ in range(300):
        records = []
        for number in range(3):
            text = " ".join(rng.choices(pieces, k=rng.randint(0, 14))).replace("}", "")
            words = [mention_at(text, *span) for span in word_spans(text)]
            chains = [tuple(rng.choices([*words, Mention(DUMMY)], k=n % 3)) for n in range(4)]
            attitudes = [Attitude(chain, rng.choice(words)) for chain in chains if words]
            records.append(Record(str(number), text, tuple(attitudes), document="d"))
        document = " ".join(" ".join(record.text for record in records).split())
        for record in add_speakers(records):
            for mention in (m for a in record.attitudes for m in (*a.source, a.target)):
                assert mention.speaker is None or mention.speaker in document
                if mention.text != DUMMY:
                    start, end = mention.phrase
                    assert 0 <= start <= mention.start < mention.end <= end <= len(record.text)
