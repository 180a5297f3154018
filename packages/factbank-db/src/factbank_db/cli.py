"""The `factbank-db` command. Each subcommand is a thin layer over a public function."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fact_eval import (
    FORMATS,
    PROJECTIONS,
    FactError,
    FactGroup,
    check_outputs,
    counted,
    printable,
    text_table,
)
from factbank_db.catalogue import (
    OPEN_CORPORA,
    OPEN_CORPORA_URL,
    SPLITS_CITATION,
    corpus_inputs,
    default_name,
    open_corpus,
)
from factbank_db.checks import check_corpora
from factbank_db.corpus import SPLITS, Corpus
from factbank_db.exporting import EXPORT_FORMATS, Export, export_corpus, export_folder
from factbank_db.importing import IMPORT_FORMATS, check_fetch, fetch_corpus, import_corpus, resplit
from factbank_db.projections import PROTOCOLS
from factbank_db.published import beside_published
from factbank_db.splits import SPLIT_METHODS, SplitRule, check_manifest_path, save_manifest
from factbank_db.stated_splits import ReadOptions
from factbank_db.stats import corpus_statistics, import_lines, label_shift, statistics_lines
from factbank_db.store import DEFAULT_DB, corpus_names, list_corpora, remove_corpus

_db_option = click.option(
    "--db", default=DEFAULT_DB, metavar="FILE", show_default=True, help="The store."
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_replace_option = click.option("--replace", is_flag=True, help="Replace a corpus of the same name.")
_projection_option = click.option(
    "--projection",
    type=click.Choice(PROJECTIONS),
    help="Which attitudes to keep.  [default: all that the corpus has]",
)
_protocol_option = click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default="default",
    help="With `paper`, drop what the 2023 paper's code appears to drop.",
)


def _parse_ratios(
    _context: click.Context, _option: click.Parameter, written: str | None
) -> list[float] | None:
    if written is None:
        return None
    # Commas divide the numbers unless another mark does. In that case they are decimal commas.
    divider = r"[/:;-]" if re.search(r"[/:;-]", written) else r",\s*|\s+"
    parts = re.split(divider, written.strip())
    try:
        return [float(part.replace(",", ".").strip(" %")) for part in parts]
    except ValueError:
        raise click.BadParameter(
            "These are not numbers. Give three numbers, as in 70/20/10."
        ) from None


def _parse_names(
    _context: click.Context, option: click.Parameter, written: tuple[str, ...]
) -> dict[str, str]:
    names = {}
    for pair in written:
        name, _, meaning = pair.rpartition("=")
        if not name:
            raise click.BadParameter(f"{pair!r} is not {option.metavar}. Put = between the two.")
        names[name] = meaning.strip()
    return names


def _split_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that make up a `SplitRule` to a command."""
    options = [
        click.option(
            "--split-by",
            "--by",
            "by",
            type=click.Choice(SPLIT_METHODS),
            help="`article` also keeps articles together that share a sentence, and `article-only` "
            "does not.  [default: the corpus's own split if it has one, or else article]",
        ),
        click.option(
            "--seed", type=int, help="Split anew with this seed.  [default: 6, or 42 by sentence]"
        ),
        click.option(
            "--ratios",
            callback=_parse_ratios,
            help="Split anew with these shares of train, dev and test.  "
            "[default: 70/20/10, or 68/25/7 by sentence]",
        ),
        click.option("--manifest", metavar="FILE", help="Split as this saved manifest says."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _show(result: object, lines: Iterable[str], as_json: bool) -> None:
    """Print a result as JSON or as lines. No control character of a corpus is printed as it is."""
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(map(printable, lines)))


def _show_stored(name: str, corpus: Corpus, as_json: bool) -> None:
    statistics = {"name": name, **corpus_statistics(corpus), **beside_published(corpus)}
    _show(statistics, import_lines(name, statistics, corpus.notes), as_json)


@click.group(cls=FactGroup)
@click.version_option(package_name="factbank-db")
def cli() -> None:
    """Keep event factuality corpora in one SQLite store, and export their projections.

    CORPUS is a name in the store, a folder with train, dev and test files, or one of the bundled
    corpora `sample` and `sample-large`. These are tried in that order.
    """


@cli.command("import")
@click.argument("corpus_format", type=click.Choice(list(IMPORT_FORMATS)))
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--name", help="The corpus's name.  [default: from the format or PATH]")
@_db_option
@_replace_option
@click.option(
    "--skip",
    metavar="NAME",
    multiple=True,
    help="Leave out this file, folder or pattern, such as '*.log'. It may be repeated.",
)
@click.option(
    "--split-name",
    "split_names",
    metavar="NAME=SPLIT",
    multiple=True,
    callback=_parse_names,
    help="Say which split a name in a field, a file's name or a folder's name means, as in "
    "heldout=test. It may be repeated.",
)
@click.option(
    "--split-field", metavar="FIELD", help="The field that states a line's split.  [default: split]"
)
@click.option(
    "--default-split",
    type=click.Choice(SPLITS),
    help="The split of the sentences for which the files state none.",
)
@click.option(
    "--brat-name",
    "brat_names",
    metavar="NAME=MEANING",
    multiple=True,
    callback=_parse_names,
    help="Say what a type, attribute, value or link of a brat folder means, as in SaidBy=Source, "
    "certain=CT+ or Theme=ignore. It may be repeated.",
)
@_split_options
@_json_option
def import_command(
    corpus_format: str,
    path: Path,
    name: str | None,
    db: str,
    replace: bool,
    skip: tuple[str, ...],
    split_names: dict[str, str],
    split_field: str | None,
    default_split: str | None,
    brat_names: dict[str, str],
    as_json: bool,
    **split_choices: Any,
) -> None:
    """Read the file or folder PATH into the store, in one transaction.

    The corpus keeps the split that its lines, its files' names or its folders' names state.
    """
    name = name or default_name(corpus_format, path)
    rule = SplitRule(**split_choices)
    split_names = {word: split.lower() for word, split in split_names.items()}
    options = ReadOptions(skip, split_names, split_field, default_split, brat_names=brat_names)
    corpus = import_corpus(
        corpus_format, path, name, db, replace=replace, split=rule, options=options
    )
    _show_stored(name, corpus, as_json)


@cli.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_db_option
@_replace_option
@click.option(
    "--cache", metavar="FOLDER", help="Where to keep the files.  [default: your cache folder]"
)
@click.option("--url", default=OPEN_CORPORA_URL, help="A mirror of the pinned glue_data folder.")
@_json_option
def fetch(
    names: tuple[str, ...], db: str, replace: bool, cache: str | None, url: str, as_json: bool
) -> None:
    """Download open corpora and import them: cb, rp, mv, meantime, uw and uds."""
    for name in names:
        check_fetch(name, db, replace)
    results = {}
    lines: list[str] = []
    for name in dict.fromkeys(names):
        source = OPEN_CORPORA[name]
        click.echo(f"{name}: {source.title}. Licence: {source.licence}.", err=True)
        click.echo(f"  Cite {source.citation}, and for the split {SPLITS_CITATION}.", err=True)
        corpus = fetch_corpus(name, db, cache=cache, url=url, replace=replace)
        results[name] = corpus_statistics(corpus)
        lines += import_lines(name, results[name], notes=())
    _show(results, lines, as_json)


@cli.command()
@click.argument("corpus")
@_db_option
@_projection_option
@_protocol_option
@click.option("--split", type=click.Choice(SPLITS), help="Write only this split.")
@click.option(
    "--format",
    type=click.Choice(list(EXPORT_FORMATS)),
    default="records",
    show_default=True,
    help="The kind of file: table is the spreadsheet of attitudes, and csv is the papers' CSV.",
)
@click.option("--output-format", type=click.Choice(FORMATS), help="How the CSV writes attitudes.")
@click.option("--raw-labels", is_flag=True, help="In the CSV, write CT+ in place of `true`.")
@click.option("--out", metavar="FILE", help="Write one file.  [default: standard output]")
@click.option("--out-dir", metavar="FOLDER", help="Write train, dev and test files here.")
@click.option(
    "--overwrite", is_flag=True, help="Replace labelled text or a spreadsheet that would change."
)
def export(
    corpus: str, db: str, split: str | None, out: str | None, out_dir: str | None, **choices: Any
) -> None:
    """Write a projection of CORPUS as records, a table, jiant, CoNLL, CSV or labelled text."""
    if out_dir and (out or split):
        raise click.UsageError("--out-dir writes all three splits. Leave out --out and --split.")
    if out and Path(out).is_dir():
        raise click.UsageError(f"{out}: This is a folder. Use --out-dir to write into it.")
    if out_dir:
        count = export_folder(corpus, out_dir, Export(**choices), db)
    else:
        count = export_corpus(corpus, out or "-", Export(**choices), db, split)
    if out or out_dir:
        click.echo(f"Wrote {counted(count, 'sentence')} to {out or out_dir}.", err=True)
    suffix = Path(out or "").suffix.lower()
    likely_formats = [name for name, usual in EXPORT_FORMATS.items() if usual == suffix]
    if choices["format"] == "records" and likely_formats and "records" not in likely_formats:
        click.echo(
            "Despite its name, this file holds JSON Lines. If you meant another format, "
            f"export again with --format {likely_formats[0]} --overwrite.",
            err=True,
        )


@cli.command()
@click.argument("corpus")
@_db_option
@_split_options
@click.option("--as", "name", help="Store the result under this name, and keep CORPUS as it is.")
@_replace_option
@click.option("--save-manifest", "new_manifest", metavar="FILE", help="Write the split to a file.")
@_json_option
def split(
    corpus: str,
    db: str,
    name: str | None,
    replace: bool,
    new_manifest: str | None,
    as_json: bool,
    **split_choices: Any,
) -> None:
    """Split CORPUS anew, or show or save the split that it has."""
    rule = SplitRule(**split_choices)
    if new_manifest:
        check_outputs([new_manifest], [rule.manifest, *corpus_inputs(corpus, db)])
        check_manifest_path(new_manifest)
    if name or rule.makes_new_split:
        result = resplit(corpus, rule, db, name=name, replace=replace)
    else:
        result = open_corpus(corpus, db)
    if new_manifest:
        save_manifest(result, new_manifest)
    _show_stored(name or corpus, result, as_json)


@cli.command()
@click.argument("corpora", metavar="[CORPUS]...", nargs=-1)
@_db_option
@_projection_option
@_protocol_option
@click.option("--shift", is_flag=True, help="Show the labels under legacy-2017 and under author.")
@click.option("--notes", is_flag=True, help="List what the import skipped or mended instead.")
@_json_option
def stats(
    corpora: tuple[str, ...],
    db: str,
    projection: str | None,
    protocol: str,
    shift: bool,
    notes: bool,
    as_json: bool,
) -> None:
    """Count sentences, labels and sources. With no CORPUS, do so for every stored corpus."""
    results: dict[str, Any] = {}
    lines: list[str] = []
    for name in corpora or corpus_names(db) or ["sample"]:
        corpus = open_corpus(name, db)
        if notes:
            results[name] = [note._asdict() for note in corpus.notes]
            for note in corpus.notes:
                lines.append(": ".join(filter(None, [name, note.place, note.kind, note.detail])))
            continue
        statistics = corpus_statistics(corpus, projection, protocol=protocol)
        statistics |= beside_published(corpus)
        if shift:
            statistics["shift"] = label_shift(corpus)
        results[name] = statistics
        if lines:
            lines.append("")
        lines += statistics_lines(name, statistics)
    _show(results[corpora[0]] if len(corpora) == 1 else results, lines, as_json)


@cli.command("list")
@_db_option
@_json_option
def list_command(db: str, as_json: bool) -> None:
    """List the corpora in the store, with the number of sentences in each split."""
    corpora = list_corpora(db)
    if corpora:
        columns = ("name", "format", "projection", "split_method", *SPLITS)
        rows = [[corpus[column] for column in columns] for corpus in corpora]
        lines = text_table([columns, *rows], left=4).split("\n")
    else:
        lines = [f"{db} holds no corpus yet. The bundled corpus `sample` needs no store."]
    _show(corpora, lines, as_json)


@cli.command()
@click.argument("name")
@_db_option
def remove(name: str, db: str) -> None:
    """Delete the corpus NAME from the store."""
    remove_corpus(name, db)
    click.echo(f"Removed {name} from {db}.", err=True)


@cli.command()
@click.argument("corpora", metavar="[CORPUS]...", nargs=-1)
@_db_option
@click.option("--all-sentences", is_flag=True, help="List every shared sentence.")
@click.option("--strict", is_flag=True, help="Exit with status 1 on a leak too.")
@_json_option
def check(
    corpora: tuple[str, ...], db: str, all_sentences: bool, strict: bool, as_json: bool
) -> None:
    """Look for damage, and for sentences that two splits or corpora share.

    With no CORPUS, check every stored corpus. Damage gives exit status 1.
    """
    report = check_corpora(corpora, db)
    _show(asdict(report), report.lines(all_sentences), as_json)
    if report.problems:
        raise FactError("The check found damage. Import the corpora that it names again.")
    if strict and (report.leaks or report.divided_documents):
        raise FactError(
            "The check found leaks. Remove the shared sentences, or make a new split by article."
        )
