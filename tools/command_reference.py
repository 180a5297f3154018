"""Prints docs/commands.md from the commands' own help. `make reference` runs it.

The page lists a set of options only once if several commands share it, and links to it from each.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from fact_cli.cli import cli

INTRODUCTION = """\
# Command reference

This page is generated from the commands' help by `make reference`. Every command also takes
`--help`. Each package has a script of its own: `fact-eval` is `fact eval`, `factbank-db` is
`fact db`, `fact-train` is `fact train`, and `fact-baselines` is `fact baselines`. `fact` and these
scripts take `--version`.
"""
WIDTH = 96
#: A smaller set of shared options is easier to read where it is used than behind a link.
FEWEST_SHARED_OPTIONS = 3
#: The introduction names these, so no command lists them.
IN_INTRODUCTION = ("--help", "--version")

#: An option's flags and its description, as `--help` shows them.
OptionHelp = tuple[str, str]


@dataclass(frozen=True)
class CommandHelp:
    """What `--help` says about one command."""

    name: str
    usage: str
    description: str
    options: tuple[OptionHelp, ...]


@dataclass(frozen=True)
class SharedOptions:
    """Options that several commands take, with the same description and the same default."""

    title: str
    commands: Sequence[str]
    options: Sequence[OptionHelp]


def read_help(
    command: click.Command, name: str, parent: click.Context | None
) -> Iterator[CommandHelp]:
    """Yield the help of a command, and then of each command under it."""
    context = click.Context(command, parent, name, terminal_width=WIDTH, max_content_width=WIDTH)
    description = context.make_formatter()
    command.format_help_text(context, description)
    usage = command.get_usage(context)
    yield CommandHelp(context.command_path, usage, description.getvalue(), _options_of(context))
    if isinstance(command, click.Group):
        for child_name in command.list_commands(context):
            if child := command.get_command(context, child_name):
                yield from read_help(child, child_name, context)


def _options_of(context: click.Context) -> tuple[OptionHelp, ...]:
    options = []
    for parameter in context.command.get_params(context):
        is_listed = isinstance(parameter, click.Option) and parameter.opts[0] not in IN_INTRODUCTION
        if is_listed and (record := parameter.get_help_record(context)):
            options.append(record)
    return tuple(options)


def find_shared_options(commands: Sequence[CommandHelp]) -> list[SharedOptions]:
    """Return each large enough set of options that exactly the same commands take."""
    takers = defaultdict(list)
    for command in commands:
        for option in command.options:
            takers[option].append(command.name)
    options_by_takers = defaultdict(list)
    for option, names in takers.items():
        options_by_takers[tuple(names)].append(option)
    shared = []
    for commands_that_share, options in options_by_takers.items():
        if len(commands_that_share) > 1 and len(options) >= FEWEST_SHARED_OPTIONS:
            title = _title_for(commands_that_share)
            shared.append(SharedOptions(title, commands_that_share, options))
    return shared


def _title_for(commands: Sequence[str]) -> str:
    """Return a title such as `Options of import and split`, from each command's last word."""
    *others, last = dict.fromkeys(name.split()[-1] for name in commands)
    return f"Options of {', '.join(others)} and {last}" if others else f"Options of {last}"


def command_section(command: CommandHelp, shared: Sequence[SharedOptions]) -> str:
    """Return a command's help with its own options, and a link to each set that it shares."""
    own_options = list(command.options)
    links = []
    for each in shared:
        if command.name in each.commands:
            own_options = [option for option in own_options if option not in each.options]
            links.append(f"\nIt also takes [these shared options](#{_anchor(each.title)}).\n")
    text = f"{command.usage}\n\n{command.description}"
    if own_options:
        text += "\nOptions:\n" + _option_list(own_options)
    return f"## {command.name}\n\n```text\n{text}```\n" + "".join(links)


def shared_section(shared: SharedOptions) -> str:
    """Return the section that lists one set of shared options."""
    return f"## {shared.title}\n\n```text\n{_option_list(shared.options)}```\n"


def _anchor(title: str) -> str:
    return title.lower().replace(",", "").replace(" ", "-")


def _option_list(options: Sequence[OptionHelp]) -> str:
    formatter = click.HelpFormatter(width=WIDTH)
    with formatter.indentation():
        formatter.write_dl(options)
    return formatter.getvalue()


def reference_page() -> str:
    """Return the whole page: each command in turn, and then the shared options."""
    commands = list(read_help(cli, "fact", None))
    # Two packages may offer the same command. Only the last of them is described.
    described = {(command.description, command.options): command for command in commands}
    shared = find_shared_options(list(described.values()))
    sections = [INTRODUCTION]
    for command in commands:
        twin = described[command.description, command.options]
        if twin is command:
            sections.append(command_section(command, shared))
        else:
            link = f"[`{twin.name}`](#{_anchor(twin.name)})"
            sections.append(f"## {command.name}\n\nThis is the same command as {link}.\n")
    sections += [shared_section(each) for each in shared]
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference_page(), end="")
