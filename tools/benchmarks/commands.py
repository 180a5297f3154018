"""Time the commands on a usual input and on ten times that.

    python tools/benchmarks/commands.py [--generative RUN] [--span RUN] [--sentences 1000] [--json]

The input is the bundled corpus, repeated as need be. Commands that need a model are timed only
for the runs given; `fit` trains that run's kind of model for one epoch on a tenth of the input.
The POS switch needs spaCy's `en_core_web_sm`.
"""

import argparse
import tempfile
from itertools import chain
from pathlib import Path

from processes import Command, Figures, measure, print_figures, script
from scoring import write_files

from fact_eval import Record
from fact_train import Run
from factbank_db import load_corpus


def model_free(files: list[str], folder: Path) -> dict[str, Command]:
    """The arguments of each command that loads no model, in an order in which they can run."""
    gold, first, second = files
    db = "--db", folder / "facts.db"
    return {
        "eval score": [gold, first],
        "eval compare": [gold, first, second],
        "eval compare --html": [folder / "comparison.html", gold, first, second],
        "eval errors": [gold, first],
        "eval convert": [gold, folder / "gold.txt", "--to", "strings"],
        "eval view": [gold],
        "db import": ["records", gold, "--name", "big", "--split-by", "sentence", *db],
        "db list": db,
        "db stats": ["big", *db],
        "db check": ["big", *db],
        "db export": ["big", *db],
        "db split": ["big", "--by", "sentence", "--seed", "1", "--as", "other", *db],
        "db remove": ["other", *db],
        "baselines majority": ["--data", "big", "--input", gold, *db],
        "baselines combine ensemble": [first, second],
        "baselines combine polarity": [first, second],
        "baselines combine pos-switch": [first, second],
    }


def with_model(group: str, run: Path, gold: str, corpus: Path, size: int) -> dict[str, Command]:
    """The arguments of the commands that load this run, or train its like."""
    settings = [
        "--model",
        Run.open(run).config.model,
        "--epochs",
        "1",
        "--max-train",
        str(size // 10),
    ]
    return {
        f"{group} fit": ["--data", corpus, *settings, "--out", corpus / group],
        f"{group} predict": [run, gold],
    }


def benchmark(records: list[Record], size: int, runs: dict[str, Path]) -> dict[str, Figures]:
    """Each command's figures on `size` sentences."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = write_files(records, size, folder)
        commands = model_free(files, folder)
        (folder / "corpus").mkdir()
        (folder / "corpus" / "train.jsonl").symlink_to(files[0])
        for group, run in runs.items():
            commands |= with_model(group, run, files[0], folder / "corpus", size)
        if runs:
            commands["annotate --html"] = [folder / "page.html", [*runs.values()][-1], files[0]]
        return {
            f"{words}, {size:,}": measure([[script("fact"), *words.split(), *arguments]])
            for words, arguments in commands.items()
        }


def main() -> None:
    """Run the benchmark and print its table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generative", type=Path, help="a generative run")
    parser.add_argument("--span", type=Path, help="a run of the pair head")
    parser.add_argument("--sentences", type=int, default=1000, help="the usual size")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    given = {"train": arguments.generative, "baselines": arguments.span}
    runs = {group: run for group, run in given.items() if run}
    records = list(chain.from_iterable(load_corpus("sample").values()))
    small, large = (benchmark(records, arguments.sentences * scale, runs) for scale in (1, 10))
    rows = chain.from_iterable(zip(small.items(), large.items(), strict=True))
    print_figures(dict(rows), arguments.json)


if __name__ == "__main__":
    main()
