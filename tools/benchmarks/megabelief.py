"""Converts MegaIntensionality's belief judgments to records, and scores a system on them.

MegaIntensionality (Kane, Gantt and White 2021) asked ten people, for each sentence, "How likely is
it that A believed that C happened?" Get mega-intensionality-v1.zip from megaattitude.io.

    python tools/benchmarks/megabelief.py convert mega-intensionality-v1.tsv OUT_FOLDER
    python tools/benchmarks/megabelief.py score OUT_FOLDER/dev.jsonl PREDICTIONS

The answers tell belief (CT+ or PR+) from its absence (UU, PR- or CT-), and no more. So a record has
`belief`, the mean answer from 0 to 1, and `believes`, which is true from 0.7, false up to 0.3, and
otherwise null. Only the subject's belief is kept. No verb is in two splits.
"""

import csv
import json
import re
import zlib
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import click

Row = dict[str, Any]

_PLACEHOLDERS = {"A": "Ana", "B": "Ben", "C": "a particular thing"}
_HOLDER = _PLACEHOLDERS["A"]
_CLAUSE_HEAD = re.compile(r"happen(?:ed)?")
_SPLIT_BY_HASH = ("train", "train", "train", "dev", "test")


@click.group(help=__doc__)
def main() -> None:
    """Convert the release, or score predictions."""


@main.command()
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def convert(table: Path, out: Path) -> None:
    """Write train.jsonl, dev.jsonl and test.jsonl into OUT."""
    ratings = defaultdict(list)
    with table.open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            asks_belief = row["consequent_verb"] == "believe" and row["target"] == "subject"
            if asks_belief and "-tense" not in row["antecedent_frame"]:
                item = row["antecedent_verb"], row["antecedent_frame"], row["antecedent_text"]
                ratings[item].append(float(row["response"]))
    splits = defaultdict(list)
    for number, ((verb, _frame, shown), own) in enumerate(sorted(ratings.items())):
        text = re.sub(r"\b[ABC]\b", lambda letter: _PLACEHOLDERS[letter[0]], shown) + "."
        split = _SPLIT_BY_HASH[zlib.crc32(verb.encode()) % len(_SPLIT_BY_HASH)]
        splits[split].append(_record(f"mega:{number}", text, verb, own))
    out.mkdir(parents=True, exist_ok=True)
    for split, records in splits.items():
        content = "".join(json.dumps(record) + "\n" for record in records)
        (out / f"{split}.jsonl").write_text(content, encoding="utf-8")


def _record(name: str, text: str, verb: str, ratings: list[float]) -> Row:
    clause_start = text.index(" that ") + len(" that ")
    head = _CLAUSE_HEAD.search(text, clause_start)
    if head is None:
        raise click.ClickException(f"The sentence {text!r} has no form of `happen` in its clause.")
    start, belief = text.index(_HOLDER), fmean(ratings)
    attitude = {
        "source": [{"text": _HOLDER, "start": start, "end": start + len(_HOLDER)}],
        "target": {"text": head[0], "start": head.start(), "end": head.end()},
        "score": round(6 * belief - 3, 2),
    }
    return {
        "id": name,
        "document": verb,
        "text": text,
        "projection": "source-target",
        "exhaustive": False,
        "attitudes": [attitude],
        "clause": [clause_start, len(text)],
        "belief": round(belief, 3),
        "believes": None if 0.3 < belief < 0.7 else belief >= 0.7,
        "ratings": ratings,
    }


@main.command()
@click.argument("gold", type=click.Path(exists=True, path_type=Path))
@click.argument("predictions", type=click.Path(exists=True, path_type=Path))
def score(gold: Path, predictions: Path) -> None:
    """Print the balanced accuracy of PREDICTIONS, and that of one rater."""
    predicted = {row["id"]: row for row in _read_rows(predictions)}
    system, rater = defaultdict(list), defaultdict(list)
    for item in _read_rows(gold):
        believes = item["believes"]
        if believes is not None:
            system[believes].append(_says_believes(item, predicted[item["id"]]) == believes)
            rater[believes].append(fmean((rating > 0.5) == believes for rating in item["ratings"]))
    for believes, name in ((True, "believes"), (False, "does not believe")):
        answers = system[believes]
        click.echo(f"{name}: {len(answers)} items, {100 * fmean(answers):.1f}% right")
    click.echo(f"balanced accuracy {100 * fmean(map(fmean, system.values())):.1f}; chance is 50")
    click.echo(f"one rater {100 * fmean(map(fmean, rater.values())):.1f}, who is part of the mean")


def _read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _says_believes(item: Row, prediction: Row) -> bool:
    """Return whether the holder is given CT+ or PR+ on the clause.

    The view of the clause's head counts, or else that of the clause's first target. A system that
    gives the holder no view of the clause says that the holder does not believe it.
    """
    [gold] = item["attitudes"]
    [holder] = gold["source"]
    clause_start, _ = item["clause"]
    labels: dict[int, str] = {}
    for attitude in prediction["attitudes"]:
        target = attitude["target"]["start"]
        if target >= clause_start and _is_held_by(attitude, holder):
            labels.setdefault(target, attitude["label"])
    if not labels:
        return False
    return labels.get(gold["target"]["start"], labels[min(labels)]) in ("CT+", "PR+")


def _is_held_by(attitude: Row, holder: Row) -> bool:
    innermost = attitude["source"][-1] if attitude["source"] else None
    if not isinstance(innermost, dict) or "start" not in innermost:
        return False
    return bool(innermost["start"] < holder["end"] and holder["start"] < innermost["end"])


if __name__ == "__main__":
    main()
