"""`fact demo`: corpus, store, Flan-T5, scores and three new sentences, in a few minutes."""

from pathlib import Path

import click

SENTENCES = (
    "Okafor sold the shipyard and said she would double her stake in the port.",
    "The minister denied that the army had crossed the river on Sunday.",
    "Doctors believe the outbreak may spread, but the clinic has not closed.",
)
CORPUS = "demo"


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="runs/demo",
    show_default=True,
    help="The run folder. The store goes beside it.",
)
@click.option("--model", default="google/flan-t5-small", show_default=True, help="A T5 model.")
@click.option("--max-train", type=click.IntRange(1), help="Train on only this many sentences.")
def demo(out: Path, model: str, max_train: int | None) -> None:
    """Train a small model on the bundled corpus, score it, and show who believes what."""
    from fact_eval import terminal_view
    from fact_train import Predictor, Run, is_finished, summary_table

    if is_finished(out):
        click.echo(f"Reusing {out}. Delete it to train again.", err=True)
    else:
        _train(out, model, max_train)
    click.echo("\nScores on the bundled corpus, which is model-written and model-labelled:")
    click.echo(summary_table([Run.open(out)]))
    click.echo("\nWho believes what in three new sentences:")
    for record in Predictor.load(out).predict(SENTENCES):
        click.echo(f"\n{terminal_view(record)}")
    click.echo(f"\nTry your own: echo 'Wu said prices fell.' | fact annotate {out} -", err=True)


def _train(out: Path, model: str, max_train: int | None) -> None:
    import torch

    from fact_train import GenerativeConfig, fit, pick_device, pick_dtype, show_progress
    from factbank_db import SAMPLE_FOLDER, import_corpus

    device = pick_device("auto")
    # A processor without bf16 needs about twice as long for an epoch.
    epochs = 2 if device.type == "cpu" and pick_dtype("auto", device) == torch.float32 else 3
    store = out.resolve().with_name(f"{out.resolve().name}.db")
    click.echo(
        f"Importing the bundled corpus, then fine-tuning {model} for {epochs} epochs.\n"
        "Expect 3 to 6 minutes on two CPU cores, plus a 300 MB download the first time.",
        err=True,
    )
    store.parent.mkdir(parents=True, exist_ok=True)
    import_corpus("text", SAMPLE_FOLDER, CORPUS, store, replace=True)
    show_progress()
    config = GenerativeConfig(
        data=(f"{CORPUS}:chains",), db=str(store), model=model, epochs=epochs, max_train=max_train
    )
    fit(config, out, resume=True)
