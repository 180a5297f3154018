"""Time `factbank-db` on the six open corpora, and on generated releases in FactBank's format.

    python tools/benchmarks/store.py [--corpora FOLDER] [--repeats 3] [--json]

FOLDER holds cb, rp, mv, meantime, uw and uds, as the cache of `factbank-db fetch` does. Each
figure is the median over whole commands, Python's start included.
"""

import argparse
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import measure, print_figures, script

from factbank_db import OPEN_CORPORA

# FactBank has 208 documents, over 77,000 tokens and 13,506 label rows. These come just above.
DOCUMENTS, SENTENCES, TOKENS = 208, 16, 24
EVENTS, NESTED_SHARE = 3, 0.37
_LABELS = ("CT+", "CT+", "CT+", "Uu", "Uu", "PR+", "PS+", "CT-")
_SCRIPT = str(script("factbank-db"))

Row = tuple[str | int, ...]


def generate_release(folder: Path, documents: int = DOCUMENTS) -> None:
    """Write a release of random words, with FactBank's size for 208 documents."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghij'", k=rng.randint(2, 8))) for _ in range(9000)]
    lines = defaultdict(list)
    for document in range(documents):
        for number in range(1, SENTENCES + 1):
            for table, row in _sentence_rows(number, rng.choices(vocabulary, k=TOKENS), rng):
                fields = (f"doc_{document}.tml", number, *row)
                lines[table].append("|||".join(map(_field, fields)) + "\n")
    folder.mkdir(parents=True)
    for table, written in lines.items():
        (folder / f"{table}.txt").write_text("".join(written), "utf-8")


def _sentence_rows(number: int, words: list[str], rng: random.Random) -> Iterator[tuple[str, Row]]:
    events = {place: f"e{number}x{place}" for place in rng.sample(range(1, TOKENS), EVENTS)}
    yield "sentences", (" ".join(words),)
    for place, word in enumerate(words):
        tags = ("EVENT", events[place], "B") if place in events else ("", "", "")
        yield "tokens_tml", (place, word, *tags)
    yield "fb_source", ("s0", -1, "AUTHOR")
    yield "fb_source", (f"s{number}", 0, words[0])
    chains = [("s0", "AUTHOR"), (f"s{number}_s0", f"{words[0]}_AUTHOR")]
    for place, event in events.items():
        for ids, texts in chains[: 1 + (rng.random() < NESTED_SHARE)]:
            yield (
                "fb_factValue",
                ("f1", event, "ei1", ids, words[place], texts, rng.choice(_LABELS)),
            )


def _field(value: str | int) -> str:
    return str(value) if isinstance(value, int) else "'" + value.replace("'", "\\'") + "'"


def benchmark(work: Path, corpora: Path | None, repeats: int) -> dict[str, dict[str, float]]:
    """Each measurement by name."""
    results, db = {}, work / "facts.db"
    if corpora:
        imports = [
            [_SCRIPT, "import", "jiant", str(corpora / name), f"--db={db}"] for name in OPEN_CORPORA
        ]
        results["import the six corpora"] = measure(imports, repeats, db)
    for scale in (1, 10):
        release = work / f"release-{scale}"
        # In another process: a command's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(generate_release, release, DOCUMENTS * scale).result()
        command = [_SCRIPT, "import", "factbank", str(release), f"--db={db}"]
        results[f"import FactBank x{scale}"] = measure([command], repeats, db)
        for verb in ("export", "stats", "check"):
            command = [_SCRIPT, verb, "factbank", f"--db={db}"]
            results[f"{verb} FactBank x{scale}"] = measure([command], repeats, None)
    return results


def main() -> None:
    """Run the benchmark and print its table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, help="the folder of the six open corpora")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        results = benchmark(Path(work), arguments.corpora, arguments.repeats)
    print_figures(results, arguments.json)


if __name__ == "__main__":
    main()
