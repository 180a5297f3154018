"""The commands `fact-eval prompt` and `fact-eval ask`, which run a language model as a system."""

import json
from typing import Any

import click

import fact_eval
from fact_eval.commands import DeferredChoice
from fact_eval.files import atomic_writer, check_outputs
from fact_eval.options import CONCURRENCY, KEY_VARIABLE, RETRIES, SEED, SHOTS, TIMEOUT_SECONDS
from fact_eval.problems import FactError, shown


def _read_parameters(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, Any]:
    parameters = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise FactError(f"--set: {shown(pair)} is not a pair. Write one such as top_p=0.9.")
        try:
            parameters[name] = json.loads(value)
        except ValueError:
            parameters[name] = value
    return parameters


@click.command("prompt", context_settings={"show_default": True})
@click.argument("gold")
@click.option("--model", required=True, metavar="NAME", help="The server's name for the model.")
@click.option("--out", default="-", metavar="FILE", help="Write here, not to standard output.")
@click.option(
    "--projection",
    type=DeferredChoice(lambda: fact_eval.PROJECTIONS),
    help="Whose attitudes to ask for. By default, those that GOLD has.",
)
@click.option(
    "--targets",
    metavar="gold|FILE",
    help="List each sentence's targets: gold's, or those in another system's predictions.",
)
@click.option("--examples", metavar="FILE", help="Draw solved examples from this training file.")
@click.option(
    "--shots", type=click.IntRange(0), help=f"How many examples to draw.  [default: {SHOTS}]"
)
@click.option("--seed", type=click.IntRange(0), default=SEED, help="The seed of that draw.")
@click.option("--template", metavar="FILE", help="Your own prompt, with {{ text }} in it.")
@click.option("--schema/--no-schema", default=True, help="Hold the answer to a JSON schema.")
@click.option("--max-tokens", type=click.IntRange(1), help="The most tokens in one answer.")
@click.option("--temperature", type=click.FloatRange(0), help="By default, the server's own.")
@click.option(
    "--set",
    "parameters",
    multiple=True,
    callback=_read_parameters,
    metavar="NAME=VALUE",
    help="Another parameter of each request, such as reasoning_effort=low.",
)
def prompt_command(
    gold: str, out: str, max_tokens: int | None, temperature: float | None, **options: Any
) -> None:
    """Write a request to a language model for each sentence of GOLD.

    The requests are in OpenAI's batch format. Send them with `ask`, OpenAI's Batch API or vLLM.
    """
    from fact_eval.files.values import json_line
    from fact_eval.prompts import prompt

    check_outputs([out], [gold, options["targets"], options["examples"], options["template"]])
    if max_tokens is not None:
        options["parameters"]["max_completion_tokens"] = max_tokens
    if temperature is not None:
        options["parameters"]["temperature"] = temperature
    requests = prompt(gold, **options)
    with atomic_writer(out) as stream:
        stream.writelines(json_line(request) + "\n" for request in requests)


@click.command("ask", context_settings={"show_default": True})
@click.argument("requests")
@click.option(
    "--base-url", required=True, metavar="URL", help="The server, as http://127.0.0.1:8000/v1."
)
@click.option("--out", required=True, metavar="FILE", help="The answers. A rerun resumes it.")
@click.option(
    "--key-variable",
    metavar="NAME",
    help=f"The environment variable that holds the key.  [default: {KEY_VARIABLE}]",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1000),
    default=CONCURRENCY,
    help="How many requests are open at once.",
)
@click.option(
    "--retries",
    type=click.IntRange(0),
    default=RETRIES,
    help="How often to repeat a request after a rate limit or an outage.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=TIMEOUT_SECONDS,
    help="How many seconds to wait for one answer.",
)
@click.option("--proxy", metavar="URL", help="Reach the server through this proxy.")
def ask_command(requests: str, out: str, **options: Any) -> None:
    """Send REQUESTS to an OpenAI-compatible server.

    It writes a batch's output file, which `score` reads. Run it again to resume, or to retry the
    requests that failed.
    """
    from fact_eval.asking import ask
    from fact_eval.records import incomplete_lines

    summary = ask(requests, out, **options)
    lines = [f"requests: {summary['requests']:,}, of which this run sent {summary['sent']:,}"]
    for part, title in (("run", "this run"), ("file", "the whole file")):
        tokens = summary["tokens"][part]
        lines.append(f"tokens of {title}: {tokens['prompt']:,} in, {tokens['completion']:,} out")
    click.echo("\n".join([*lines, *incomplete_lines(summary["incomplete"])]), err=True)
    if any(item["kind"] == "failed" for item in summary["incomplete"]):
        raise FactError(f"{out}: Some requests failed. Run the same command to retry only those.")
