"""The `fact-eval` command. Each command imports what it needs, so that `--help` is quick."""

import glob
import json
import os
from collections import Counter
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

import click

import fact_eval
from fact_eval.commands import DeferredChoice, FactGroup
from fact_eval.files import atomic_writer, check_outputs
from fact_eval.options import (
    FILE_KINDS,
    MAX_RESAMPLES,
    RESAMPLES,
    SEED,
    TABLE_LABEL,
    TABLE_STYLES,
    __version__,
    option_choices,
)
from fact_eval.problems import FactError, shown
from fact_eval.prompt_commands import ask_command, prompt_command

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]
#: The key in click's `Context.meta` for the files that `--label-map` read.
_LABEL_MAP_FILES = "fact_eval.label_map_files"


def _read_label_maps(context: click.Context, _: object, values: Sequence[str]) -> dict[str, str]:
    """Return the label words of every `--label-map`: pairs, a JSON object, or a JSON file."""
    from fact_eval.files import iter_lines

    label_map: dict[str, str] = {}
    for value in values:
        if value.lstrip().startswith("{"):
            label_map |= _json_label_map(value, value)
        elif os.path.exists(value) or value.endswith(".json"):
            context.meta.setdefault(_LABEL_MAP_FILES, []).append(value)
            label_map |= _json_label_map("\n".join(line for _, line in iter_lines(value)), value)
        else:
            for pair in filter(str.strip, value.split(",")):
                word, _equals, label = pair.rpartition("=")
                if not word.strip():
                    raise FactError(
                        f"--label-map: {shown(pair)} is not a pair. Write pairs such as "
                        "yes=CT+,no=CT-."
                    )
                label_map[word] = label
    return label_map


def _json_label_map(text: str, name: str) -> dict[str, str]:
    try:
        label_map = json.loads(text)
    except (ValueError, RecursionError):
        label_map = None
    if not isinstance(label_map, dict):
        raise FactError(
            f'--label-map {name}: This is not a JSON object. Write one such as {{"yes": "CT+"}}.'
        )
    return label_map


def _split_at_commas(_context: object, _parameter: object, value: str) -> list[str]:
    return [part.strip() for part in value.split(",") if part.strip()]


def _choice(name: str, help: str, default: str | None = None) -> _Decorator:
    choices = DeferredChoice(lambda: option_choices()[name])
    return click.option(f"--{name}", type=choices, default=default, show_default=True, help=help)


def _number(name: str, least: int, default: int, help: str, most: int | None = None) -> _Decorator:
    numbers = click.IntRange(least, most)
    return click.option(name, type=numbers, default=default, show_default=True, help=help)


def _all_of(*options: _Decorator) -> _Decorator:
    """Return one decorator that adds these options to a command, in this order."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_seed = _number("--seed", 0, SEED, "The seed of the sampling.")
_overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace a CSV file even if it would change."
)
_reading_options = _all_of(
    click.option(
        "--field",
        metavar="NAME",
        help="The field or column that holds the system's answer. It may be a dotted path, as in "
        "choices.0.message.content.",
    ),
    _choice("format", "The format of generated strings. By default, the one that parses best."),
    _choice("projection", "Whose attitudes the system was asked for. By default, whose it gave."),
    click.option(
        "--label-map",
        multiple=True,
        callback=_read_label_maps,
        metavar="WORD=LABEL,...",
        help="Your own label words, as yes=CT+,no=CT-, or a JSON file of them.",
    ),
    click.option("--default-score", type=float, help="The score of DEFAULT in CoNLL."),
    click.option(
        "--logit-labels",
        default="",
        callback=_split_at_commas,
        metavar="LABEL,...",
        help="The class of each logit in jiant predictions.  [default: CT-,PR-,UU,PR+,CT+,O]",
    ),
    _choice("join", "What pairs a prediction with its sentence. By default, its id if it has one."),
    _choice("missing", "What a gold sentence with no prediction counts as.", "error"),
    _choice(
        "normalize",
        "How a mention that is not in the sentence is repaired. nearest-word is the 2023 paper's "
        "rule, under which an invented word can earn a hit.",
        "near-miss",
    ),
)
_scoring_options = _all_of(
    _choice("match", "What makes two mentions equal.", "words"),
    _reading_options,
    click.option(
        "--gold-heads",
        is_flag=True,
        help="The system was given the gold targets, so ignore its predictions on other words.",
    ),
    _json,
)
_loading_options = _all_of(
    click.option("--gold", metavar="FILE", help="The sentences, for predictions that lack them."),
    click.option(
        "--take",
        type=click.Choice(["gold", "predicted"]),
        help="Which side to read from a file with both.  [default: predicted]",
    ),
    _reading_options,
)


def _check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    label_maps = click.get_current_context().meta.get(_LABEL_MAP_FILES, [])
    check_outputs(outputs, [*inputs, *label_maps])


@click.group(cls=FactGroup)
@click.version_option(__version__, prog_name="fact-eval")
def cli() -> None:
    """Score, compare and inspect event factuality predictions.

    A file may be records, a table of attitudes, jiant JSON Lines, CoNLL or the papers' CSV.
    Predictions may also be {id, output} JSON Lines, or one generated string on each line.
    `-` is standard input.
    """


cli.add_command(prompt_command)
cli.add_command(ask_command)


@cli.command("score")
@click.argument("gold")
@click.argument("predicted", required=False)
@_scoring_options
def score_command(gold: str, predicted: str | None, as_json: bool, **options: Any) -> None:
    """Print every figure for one system.

    Leave PREDICTED out if GOLD holds the predictions too.
    """
    from fact_eval.scoring import score, score_report

    result = score(gold, predicted, **options)
    click.echo(json.dumps(result, indent=2) if as_json else score_report(result))


@cli.command("compare")
@click.argument("gold")
@click.argument("systems", nargs=-1, required=True)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="A column, such as triplet, macro_f1, CT- or raw.full.recall. The first is tested.",
)
@click.option(
    "--baseline", metavar="NAME", help="The system to test against.  [default: the first]"
)
@click.option("--all-pairs", is_flag=True, help="Test every system against every other.")
@_number("--resamples", 1, RESAMPLES, "How many resamples intervals and tests use.", MAX_RESAMPLES)
@_seed
@click.option(
    "--table",
    type=click.Choice(TABLE_STYLES),
    default="text",
    show_default=True,
    help="The style of the tables.",
)
@click.option("--caption", default="", help="The caption of a Markdown or LaTeX table.")
@click.option(
    "--label", default=TABLE_LABEL, show_default=True, help="The table's label, for references."
)
@click.option("--html", metavar="FILE", help="Also write a page with plots, errors and sentences.")
@_scoring_options
def compare_command(
    gold: str,
    systems: tuple[str, ...],
    table: str,
    caption: str,
    label: str,
    html: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare systems, with intervals and paired tests.

    Each of SYSTEMS is a file, or NAME=FILE,FILE with a file for each seed. A file may be a
    pattern, as in 'base=runs/base-*/test.jsonl'.
    """
    from fact_eval.comparison import compare
    from fact_eval.comparison.table import comparison_table

    files = _named_systems(systems)
    _check_outputs([html], [gold, *(path for paths in files.values() for path in paths)])
    if html:
        from fact_eval.inputs import gold_records, rereadable
        from fact_eval.views import comparison_page

        # The page reads every file again, and a pipe can be read only once.
        sentences = list(gold_records(gold))
        runs = {name: list(map(rereadable, paths)) for name, paths in files.items()}
        comparison = compare(sentences, runs, **options)
        with atomic_writer(html) as stream:
            stream.write(comparison_page(sentences, runs, comparison, **options))
    else:
        comparison = compare(gold, files, **options)
    click.echo(
        comparison_table(comparison, "json" if as_json else table, caption=caption, label=label)
    )


def _named_systems(arguments: Sequence[str]) -> dict[str, list[str]]:
    """Return each system's files by its name. An unnamed system is named after its file."""
    parsed = [_name_and_files(argument) for argument in arguments]
    given_names = {name for name, _ in parsed}
    stem_counts = Counter(Path(files[0]).stem for name, files in parsed if name is None)
    systems: dict[str, list[str]] = {}
    for name, files in parsed:
        if name is None:
            stem = Path(files[0]).stem
            is_unique = stem_counts[stem] == 1 and stem not in given_names
            name = _unused_name(stem if is_unique else files[0], systems)
        systems.setdefault(name, []).extend(files)  # A name that is given again adds a seed.
    return systems


def _unused_name(wanted: str, used: Container[str]) -> str:
    name, number = wanted, 1
    while name in used:
        number += 1
        name = f"{wanted} ({number})"
    return name


def _name_and_files(argument: str) -> tuple[str | None, list[str]]:
    """Read `FILE` or `NAME=FILE,FILE`. A path that exists is never cut at `=` or `,`."""
    name, listed = "", argument
    if "=" in argument and not os.path.exists(argument):
        name, _, listed = argument.partition("=")
    parts = [listed] if os.path.exists(listed) else listed.split(",")
    files = []
    for part in filter(None, parts):
        path = os.path.expanduser(part)
        matches = [] if os.path.exists(path) else sorted(glob.glob(path))
        files += matches or [path]
    if not files:
        raise FactError(f"The system {shown(argument)} has no files. Write NAME=FILE,FILE.")
    return name or None, files


@cli.command("errors")
@click.argument("gold")
@click.argument("predicted", required=False)
@click.argument("other", required=False)
@_number("--examples", 0, 3, "How many examples of each kind to show.")
@click.option("--sheet", metavar="FILE", help="Also write a sample as CSV, to categorize by hand.")
@_number("--sample", 1, 100, "How many rows the sheet has.")
@_overwrite
@_seed
@_scoring_options
def errors_command(
    gold: str,
    predicted: str | None,
    other: str | None,
    examples: int,
    sheet: str | None,
    sample: int,
    overwrite: bool,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Sort a system's errors by kind, or show where two systems differ."""
    import fact_eval.error_analysis as error_analysis

    _check_outputs([sheet], [gold, predicted, other])
    if predicted and other:
        result = error_analysis.differences(gold, predicted, other, **options)
        names = [predicted, other] if predicted != other else ["first", "second"]
        report = error_analysis.differences_report(result, names, examples)
    else:
        result = error_analysis.errors(gold, predicted, **options)
        report = error_analysis.errors_report(result, examples)
    if sheet:
        with atomic_writer(sheet, overwrite=overwrite) as stream:
            error_analysis.write_error_sheet(result["items"], stream, sample, seed)
    click.echo(json.dumps(result, indent=2) if as_json else report)


@cli.command("convert")
@click.argument("source")
@click.argument("output", default="-")
@click.option(
    "--to",
    type=click.Choice(FILE_KINDS),
    help="The kind of file: table is the spreadsheet of attitudes, and csv is the papers' CSV. "
    "By default it is csv or conll if OUTPUT ends so, and else records.",
)
@click.option(
    "--to-format",
    type=DeferredChoice(lambda: fact_eval.FORMATS),
    help="The format for csv, outputs and strings.",
)
@click.option(
    "--to-projection",
    type=click.Choice(["author", "author-triplets", "source-target"]),
    help="Keep only these attitudes.",
)
@_overwrite
@_loading_options
def convert_command(source: str, output: str, to: str | None, **options: Any) -> None:
    """Turn one kind of file into another.

    It writes to OUTPUT, or to standard output.
    """
    from fact_eval.conversion import convert

    _check_outputs([output], [source, options["gold"]])
    ending = Path(output).suffix.removeprefix(".").lower()
    if to is None and ending in ("csv", "conll"):
        to = ending
    elif to is None:
        to = "outputs" if options["to_format"] else "records"
    convert(source, output, to, **options)


@cli.command("view")
@click.argument("records")
@click.option("--html", metavar="FILE", help="Write a page, and print nothing.")
@click.option("--csv", "sheet", metavar="FILE", help="Write a spreadsheet, and print nothing.")
@click.option("--by-speaker", is_flag=True, help="List each speaker's claims, also in --csv.")
@_overwrite
@_loading_options
def view_command(
    records: str,
    html: str | None,
    sheet: str | None,
    by_speaker: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    """Show who believes what in gold or predictions."""
    import fact_eval.views as views
    from fact_eval.conversion import load

    _check_outputs([html, sheet], [records, options["gold"]])
    views.write_views(
        load(records, **options), html, sheet, overwrite=overwrite, by_speaker=by_speaker
    )


@cli.group("behaviour", cls=FactGroup)
def behaviour_group() -> None:
    """Test any system on model-written minimal pairs, and for bias towards sources."""


@behaviour_group.command("inputs")
@click.option("--out", default="-", metavar="FILE", help="Write here, not to standard output.")
def behaviour_inputs_command(out: str) -> None:
    """Write the suite's sentences as records, with targets but no labels."""
    from fact_eval.behaviour import behaviour_inputs
    from fact_eval.conversion import write_records

    write_records(behaviour_inputs(), out)


@behaviour_group.command("score")
@click.argument("pred")
@_json
@click.option("--failures", is_flag=True, help="Also list each pair and swap that fails.")
@_reading_options
def behaviour_score_command(pred: str, as_json: bool, failures: bool, **options: Any) -> None:
    """Score PRED, a system's predictions on the records of `behaviour inputs`."""
    from fact_eval.behaviour import figures_text, score_behaviour

    figures = score_behaviour(pred, failures=failures, **options)
    click.echo(json.dumps(figures, indent=2) if as_json else figures_text(figures))
