"""The `factbank-db` command. Each subcommand is a thin layer over a public function."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fact_eval import FORMATS, PROJECTIONS, FactError, FactGroup
from factbank_db import reports
from factbank_db.catalogue import OPEN_CORPORA, OPEN_CORPORA_URL, SPLITS_CITATION, default_name
from factbank_db.checks import check_corpora
from factbank_db.corpus import SAMPLE, SPLITS, Corpus
from factbank_db.exporting import EXPORT_FORMATS, Export, export_corpus, export_folder
from factbank_db.importing import (
    IMPORT_FORMATS,
    SplitRule,
    check_fetch,
    fetch_corpus,
    import_corpus,
    resplit,
)
from factbank_db.loading import open_corpus, refuse_to_overwrite
from factbank_db.projections import PROTOCOLS
from factbank_db.published import beside_published
from factbank_db.splits import METHODS, save_manifest
from factbank_db.stats import corpus_statistics, label_shift
from factbank_db.store import DEFAULT_DB
from factbank_db.store.rows import corpus_names, list_corpora, remove_corpus

Command = Callable[..., None]

_db = click.option("--db", default=DEFAULT_DB, metavar="FILE", show_default=True, help="The store.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_replace = click.option("--replace", is_flag=True, help="Replace a corpus of the same name.")
_projection = click.option(
    "--projection", type=click.Choice(PROJECTIONS), help="[default: all that the corpus has]"
)
_protocol = click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default="default",
    help="`paper` filters as the 2023 paper appears to.",
)


def _ratios(_: click.Context, __: click.Parameter, written: str | None) -> list[float] | None:
    if written is None:
        return None
    # Commas divide the numbers, unless something else does: then they are decimal commas.
    parts = re.split(r"[/:;-]" if re.search(r"[/:;-]", written) else r",\s*|\s+", written.strip())
    try:
        return [float(part.replace(",", ".").strip(" %")) for part in parts]
    except ValueError:
        raise click.BadParameter("give three numbers, as in 70/20/10") from None


def _split_options(command: Command) -> Command:
    for option in (
        click.option("--manifest", metavar="FILE", help="Split as this saved manifest says."),
        click.option("--ratios", callback=_ratios, help="[default: 70/20/10; by sentence 68/25/7]"),
        click.option("--seed", type=int, help="[default: 6; by sentence 42]"),
        click.option(
            "--split-by",
            "--by",
            "by",
            type=click.Choice(METHODS),
            help="[default: the corpus's own split if it has one, else by article]",
        ),
    ):
        command = option(command)
    return command


def _show(value: object, lines: Iterable[str], as_json: bool) -> None:
    click.echo(json.dumps(value, indent=2) if as_json else "\n".join(lines))


def _show_stored(name: str, corpus: Corpus, as_json: bool) -> None:
    stats = {"name": name, **corpus_statistics(corpus), **beside_published(corpus)}
    _show(stats, reports.import_lines(name, stats, corpus.notes), as_json)


@click.group(cls=FactGroup)
@click.version_option(package_name="factbank-db")
def cli() -> None:
    """Keep event factuality corpora in one SQLite store, and export their projections.

    CORPUS is a name in the store, `sample` or `sample-large` (which are bundled), or a folder with
    train, dev and test files.
    """


@cli.command("import")
@click.argument("corpus_format", type=click.Choice(IMPORT_FORMATS))
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--name", help="The corpus's name.  [default: from the format or PATH]")
@_db
@_replace
@_split_options
@_json
def import_(
    corpus_format: str,
    path: Path,
    name: str | None,
    db: str,
    replace: bool,
    as_json: bool,
    **split: Any,
) -> None:
    """Read the file or folder PATH into the store, in one transaction."""
    name = name or default_name(corpus_format, path)
    corpus = import_corpus(corpus_format, path, name, db, replace=replace, split=SplitRule(**split))
    _show_stored(name, corpus, as_json)


@cli.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_db
@_replace
@click.option("--cache", metavar="FOLDER", help="[default: the user's cache folder]")
@click.option("--url", default=OPEN_CORPORA_URL, help="A mirror of the pinned glue_data folder.")
@_json
def fetch(
    names: tuple[str, ...], db: str, replace: bool, cache: str | None, url: str, as_json: bool
) -> None:
    """Download open corpora and import them: cb, rp, mv, meantime, uw, uds."""
    fetched = {}
    for name in names:
        check_fetch(name, db, replace)
    for name in dict.fromkeys(names):
        source = OPEN_CORPORA[name]
        click.echo(f"{name}: {source.title}. Licence: {source.licence}.", err=True)
        click.echo(f"  Cite {source.citation}, and for the split {SPLITS_CITATION}.", err=True)
        corpus = fetch_corpus(name, db, cache=cache, url=url, replace=replace)
        fetched[name] = corpus_statistics(corpus)
    lines = (
        line for name, found in fetched.items() for line in reports.import_lines(name, found, ())
    )
    _show(fetched, lines, as_json)


@cli.command()
@click.argument("corpus")
@_db
@_projection
@_protocol
@click.option("--split", type=click.Choice(SPLITS), help="[default: all three]")
@click.option("--format", type=click.Choice(list(EXPORT_FORMATS)), default="records")
@click.option("--output-format", type=click.Choice(FORMATS), help="How the CSV writes attitudes.")
@click.option("--raw-labels", is_flag=True, help="In the CSV, write CT+ and not `true`.")
@click.option("--out", metavar="FILE", help="[default: standard output]")
@click.option("--out-dir", metavar="FOLDER", help="Write train, dev and test files here.")
def export(
    corpus: str, db: str, split: str | None, out: str | None, out_dir: str | None, **choices: Any
) -> None:
    """Write a projection of CORPUS as records, jiant, CoNLL, CSV or labelled text."""
    if out_dir and (out or split):
        raise click.UsageError("--out-dir writes all three splits; leave out --out and --split")
    if out and Path(out).is_dir():
        raise click.UsageError(f"{out} is a folder; use --out-dir")
    if out_dir:
        count = export_folder(corpus, out_dir, Export(**choices), db)
    else:
        count = export_corpus(corpus, out or "-", Export(**choices), db, split)
    if out or out_dir:
        click.echo(f"Wrote {count:,} sentences to {out or out_dir}", err=True)


@cli.command()
@click.argument("corpus")
@_db
@_split_options
@click.option("--as", "name", help="Store the result under this name, and keep CORPUS as it is.")
@_replace
@click.option("--save-manifest", "saved", metavar="FILE", help="Write the split to this file.")
@_json
def split(
    corpus: str,
    db: str,
    name: str | None,
    replace: bool,
    saved: str | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Split CORPUS anew, or show or save the split that it has."""
    rule = SplitRule(**choices)
    if saved:
        refuse_to_overwrite(corpus, db, saved)
    if name or rule != SplitRule():
        result = resplit(corpus, rule, db, name=name, replace=replace)
    else:
        result = open_corpus(corpus, db)
    if saved:
        save_manifest(result, saved)
    _show_stored(name or corpus, result, as_json)


@cli.command()
@click.argument("corpora", metavar="[CORPUS]...", nargs=-1)
@_db
@_projection
@_protocol
@click.option("--shift", is_flag=True, help="Show labels under legacy-2017 and under author.")
@click.option("--notes", is_flag=True, help="List the odd rows that the import found instead.")
@_json
def stats(
    corpora: tuple[str, ...],
    db: str,
    projection: str | None,
    protocol: str,
    shift: bool,
    notes: bool,
    as_json: bool,
) -> None:
    """Count sentences, labels and sources; by default, of every corpus in the store."""
    results: dict[str, Any] = {}
    lines: list[str] = []
    for name in corpora or corpus_names(db) or [SAMPLE]:
        corpus = open_corpus(name, db)
        if notes:
            results[name] = [note._asdict() for note in corpus.notes]
            lines += (f"{name}: {n.place}: {n.kind}: {n.detail}" for n in corpus.notes)
            continue
        results[name] = corpus_statistics(corpus, projection, protocol=protocol)
        results[name] |= beside_published(corpus)
        if shift:
            results[name]["shift"] = label_shift(corpus)
        lines += [""] * bool(lines) + list(reports.statistics_lines(name, results[name]))
    _show(results[corpora[0]] if len(corpora) == 1 else results, lines, as_json)


@cli.command("list")
@_db
@_json
def list_(db: str, as_json: bool) -> None:
    """List the corpora in the store, with the sentences of each split."""
    corpora = list_corpora(db)
    rows = [tuple(corpora[0]), *(tuple(c.values()) for c in corpora)] if corpora else []
    empty = [f"{db} holds no corpus yet; `{SAMPLE}` is bundled and needs no store"]
    _show(corpora, reports.table(rows) if rows else empty, as_json)


@cli.command()
@click.argument("name")
@_db
def remove(name: str, db: str) -> None:
    """Delete the corpus NAME from the store."""
    remove_corpus(name, db)
    click.echo(f"Removed {name} from {db}", err=True)


@cli.command()
@click.argument("corpora", metavar="[CORPUS]...", nargs=-1)
@_db
@click.option("--all-sentences", is_flag=True, help="List every shared sentence.")
@click.option("--strict", is_flag=True, help="Exit with status 1 on a leak too.")
@_json
def check(
    corpora: tuple[str, ...], db: str, all_sentences: bool, strict: bool, as_json: bool
) -> None:
    """Check integrity, and find sentences that two splits or corpora share.

    By default, of every corpus in the store. Damage gives exit status 1.
    """
    report = check_corpora(corpora, db)
    _show(asdict(report), reports.check_lines(report, all_sentences), as_json)
    if report.problems:
        raise FactError("the check found damage; import what it names again")
    if strict and (report.leaks or report.divided_documents):
        raise FactError("the check found leaks")
