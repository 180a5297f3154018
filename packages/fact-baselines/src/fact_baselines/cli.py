"""The `fact-baselines` command. `fit` and `predict` are fact-train's, applied to span models."""

from pathlib import Path

import click

from fact_baselines import SpanConfig, combine, majority_baseline
from fact_eval import FactError, FactGroup, check_outputs, gold_records, write_records
from fact_train import fit_command, predict_command, share_command, split_data_name
from factbank_db import load_corpus

_split_option = click.option(
    "--split",
    type=click.Choice(["dev", "test"]),
    default="test",
    show_default=True,
    help="The split to predict for if there is no --input.",
)
_out_option = click.option(
    "--out", "-o", default="-", metavar="FILE", help="Write to this file, not to standard output."
)


@click.group(cls=FactGroup)
@click.version_option(package_name="fact-baselines")
def cli() -> None:
    """Train span models of event factuality, and combine the predictions of any systems."""


cli.add_command(fit_command(SpanConfig))
cli.add_command(predict_command)
cli.add_command(share_command)


@cli.command("combine")
@click.argument("combiner")
@click.argument("systems", nargs=-1, required=True)
@_split_option
@click.option(
    "--input", "input_path", metavar="FILE", help="Have the runs predict for these sentences."
)
@click.option("--gold-heads", is_flag=True, help="Label the targets that --input lists.")
@_out_option
def combine_command(
    combiner: str,
    systems: tuple[str, ...],
    split: str,
    input_path: str | None,
    gold_heads: bool,
    out: str,
) -> None:
    """Combine SYSTEMS, each a run or a file of predictions, of any model family.

    \b
    polarity POLARITY OTHER   one system's sign, and the other's strength
    pos-switch NOUNS OTHER    the first system for nouns, the second for the rest
    ensemble A B ...          a vote, weighted by confidence
    """
    from fact_train import read_sentences  # The document readers would make `--help` slow.

    check_outputs([out], inputs=[*systems, input_path])
    inputs = read_sentences([input_path]) if input_path else None
    combined = combine(combiner, systems, split=split, inputs=inputs, gold_heads=gold_heads)
    write_records(combined, out)


@cli.command("majority")
@click.option(
    "--data",
    required=True,
    metavar="CORPUS[:PROJECTION]",
    help="Count the labels in this corpus's train split.",
)
@click.option(
    "--db", default="facts.db", show_default=True, help="The store that holds the corpus."
)
@_split_option
@click.option(
    "--input", "input_path", metavar="FILE", help="Label these records in place of a split."
)
@_out_option
def majority_command(data: str, db: str, split: str, input_path: str | None, out: str) -> None:
    """Give every gold target the commonest label of the training data."""
    corpus, projection = split_data_name(data)
    corpus_folder = Path(corpus).expanduser()
    check_outputs([out], inputs=[input_path, db, corpus_folder if corpus_folder.is_dir() else None])
    splits = load_corpus(corpus, projection, db)
    needed_splits = ["train"] if input_path else ["train", split]
    for needed in needed_splits:
        if not splits.get(needed):
            raise FactError(
                f"{data}: This corpus has no {needed} split. "
                "Run `factbank-db stats` to see which splits it has."
            )
    inputs = list(gold_records(input_path)) if input_path else splits[split]
    write_records(majority_baseline(splits["train"], inputs), out)
