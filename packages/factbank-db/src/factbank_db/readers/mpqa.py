"""MPQA 2.0's opinion roles, as the JSON Lines of Xia et al. (2021). Not checked on real files."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, product
from pathlib import Path

import msgspec

from fact_eval import GEN, Attitude, FactError, Mention, Record, iter_lines, mention_at
from factbank_db.corpus import Corpus, Note
from factbank_db.readers import JSON_SUFFIXES, read_split_files

_ROLES = ("DSE", "AGENT", "TARGET")
_MOST_ROLES = 500


class _Line(msgspec.Struct):
    sentences: list[str]
    orl: list[tuple[int, int, int, int, str]]


def read(path: Path) -> Corpus:
    """One file, or a folder's train, dev and test files. An opinion with no holder is GEN's."""
    notes: list[Note] = []
    entries = read_split_files(path, JSON_SUFFIXES, partial(_records, notes=notes))
    return Corpus("mpqa", entries, notes)


def _records(file: Path, notes: list[Note]) -> Iterator[Record]:
    lines = ((number, line) for number, line in iter_lines(file) if line.strip())
    for index, (number, line) in enumerate(lines):
        place = f"{file}, line {number}"
        try:
            parsed = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise FactError(
                f"{place}: {error}; each line needs the words in `sentences` and the roles in `orl`"
            ) from None
        if len(parsed.orl) > _MOST_ROLES:
            raise FactError(f"{place}: more than the limit of {_MOST_ROLES} roles in one sentence")
        yield _record(str(index), parsed, place, notes)


def _record(name: str, line: _Line, place: str, notes: list[Note]) -> Record:
    text = " ".join(line.sentences)
    starts = [0, *accumulate(len(word) + 1 for word in line.sentences)]

    def mention(first: int, last: int) -> Mention:
        if not 0 <= first <= last < len(line.sentences):
            raise FactError(
                f"{place}: words {first} to {last} are not in the sentence; "
                "count from 0 and include the last"
            )
        return mention_at(text, starts[first], starts[last + 1] - 1)

    opinions: defaultdict[Mention, dict[str, list[Mention]]] = defaultdict(dict)
    entries = dict.fromkeys((entry[:4], entry[4].strip().upper()) for entry in line.orl)
    for (first, last, role_first, role_last), role in entries:
        if role not in _ROLES:
            raise FactError(f"{place}: unknown role {role!r}; use {', '.join(_ROLES)}")
        roles = opinions[mention(first, last)]
        roles.setdefault(role, []).append(mention(role_first, role_last))
    pairs: dict[tuple[Mention, Mention], None] = {}
    for expression, roles in opinions.items():
        if "TARGET" not in roles:
            kind = "opinion with no target: kept only in `expressions`"
            notes.append(Note(kind, place, expression.text))
        pairs |= dict.fromkeys(product(roles.get("AGENT", [Mention(GEN)]), roles.get("TARGET", [])))
    expressions = [
        {"expression": key, "sources": roles.get("AGENT", []), "targets": roles.get("TARGET", [])}
        for key, roles in opinions.items()
    ]
    attitudes = tuple(Attitude((source,), target) for source, target in pairs)
    extra = {"expressions": msgspec.to_builtins(expressions)} if expressions else {}
    return Record(name, text, attitudes, projection="opinion", extra=extra)
