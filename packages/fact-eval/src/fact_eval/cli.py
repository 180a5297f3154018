"""The `fact-eval` command. Each command imports what it needs late, so that `--help` is quick."""

import glob
import json
import os
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import click

import fact_eval
from fact_eval.commands import (
    DeferredChoice,
    FactGroup,
    check_command_outputs,
    json_option,
    loading_options,
    number_option,
    out_option,
    overwrite_option,
    reading_options,
    scoring_options,
    seed_option,
)
from fact_eval.files import atomic_writer, check_outputs
from fact_eval.options import (
    CONCURRENCY,
    FILE_KINDS,
    KEY_VARIABLE,
    MAX_RESAMPLES,
    RESAMPLES,
    RETRIES,
    SEED,
    SHOTS,
    TABLE_LABEL,
    TABLE_STYLES,
    TIMEOUT_SECONDS,
    __version__,
)
from fact_eval.problems import FactError, shown


@click.group(cls=FactGroup)
@click.version_option(__version__, prog_name="fact-eval")
def cli() -> None:
    """Score, compare and inspect event factuality predictions.

    A file may be records, a table of attitudes, jiant JSON Lines, CoNLL or the papers' CSV.
    Predictions may also be {id, output} JSON Lines, or one generated string on each line.
    `-` is standard input.
    """


@cli.command("score")
@click.argument("gold")
@click.argument("predicted", required=False)
@scoring_options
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
@number_option(
    "--resamples", 1, RESAMPLES, "How many resamples intervals and tests use.", MAX_RESAMPLES
)
@seed_option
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
@scoring_options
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
    files = _named_systems(systems)
    check_command_outputs([html], [gold, *(path for paths in files.values() for path in paths)])
    if html:
        from fact_eval.inputs import rereadable

        # The page reads every file again, and a pipe can be read only once.
        sentences = list(fact_eval.gold_records(gold))
        runs = {name: list(map(rereadable, paths)) for name, paths in files.items()}
        comparison = fact_eval.compare(sentences, runs, **options)
        with atomic_writer(html) as stream:
            stream.write(fact_eval.comparison_page(sentences, runs, comparison, **options))
    else:
        comparison = fact_eval.compare(gold, files, **options)
    style = "json" if as_json else table
    click.echo(fact_eval.comparison_table(comparison, style, caption=caption, label=label))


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
@number_option("--examples", 0, 3, "How many examples of each kind to show.")
@click.option("--sheet", metavar="FILE", help="Also write a sample as CSV, to categorize by hand.")
@number_option("--sample", 1, 100, "How many rows the sheet has.")
@overwrite_option
@seed_option
@scoring_options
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

    check_command_outputs([sheet], [gold, predicted, other])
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
@overwrite_option
@loading_options
def convert_command(source: str, output: str, to: str | None, **options: Any) -> None:
    """Turn one kind of file into another.

    It writes to OUTPUT, or to standard output.
    """
    check_command_outputs([output], [source, options["gold"]])
    ending = Path(output).suffix.removeprefix(".").lower()
    if to is None and ending in ("csv", "conll"):
        to = ending
    elif to is None:
        to = "outputs" if options["to_format"] else "records"
    fact_eval.convert(source, output, to, **options)


@cli.command("view")
@click.argument("records")
@click.option("--html", metavar="FILE", help="Write a page, and print nothing.")
@click.option("--csv", "sheet", metavar="FILE", help="Write a spreadsheet, and print nothing.")
@click.option("--by-speaker", is_flag=True, help="List each speaker's claims, also in --csv.")
@overwrite_option
@loading_options
def view_command(
    records: str,
    html: str | None,
    sheet: str | None,
    by_speaker: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    """Show who believes what in gold or predictions."""
    from fact_eval.conversion import load

    check_command_outputs([html, sheet], [records, options["gold"]])
    loaded = load(records, **options)
    fact_eval.write_views(loaded, html, sheet, overwrite=overwrite, by_speaker=by_speaker)


@cli.group("behaviour", cls=FactGroup)
def behaviour_group() -> None:
    """Test any system on model-written minimal pairs, and for bias towards sources."""


@behaviour_group.command("inputs")
@out_option
def behaviour_inputs_command(out: str) -> None:
    """Write the suite's sentences as records, with targets but no labels."""
    from fact_eval.behaviour import behaviour_inputs

    fact_eval.write_records(behaviour_inputs(), out)


@behaviour_group.command("score")
@click.argument("pred")
@json_option
@click.option("--failures", is_flag=True, help="Also list each pair and swap that fails.")
@reading_options
def behaviour_score_command(pred: str, as_json: bool, failures: bool, **options: Any) -> None:
    """Score PRED, a system's predictions on the records of `behaviour inputs`."""
    from fact_eval.behaviour import figures_text, score_behaviour

    figures = score_behaviour(pred, failures=failures, **options)
    click.echo(json.dumps(figures, indent=2) if as_json else figures_text(figures))


def _read_parameters(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, Any]:
    parameters = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise FactError(f"--set: {shown(pair)} is not a pair. Write one such as top_p=0.9.")
        try:
            parameters[name] = json.loads(value)
        except ValueError:
            parameters[name] = value
    return parameters


@cli.command("prompt")
@click.argument("gold")
@click.option("--model", required=True, metavar="NAME", help="The server's name for the model.")
@out_option
@click.option(
    "--projection",
    type=DeferredChoice(lambda: fact_eval.PROJECTIONS),
    help="Whose attitudes to ask for. By default, those that GOLD has.",
)
@click.option(
    "--targets",
    metavar="gold|FILE",
    help="List each sentence's targets: gold's, or those in another system's predictions.",
)
@click.option("--examples", metavar="FILE", help="Draw solved examples from this training file.")
@number_option("--shots", 0, None, f"How many examples to draw.  [default: {SHOTS}]")
@number_option("--seed", 0, SEED, "The seed of that draw.")
@click.option("--template", metavar="FILE", help="Your own prompt, with {{ text }} in it.")
@click.option(
    "--schema/--no-schema",
    default=True,
    show_default=True,
    help="Hold the answer to a JSON schema.",
)
@number_option("--max-tokens", 1, None, "The most tokens in one answer.")
@click.option("--temperature", type=click.FloatRange(0), help="By default, the server's own.")
@click.option(
    "--set",
    "parameters",
    multiple=True,
    callback=_read_parameters,
    metavar="NAME=VALUE",
    help="Another parameter of each request, such as reasoning_effort=low.",
)
def prompt_command(
    gold: str, out: str, max_tokens: int | None, temperature: float | None, **options: Any
) -> None:
    """Write a request to a language model for each sentence of GOLD.

    The requests are in OpenAI's batch format. Send them with `ask`, OpenAI's Batch API or vLLM.
    """
    check_outputs([out], [gold, options["targets"], options["examples"], options["template"]])
    if max_tokens is not None:
        options["parameters"]["max_completion_tokens"] = max_tokens
    if temperature is not None:
        options["parameters"]["temperature"] = temperature
    requests = fact_eval.prompt(gold, **options)
    with atomic_writer(out) as stream:
        stream.writelines(fact_eval.json_line(request) + "\n" for request in requests)


@cli.command("ask")
@click.argument("requests")
@click.option(
    "--base-url", required=True, metavar="URL", help="The server, as http://127.0.0.1:8000/v1."
)
@click.option("--out", required=True, metavar="FILE", help="The answers. A rerun resumes it.")
@click.option(
    "--key-variable",
    metavar="NAME",
    help=f"The environment variable that holds the key.  [default: {KEY_VARIABLE}]",
)
@number_option("--concurrency", 1, CONCURRENCY, "How many requests are open at once.", 1000)
@number_option(
    "--retries", 0, RETRIES, "How often to repeat a request after a rate limit or an outage."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=TIMEOUT_SECONDS,
    show_default=True,
    help="How many seconds to wait for one answer.",
)
@click.option("--proxy", metavar="URL", help="Reach the server through this proxy.")
def ask_command(requests: str, out: str, **options: Any) -> None:
    """Send REQUESTS to an OpenAI-compatible server.

    It writes a batch's output file, which `score` reads. Run it again to resume, or to retry the
    requests that failed.
    """
    from fact_eval.records import incomplete_lines

    summary = fact_eval.ask(requests, out, **options)
    lines = [f"requests: {summary['requests']:,}, of which this run sent {summary['sent']:,}"]
    for part, title in (("run", "this run"), ("file", "the whole file")):
        tokens = summary["tokens"][part]
        lines.append(f"tokens of {title}: {tokens['prompt']:,} in, {tokens['completion']:,} out")
    click.echo("\n".join([*lines, *incomplete_lines(summary["incomplete"])]), err=True)
    if any(item["kind"] == "failed" for item in summary["incomplete"]):
        raise FactError(f"{out}: Some requests failed. Run the same command to retry only those.")
