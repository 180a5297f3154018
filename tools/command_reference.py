"""Prints docs/commands.md from the commands' own help. `make reference` runs it."""

from collections.abc import Iterator

import click

from fact_cli.cli import cli

INTRODUCTION = """\
# Command reference

Generated from the commands' help by `make reference`. Each package also has a script of its own:
`fact-eval` is `fact eval`, `factbank-db` is `fact db`, `fact-train` is `fact train`, and
`fact-baselines` is `fact baselines`.
"""


def sections(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    """The help of a command, then of each command under it."""
    context = click.Context(command, parent, name, terminal_width=96, max_content_width=96)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child_name in command.list_commands(context):
            if child := command.get_command(context, child_name):
                yield from sections(child, child_name, context)


if __name__ == "__main__":
    print("\n".join([INTRODUCTION, *sections(cli, "fact", None)]), end="")
