"""The `fact experiment` command, which runs a shipped experiment or the user's own TOML file.

The sibling packages are imported inside functions, so that `fact --help` works without them.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

SHIPPED = Path(__file__).with_name("experiments")
#: The library of recipes that every experiment can build on.
RECIPES = SHIPPED / "recipes.toml"


def shipped_experiments() -> dict[str, Path]:
    """Return the file of each shipped experiment by its name, with Table 3 before Table 10."""
    files = [path for path in SHIPPED.glob("*.toml") if path != RECIPES]
    files.sort(key=lambda path: re.sub(r"\d+", lambda number: number.group().zfill(4), path.stem))
    return {path.stem: path for path in files}


def _read_seeds(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int]:
    from fact_train import read_seeds

    return read_seeds(context, parameter, text)


def _read_share(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    from fact_train import read_share

    return None if text is None else read_share(context, parameter, text)


@click.command()
@click.argument("name", metavar="[NAME|FILE]", required=False)
@click.option(
    "--corpus",
    multiple=True,
    metavar="[OLD=]NEW",
    help="Use the corpus NEW in place of the main corpus, or in place of OLD. Repeatable.",
)
@click.option("--quick", is_flag=True, help="Use small models, few epochs and one seed.")
@click.option("--seeds", callback=_read_seeds, help="Use these seeds, as in 7,21,42.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="[FAMILY=]MODEL",
    help="Start from this pretrained model, given by its name or its folder. Repeatable.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="[FAMILY.|SYSTEM.]SETTING=VALUE",
    help="Change a training setting. Repeatable.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="SYSTEM[,...]",
    help="Run only these systems, and those that they are made from. Repeatable.",
)
@click.option(
    "--split",
    type=click.Choice(["dev", "test"], case_sensitive=False),
    default="test",
    show_default=True,
    help="The split to score on. Use dev to choose between systems.",
)
@click.option(
    "--test-on",
    multiple=True,
    metavar="CORPUS[:PROJECTION]",
    help="Also score on this corpus. Repeatable.",
)
@click.option("--db", default="facts.db", show_default=True, help="The store of corpora.")
@click.option("--out", default="runs", show_default=True, help="The folder for runs and tables.")
@click.option("--dry-run", is_flag=True, help="List the runs, and everything that they lack.")
@click.option("--prepare", is_flag=True, help="Fetch corpora and weights, and check spaCy's model.")
@click.option(
    "--shard",
    "--task",
    "share",
    metavar="I/N",
    callback=_read_share,
    help="Train only share I of N of the runs, counting from 1.",
)
@click.option("--collect", is_flag=True, help="Make the table from finished runs, and train none.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def experiment(
    name: str | None,
    models: tuple[str, ...],
    settings: tuple[str, ...],
    only: tuple[str, ...],
    dry_run: bool,
    prepare: bool,
    share: tuple[int, int] | None,
    collect: bool,
    as_json: bool,
    **other_options: Any,
) -> None:
    """Train an experiment's missing runs, and print its table.

    With no NAME, list the shipped experiments. After an interruption, repeat the command: it keeps
    the finished runs and epochs.
    """
    from fact_train import experiments, show_progress

    if sum([dry_run, prepare, share is not None, collect]) > 1:
        raise click.UsageError(
            "These options exclude one another. "
            "Give only one of --dry-run, --prepare, --shard and --collect."
        )
    if name is None:
        _list_shipped(as_json)
        return
    show_progress()
    options = experiments.ExperimentOptions(
        set=[*map(_model_setting, models), *settings],
        only=" ".join(only).replace(",", " ").split(),
        **other_options,
    )
    plan = experiments.make_plan(experiments.read_experiment(_find_file(name), RECIPES), options)
    if dry_run:
        _echo(experiments.outline(plan), experiments.outline_text(plan), as_json)
    elif prepare:
        items = experiments.prepare(plan)
        _echo([asdict(item) for item in items], "\n".join(map(str, items)), as_json)
        not_ready = [item.name for item in items if item.problem]
        _fail_if_any(not_ready, "These are not ready", "Obtain them, and repeat the command.")
    elif share:
        failed = [run.folder.name for run in experiments.train_missing(plan, share)]
        _fail_if_any(failed, "These runs failed", "The messages above give the reasons.")
    else:
        failures = {} if collect else experiments.train_missing(plan)
        report = experiments.collect(plan, failures)
        _echo(report.as_json(), experiments.report_table(report), as_json)
        for path in experiments.write_report(report, plan.results_folder):
            click.echo(f"wrote {path}", err=True)
        _fail_if_any(report.incomplete, "These systems are incomplete", "See the table's notes.")


def _find_file(name: str) -> Path:
    """Return the file of the shipped experiment with this name, or else the user's own file."""
    from fact_eval import FactError, unknown_name

    shipped = shipped_experiments()
    if name in shipped:
        return shipped[name]
    path = Path(name)
    if path.is_file():
        return path
    if path.suffix == ".toml" and path.stem not in shipped:
        raise FactError(
            f"{name}: There is no such file. Run `fact experiment` to list the shipped experiments."
        )
    raise unknown_name("experiment", name, shipped)


def _list_shipped(as_json: bool) -> None:
    from fact_eval import text_table
    from fact_train import experiments

    titles = {
        name: experiments.read_experiment(path, RECIPES).title
        for name, path in shipped_experiments().items()
    }
    _echo(titles, text_table(list(titles.items()), left=2), as_json)


def _model_setting(text: str) -> str:
    """Return the `--set` that means the same as `--model [FAMILY=]MODEL`."""
    setting, model = "model", text
    if "=" in text and not Path(text).is_dir():
        family, _, model = text.partition("=")
        setting = f"{family}.model"
    return f"{setting}={json.dumps(model, ensure_ascii=False)}"


def _echo(result: object, text: str, as_json: bool) -> None:
    click.echo(json.dumps(result, indent=2) if as_json else text)


def _fail_if_any(names: Sequence[str], problem: str, advice: str) -> None:
    from fact_eval import FactError, listing

    if names:
        raise FactError(f"{problem}: {listing(names)}. {advice}")
