"""The `fact` command: each installed package's commands, and three that join them."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

import click

_OWN_COMMANDS = ("annotate", "demo", "experiment")
#: Each package's command and module. A package needs all those before it.
_PACKAGES = {
    "fact-eval": ("eval", "fact_eval"),
    "factbank-db": ("db", "factbank_db"),
    "fact-train": ("train", "fact_train"),
    "fact-baselines": ("baselines", "fact_baselines"),
}


def _not_installed(name: str) -> click.ClickException | None:
    """The error for a package's command or module, with the command that installs it."""
    paths = []
    for package, names in _PACKAGES.items():
        paths.append(f"./packages/{package}")
        if name in names:
            return click.ClickException(
                f"this needs {package}. In a clone, run: pip install {' '.join(paths)}"
            )
    return None


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_OWN_COMMANDS, *entry_points(group="fact.commands").names})

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        installed = entry_points(group="fact.commands")
        command: click.Command | None = None
        if name in _OWN_COMMANDS:
            command = getattr(import_module(f"fact_cli.{name}"), name)
        elif name in installed.names:
            command = installed[name].load()
        elif error := _not_installed(name):
            raise error
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            # Every command needs fact-eval, but `fact --help` works without it.
            from fact_eval import reporting_faults

            with reporting_faults():
                return super().invoke(ctx)
        except ModuleNotFoundError as missing:
            raise _not_installed(missing.name or "") or missing from None


@click.group(cls=_Commands)
@click.version_option(package_name="fact-cli")
def cli() -> None:
    """Event factuality: who presents which event as true, probable, unknown or false."""
