"""The `fact` command. It offers each installed package's commands, and three that join them.

This module imports only click at the top, so that `fact --help` works whatever is installed.
"""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

import click

#: Each of these is a function with that name, in the module of that name beside this one.
_OWN_COMMANDS = ("annotate", "demo", "experiment")
#: Each package, with its module and its command. Each needs all of those before it.
_PACKAGES = {
    "fact-eval": ("fact_eval", "eval"),
    "factbank-db": ("factbank_db", "db"),
    "fact-train": ("fact_train", "train"),
    "fact-baselines": ("fact_baselines", "baselines"),
}


def _explain_missing_package(module_or_command: str | None) -> None:
    """Raise an error with the install command, if the name belongs to one of our packages."""
    folders = []
    for package, names in _PACKAGES.items():
        folders.append(f"./packages/{package}")
        if module_or_command in names:
            raise click.ClickException(
                f"This command needs {package}, which is not installed. "
                f"In a clone, run: pip install {' '.join(folders)}"
            )


class _InstalledCommands(click.Group):
    """A group that finds its commands among the entry points, and imports each when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_OWN_COMMANDS, *entry_points(group="fact.commands").names})

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        installed = entry_points(group="fact.commands")
        command: click.Command | None = None
        if name in _OWN_COMMANDS:
            command = getattr(import_module(f"fact_cli.{name}"), name)
        elif name in installed.names:
            command = installed[name].load()
        else:
            _explain_missing_package(name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            from fact_eval import reporting_faults

            with reporting_faults():
                return super().invoke(ctx)
        except ModuleNotFoundError as missing:
            _explain_missing_package(missing.name)
            raise


@click.group(cls=_InstalledCommands)
@click.version_option(package_name="fact-cli")
def cli() -> None:
    """Event factuality: who presents which event as true, probable, unknown or false."""
