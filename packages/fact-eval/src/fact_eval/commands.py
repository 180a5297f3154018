"""What commands share: the click group that ends a fault with a message, and common options."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from fact_eval.files import NO_ROOM_ERRORS, check_outputs, read_text
from fact_eval.options import SEED, option_choices
from fact_eval.problems import FactError, shown
from fact_eval.tables import printable

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]
#: The key in click's `Context.meta` for the files that `--label-map` read.
_LABEL_MAP_FILES = "fact_eval.label_map_files"


@contextmanager
def reporting_faults() -> Iterator[None]:
    """Turn bad input and file-system faults into click's error message, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 like the files that they become, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
    except FactError as error:
        raise _click_error(str(error)) from error
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has gone.
    except OSError as error:
        raise _click_error(_file_system_message(error)) from error


def _click_error(message: str) -> click.ClickException:
    """Return the error for a message, which may quote escape sequences from a user's file."""
    return click.ClickException("\n".join(map(printable, message.split("\n"))))


def _file_system_message(error: OSError) -> str:
    if error.strerror is None:
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in NO_ROOM_ERRORS:
        return f"{place}{error.strerror}. Make room, and run the command again."
    return f"{place}{error.strerror}. Check the path and its permissions."


class DeferredChoice(click.Choice[str]):
    """A choice, in any letter case, whose values are imported only when its command is used."""

    def __init__(self, get_choices: Callable[[], Sequence[str]]) -> None:
        self._get_choices = get_choices
        self.case_sensitive = False

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        return self._get_choices()


class FactGroup(click.Group):
    """A group whose commands all report their faults plainly."""

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_faults():
            return super().invoke(ctx)


def _read_label_maps(context: click.Context, _: object, values: Sequence[str]) -> dict[str, str]:
    """Return the label words of every `--label-map`: pairs, a JSON object, or a JSON file."""
    label_map: dict[str, str] = {}
    for value in values:
        try:
            if value.lstrip().startswith("{"):
                label_map.update(**json.loads(value))
            elif os.path.exists(value) or value.endswith(".json"):
                context.meta.setdefault(_LABEL_MAP_FILES, []).append(value)
                label_map.update(**json.loads(read_text(value)))
            else:
                label_map.update(map(_word_and_label, _split_at_commas(value)))
        except (ValueError, TypeError, RecursionError):
            raise FactError(
                f"--label-map: {shown(value)} is not valid. Write pairs such as yes=CT+,no=CT-, "
                'or a JSON object such as {"yes": "CT+"}.'
            ) from None
    return label_map


def _word_and_label(pair: str) -> tuple[str, str]:
    word, _, label = pair.rpartition("=")
    if not word:
        raise ValueError(pair)
    return word, label


def _split_at_commas(value: str) -> list[str]:
    return [part.strip() for part in value.split(",") if part.strip()]


def _choice(name: str, help: str, default: str | None = None) -> _Decorator:
    choices = DeferredChoice(lambda: option_choices()[name])
    return click.option(f"--{name}", type=choices, default=default, show_default=True, help=help)


def number_option(
    name: str, least: int, default: int | None, help: str, most: int | None = None
) -> _Decorator:
    """Return an option that takes a whole number from `least` to `most`."""
    numbers = click.IntRange(least, most)
    return click.option(name, type=numbers, default=default, show_default=True, help=help)


def _all_of(*options: _Decorator) -> _Decorator:
    """Return one decorator that adds these options to a command, in this order."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed_option = number_option("--seed", 0, SEED, "The seed of the sampling.")
out_option = click.option(
    "--out", default="-", metavar="FILE", help="Write here, not to standard output."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace a CSV file even if it would change."
)
reading_options = _all_of(
    click.option(
        "--field",
        metavar="NAME",
        help="The field or column that holds the system's answer. It may be a dotted path, as in "
        "choices.0.message.content.",
    ),
    _choice("format", "The format of generated strings. By default, the one that parses best."),
    _choice("projection", "Whose attitudes the system was asked for. By default, whose it gave."),
    click.option(
        "--label-map",
        multiple=True,
        callback=_read_label_maps,
        metavar="WORD=LABEL,...",
        help="Your own label words, as yes=CT+,no=CT-, or a JSON file of them.",
    ),
    click.option("--default-score", type=float, help="The score of DEFAULT in CoNLL."),
    click.option(
        "--logit-labels",
        default="",
        callback=lambda _context, _option, value: _split_at_commas(value),
        metavar="LABEL,...",
        help="The class of each logit in jiant predictions.  [default: CT-,PR-,UU,PR+,CT+,O]",
    ),
    _choice("join", "What pairs a prediction with its sentence. By default, its id if it has one."),
    _choice("missing", "What a gold sentence with no prediction counts as.", "error"),
    _choice(
        "normalize",
        "How a mention that is not in the sentence is repaired. nearest-word is the 2023 paper's "
        "rule, under which an invented word can earn a hit.",
        "near-miss",
    ),
)
scoring_options = _all_of(
    _choice("match", "What makes two mentions equal.", "words"),
    reading_options,
    click.option(
        "--gold-heads",
        is_flag=True,
        help="The system was given the gold targets, so ignore its predictions on other words.",
    ),
    json_option,
)
loading_options = _all_of(
    click.option("--gold", metavar="FILE", help="The sentences, for predictions that lack them."),
    click.option(
        "--take",
        type=click.Choice(["gold", "predicted"]),
        help="Which side to read from a file with both.  [default: predicted]",
    ),
    reading_options,
)


def check_command_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Call `check_outputs`, with the files of `--label-map` among the inputs."""
    label_maps = click.get_current_context().meta.get(_LABEL_MAP_FILES, [])
    check_outputs(outputs, [*inputs, *label_maps])
