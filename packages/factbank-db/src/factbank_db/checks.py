"""Checking corpora for damage, and finding sentences that stand in two splits or corpora."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from fact_eval import (
    MAX_CHAIN_DEPTH,
    MAX_SENTENCE_CHARACTERS,
    FactError,
    Record,
    Source,
    counted,
    records_to_label,
    shown,
)
from factbank_db.catalogue import corpus_available, open_corpus
from factbank_db.corpus import Corpus, by_split, divided_documents, leak_key
from factbank_db.store import DEFAULT_DB, corpus_names, is_stored, reading

# These are the faults that the schema's own constraints cannot rule out. Each query returns the
# keys of the rows that have the fault.
_ROW_FAULTS = {
    "Source {} has a parent in another sentence or at the wrong level.": """
        SELECT child.source_id FROM sources AS child
        JOIN sources AS parent ON parent.source_id = child.parent_source_id
        WHERE parent.sentence_id != child.sentence_id
            OR parent.nesting_level + 1 != child.nesting_level""",
    "Source {} has a mention in another sentence.": """
        SELECT source_id FROM sources JOIN mentions USING (mention_id)
        WHERE mentions.sentence_id != sources.sentence_id""",
    "Attitude {} has its source and its target in different sentences.": """
        SELECT attitude_id FROM attitudes JOIN sources USING (source_id)
        JOIN mentions ON mentions.mention_id = target_mention_id
        WHERE mentions.sentence_id != sources.sentence_id""",
}
_IDS_SHOWN = 3
_CHARACTERS_SHOWN = 60


@dataclass(frozen=True)
class SharedSentence:
    """A sentence, with the ids that it has in each of the two parts that share it."""

    text: str
    first_ids: list[str]
    second_ids: list[str]


@dataclass(frozen=True)
class Leak:
    """Two parts, each a corpus's name with one of its splits, and the sentences in both."""

    first: tuple[str, str]
    second: tuple[str, str]
    sentences: list[SharedSentence]


@dataclass(frozen=True)
class CheckReport:
    """What a check found. Only `problems` are damage, since published corpora have leaks too."""

    corpora: list[str]
    problems: list[str]
    leaks: list[Leak]
    #: For each corpus, the documents that have sentences in more than one split.
    divided_documents: dict[str, list[str]]

    def lines(self, every_sentence: bool) -> Iterator[str]:
        """Yield the lines that `check` prints."""
        yield from self.problems
        yield f"integrity: {len(self.problems) or 'no'} problems in {', '.join(self.corpora)}"
        for name, divided in self.divided_documents.items():
            articles = counted(len(divided), "article")
            yield f"{name}: {articles} in several splits, such as {divided[0]}"
        if not self.leaks:
            yield "leaks: no sentence is in two splits or corpora"
        for leak in self.leaks:
            first, second = " ".join(leak.first), " ".join(leak.second)
            yield f"{first} and {second} share {len(leak.sentences):,} of their sentences"
            for shared in leak.sentences if every_sentence else leak.sentences[:1]:
                first_ids = ", ".join(shared.first_ids[:_IDS_SHOWN])
                text = shared.text if every_sentence else shared.text[:_CHARACTERS_SHOWN]
                yield f"  {first_ids} = {shared.second_ids[0]}: {text}"


def check_corpora(corpora: Sequence[str] = (), db: str | Path = DEFAULT_DB) -> CheckReport:
    """Check `corpora`, which are named as for `load_corpus`, or else all those in the store."""
    problems: list[str] = []
    if not corpora or any(is_stored(name, db) for name in corpora):
        problems += _store_problems(db)
    opened, divided = {}, {}
    for name in dict.fromkeys(corpora or corpus_names(db)):
        try:
            opened[name] = open_corpus(name, db)
        except FactError as error:
            if not corpus_available(name, db):
                raise
            problems.append(str(error))
    for name, corpus in opened.items():
        problems += [f"{name}: {problem}" for problem in corpus_problems(corpus)]
        if documents := divided_documents(corpus):
            divided[name] = documents
    leaks = find_leaks({name: by_split(corpus.entries) for name, corpus in opened.items()})
    return CheckReport(list(opened), problems, leaks, divided)


def find_leaks(corpora: Mapping[str, Mapping[str, Source]]) -> list[Leak]:
    """Return every pair of splits, within one corpus or across two, that shares a sentence."""
    ids_by_key: defaultdict[str, dict[tuple[str, str], list[str]]] = defaultdict(dict)
    text_of_key: dict[str, str] = {}
    for corpus, splits in corpora.items():
        for split, records in splits.items():
            for record in records_to_label(records):
                if key := leak_key(record.text):
                    ids_by_key[key].setdefault((corpus, split), []).append(record.id)
                    text_of_key.setdefault(key, record.text)
    shared = defaultdict(list)
    for key, ids in ids_by_key.items():
        for first, second in combinations(ids, 2):
            shared[first, second].append(SharedSentence(text_of_key[key], ids[first], ids[second]))
    return [Leak(first, second, shared[first, second]) for first, second in sorted(shared)]


def corpus_problems(corpus: Corpus) -> Iterator[str]:
    """Yield a message for each fault that makes `corpus` unfit to store or to train on."""
    seen = set()
    for record, split, _ in corpus.entries:
        # The ids of a folder may start again in each of its files.
        key = (record.id, split) if corpus.format == "folder" else record.id
        if key in seen:
            yield f"The id {shown(record.id)} is used twice. Give each sentence its own id."
        seen.add(key)
        yield from _record_problems(record)


def _record_problems(record: Record) -> Iterator[str]:
    if len(record.text) > MAX_SENTENCE_CHARACTERS:
        yield (
            f"Sentence {record.id} is over the limit of {MAX_SENTENCE_CHARACTERS:,} characters. "
            "Split it."
        )
    for attitude in record.attitudes:
        if len(attitude.source) > MAX_CHAIN_DEPTH:
            yield (
                f"In sentence {record.id}, a chain is over the limit of {MAX_CHAIN_DEPTH} sources. "
                "Shorten it."
            )
        if attitude.label is None and attitude.score is None and record.projection != "opinion":
            yield (
                f"In sentence {record.id}, {shown(attitude.target.text)} has no label and no "
                "score. Give it one."
            )
        for mention in (*attitude.source, attitude.target):
            start, end = mention.start, mention.end
            if start is not None and record.text[start:end] != mention.text:
                yield (
                    f"In sentence {record.id}, {shown(mention.text)} is not at {start}-{end}. "
                    "Correct the offsets."
                )
            if mention.phrase and mention.phrase[1] > len(record.text):
                yield (
                    f"In sentence {record.id}, the phrase of {shown(mention.text)} ends after the "
                    "sentence. Correct its offsets."
                )


def _store_problems(db: str | Path) -> Iterator[str]:
    with reading(db) as connection:
        for (message,) in connection.execute("PRAGMA integrity_check"):
            if message != "ok":
                yield f"{db}: SQLite reports damage ({message})."
        for table, row, parent, _ in connection.execute("PRAGMA foreign_key_check"):
            yield f"{db}: Row {row} of {table} points at a missing row of {parent}."
        for fault, query in _ROW_FAULTS.items():
            for (key,) in connection.execute(query):
                yield f"{db}: {fault.format(key)}"
