"""The `share` command, for a run of any family."""

import click

from fact_eval import iter_lines


@click.command("share")
@click.argument("run")
@click.argument("out")
@click.option("--compact", is_flag=True, help="Store a span run's weights in int8.")
@click.option("--notes", metavar="FILE", help="Markdown to add to the model card.")
@click.option("--license", metavar="NAME", help="The licence for the card, such as mit.")
def share_command(
    run: str, out: str, compact: bool, notes: str | None, license: str | None
) -> None:
    """Write RUN to the new folder OUT, with a model card and without the corpus's text.

    OUT holds no predictions, logs or paths, and works wherever RUN does. Nothing is uploaded.
    """
    from fact_train.sharing.folder import share_run

    paragraphs = "\n".join(line for _, line in iter_lines(notes)) if notes else ""
    share_run(run, out, compact=compact, notes=paragraphs, license=license)
    click.echo(f"Wrote {out}. Read its README.md, then run `hf upload USER/REPO {out} .`", err=True)
