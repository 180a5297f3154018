"""The options that several commands share, and the spelling of systems and label maps."""

import glob
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from fact_eval.options import CHOICES
from fact_eval.problems import FactError

Command = TypeVar("Command", bound=Callable[..., Any])


def _label_map(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for value in values:
        if os.path.exists(value) or value.endswith(".json") or value.lstrip().startswith("{"):
            mapping |= _json_map(value)
            continue
        for pair in filter(str.strip, value.split(",")):
            word, _equals, label = pair.rpartition("=")
            if not word.strip():
                raise FactError(f"--label-map has {pair!r}; write pairs such as yes=CT+,no=CT-")
            mapping[word] = label
    return mapping


def _json_map(value: str) -> dict[str, str]:
    from fact_eval.files.text import iter_lines

    inline = value.lstrip().startswith("{")
    try:
        mapping = json.loads(value if inline else "\n".join(line for _, line in iter_lines(value)))
    except (ValueError, RecursionError):
        mapping = None
    if not isinstance(mapping, dict):
        raise FactError(f'--label-map {value}: not a JSON object; write one like {{"yes": "CT+"}}')
    return mapping


def _choice(name: str, help: str, default: str | None = None) -> Callable[[Command], Command]:
    choices = click.Choice(CHOICES[name], case_sensitive=False)
    return click.option(f"--{name}", type=choices, default=default, show_default=True, help=help)


def reading_options(command: Command) -> Command:
    """How to read predictions."""
    options = [
        _choice("format", "The format of generated strings. Detected if not given."),
        _choice("projection", "What the system was asked for. Detected if not given."),
        click.option(
            "--label-map",
            multiple=True,
            callback=_label_map,
            metavar="WORD=LABEL,...",
            help="Your own label words, as yes=CT+,no=CT-, or a JSON file of them.",
        ),
        click.option("--default-score", type=float, help="The score of DEFAULT in CoNLL."),
        click.option(
            "--logit-labels",
            default="",
            callback=lambda _, __, value: [x.strip() for x in value.split(",") if x.strip()],
            metavar="LABEL,...",
            help="The class of each logit in jiant predictions.  [default: CT-,PR-,UU,PR+,CT+,O]",
        ),
        _choice(
            "normalize",
            "How a mention that is not in the sentence is repaired. nearest-word is the 2023 "
            "paper's rule, under which an invented word can earn a hit.",
            "near-miss",
        ),
        _choice("join", "What pairs a prediction with its sentence. By default, its id if any."),
        _choice("missing", "What a gold sentence with no prediction is.", "error"),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def scoring_options(command: Command) -> Command:
    """How to read and match predictions."""
    match: Callable[[Command], Command] = _choice("match", "When two mentions are equal.", "words")
    gold_heads = click.option(
        "--gold-heads",
        is_flag=True,
        help="The system was given the gold targets; ignore predictions on other words.",
    )
    as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    return match(reading_options(gold_heads(as_json(command))))


def named_systems(arguments: Sequence[str]) -> dict[str, list[str]]:
    """`FILE`, or `NAME=FILE,FILE` with a file or a pattern for each seed's predictions."""
    parsed = [_system(argument) for argument in arguments]
    stems = Counter(Path(files[0]).stem for name, files in parsed if name is None)
    systems: dict[str, list[str]] = {}
    for name, files in parsed:
        if name is not None:
            systems.setdefault(name, []).extend(files)  # a name given again adds a seed
            continue
        stem = Path(files[0]).stem
        wanted = stem if stems[stem] == 1 and stem not in dict(parsed) else files[0]
        numbered = (f"{wanted} ({number})" for number in range(2, len(parsed) + 2))
        systems[next(n for n in (wanted, *numbered) if n not in systems)] = files
    return systems


def _system(argument: str) -> tuple[str | None, list[str]]:
    if os.path.exists(argument):
        return None, [argument]
    name, equals, listed = argument.partition("=")
    listed = listed if equals else argument
    files = []
    for part in [listed] if os.path.exists(listed) else filter(None, listed.split(",")):
        path = os.path.expanduser(part)
        files += [path] if os.path.exists(path) else sorted(glob.glob(path)) or [path]
    if not files:
        raise FactError(f"the system {argument!r} has no files; write NAME=FILE,FILE")
    return name if equals and name else None, files


def check_not_input(output: str | None, inputs: Sequence[str | None]) -> None:
    """Refuse to write over a file that the command reads."""
    if output and os.path.isfile(output):
        for path in inputs:
            if path and os.path.isfile(path) and os.path.samefile(output, path):
                raise FactError(f"{output} is also an input, and would be lost; name another file")
