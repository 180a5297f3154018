"""The task prefixes that tell a generative model which projection to write."""

from fact_eval.problems import unknown_name

_PREFIXES = {
    "chains": "factuality: ",
    "source-target": "source target factuality: ",
    "author-triplets": "author only factuality: ",
    "author": "author only factuality: ",
    "legacy-2017": "author only factuality: ",
    "opinion": "opinion role label: ",
}
_BELEAF_PREFIX = "tree to sentence: "


def task_prefix(projection: str) -> str:
    """What goes before a sentence of this projection, with its final space."""
    if projection not in _PREFIXES:
        raise unknown_name("projection", projection, _PREFIXES)
    return _PREFIXES[projection]


def split_prefix(prompt: str) -> tuple[str | None, str]:
    """The projection that a prompt's prefix names, if it has one, and the sentence."""
    for projection, prefix in [*_PREFIXES.items(), ("chains", _BELEAF_PREFIX)]:
        if (prompt + " ")[: len(prefix)].lower().replace("\xa0", " ") == prefix:
            return projection, prompt[len(prefix) :]
    return None, prompt
