"""Time fact-eval as whole processes: start-up, scoring, and resampling.

    python tools/benchmarks/scoring.py [--gold RECORDS] [--sentences 100000] [--json]

The sentences are drawn from `--gold`, or else invented with the length and density of news. The
predictions are the same with a quarter of the attitudes dropped, moved or relabelled.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace
from processes import measure, print_figures, script

from fact_eval import (
    LABELS,
    Attitude,
    Mention,
    Record,
    mention_at,
    read_records,
    word_spans,
    write_records,
)

COMMAND = [str(script("fact-eval"))]
JSON_LOADS = """
import json, sys
for path in sys.argv[1:]:
    for line in open(path, encoding="utf-8"):
        json.loads(line)
"""
SMALL = 1000


def any_word(text: str, chance: random.Random) -> Mention:
    return mention_at(text, *chance.choice(word_spans(text)))


def invented_records(chance: random.Random) -> Iterator[Record]:
    """Sentences of about 27 words, with about 3.8 targets and 5.4 attitudes each."""
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 7))) for _ in range(5000)]
    for _ in range(SMALL):
        text = " ".join(chance.choices(words, k=chance.randint(10, 44)))
        attitudes = []
        for _ in range(chance.choice([1, 2, 4, 5, 7])):
            target, chain = any_word(text, chance), list[Mention]()
            attitudes.append(Attitude((), target, chance.choice(LABELS)))
            while len(chain) < 3 and chance.random() < 0.31:
                chain.append(any_word(text, chance))
                attitudes.append(Attitude(tuple(chain), target, chance.choice(LABELS)))
        yield Record("", text, tuple(attitudes))


def with_errors(record: Record, chance: random.Random) -> Record:
    attitudes = []
    for attitude in record.attitudes:
        luck = chance.random()
        if luck < 0.05:
            attitudes.append(replace(attitude, target=any_word(record.text, chance)))
        elif luck < 0.2:
            attitudes.append(replace(attitude, label=chance.choice(LABELS)))
        elif luck >= 0.25:
            attitudes.append(attitude)
    return replace(record, attitudes=tuple(attitudes))


def write_files(records: Sequence[Record], size: int, folder: Path) -> list[str]:
    """Gold and two systems' predictions, of `size` sentences each."""
    systems = [[with_errors(r, chance) for r in records] for chance in map(random.Random, (1, 2))]
    paths = [str(folder / f"{name}-{size}.jsonl") for name in ("gold", "first", "second")]
    for path, pool in zip(paths, [records, *systems], strict=True):
        numbered = enumerate(islice(cycle(pool), size))
        write_records((replace(r, id=str(n), document=None) for n, r in numbered), path)
    return paths


def benchmark(records: Sequence[Record], size: int, repeats: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write_files(records, n, Path(folder)) for n in (SMALL, size))
        commands = {
            "--help": [*COMMAND, "--help"],
            f"score {SMALL:,}": [*COMMAND, "score", *small[:2]],
            f"compare {SMALL:,}, 10,000 resamples": [*COMMAND, "compare", *small],
            f"score {size:,}, the large file": [*COMMAND, "score", *large[:2]],
            f"json.loads {size:,}": [sys.executable, "-c", JSON_LOADS, *large[:2]],
        }
        return {name: measure([command], repeats) for name, command in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time fact-eval as whole processes.")
    parser.add_argument("--gold", help="records to draw the sentences from")
    parser.add_argument("--sentences", type=int, default=100_000, help="the size of the large file")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each; the median counts")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    pool = read_records(arguments.gold) if arguments.gold else invented_records(random.Random(0))
    results = benchmark(list(pool), arguments.sentences, arguments.repeats)
    print_figures(results, arguments.json)
    *_, scoring, parsing = results.values()
    ratio = scoring["seconds"] / parsing["seconds"]
    print(f"scoring takes {ratio:.1f} times json.loads", file=sys.stderr)


if __name__ == "__main__":
    main()
