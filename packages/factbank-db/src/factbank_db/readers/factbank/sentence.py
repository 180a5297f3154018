"""One sentence of the release: its events and sources placed, and its labels as attitudes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from msgspec.structs import replace

from fact_eval import (
    AUTHOR,
    DUMMY,
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Span,
    mention_at,
    occurrences,
    score_of_label,
)
from factbank_db.corpus import Note
from factbank_db.readers.factbank.tables import LabelRow, SourceRow, TokenRow, note_on

_AUTHOR_ID = "s0"
Chain = tuple[Mention, ...]


class Sentence:
    """Takes a sentence's label rows one by one, and notes whatever is odd about them."""

    def __init__(
        self, text: str, tokens: Sequence[TokenRow], sources: Sequence[SourceRow], notes: list[Note]
    ) -> None:
        self.text, self.notes = text, notes
        self.tokens = sorted(tokens, key=lambda token: token.location)
        self.events: defaultdict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(self.tokens):
            if token.tag.upper() == "EVENT":
                self.events[token.tag_id].append(index)
        self.sources: dict[str, Mention] = {}
        for source in sources:
            mention = self._place_source(source)
            if self.sources.setdefault(source.source_id, mention) != mention:
                notes.append(note_on(source, "source listed twice: first kept", source.source_id))
        self.attitudes: dict[tuple[Chain, Mention], Attitude] = {}
        self.author_mentions: dict[Mention, None] = {}  # the I of I=AUTHOR, in order
        self.text_matches: set[int] = set()
        self.merged = 0

    @cached_property
    def spans(self) -> list[Span | None]:
        """Where each token is in the text."""
        return align([token.text for token in self.tokens], self.text)

    def add(self, row: LabelRow) -> None:
        """Add the attitude of `row`, merge it with an equal one, or note why it has none."""
        if row.chain_text == AUTHOR:
            event = self.events.get(row.event_id, ())
            self.text_matches.update(i for i in event if self.tokens[i].text == row.event_text)
        score = self._score(row)
        target = None if score is None else self._target(row)
        chain = None if target is None else self._chain(row)
        if target is None or chain is None:
            return
        attitude = Attitude(chain, target, score=score, raw_label=row.label.strip())
        kept = self.attitudes.setdefault((chain, target), attitude)
        if kept.raw_label != attitude.raw_label:
            detail = f"{target.text!r} is {kept.raw_label} and {row.label}"
            self.notes.append(note_on(row, "one source with two labels: first kept", detail))
        elif kept is not attitude:
            self.merged += 1

    def _score(self, row: LabelRow) -> float | None:
        if not row.label.strip():
            self.notes.append(note_on(row, "empty label: read as UU", row.event_text))
            return 0.0
        if (score := score_of_label(row.label)) is None:
            self.notes.append(note_on(row, "unknown label: skipped", row.label))
        return score

    def _target(self, row: LabelRow) -> Mention | None:
        event = self.events.get(row.event_id, ())
        placed = [span for index in event if (span := self.spans[index])]
        if placed:
            target = mention_at(self.text, placed[0][0], placed[-1][1])
            tokens = "".join(self.tokens[index].text for index in event)
            if "".join(target.text.split()) != "".join(tokens.split()):
                detail = f"{row.event_text!r} is {target.text!r}"
                self.notes.append(note_on(row, "event's tokens differ from the text: kept", detail))
            return target
        spans = occurrences(row.event_text, self.text)
        outcome = "placed by its text" if len(spans) == 1 else "skipped"
        self.notes.append(note_on(row, f"event with no token: {outcome}", row.event_text))
        return mention_at(self.text, *spans[0]) if len(spans) == 1 else None

    def _chain(self, row: LabelRow) -> Chain | None:
        ids, texts = row.chain_ids.split("_"), row.chain_text.split("_")
        if len(texts) != len(ids):
            texts = [""] * len(ids)
        if len(ids) > MAX_CHAIN_DEPTH + 1:
            self.notes.append(note_on(row, "chain too deep: skipped", row.chain_ids))
            return None
        levels = []
        for level_ids, level_text in zip(reversed(ids), reversed(texts), strict=True):
            if not (members := self._members(row, level_ids.split("="), level_text.split("="))):
                self.notes.append(note_on(row, "unknown source: skipped", row.chain_ids))
                return None
            levels.append(members)
        if Mention(AUTHOR) in levels[0]:
            self.author_mentions.update((m, None) for m in levels.pop(0) if m != Mention(AUTHOR))
        else:
            kind = "chain that does not start at the author: put below the author"
            self.notes.append(note_on(row, kind, row.chain_ids))
        while levels and levels[0] == [Mention(AUTHOR)]:
            levels.pop(0)
        return tuple(replace(first, same_as=tuple(others)) for first, *others in levels)

    def _members(self, row: LabelRow, ids: list[str], texts: list[str]) -> list[Mention]:
        """The coreferent mentions of one level."""
        members = []
        for index, source_id in enumerate(map(str.strip, ids)):
            text = texts[index] if len(texts) == len(ids) else ""
            if source_id == _AUTHOR_ID:
                members.append(Mention(AUTHOR))
            elif source_id in self.sources:
                members.append(self.sources[source_id])
            else:
                spans = () if text in UNPLACED_SOURCES else occurrences(text, self.text)
                outcome = "placed by its text" if len(spans) == 1 else "left unplaced"
                self.notes.append(note_on(row, f"source not in fb_source: {outcome}", source_id))
                if text:
                    placed = len(spans) == 1
                    members.append(mention_at(self.text, *spans[0]) if placed else Mention(text))
        return members

    def _place_source(self, source: SourceRow) -> Mention:
        if source.location < 0 or source.source_id == _AUTHOR_ID:
            special = source.text.upper()
            return Mention(special if special in UNPLACED_SOURCES else source.text or DUMMY)
        distances = [
            (abs(token.location - source.location), token.text == source.text, span)
            for token, span in zip(self.tokens, self.spans, strict=True)
            if span
        ]
        equal = [(distance, span) for distance, is_equal, span in distances if is_equal]
        if equal:
            distance, span = min(equal)
            if distance:
                kind = "source's token differs from its text: moved to the nearest equal token"
                self.notes.append(note_on(source, kind, source.text))
            return mention_at(self.text, *span)
        near = min(distances)[2][0] if distances else 0
        spans = sorted(occurrences(source.text, self.text), key=lambda span: abs(span[0] - near))
        outcome = "placed by its text" if spans else "left unplaced"
        self.notes.append(note_on(source, f"source with no equal token: {outcome}", source.text))
        return mention_at(self.text, *spans[0]) if spans else Mention(source.text or DUMMY)


_NOT_SPACE = re.compile(r"\S+")
_ALIKE = (("``", "''", '"', "“", "”"), ("...", ". . .", "…"))
_SPELLINGS = {spelling: group for group in _ALIKE for spelling in group}
_TOKENS_AHEAD = 8
_CHARACTERS_AHEAD = 500


def align(tokens: Sequence[str], text: str) -> list[Span | None]:
    """Each token's span, left to right; None for a blank token and for one that is not there."""
    spans: list[Span | None] = [None] * len(tokens)
    words = [(index, token.strip()) for index, token in enumerate(tokens) if token.strip()]
    position = next_word = 0
    while next_word < len(words):
        word = words[next_word][1]
        start = position + text.startswith(" ", position)
        end = start + len(word)
        if text.startswith(word, start) and not text[end : end + 1].isalnum():
            skipped, span = 0, (start, end)
        else:
            ahead = [word for _, word in words[next_word : next_word + _TOKENS_AHEAD]]
            if (found := _resume(ahead, text, position)) is None:
                next_word += 1
                continue
            skipped, span = found
        next_word += skipped
        spans[words[next_word][0]], position = span, span[1]
        next_word += 1
    _fill_gaps([index for index, _ in words], spans, text)
    return spans


def _resume(words: Sequence[str], text: str, position: int) -> tuple[int, Span] | None:
    """Where tokens and text meet again after passing over the fewest characters of either."""
    position = rest.start() if (rest := _NOT_SPACE.search(text, position)) else position
    best: tuple[int, int, Span] | None = None
    passed = 0
    for skipped, word in enumerate(words):
        if best and best[0] <= passed:
            break
        span = _find(word, text, position)
        if span and _is_token(span, words[skipped + 1 : skipped + 2], text, in_step=not skipped):
            cost = passed + span[0] - position
            best = min(best, (cost, skipped, span)) if best else (cost, skipped, span)
        passed += len(word)
    return best[1:] if best else None


def _is_token(span: Span, following: Sequence[str], text: str, in_step: bool) -> bool:
    """Whether a match is a token, as `wo` is before `n't`, and not just the `a` of `about`."""
    start, end = span
    if end == len(text) or not text[end - 1 : end + 1].isalnum():
        return True
    if text.startswith(tuple(following), end):
        return True
    return in_step and not text.startswith(tuple(following), start)


def _find(word: str, text: str, position: int) -> Span | None:
    """The first spelling of `word` that does not begin inside another word."""
    found = []
    for spelling in _SPELLINGS.get(word, (word,)):
        limit = position + _CHARACTERS_AHEAD + len(spelling)
        start = text.find(spelling, position, limit)
        while start > position and text[start - 1 : start + 1].isalnum():
            start = text.find(spelling, start + 1, limit)
        if start >= 0:
            found.append((start, start + len(spelling)))
    return min(found, default=None)


def _fill_gaps(indices: Sequence[int], spans: list[Span | None], text: str) -> None:
    """Tokens that the text spells another way take the words between their neighbours."""
    runs = [list(run) for _, run in groupby(indices, lambda index: spans[index] is None)]
    for number, run in enumerate(runs):
        if spans[run[0]] is not None:
            continue
        before = spans[runs[number - 1][-1]] if number else None
        after = spans[runs[number + 1][0]] if number + 1 < len(runs) else None
        start, end = before[1] if before else 0, after[0] if after else len(text)
        gap = [match.span() for match in _NOT_SPACE.finditer(text, start, end)]
        if len(gap) == len(run):
            for index, span in zip(run, gap, strict=True):
                spans[index] = span
