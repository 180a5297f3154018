"""Finding the fenced blocks of a page, and the marks that stand before them.

A block in `sh` or `python` is an example, which runs as a test. A mark is an HTML comment on the
line before a block:

    <!-- not run: needs a licence -->    The other reasons are a GPU, a network and hours.
    <!-- output -->                      The block shows what the example before it prints.
"""

import re
import textwrap
from dataclasses import dataclass

EXAMPLE_LANGUAGES = ("sh", "python")
DATA_LANGUAGES = ("text", "json", "jsonl", "csv", "toml", "latex", "markdown", "bibtex", "mermaid")
REASONS = ("a licence", "a GPU", "a network", "hours")
NOT_RUN_MARKS = tuple(f"not run: needs {reason}" for reason in REASONS)
OUTPUT_MARK = "output"
#: In a block of output, this line stands for any number of lines.
GAP = "..."

_BLOCK = re.compile(
    r"(?:^[ ]*<!--[ ]*(?P<mark>[^\n]*?)[ ]*-->\s*\n)?"
    r"^[ ]*(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<body>.*?)^[ ]*(?P=fence)[ ]*$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    language: str
    mark: str | None
    body: str
    line: int
    #: The start and the end of the body in the page's text.
    span: tuple[int, int]

    @property
    def runs(self):
        return self.language in EXAMPLE_LANGUAGES and self.mark not in NOT_RUN_MARKS


def read_blocks(text):
    """Return the fenced blocks of a page, in order."""
    blocks = []
    for match in _BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("fence")) + 1
        body = textwrap.dedent(match["body"])
        blocks.append(Block(match["language"], match["mark"], body, line, match.span("body")))
    return blocks


def marking_mistakes(text):
    """Return a message for each block that neither runs, nor says why not, nor is plain data."""
    mistakes = []
    follows_an_example_that_runs = False
    for block in read_blocks(text):
        if block.language in EXAMPLE_LANGUAGES:
            follows_an_example_that_runs = block.runs
            if block.mark not in (None, *NOT_RUN_MARKS):
                mistakes.append(f"line {block.line}: Use no mark, or one of {NOT_RUN_MARKS}.")
        elif block.language not in DATA_LANGUAGES:
            mistakes.append(
                f"line {block.line}: The language {block.language!r} is not checked. "
                f"Use one of {EXAMPLE_LANGUAGES} for an example, or one of {DATA_LANGUAGES}."
            )
        elif block.mark == OUTPUT_MARK and not follows_an_example_that_runs:
            mistakes.append(f"line {block.line}: Put this output after an example that runs.")
        elif block.mark not in (None, OUTPUT_MARK):
            mistakes.append(f"line {block.line}: Use no mark, or the mark {OUTPUT_MARK!r}.")
    return mistakes


def is_excerpt(shown, printed):
    """Return whether `shown` is all of `printed`, apart from its gaps and its trailing spaces.

    Confidences are not compared, because their last digit depends on the processor.
    """
    shown, printed = (re.sub(r"\d+% confident", "confident", text) for text in (shown, printed))
    pattern = ""
    for line in _lines(shown):
        pattern += r"(?:.*\n)*?" if line == GAP else re.escape(line + "\n")
    return bool(re.fullmatch(pattern, tidy_output(printed)))


def tidy_output(printed):
    """Return `printed` as the body of a block."""
    return "".join(line + "\n" for line in _lines(printed))


def _lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]
