"""Writing records as labelled text, so that a person can correct them in an editor."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fact_eval import Attitude, FactError, Mention, Record
from factbank_db.corpus import Entry
from factbank_db.labelled_text.notation import quote, write_target_line
from factbank_db.labelled_text.reading import (
    COMMENT,
    ENDS_IN_LABEL,
    ESCAPE,
    HEADER,
    JSON_START,
    NO_ARTICLE,
)
from factbank_db.projections import with_label_and_score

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
