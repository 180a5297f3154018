"""`fact experiment`: from a TOML file, shipped or the user's own, to a table."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

SHIPPED = Path(__file__).with_name("experiments")
RECIPES = SHIPPED / "recipes.toml"


def shipped_experiments() -> dict[str, Path]:
    """Each shipped experiment's file, by name, with Table 3 before Table 10."""
    files = {path.stem: path for path in SHIPPED.glob("*.toml") if path != RECIPES}
    order = sorted(files, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(4), name))
    return {name: files[name] for name in order}


def _seeds(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int]:
    from fact_train import read_seeds

    return read_seeds(context, parameter, text)


def _share(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    from fact_train import read_share

    return None if text is None else read_share(context, parameter, text)


def _repeatable(name: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar=metavar, help=f"{help} Repeatable.")


@click.command()
@click.argument("name", metavar="[NAME|FILE]", required=False)
@_repeatable("--corpus", metavar="[OLD=]NEW", help="A corpus in place of the main one, or of OLD.")
@click.option("--quick", is_flag=True, help="Small models, few epochs and one seed.")
@click.option("--seeds", callback=_seeds, help="Other seeds, as in 7,21,42.")
@_repeatable("--model", metavar="[FAMILY=]MODEL", help="Another model, by name or folder.")
@_repeatable("--set", metavar="[FAMILY.|SYSTEM.]SETTING=VALUE", help="Change a setting.")
@_repeatable("--only", metavar="SYSTEM[,...]", help="Run these systems and what they need.")
@click.option(
    "--split",
    type=click.Choice(["dev", "test"], case_sensitive=False),
    default="test",
    show_default=True,
    help="The split to score on. Choose between systems on dev.",
)
@_repeatable("--test-on", metavar="CORPUS[:PROJECTION]", help="Also score on this corpus.")
@click.option("--db", default="facts.db", show_default=True, help="The store of corpora.")
@click.option("--out", default="runs", show_default=True, help="The folder for runs and tables.")
@click.option("--dry-run", is_flag=True, help="List the runs and the data still needed.")
@click.option("--prepare", is_flag=True, help="Fetch corpora and weights, and check spaCy's model.")
@click.option("--task", metavar="I/N", callback=_share, help="Train share I of N, from 1.")
@click.option("--collect", is_flag=True, help="Make the table from finished runs; train nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def experiment(
    name: str | None,
    model: tuple[str, ...],
    dry_run: bool,
    prepare: bool,
    task: tuple[int, int] | None,
    collect: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Train what an experiment lacks, and print its table. With no NAME, list the shipped ones."""
    from fact_train import experiments, show_progress

    if sum(map(bool, (dry_run, prepare, task, collect))) > 1:
        raise click.UsageError("give only one of --dry-run, --prepare, --task and --collect")
    if name is None:
        _list_shipped(as_json)
        return
    show_progress()
    given["set"] = [*map(_model_setting, model), *given["set"]]
    given["only"] = " ".join(given["only"]).replace(",", " ").split()
    definition = experiments.read_experiment(_file_of(name), RECIPES)
    plan = experiments.make_plan(definition, experiments.Options(**given))
    if dry_run:
        _show(experiments.outline(plan) if as_json else experiments.outline_text(plan))
    elif prepare:
        needs = experiments.fetch_needs(plan)
        _show(list(map(vars, needs)) if as_json else "\n".join(map(str, needs)))
        _fail_if([need.name for need in needs if need.problem], "not ready")
    elif task:
        failures = experiments.train_missing(plan, task)
        _fail_if([training.folder.name for training in failures], "failed")
    else:
        report = experiments.collect(plan, {} if collect else experiments.train_missing(plan))
        _show(report.as_json() if as_json else experiments.report_table(report))
        for path in experiments.write_report(report, plan.results):
            click.echo(f"wrote {path}", err=True)
        _fail_if(report.incomplete, "incomplete")


def _file_of(name: str) -> Path:
    from fact_eval import FactError, unknown_name

    shipped = shipped_experiments()
    if name in shipped or Path(name).is_file():
        return shipped.get(name, Path(name))
    if Path(name).suffix == ".toml" and Path(name).stem not in shipped:
        raise FactError(f"{name}: no such file. `fact experiment` lists the shipped experiments.")
    raise unknown_name("experiment", name, shipped)


def _list_shipped(as_json: bool) -> None:
    from fact_train.experiments import read_experiment

    titles = {n: read_experiment(path, RECIPES).title for n, path in shipped_experiments().items()}
    width = max(map(len, titles))
    _show(titles if as_json else "\n".join(f"{n:<{width}}  {t}" for n, t in titles.items()))


def _model_setting(text: str) -> str:
    family, equals, model = text.partition("=")
    place, model = (f"{family}.model", model) if equals else ("model", text)
    return f"{place}={json.dumps(model, ensure_ascii=False)}"


def _show(result: object) -> None:
    text = result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)
    click.echo(text)


def _fail_if(names: list[str], state: str) -> None:
    if names:
        raise click.ClickException(f"{state}: {', '.join(names)}")
