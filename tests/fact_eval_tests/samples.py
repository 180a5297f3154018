"""Records to test with: short ones written out, and seeded random ones with noisy predictions."""

import json
import random

from click.testing import CliRunner
from msgspec.structs import replace

from fact_eval import Attitude, Mention, Record, write_records
from fact_eval.cli import cli
from fact_eval.labels import LABELS
from fact_eval.mentions import occurrences, word_spans
from fact_eval.records import mention_at

WU = "Michael Wu sold the houses and said he'd double his money."
_WORDS = [
    "Wu",
    "Ana",
    "said",
    "rose",
    "fell",
    "Muñoz",
    "北京",
    "$12",
    "true",
    "(",
    ")",
    ",",
    "it's",
]


def record(text, *views, id="1", **fields):
    """Each view is (source, ..., target, label or score), placed at the first occurrence."""

    def mention(words):
        return Mention(words, *next(iter(occurrences(words, text)), ()))

    attitudes = [
        Attitude(
            tuple(map(mention, chain)),
            mention(target),
            **{"label" if isinstance(value, str) else "score": value},
        )
        for *chain, target, value in views
    ]
    return Record(id, text, tuple(attitudes), **fields)


def wu(**fields):
    author = [("sold", "CT+"), ("said", "CT+"), ("double", "UU")]
    return record(WU, *author, ("Wu", "double", "CT+"), **fields)


def output(written, id="1", **fields):
    return Record(id, "", output=written, **fields)


def _any_attitude(text, chance):
    def word():
        return mention_at(text, *chance.choice(word_spans(text)))

    chain = [Mention("GEN") if chance.random() < 0.1 else word() for _ in range(3)]
    return Attitude(tuple(chain[: chance.choice([0, 0, 1, 2, 3])]), word(), chance.choice(LABELS))


def random_gold(seed, size=40, documents=0):
    """Few distinct words, so that mentions and whole attitudes repeat."""
    chance, records = random.Random(seed), []
    for number in range(size):
        text = " ".join(chance.choices(_WORDS, k=chance.randint(2, 9)))
        attitudes = tuple(_any_attitude(text, chance) for _ in range(chance.randint(0, 6)))
        document = f"d{number % documents}" if documents else None
        records.append(Record(f"s{number:03}", text, attitudes, document))
    return records


def noisy(gold, seed, rate=0.4):
    chance = random.Random(seed)

    def damaged(attitude, text):
        other = _any_attitude(text, chance)
        faults = [[], [attitude, attitude], [attitude, other], [other]]
        faults += [[replace(attitude, **{f: getattr(other, f)})] for f in ("label", "source")]
        return chance.choice(faults) if chance.random() < rate else [attitude]

    return [
        replace(r, attitudes=tuple(new for a in r.attitudes for new in damaged(a, r.text)))
        for r in gold
    ]


def saved(path, content):
    """Write text as it is, objects as JSON Lines, or records."""
    if isinstance(content, str):
        path.write_bytes(content.encode())
    elif content and isinstance(content[0], dict):
        path.write_text("".join(json.dumps(line) + "\n" for line in content))
    else:
        write_records(content, path)
    return str(path)


def run(*arguments, input=None):
    return CliRunner().invoke(cli, list(map(str, arguments)), input=input, catch_exceptions=False)


def run_json(*arguments, input=None):
    result = run(*arguments, "--json", input=input)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
