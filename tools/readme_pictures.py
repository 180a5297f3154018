"""Make the README's three pictures: the terminal view, the annotations and a comparison.

    python tools/readme_pictures.py en gold.jsonl generative=one.jsonl span=other.jsonl

It needs playwright and Chromium. The article below is invented, and so are its people.
"""

import re
import shutil
import subprocess
import sys
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from playwright.sync_api import sync_playwright

from fact_eval import read_records, terminal_view

ARTICLE = """\
Harbour director Ines Marwick said on Monday that the old ferry will probably close in June. \
She denied that the port had lost money. "We have not sold the boats," Marwick said. \
"The crews will keep their jobs."

Tomas Quell, who leads the dockers' union, doubts that a new bridge will open this year. \
He said the council had ignored two warnings.
"""
SENTENCES_IN_TERMINAL = 3
#: The style of each ANSI code that the terminal view uses.
ANSI_STYLES = {
    "1": "font-weight:bold",
    "2": "opacity:.6",
    "4": "text-decoration:underline",
    "31": "color:#ff8b82",
    "32": "color:#7ee08a",
    "33": "color:#e8cb6a",
    "35": "color:#dba6ff",
    "36": "color:#72d6e8",
}
TERMINAL_STYLE = (
    "margin:0;padding:20px 24px;background:#14171b;color:#e6e9ed;white-space:pre-wrap;"
    "font:14px/20px 'DejaVu Sans Mono',monospace"
)


def fact(*arguments: str | Path) -> None:
    """Run the `fact` command of this environment."""
    subprocess.run([Path(sys.executable).with_name("fact"), *arguments], check=True)


def terminal_html(text: str) -> str:
    """Return a page that shows `text` in the colours of its ANSI codes."""

    def styled(match: re.Match[str]) -> str:
        codes, words = match.groups()
        style = ";".join(ANSI_STYLES[code] for code in re.findall(r"\d+", codes))
        return f'<span style="{style}">{words}</span>'

    body = re.sub(r"((?:\x1b\[[1-9]\d*m)+)(.*?)\x1b\[0m", styled, escape(text))
    return f'<meta charset="utf-8"><pre style="{TERMINAL_STYLE}">{body}</pre>'


@click.command()
@click.argument("run")
@click.argument("gold")
@click.argument("systems", nargs=-1, required=True)
@click.option("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
def main(run: str, gold: str, systems: tuple[str, ...], out: Path) -> None:
    """Picture RUN's view of a short article, and SYSTEMS (each NAME=FILE) compared on GOLD."""
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        folder = Path(temporary)
        article, records = folder / "ferry.txt", folder / "ferry.jsonl"
        article.write_text(ARTICLE, encoding="utf-8")
        fact("annotate", run, article, "--records", records, "--html", folder / "annotations.html")
        fact("eval", "compare", gold, *systems, "--html", folder / "comparison.html")
        views = list(map(terminal_view, read_records(records)))[:SENTENCES_IN_TERMINAL]
        session = "\n\n".join([f"$ fact annotate {Path(run).name} {article.name}", *views])
        (folder / "terminal.html").write_text(terminal_html(session), encoding="utf-8")

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1100, "height": 1000}, device_scale_factor=1.5)
        for name in ("annotations", "comparison"):
            tab.goto((folder / f"{name}.html").as_uri())
            tab.screenshot(path=out / f"{name}.png")
        tab.goto((folder / "terminal.html").as_uri())
        tab.locator("pre").screenshot(path=out / "terminal.png")


if __name__ == "__main__":
    main()
