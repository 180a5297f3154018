"""Labelled text: sentences and attitudes in a form that a person can read, correct and diff."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from fact_eval import (
    MAX_ATTITUDES,
    PROJECTIONS,
    Attitude,
    FactError,
    Mention,
    Record,
    at_line,
    iter_lines,
    read_sentence,
    unknown_name,
)
from factbank_db.corpus import SPLIT_NAMES, SPLITS, Entry
from factbank_db.labelled_text.notation import (
    QUOTED,
    parse_target_line,
    quote,
    unquote,
    write_target_line,
)
from factbank_db.projections import with_label_and_score

HEADER, COMMENT, ESCAPE, NO_ARTICLE = "==", "#", "\\", "-"
JSON_START = '{"'
#: How a target line ends. An unindented line that ends so has most likely lost its indent.
ENDS_IN_LABEL = re.compile(r"\s(?:(?:CT|PR|PS)[-+−–]|UU);?$", re.IGNORECASE)
_SETTING = re.compile(r"(id|projection|exhaustive)\s*:\s+(.+)", re.IGNORECASE)
_ARTICLE = re.compile(rf'({QUOTED}|[^\s"]+)(?:\s+(\S+))?')


def read_labelled_text(path: str | Path) -> list[Entry]:
    """The sentences of one file, each with the split that its article's header names."""
    reader = _Reader(Path(path).stem)
    for number, line in iter_lines(path):
        try:
            reader.read(line.rstrip())
        except FactError as error:
            raise at_line(path, number, error) from None
    return [
        Entry(replace(entry.record, attitudes=tuple(attitudes.values())), entry.split)
        for entry, attitudes in reader.sentences
    ]


Attitudes = dict[tuple[tuple[Mention, ...], Mention], Attitude]


@dataclass
class _Reader:
    file_stem: str
    sentences: list[tuple[Entry, Attitudes]] = field(default_factory=list)
    numbers: Counter[str] = field(default_factory=Counter)
    ids: set[str] = field(default_factory=set)
    document: str | None = None
    split: str | None = None
    next_id: str | None = None
    projection: str = "chains"
    exhaustive: bool = True
    seen_article: bool = False
    in_sentence: bool = False

    def read(self, line: str) -> None:
        if not line or line.lstrip().startswith(COMMENT):
            return
        if line.startswith(HEADER):
            self.header(line.removeprefix(HEADER).strip())
        elif line[0].isspace():
            self.target(line.strip())
        elif line.startswith(ESCAPE):
            self.sentence(line.removeprefix(ESCAPE))
        elif line.startswith(JSON_START):
            raise FactError(
                f"this looks like JSON; import it as records or jiant, or start it with {ESCAPE} "
                "if it is a sentence"
            )
        elif ENDS_IN_LABEL.search(line):
            raise FactError(
                f"this looks like a target line; indent it, or start it with {ESCAPE} "
                "if it is a sentence"
            )
        else:
            self.sentence(line)

    def header(self, written: str) -> None:
        self.in_sentence = False
        if setting := _SETTING.fullmatch(written):
            self.setting(setting[1].lower(), setting[2])
        elif article := _ARTICLE.fullmatch(written):
            self.article(article[1], article[2])
        else:
            raise FactError("write an article's header as '== NAME' or '== NAME train'")

    def article(self, name: str, split: str | None) -> None:
        if self.sentences and not self.seen_article:
            raise FactError(
                "there is text above this first article header; give it a header too, "
                f"or make it a comment with {COMMENT}"
            )
        if split is not None and split.lower() not in SPLIT_NAMES:
            raise unknown_name("split", split, SPLITS)
        self.seen_article = True
        self.document = None if name == NO_ARTICLE else _unquoted(name)
        self.split = SPLIT_NAMES[split.lower()] if split else None

    def setting(self, key: str, value: str) -> None:
        if key == "id":
            self.next_id = _unquoted(value)
            return
        choices = PROJECTIONS if key == "projection" else ("true", "false")
        if value.lower() not in choices:
            raise unknown_name(f"value of {key}", value, choices)
        if key == "projection":
            self.projection = value.lower()
        else:
            self.exhaustive = value.lower() == "true"

    def sentence(self, text: str) -> None:
        prefix = self.document or self.file_stem
        self.numbers[prefix] += 1
        name = self.next_id or f"{prefix}:{self.numbers[prefix]}"
        if name in self.ids:
            raise FactError(f"the id {name!r} is used twice; give each sentence its own")
        self.ids.add(name)
        record = Record(
            name, read_sentence(text), (), self.document, self.projection, self.exhaustive
        )
        self.sentences.append((Entry(record, self.split), {}))
        self.next_id, self.in_sentence = None, True

    def target(self, line: str) -> None:
        if not self.in_sentence:
            raise FactError("an indented line needs a sentence above it; do not indent sentences")
        entry, attitudes = self.sentences[-1]
        for attitude in parse_target_line(line, entry.record.text):
            if attitudes.setdefault((attitude.source, attitude.target), attitude) is not attitude:
                holder = " > ".join(m.text for m in attitude.source) or "the author"
                raise FactError(f"{holder} labels {attitude.target.text!r} twice; keep one label")
        if len(attitudes) > MAX_ATTITUDES:
            raise FactError(f"more than {MAX_ATTITUDES:,} attitudes; put one sentence on a line")


def _unquoted(written: str) -> str:
    return unquote(written) if re.fullmatch(QUOTED, written) else written


_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def labelled_text_lines(entries: Sequence[Entry]) -> Iterator[str]:
    """The lines of a file that reads back with the same ids, splits, mentions and labels."""
    previous = None
    numbers: Counter[str | None] = Counter()
    for entry in entries:
        record = entry.record
        yield from _headers(entry, previous)
        numbers[record.document] += 1
        if not record.document or record.id != f"{record.document}:{numbers[record.document]}":
            yield f"{HEADER} id: {_name(record.id)}"
        yield from _sentence(record)
        yield ""
        previous = entry


def _headers(entry: Entry, previous: Entry | None) -> Iterator[str]:
    record, before = entry.record, previous.record if previous else Record("", "")
    if record.projection != before.projection:
        yield f"{HEADER} projection: {record.projection}"
    if record.exhaustive != before.exhaustive:
        yield f"{HEADER} exhaustive: {str(record.exhaustive).lower()}"
    if previous is None or (record.document, entry.split) != (before.document, previous.split):
        name = _name(record.document) if record.document else NO_ARTICLE
        yield f"{HEADER} {name} {entry.split or ''}".rstrip()
        yield ""


def _name(name: str) -> str:
    return name if re.fullmatch(r'[^\s"]*[^\s":-]', name) else quote(name)


def _sentence(record: Record) -> Iterator[str]:
    text = _LINE_BREAK.sub(" ", record.text)  # one character for one, so offsets hold
    looks_like_more = text.startswith((COMMENT, HEADER, ESCAPE, JSON_START)) or not text[:1].strip()
    yield ESCAPE + text if looks_like_more or ENDS_IN_LABEL.search(text.rstrip()) else text
    for attitudes in _lines(record):
        yield "  " + write_target_line(attitudes, text)


def _lines(record: Record) -> Iterable[list[Attitude]]:
    """The attitudes of each line. A prediction may give the author two labels: two lines."""
    targets: defaultdict[Mention, list[Attitude]] = defaultdict(list)
    for attitude in map(with_label_and_score, record.attitudes):
        if attitude.label is None:
            raise FactError(f"record {record.id} has no labels, so export it as records, not text")
        targets[attitude.target].append(attitude)
    for attitudes in targets.values():
        own = [attitude for attitude in attitudes if not attitude.source]
        yield own[:1] + [attitude for attitude in attitudes if attitude.source]
        yield from ([attitude] for attitude in own[1:])
