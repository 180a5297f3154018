"""The `fact-baselines` command."""

import click

from fact_baselines import SpanConfig, combine, majority_baseline
from fact_eval import FactError, FactGroup, check_not_input, gold_records, write_records
from fact_train import fit_command, predict_command, split_data_name
from factbank_db import load_corpus

_split = click.option(
    "--split",
    type=click.Choice(["dev", "test"]),
    default="test",
    show_default=True,
    help="The split to predict for, without --input.",
)
_out = click.option(
    "--out", "-o", default="-", metavar="FILE", help="Write here, not to standard output."
)


@click.group(cls=FactGroup)
@click.version_option(package_name="fact-baselines")
def cli() -> None:
    """Train span models of event factuality, and combine the predictions of any systems."""


cli.add_command(fit_command(SpanConfig))
cli.add_command(predict_command)


@cli.command("combine")
@click.argument("combiner")
@click.argument("systems", nargs=-1, required=True)
@_split
@click.option(
    "--input", "source", metavar="FILE", help="Have the runs predict for these sentences."
)
@click.option("--gold-heads", is_flag=True, help="Label the targets that --input lists.")
@_out
def combine_command(
    combiner: str,
    systems: tuple[str, ...],
    split: str,
    source: str | None,
    gold_heads: bool,
    out: str,
) -> None:
    """Combine SYSTEMS, each a run folder or a file of predictions, of any model family.

    \b
    polarity POLARITY OTHER   one system's sign, and the other's strength
    pos-switch NOUNS OTHER    the first system for nouns, the second for the rest
    ensemble A B ...          a vote, weighted by confidence
    """
    from fact_train import read_sentences

    check_not_input(out, [*systems, source])
    inputs = read_sentences([source]) if source else None
    write_records(
        combine(combiner, systems, split=split, inputs=inputs, gold_heads=gold_heads), out
    )


@cli.command("majority")
@click.option(
    "--data", required=True, metavar="CORPUS[:PROJECTION]", help="Count labels in its train split."
)
@click.option(
    "--db", default="facts.db", show_default=True, help="The store that holds the corpus."
)
@_split
@click.option("--input", "source", metavar="FILE", help="Label these records in place of a split.")
@_out
def majority_command(data: str, db: str, split: str, source: str | None, out: str) -> None:
    """Give every gold target the commonest label of the training data."""
    check_not_input(out, [source, db])
    splits = load_corpus(*split_data_name(data), db)
    for needed in ("train",) if source else ("train", split):
        if not splits.get(needed):
            raise FactError(f"{data} has no {needed} split. `factbank-db stats` lists its splits.")
    inputs = list(gold_records(source)) if source else splits[split]
    write_records(majority_baseline(splits["train"], inputs), out)
