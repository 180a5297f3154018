"""The task prefixes that tell a generative model which projection to write."""

from fact_eval.projections import check_projection

#: Of the projections that share a prefix, the prefix is read as the first.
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
    """Return the prefix that goes before a sentence of this projection, with its final space."""
    check_projection(projection)
    return _PREFIXES[projection]


def split_prefix(prompt: str) -> tuple[str | None, str]:
    """Return the projection that a prompt's prefix names, or None, and the sentence after it."""
    # The added space lets a prefix match when no sentence follows it.
    spaced = prompt.replace("\N{NO-BREAK SPACE}", " ") + " "
    for projection, prefix in [*_PREFIXES.items(), ("chains", _BELEAF_PREFIX)]:
        if spaced[: len(prefix)].lower() == prefix:
            return projection, prompt[len(prefix) :]
    return None, prompt
