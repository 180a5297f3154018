"""MPQA 2.0: news in which opinions are marked, with their holders and their targets.

The corpus is at mpqa.cs.pitt.edu/corpora/mpqa_corpus/mpqa_corpus_2_0. This reader takes it in the
JSON Lines of Xia et al. (2021), which github.com/KiroSummer/opinion_mining_with_syn_cons
describes. It has not been run on the real files. An opinion has no factuality label.
"""

from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fact_eval import GEN, Attitude, FactError, Mention, Record, at_line, iter_lines, listing, shown
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import JSON_SUFFIXES, mention_of_words, read_files
from factbank_db.stated_splits import SPLIT_FIELD, ReadOptions

#: The expression of an opinion itself, its holder and its target.
_ROLES = ("DSE", "AGENT", "TARGET")
_MAX_ROLES = 500


class _Role(NamedTuple):
    """One item of `orl`. Words are counted from 0, and the last word is included."""

    expression_first: int
    expression_last: int
    first: int
    last: int
    name: str


class _Line(msgspec.Struct):
    """One sentence. Despite its name, `sentences` lists the words."""

    sentences: list[str]
    orl: list[_Role]
    split: str | int | None = None


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one file, or a folder of them. An opinion with no holder is given to GEN."""
    return read_files("mpqa", path, options, JSON_SUFFIXES, _read_file)


def _read_file(file: Path, notes: list[Note]) -> list[Entry]:
    entries: list[Entry] = []
    for number, written in iter_lines(file):
        if written.strip():
            try:
                record = _record(str(len(entries)), written, f"{file}, line {number}", notes)
            except FactError as error:
                raise at_line(file, number, error) from None
            entries.append(Entry(record))
    return entries


def _record(record_id: str, written: str, place: str, notes: list[Note]) -> Record:
    """Return the record that pairs each holder of an expression with each of its targets."""
    try:
        line = msgspec.json.decode(written, type=_Line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FactError(
            f"This line cannot be read ({error}). Write one JSON object on each line, with the "
            "words in `sentences` and the roles in `orl`."
        ) from None
    attitudes, expressions = [], []
    for expression, roles in _opinions(line).items():
        holders, targets = roles["AGENT"], roles["TARGET"]
        if not targets:
            kind = "opinion with no target: kept only in `expressions`"
            notes.append(Note(kind, place, expression.text))
        for holder, target in product(holders or [Mention(GEN)], targets):
            attitudes.append(Attitude((holder,), target))
        expressions.append({"expression": expression, "sources": holders, "targets": targets})
    extra: dict[str, Any] = {"expressions": msgspec.to_builtins(expressions)} if expressions else {}
    if line.split is not None:
        extra[SPLIT_FIELD] = line.split
    distinct = tuple(dict.fromkeys(attitudes))
    return Record(record_id, " ".join(line.sentences), distinct, projection="opinion", extra=extra)


def _opinions(line: _Line) -> dict[Mention, dict[str, list[Mention]]]:
    """Return, for each expression of an opinion, the mentions that fill each of its roles."""
    if len(line.orl) > _MAX_ROLES:
        raise FactError(
            f"This line is over the limit of {_MAX_ROLES} roles. Put one sentence on each line."
        )
    opinions: dict[Mention, dict[str, list[Mention]]] = {}
    for role in line.orl:
        name = role.name.strip().upper()
        if name not in _ROLES:
            raise FactError(f"The role {shown(name)} is unknown. Use {listing(_ROLES, 'or')}.")
        expression = _mention(line.sentences, role.expression_first, role.expression_last)
        roles = opinions.setdefault(expression, {each: [] for each in _ROLES})
        filler = _mention(line.sentences, role.first, role.last)
        if filler not in roles[name]:
            roles[name].append(filler)
    return opinions


def _mention(words: list[str], first: int, last: int) -> Mention:
    if mention := mention_of_words(words, first, last + 1):
        return mention
    raise FactError(
        f"The words {first} to {last} are not in the sentence. "
        "Count from 0, and include the last word."
    )
