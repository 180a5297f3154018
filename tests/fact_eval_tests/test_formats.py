"""Each format's writer, parser and grammar agree with each other and with the paper."""

import random
from collections import Counter

import pytest

from fact_eval import read_records, score
from fact_eval.formats import FORMATS, Shape, get_format
from fact_eval.labels import LABELS
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record, mention_at
from fact_eval.words import word_spans
from factbank_db import load_corpus, project, read_corpus
from tests.support import INVENTED_FACTBANK, SHARED, needs_shared
from tests.toy import TOY, labelled

WU = labelled(
    "1",
    "Michael Wu sold the property and said he'd double his money.",
    "sold CT+",
    "said CT+",
    "double UU",
    "Wu > double CT+",
)
CHAIN = get_format("chain")
CASES = [(name, p) for name in FORMATS for p in get_format(name).projections if p != "legacy-2017"]
AWKWARD = [
    "true",
    "false",
    "likely",
    "none",
    "GEN",
    "2",
    ",",
    "|",
    '"',
    "@",
    "(",
    ")",
    ";",
    "[",
    "]",
    "=",
    "he",
    "he",
    "said",
    "said",
    "Muñoz",
    "北京",
    "CT+",
    "x",
]


def bare(attitudes):
    def place(mention):
        return mention.text, mention.start, mention.end

    return Counter((tuple(map(place, a.source)), place(a.target), a.label) for a in attitudes)


def words_only(attitudes):
    return Counter((tuple(m.text for m in a.source), a.target.text, a.label) for a in attitudes)


def readings(steps, pieces, found=()):
    """The attitudes of every way in which a grammar writes exactly `pieces`."""
    for step in steps:
        now = (*found, step.attitude) if step.attitude else found
        if step.then is None:
            if not pieces:
                yield now
        elif not step.piece:
            yield from readings(step.then(), pieces, now)
        elif pieces and step.piece == pieces[0]:
            yield from readings(step.then(), pieces[1:], now)


def accepted(form, record, **options):
    first = form.grammar(record.text, record.projection, **options)
    return next(readings(first, [piece.text for piece in form.pieces(record)]), None)


def random_record(rng, words=AWKWARD, depth=3):
    text = " ".join(rng.choices(words, k=rng.randint(1, 12)))
    spans = word_spans(text)

    def mention():
        first = rng.randrange(len(spans))
        last = min(len(spans) - 1, first + rng.choice([0, 0, 0, 1, 2]))
        return mention_at(text, spans[first][0], spans[last][1])

    def source():
        return Mention(rng.choice(["GEN", "DUMMY"])) if rng.random() < 0.2 else mention()

    sources, targets = [source() for _ in range(3)], [mention() for _ in range(3)]
    views = dict.fromkeys(
        (tuple(rng.choices(sources, k=rng.randint(0, depth))), rng.choice(targets))
        for _ in range(rng.randint(0, 7))
    )
    return Record("r", text, tuple(Attitude(*view, rng.choice(LABELS)) for view in views))


@pytest.mark.parametrize(
    ("name", "projection", "expected"),
    [
        ("tuple", "source-target", "(Wu, double, true)"),
        ("tuple", "author", "(sold, true); (said, true); (double, unknown)"),
        ("attribute-value", "source-target", "(source = Wu, target = double, true)"),
        ("attribute-value", "opinion", "(source = Wu, target = double)"),
        ("chain", "chains", "sold true, said true, double unknown Wu true"),
        ("chain", "source-target", "double Wu true"),
        (
            "inline",
            "author",
            "Michael Wu [sold | true] the property and [said | true] he'd [double | unknown] "
            "his money.",
        ),
        (
            "attribute-value-polarity",
            "author",
            "(target = sold, true, positive); (target = said, true, positive); "
            "(target = double, unknown, unknown)",
        ),
    ],
)
def test_writes_the_papers_example(name, projection, expected):
    record = project(WU, projection.replace("opinion", "source-target"))
    record = Record(record.id, record.text, record.attitudes, projection=projection)
    assert get_format(name).write(record) == expected


def test_author_triplets_name_the_author():
    written = get_format("attribute-value").write(project(TOY[0], "author-triplets"))
    assert written == "(source = AUTHOR, target = sold, true)"


def test_raw_labels_replace_the_words():
    assert get_format("tuple", raw_labels=True).write(project(TOY[4], "author")) == "(shut, PR+)"


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("A and B saw it go", ["go UU", "A > go CT+", "B > go CT-"], "go unknown A true | B false"),
        ("A said B saw it go", ["go UU", "A > B > go PR-"], "go unknown A B unlikely"),
        ("It is true", ["true CT-"], '"true" false'),
        ("It will take off", ["take off PR+"], '"take off" likely'),
        ("go and go and go", ["go#2 CT+", "go#3 UU"], "go 2 true, go unknown"),
        ("he said he left", ["he#1 > left CT+"], "left he 2 true"),
        ("Nothing here", [], "none"),
    ],
)
def test_chain_spends_extra_tokens_only_where_it_must(text, rows, expected):
    assert CHAIN.write(labelled("1", text, *rows)) == expected


def test_chain_keeps_a_mention_that_starts_inside_a_word():
    record = Record("1", "I cannot go", (Attitude((), mention_at("I cannot go", 5, 8), "CT+"),))
    assert CHAIN.write(record) == "not @5 true"
    assert CHAIN.parse(CHAIN.write(record), record.text).attitudes == record.attitudes


def test_mentions_that_a_model_cannot_tell_apart_are_repeats():
    record = labelled("1", "北京 or 上海", "上海 CT+")
    pieces = CHAIN.pieces(record, key=lambda piece: piece.encode("ascii", "replace"))
    assert [piece.text for piece in pieces] == [" 上海", " 2", " true"]


def test_chain_is_lossless_and_its_grammar_accepts_what_it_writes():
    rng = random.Random(0)
    for _ in range(600):
        record = random_record(rng)
        parsed = CHAIN.parse(CHAIN.write(record), record.text)
        assert (bare(parsed.attitudes), parsed.malformed) == (bare(record.attitudes), ())
        assert bare(accepted(CHAIN, record)) == bare(record.attitudes)


@pytest.mark.parametrize(("name", "projection"), CASES)
def test_parsing_what_was_written_gives_the_words_and_labels_back(name, projection):
    form, rng = get_format(name), random.Random(1)
    words = ["true", "1,200", "a(b)", "[c]", "d;e", "he", "he", "Muñoz", "unknown", "北京"]
    for _ in range(150):
        record = project(
            random_record(rng, words, depth=1), projection.replace("opinion", "chains")
        )
        attitudes = record.attitudes
        if projection == "opinion":
            attitudes = tuple(Attitude(a.source, a.target) for a in attitudes)
        if name.startswith("inline"):
            # It cannot mark targets that overlap, and `[[c` has two readings.
            attitudes = tuple(a for a in attitudes[:1] if a.target.text[0] != "[")
        if name == "tuple" and any(m.text[-1] == "," for a in attitudes for m in a.source):
            continue  # `a,, b` has two readings
        record = Record("r", record.text, attitudes, projection=projection)
        parsed = form.parse(form.write(record), record.text, projection)
        assert (words_only(parsed.attitudes), parsed.malformed) == (words_only(attitudes), ())


@pytest.mark.parametrize(("name", "projection"), [c for c in CASES if c[1] != "opinion"])
def test_grammar_accepts_every_gold_output_of_the_bundled_corpus(name, projection):
    form = get_format(name)
    for record in load_corpus("sample", projection)["test"]:
        assert words_only(accepted(form, record)) == words_only(record.attitudes)


@pytest.mark.parametrize("name", FORMATS)
def test_given_targets_are_all_that_the_grammar_can_label(name):
    form, record = get_format(name), project(WU, "author")
    targets = [attitude.target for attitude in record.attitudes]
    assert bare(accepted(form, record, targets=targets)) == bare(record.attitudes)
    assert accepted(form, record, targets=targets[:2]) is None


def test_grammar_without_phrases_or_gaps_refuses_them():
    phrase = labelled("1", "It will take off", "take off PR+")
    gap = labelled("1", "A saw it go", "A > go CT+")
    assert accepted(CHAIN, phrase, shape=Shape(phrases=False)) is None
    assert accepted(CHAIN, gap, shape=Shape(gaps=False)) is None


@pytest.mark.parametrize(
    ("name", "output", "kept"),
    [
        ("tuple", "(sold, true); (said, tr", 1),
        ("tuple", "(sold, untrue); (said, true)", 1),
        ("attribute-value", "(target = , true); (target = said, true)", 1),
        ("chain", "sold true, said, double unknown", 2),
        ("chain", "sold true, double unknown Wu", 2),
        ("inline", "Michael Wu [sold | not true] the property and [said | true]", 1),
    ],
)
def test_a_bad_fragment_is_reported_and_the_rest_is_kept(name, output, kept):
    parsed = get_format(name).parse(output, WU.text, "author", repair=True)
    assert (len(parsed.attitudes), len(parsed.malformed)) == (kept, 1)


def test_a_label_one_edit_away_is_repaired_only_when_asked():
    assert CHAIN.parse("sold tru", WU.text).malformed == ("sold tru",)
    repaired = CHAIN.parse("sold tru", WU.text, repair=True)
    assert (repaired.attitudes[0].label, repaired.repairs) == ("CT+", 1)


def test_a_format_refuses_a_projection_that_it_cannot_hold():
    with pytest.raises(FactError, match="cannot hold the chains projection"):
        get_format("tuple").write(WU)


def assert_survives_chain(records):
    written = []
    for record in records:
        output = CHAIN.write(record)
        assert bare(CHAIN.parse(output, record.text).attitudes) == bare(record.attitudes)
        assert bare(accepted(CHAIN, record)) == bare(record.attitudes)
        written.append(Record(record.id, record.text, output=output, format="chain"))
    assert score(records, written)["full"]["f1"] == 1


def test_the_invented_release_survives_chain_and_scores_one():
    entries = read_corpus("factbank", INVENTED_FACTBANK).entries
    assert_survives_chain([project(entry.record, "chains") for entry in entries])


@needs_shared
@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_newswire_survives_chain_and_scores_one(split):
    assert_survives_chain(read_records(SHARED / "newswire" / f"{split}.jsonl"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It isn't so", ["It", "is", "n't", "so"]),
        ("It is n't", ["It", "is", "n't"]),
        ("WE DON’T", ["WE", "DO", "N’T"]),
        ("Ann's won'ts", ["Ann", "'", "s", "won", "'", "ts"]),
    ],
)
def test_the_negation_of_a_contraction_is_a_word_of_its_own(text, words):
    assert [text[start:end] for start, end in word_spans(text)] == words
