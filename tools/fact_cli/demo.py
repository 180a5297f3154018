"""`fact demo`, which goes from the bundled corpus to a trained model and its output in minutes.

The packages are imported inside the functions, so that `fact --help` works without them.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

SENTENCES = (
    "Okafor sold the shipyard and said she would double her stake in the port.",
    "The minister denied that the army had crossed the river on Sunday.",
    "Doctors believe the outbreak may spread, but the clinic has not closed.",
)
#: The name that the bundled corpus gets in the demo's store.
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
@click.option("--overwrite", is_flag=True, help="Train again, and replace the run in OUT.")
def demo(out: Path, model: str, max_train: int | None, overwrite: bool) -> None:
    """Show the bundled model's answers, then train a small model and show its answers too."""
    from fact_eval import FactError
    from fact_train import DEFAULT_RUN, Run, is_finished, summary_table

    reuses_run = is_finished(out) and not overwrite
    if reuses_run:
        epochs = Run.open(out).config.epochs  # The run may come from a machine of another speed.
        with TemporaryDirectory() as folder:
            # This trains nothing. It raises if the run has other settings or another corpus.
            _import_and_fit(out, Path(folder, "demo.db"), model, max_train, epochs, overwrite)
    try:
        _show_answers(DEFAULT_RUN, f"Who believes what, according to the model `{DEFAULT_RUN}`:")
        click.echo("\nTry your own: echo 'Wu said prices fell.' | fact annotate -\n", err=True)
    except FactError as error:  # The rest of the demo does not need fact-baselines.
        click.echo(f"{error}\n", err=True)
    if reuses_run:
        click.echo(f"Reusing {out}. Add --overwrite to train again.", err=True)
    else:
        _train(out, model, max_train, overwrite)
    click.echo("\nScores on the bundled corpus, which is model-written and model-labelled:")
    click.echo(summary_table([Run.open(out)]))
    _show_answers(out, "\nWho believes what, according to the new model:")
    click.echo(f"\nTry your own: echo 'Wu said prices fell.' | fact annotate {out} -", err=True)


def _show_answers(run: str | Path, heading: str) -> None:
    from fact_eval import terminal_view
    from fact_train import Predictor

    records = Predictor.load(run).predict(SENTENCES)
    click.echo(heading)
    for record in records:
        click.echo(f"\n{terminal_view(record)}")


def _train(out: Path, model: str, max_train: int | None, overwrite: bool) -> None:
    import torch

    from fact_train import pick_device, pick_dtype

    device = pick_device("auto")
    # A processor without bf16 needs about twice as long for an epoch.
    is_slow = device.type == "cpu" and pick_dtype("auto", device) == torch.float32
    epochs = 2 if is_slow else 3
    click.echo(
        f"Importing the bundled corpus, then fine-tuning {model} for {epochs} epochs.\n"
        "Expect 3 to 6 minutes on two CPU cores, plus a 300 MB download the first time.",
        err=True,
    )
    folder = out.resolve()
    store = folder.with_name(f"{folder.name}.db")
    store.parent.mkdir(parents=True, exist_ok=True)
    _import_and_fit(out, store, model, max_train, epochs, overwrite)


def _import_and_fit(
    out: Path, store: Path, model: str, max_train: int | None, epochs: int, overwrite: bool
) -> None:
    from fact_train import GenerativeConfig, fit, show_progress
    from factbank_db import SAMPLE_FOLDER, import_corpus

    import_corpus("text", SAMPLE_FOLDER, CORPUS, store, replace=True)
    config = GenerativeConfig(
        data=(f"{CORPUS}:chains",), db=str(store), model=model, epochs=epochs, max_train=max_train
    )
    show_progress()
    fit(config, out, resume=not overwrite, overwrite=overwrite)
