"""Text as pretrained models know it."""

import re

_QUOTES = re.compile(r"``|''|[“”„‟«»]|[`‘’‚‛]")
_SINGLE_QUOTES = set("`‘’‚‛")


def plain_quotes(text: str) -> tuple[str, list[int]]:
    """`text` with straight quotes for TeX and curly ones, and each character's place in `text`.

    The places end with `len(text)`, so that they map exclusive ends too.
    """
    second_halves = {match.start() + 1 for match in _QUOTES.finditer(text) if len(match[0]) == 2}
    return straighten(text), [i for i in range(len(text) + 1) if i not in second_halves]


def straighten(text: str) -> str:
    """`text` with straight quotes for TeX and curly ones."""
    return _QUOTES.sub(lambda match: "'" if match[0] in _SINGLE_QUOTES else '"', text)
