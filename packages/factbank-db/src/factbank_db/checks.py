"""Sentences that stand in two splits or corpora, however each is tokenized."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from fact_eval import MAX_CHAIN_DEPTH, MAX_SENTENCE_CHARACTERS, FactError, Record
from factbank_db.corpus import Corpus, by_split
from factbank_db.loading import corpus_available, is_stored, open_corpus
from factbank_db.store import DEFAULT_DB, reading
from factbank_db.store.rows import corpus_names

_TREEBANK_BRACKET = re.compile(r"-[lr][rsc]b-")
_NOT_LETTER_OR_DIGIT = re.compile(r"[\W_]+")

Part = tuple[str, str]  # a corpus and one of its splits


def leak_key(text: str) -> str:
    """The lower-cased letters and digits of `text`: the same under any tokenization."""
    lowered = unicodedata.normalize("NFKC", text).lower()
    return _NOT_LETTER_OR_DIGIT.sub("", _TREEBANK_BRACKET.sub("", lowered))


@dataclass(frozen=True)
class SharedSentence:
    """A sentence, with the ids that it has in each of two parts."""

    text: str
    first_ids: list[str]
    second_ids: list[str]


@dataclass(frozen=True)
class Leak:
    """The different sentences that two parts share."""

    first: Part
    second: Part
    sentences: list[SharedSentence]


def find_leaks(corpora: Mapping[str, Mapping[str, Sequence[Record]]]) -> list[Leak]:
    """Every pair of splits, within a corpus or across two, that shares a sentence."""
    places: defaultdict[str, dict[Part, list[str]]] = defaultdict(dict)
    texts: dict[str, str] = {}
    for corpus, splits in corpora.items():
        for split, records in splits.items():
            for record in records:
                if key := leak_key(record.text):
                    places[key].setdefault((corpus, split), []).append(record.id)
                    texts.setdefault(key, record.text)
    shared = defaultdict(list)
    for key, ids in places.items():
        for first, second in combinations(ids, 2):
            shared[first, second].append(SharedSentence(texts[key], ids[first], ids[second]))
    return [Leak(first, second, found) for (first, second), found in sorted(shared.items())]


# What the schema's own constraints cannot say. Each query gives the keys of the rows at fault.
_ROW_FAULTS = {
    "source {} has a parent in another sentence or at the wrong level": """
        SELECT child.source_id FROM sources AS child
        JOIN sources AS parent ON parent.source_id = child.parent_source_id
        WHERE parent.sentence_id != child.sentence_id
            OR parent.nesting_level + 1 != child.nesting_level""",
    "source {} has a mention in another sentence": """
        SELECT source_id FROM sources JOIN mentions USING (mention_id)
        WHERE mentions.sentence_id != sources.sentence_id""",
    "attitude {} has its source and its target in different sentences": """
        SELECT attitude_id FROM attitudes JOIN sources USING (source_id)
        JOIN mentions ON mentions.mention_id = target_mention_id
        WHERE mentions.sentence_id != sources.sentence_id""",
}


@dataclass(frozen=True)
class CheckReport:
    """Problems are damage. Leaks, and documents that lie in two splits, are facts of the data."""

    corpora: list[str]
    problems: list[str]
    leaks: list[Leak]
    divided_documents: dict[str, list[str]]


def check_corpora(corpora: Sequence[str] = (), db: str | Path = DEFAULT_DB) -> CheckReport:
    """Check `corpora`, named as for `load_corpus`; by default, all those in the store."""
    names = list(dict.fromkeys(corpora))
    needs_store = not names or any(is_stored(name, db) for name in names)
    problems = list(_store_problems(db)) if needs_store else []
    opened = {}
    for name in names or corpus_names(db):
        try:
            opened[name] = open_corpus(name, db)
        except FactError as error:
            if not corpus_available(name, db):
                raise
            problems.append(str(error))
    for name, corpus in opened.items():
        problems += (f"{name}: {problem}" for problem in corpus_problems(corpus))
    leaks = find_leaks({name: by_split(corpus.entries) for name, corpus in opened.items()})
    divided = {name: found for name, c in opened.items() if (found := _divided_documents(c))}
    return CheckReport(list(opened), problems, leaks, divided)


def corpus_problems(corpus: Corpus) -> Iterator[str]:
    """What would make `corpus` unfit to store or train on."""
    seen = set()
    for record, split, _ in corpus.entries:
        # A folder's ids may restart in each of its files.
        key = (record.id, split) if corpus.format == "folder" else record.id
        if key in seen:
            yield f"the id {record.id!r} is used twice; give each sentence its own"
        seen.add(key)
        for problem in _record_problems(record):
            yield f"sentence {record.id}: {problem}"


def _record_problems(record: Record) -> Iterator[str]:
    if len(record.text) > MAX_SENTENCE_CHARACTERS:
        yield f"it is over the limit of {MAX_SENTENCE_CHARACTERS:,} characters; split it"
    for attitude in record.attitudes:
        if len(attitude.source) > MAX_CHAIN_DEPTH:
            yield f"a chain is over the limit of {MAX_CHAIN_DEPTH} sources; shorten it"
        if attitude.label is None and attitude.score is None and record.projection != "opinion":
            yield f"{attitude.target.text!r} has no label and no score; give it one"
        for mention in (*attitude.source, attitude.target):
            if (
                mention.start is not None
                and record.text[mention.start : mention.end] != mention.text
            ):
                yield f"{mention.text!r} is not at {mention.start}-{mention.end}; mend the offsets"


def _store_problems(db: str | Path) -> Iterator[str]:
    with reading(db) as connection:
        for (message,) in connection.execute("PRAGMA integrity_check"):
            if message != "ok":
                yield f"{db}: {message}"
        for table, row, parent, _ in connection.execute("PRAGMA foreign_key_check"):
            yield f"{db}: row {row} of {table} points at a missing row of {parent}"
        for fault, query in _ROW_FAULTS.items():
            yield from (f"{db}: {fault.format(key)}" for (key,) in connection.execute(query))


def _divided_documents(corpus: Corpus) -> list[str]:
    first: dict[str, str | None] = {}
    return sorted(
        {
            record.document
            for record, split, _ in corpus.entries
            if record.document and first.setdefault(record.document, split) != split
        }
    )
