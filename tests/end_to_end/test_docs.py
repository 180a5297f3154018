"""The docs' examples run, their links lead somewhere, and the command reference is current.

manual/blocks.py says how a block is marked. With REWRITE_OUTPUT=1, a block of output that is out
of date is replaced in its page by what the example printed.
"""

import os
import re
import subprocess
import sys

import pytest

from tests.end_to_end.manual.blocks import is_excerpt, marking_mistakes, read_blocks, tidy_output
from tests.end_to_end.manual.running import example_runner
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/*.md")])
TEXTS = {page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8") for page in PAGES}
WITH_EXAMPLES = [page for page, text in TEXTS.items() if any(b.runs for b in read_blocks(text))]


@pytest.fixture(scope="module")
def runner(tiny_t5_model, tiny_encoder):
    with example_runner(tiny_t5_model, tiny_encoder) as started:
        yield started


@pytest.mark.parametrize("page", TEXTS)
def test_each_example_runs_or_says_why_not(page):
    assert marking_mistakes(TEXTS[page]) == []


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run_and_print_what_is_shown(page, runner, tmp_path):
    outputs = runner.run_page(TEXTS[page], tmp_path)
    stale = [(block, printed) for block, printed in outputs if not is_excerpt(block.body, printed)]
    if stale and os.environ.get("REWRITE_OUTPUT"):
        _rewrite(page, stale)
    reports = [f"Line {block.line} shows other output than this:\n{text}" for block, text in stale]
    assert not stale, "\n".join(reports)


def _rewrite(page, stale):
    text = TEXTS[page]
    for block, printed in reversed(stale):
        start, end = block.span
        text = text[:start] + tidy_output(printed) + text[end:]
    (ROOT / page).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "```bash\nls\n```",
        "```\nls\n```",
        "1. A step.\n\n   ```py\n   pass\n   ```",
        "<!-- not run: needs patience -->\n```sh\nls\n```",
        "<!-- not run: needs hours -->\n```sh\nls\n```\n<!-- output -->\n```text\na\n```",
        "```sh\nls\n```\n<!-- outptu -->\n```text\na\n```",
    ],
)
def test_a_block_that_would_escape_the_test_is_a_mistake(text):
    assert len(marking_mistakes(text)) == 1


def test_shown_output_leaves_out_lines_only_at_a_gap():
    assert is_excerpt("a\n...\nd\n", "a  \nb\n\nd\n")
    assert not is_excerpt("a\nd\n", "a\nb\nd\n")
    assert not is_excerpt("...\nF1 0.5\n", "a\nF1 0.51\n")


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfact-train predict no-such-run -\necho done\n```",
        "```python\nfrom fact_train import NoSuchName\n```",
    ],
    ids=["sh", "python"],
)
def test_a_failure_in_the_fork_server_fails_the_example(text, runner, tmp_path):
    with pytest.raises(AssertionError, match=r"no-such-run: |ImportError"):
        runner.run_page(text, tmp_path)


def test_links_lead_somewhere():
    broken = [
        f"{page}: {link}"
        for page, text in TEXTS.items()
        for link in re.findall(r"\]\((?!http|#)([^)#\s]+)[^)]*\)", text)
        if not ((ROOT / page).parent / link).exists()
    ]
    assert broken == []


def test_the_command_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "tools/command_reference.py"])
    assert generated == (ROOT / "docs/commands.md").read_bytes(), "run `make reference`"
