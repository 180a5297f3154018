"""Each format's writer, parser and grammar agree with each other and with the paper."""

import random
from collections import Counter

import pytest

from fact_eval import read_jiant, read_records, score
from fact_eval.formats import FORMATS, GrammarLimits, get_format
from fact_eval.labels import LABELS
from fact_eval.mentions import word_spans
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record, mention_at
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


def open_options(state):
    """Return each choice of a grammar's state with the number of each option that it allows."""
    return [
        (choice, number)
        for choice in state.choices
        for number in range(len(choice.options))
        if number not in choice.closed
    ]


def readings(state, pieces, found=()):
    """Yield the attitudes of every way in which a grammar writes exactly `pieces`."""
    if state.attitude:
        found = (*found, state.attitude)
    for choice, number in open_options(state):
        option = choice.options[number]
        if choice.then is None:
            if not pieces:
                yield found
        elif tuple(pieces[: len(option)]) == option:
            yield from readings(choice.then(number), pieces[len(option) :], found)


def accepted(form, record, pieces=None, **options):
    """Return what the grammar for data like `record` reads from its output, or from `pieces`."""
    options.setdefault("limits", GrammarLimits.needed_for([record]))
    first = form.grammar(record.text, record.projection, **options)
    pieces = pieces or [piece.text for piece in form.pieces(record)]
    return next(readings(first, pieces), None)


def longest_walk(state, rng):
    """Return the attitudes of a random output that ends only when nothing else is allowed."""
    attitudes = []
    while True:
        if state.attitude:
            attitudes.append(state.attitude)
        options = open_options(state)
        assert options, "the grammar has a dead end"
        onwards = [(choice, number) for choice, number in options if choice.then]
        if not onwards:
            return attitudes
        choice, number = rng.choice(onwards)
        state = choice.then(number)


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
    assert accepted(CHAIN, phrase, limits=GrammarLimits(phrases=False)) is None
    assert accepted(CHAIN, gap, limits=GrammarLimits(gaps=False)) is None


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


@pytest.mark.parametrize("phrases", [False, True])
@pytest.mark.parametrize(("name", "projection"), CASES)
def test_no_output_has_punctuation_or_a_repeated_view_or_goes_on_for_ever(
    name, projection, phrases
):
    form, rng = get_format(name), random.Random(2)
    limits = GrammarLimits(phrases=phrases, most_sources=3)
    for _ in range(25):
        text = " ".join(rng.choices(AWKWARD, k=rng.randint(0, 6)))
        attitudes = longest_walk(form.grammar(text, projection, limits), rng)
        views = [(attitude.source, attitude.target) for attitude in attitudes]
        assert len(set(views)) == len(views)
        assert len(views) <= 4 * (len(word_spans(text)) + 1)
        for chain, target in views:
            assert all(any(map(str.isalnum, mention.text)) for mention in (*chain, target))


def test_a_symbol_is_a_mention_only_if_the_training_data_has_that_symbol():
    percent, comma = (labelled("1", "It is 5 % , Wu said", f"{mark} CT+") for mark in "%,")
    limits = GrammarLimits.needed_for([percent])
    assert accepted(CHAIN, percent, limits=limits)
    assert accepted(CHAIN, comma, limits=limits) is None
    assert accepted(CHAIN, percent, limits=GrammarLimits()) is None


def test_a_source_is_its_own_source_only_if_the_training_data_has_that():
    record = labelled("1", "Wu said it fell", "Wu > Wu > fell CT+")
    assert accepted(CHAIN, record)
    assert accepted(CHAIN, record, limits=GrammarLimits()) is None


def test_after_skipping_ahead_the_grammar_lets_a_model_go_back():
    pieces = [" double", " unknown", ",", " sold", " true", ",", " said", " true"]
    assert bare(accepted(CHAIN, WU, pieces)) == bare(project(WU, "author").attitudes)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("trained_on", "asked"),
    [(("It fell", 3, 7), ("It isn’t so", 3, 5)), (("I cannot go", 2, 5), ("We CANNOT stay", 3, 6))],
)
def test_a_part_of_a_word_can_be_a_target(name, trained_on, asked):
    def with_target(text, start, end):
        attitude = Attitude((), mention_at(text, start, end), "CT-")
        return Record("1", text, (attitude,), projection="author")

    limits = GrammarLimits.needed_for([with_target(*trained_on)])
    record = with_target(*asked)
    assert accepted(get_format(name), record, limits=limits) == record.attitudes


CLAUSES = [
    "the ferry will sail, either",
    "it is true, false, or unknown",
    "a (b) (c); (d), e",
    "it sank, true); (it rose",
    "[sic] it is [a | true] | b",
    'he said "none", target = 2',
]


@pytest.mark.parametrize("clause", CLAUSES)
@pytest.mark.parametrize(("name", "projection"), CASES)
def test_a_clause_with_delimiters_and_label_words_comes_back_whole(name, projection, clause):
    text = f"Dray, Inc. doubts {clause} but left."
    chain = (mention_at(text, 0, 10),) if projection in ("source-target", "opinion") else ()
    label = None if projection == "opinion" else "PR-"
    targets = [
        mention_at(text, 18, 18 + len(clause)),
        mention_at(text, len(text) - 5, len(text) - 1),
    ]
    attitudes = tuple(Attitude(chain, target, label) for target in targets)
    record, form = Record("1", text, attitudes, projection=projection), get_format(name)
    # The scorer reads the author's pairs as triplets that may leave out their source.
    read_as = "author-triplets" if projection == "author" else projection
    parsed = form.parse(form.write(record), text, read_as)
    assert (parsed.attitudes, parsed.malformed) == (attitudes, ())


@needs_shared
@pytest.mark.parametrize("corpus", ["cb", "rp"])
def test_every_format_carries_the_clauses_of_commitmentbank_and_rp(corpus):
    for path in (SHARED / "jiant" / corpus).iterdir():
        gold = list(read_jiant(path))
        for name in FORMATS:
            form = get_format(name)
            written = [Record(r.id, r.text, output=form.write(r), format=name) for r in gold]
            assert score(gold, written)["author"]["f1"] == 1


@pytest.mark.parametrize("phrases", [False, True])
def test_a_copied_quotation_mark_does_not_force_a_number_or_a_phrase(phrases):
    record = labelled("1", "On May 4 Wu called it “crazy”", "crazy UU")
    pieces = [' "', "crazy", '"', " unknown"]
    assert accepted(CHAIN, record, pieces, limits=GrammarLimits(phrases)) == record.attitudes
