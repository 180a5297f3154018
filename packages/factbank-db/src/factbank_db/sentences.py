"""Find the sentences of an English text, for corpus readers and for prediction.

The `sentencex` library says where sentences end. This module adds what it does not do: it tells
a wrapped line from a headline or a list item, it breaks inside quotations, and it keeps a speech
tag with its quotation, as in `"Who left?" Wu asked.` Time grows linearly with the text's length.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import sentencex

from fact_eval import Span

#: A function that returns the offsets at which the sentences of one paragraph start.
StartFinder = Callable[[str], Iterable[int]]

_QUOTATION_MARKS = "\"'`“”‘’„‚«»‹›"
_ENTITY = re.compile(r"&(?:[a-zA-Z]{4,6}|#[0-9]{2,5}|#[xX][0-9a-fA-F]{2,4});")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def sentence_spans(text: str, find_starts: StartFinder | None = None) -> list[Span]:
    """Return the start and the end of each sentence of `text`, in order.

    Every character that is not white space lies in exactly one span. `find_starts` takes the
    place of `sentencex`, for a caller that has a trained splitter.
    """
    plain, offsets = unescape_quotation_marks(text)
    starts = []
    for block_start, block_end in _blocks(plain):
        block = re.sub(r"\s", " ", plain[block_start:block_end])
        proposed = (find_starts or _library_starts)(block)
        starts += [block_start + start for start in _corrected_starts(block, proposed)]
    return [(offsets[start], offsets[end]) for start, end in _trimmed_spans(plain, starts)]


def spans_from_starts(text: str, starts: Iterable[int]) -> list[Span]:
    """Return the spans of sentences whose starts are known, each with its own quotation marks."""
    return _trimmed_spans(text, [0, *_beside_marks(text, starts)])


def unescape_quotation_marks(text: str) -> tuple[str, Sequence[int]]:
    """Return `text` with entities such as `&quot;` written as marks, and a table of offsets.

    Item N of the table is the offset in `text` of the result's character N. The last item is the
    length of `text`. Entities that are not quotation marks stay as they are.
    """
    pieces = []
    offsets: list[int] = []
    copied = 0
    for entity in _ENTITY.finditer(text):
        mark = html.unescape(entity[0])
        if len(mark) == 1 and mark in _QUOTATION_MARKS:
            pieces += [text[copied : entity.start()], mark]
            offsets += range(copied, entity.start() + 1)
            copied = entity.end()
    if not pieces:
        return text, range(len(text) + 1)
    offsets += range(copied, len(text) + 1)
    return "".join(pieces) + text[copied:], offsets


def trimmed(text: str, start: int, end: int) -> Span:
    """Return the span without the white space at its ends."""
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def _trimmed_spans(text: str, starts: Sequence[int]) -> list[Span]:
    spans = [trimmed(text, start, end) for start, end in pairwise([*starts, len(text)])]
    return [(start, end) for start, end in spans if start < end]


# Where sentences end within a block

# The library needs quadratic time on some texts, so it is given overlapping windows.
_WINDOW, _OVERLAP = 2_000, 300
# The library never breaks inside a quotation or inside brackets, so these are hidden from it.
_MARK_OUTSIDE_A_WORD = re.compile(rf"(?<!\w)['’]|['’](?!\w)|(?!['’])[{_QUOTATION_MARKS}]")
_SENTENCES_IN_BRACKETS = re.compile(r"(?<![\w,] )(?<!\w)[(\[]([^()\[\]]*[.!?] {0,3})[)\]]")
# The library takes these common words for abbreviations, so it is shown `me!` for `me.`
_WORD_BEFORE_PERIOD = re.compile(r"\b(me|[Nn]o|may)\.(?= +[A-Z])")
# The library breaks at these, so it is shown a comma: `Ms. Wu`, `5 p.m. Monday` and `R-S.C.`
_PERIOD_INSIDE_SENTENCE = re.compile(
    r"(\b(?:Ms|Mx|Profs|Govs|Lieut|Atty|Amb|Ft)|\b[ap]\.m(?=\. +(?:[A-Z]\w+day|E[DS]?T|Eastern)\b)"
    r"|-[A-Z](?=\.[A-Z]))\."
)

# The rules below look no further than this many characters from a break.
_CONTEXT = 80
_MARKS_AND_SPACES = _QUOTATION_MARKS + "()[]" + " \t\r\n\xa0"
# Closing marks touch the sentence that they end. In tokenized text they stand between spaces.
_CLOSING_MARKS = re.compile(r"(?:[\"'”’»›)\]]|[“‘«‹](?!\w)|\s+[\"'”’»›)\]]+(?!\S))*")
_FIRST_WORD = re.compile(rf"[\s{_QUOTATION_MARKS}(\[]*(\w*)")
_LIST_NUMBER = re.compile(r" *\(?\d{1,2}[.)] *")
# A word in lower case continues the sentence after `over."`, `Yahoo!`, `bn.` or `...`.
_DOUBTFUL_END = re.compile(r"(?:[^.!?]|\b(?:[A-Z]\w*|[b-df-hj-np-tv-xz]+)[.!?]|\. ?\.)$")
_QUOTED_QUESTION_OR_CRY = re.compile(rf"[?!](?: ?[{_QUOTATION_MARKS}])+$")
_SPEECH_TAG = re.compile(
    r"""\ *(?:[\w.'’-]+\ +){1,5}
    (?: (?:asked|asks|told|tells)\b
      | (?:said|says|added|wrote|tweeted|shouted|yelled|cried|exclaimed|replied|responded)
        (?:\ ?[.,;]|\ +(?:on|at|in|to|of|from|with|as|during|after|before|\w+day|\w+ly)\b)
    )""",
    re.VERBOSE,
)


def _library_starts(block: str) -> Iterator[int]:
    """Yield the offsets at which `sentencex` starts a sentence."""
    shown = _MARK_OUTSIDE_A_WORD.sub(" ", block)
    shown = _SENTENCES_IN_BRACKETS.sub(r" \1 ", shown)
    shown = _WORD_BEFORE_PERIOD.sub(r"\1!", shown)
    shown = _PERIOD_INSIDE_SENTENCE.sub(r"\1,", shown)
    shown = shown.encode(errors="replace").decode()  # The library refuses a lone surrogate.
    for first in range(0, len(shown), _WINDOW):
        offset = max(first - _OVERLAP, 0)
        window = shown[offset : first + _WINDOW + _OVERLAP]
        for sentence in sentencex.get_sentence_boundaries("en", window):
            start = offset + sentence["start_index"]
            if first <= start < first + _WINDOW:
                yield start


def _beside_marks(text: str, starts: Iterable[int]) -> list[int]:
    """Move each break to lie after a sentence's closing marks and before the next one's marks."""
    moved = set()
    for start in starts:
        left = max(start - _CONTEXT, 0)
        end_of_words = left + len(text[left:start].rstrip(_MARKS_AND_SPACES))
        closing = _CLOSING_MARKS.match(text, end_of_words, start + _CONTEXT)
        if closing and end_of_words > 0:
            moved.add(closing.end())
    return sorted(moved)


def _corrected_starts(block: str, proposed: Iterable[int]) -> list[int]:
    """Return 0, and each proposed start at which a new sentence can begin."""
    kept = [0]
    for start, end in pairwise([*_beside_marks(block, proposed), len(block)]):
        before = block[max(start - _CONTEXT, kept[-1]) : start]
        after = block[start : start + _CONTEXT]
        has_words = _LETTER_OR_DIGIT.search(block, start, end)
        if has_words and not _continues_sentence(before, after):
            kept.append(start)
    return kept


def _continues_sentence(before: str, after: str) -> bool:
    """Return whether the text `after` a proposed break belongs to the sentence `before` it."""
    if _LIST_NUMBER.fullmatch(before) or after.lstrip().startswith((",", ";", ":")):
        return True
    if _starts_in_lower_case(after) and _DOUBTFUL_END.search(before):
        return True
    return bool(_QUOTED_QUESTION_OR_CRY.search(before) and _SPEECH_TAG.match(after))


def _starts_in_lower_case(text: str) -> bool:
    """Return whether the first word of `text` is all in lower case, which `iPhone` is not."""
    match = _FIRST_WORD.match(text)
    return match is not None and match[1].islower() and match[1][0].isalpha()


# Which line breaks are only wrapping

_PARAGRAPH = re.compile(r"^[^\S\n]*\S.*(?:\n[^\S\n]*\S.*)*", re.MULTILINE)
_END_PUNCTUATION = tuple(".!?…。！？")
_HEADING = re.compile(r"#+\s")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|#+|\(?\d{1,2}[.)])\s")
_NEEDS_MORE_WORDS = re.compile(
    r"(?:,|\b(?:a|an|the|of|to|in|on|at|by|for|with|from|and|or|but|that|as|is|was|said))$"
)
_SHORT_ABBREVIATION = re.compile(r"\b[A-Z][a-z]{1,3}\.$")
# These words have a capital only at the start of a sentence.
_FIRST_WORD_OF_SENTENCE = re.compile(
    r"\W*(?:The|A|An|He|She|It|They|We|You|This|That|These|Those|There|But|And|Yet|However|Then"
    r"|In|On|At|As|If|When|While|After|Before|His|Her|Its|Their|Our|Some|Many|Most|What)\s"
)
# Text is wrapped at a margin between these widths, and a wrapped line fills most of the width.
_NARROWEST_MARGIN, _WIDEST_MARGIN = 50, 130
_FULL_SHARE = 0.8
# In wrapped text, at least this share of the lines plainly stops inside a sentence.
_UNFINISHED_SHARE = 0.2
_FEW_LINES = 4


def _blocks(text: str) -> Iterator[Span]:
    """Yield the stretches that no sentence leaves: wrapped paragraphs, headlines and list items."""
    for paragraph in _PARAGRAPH.finditer(text):
        lines = paragraph[0].split("\n")
        start = position = paragraph.start()
        for line, is_wrapped in zip(lines, _wrapped_lines(lines), strict=True):
            position += len(line) + 1
            if not is_wrapped:
                yield start, position - 1
                start = position


def _wrapped_lines(paragraph: Sequence[str]) -> list[bool]:
    """Return, for each line of a paragraph, whether its text runs on into the next line."""
    lines = [line.rstrip() for line in paragraph]
    if len(lines) == 1 or not any(map(_holds_an_end, lines)):
        return [False] * len(lines)  # Without punctuation, only the lines separate sentences.
    pairs = list(pairwise(lines))
    unfinished = [_stops_inside_sentence(line, following) for line, following in pairs]
    width = max(map(len, lines))
    has_margin = _has_margin(lines, width, sum(unfinished))
    wrapped = []
    for number, (line, following) in enumerate(pairs):
        reaches_margin = len(line) + len(following.split()[0]) >= _FULL_SHARE * width
        if _stands_apart(line, following):
            wrapped.append(False)
        elif unfinished[number]:
            wrapped.append(True)
        elif _is_finished(line):
            # The period may be that of `Mr.`, which the library can tell once the lines are joined.
            wrapped.append(reaches_margin and width <= _WIDEST_MARGIN)
        else:
            is_headline = number == 0 and _is_headline(line, following)
            wrapped.append(has_margin and reaches_margin and not is_headline)
    return [*wrapped, False]


def _has_margin(lines: Sequence[str], width: int, unfinished_lines: int) -> bool:
    """Return whether a paragraph is wrapped at a margin, and is no list of headlines or posts."""
    if width > _WIDEST_MARGIN:
        return False
    if unfinished_lines >= _UNFINISHED_SHARE * (len(lines) - 1):
        return True
    # In a few lines, every break may happen to come before a name.
    has_an_end = _is_finished(lines[-1]) or lines[-1].endswith(":")
    return len(lines) <= _FEW_LINES and width >= _NARROWEST_MARGIN and has_an_end


def _stands_apart(line: str, following: str) -> bool:
    """Return whether a heading, a list item or a rule of dashes separates the two lines."""
    if _HEADING.match(line) or not _LETTER_OR_DIGIT.search(following):
        return True
    if not _LIST_ITEM.match(following):
        return False
    # In `on Jan.` above `5. Wu left`, or `a score of` above `12. Wu left`, the number is no item.
    end = line[-_CONTEXT:]
    awaits_number = _NEEDS_MORE_WORDS.search(end) or _SHORT_ABBREVIATION.search(end)
    return not (following[0].isdigit() and awaits_number and not _LIST_ITEM.match(line))


def _stops_inside_sentence(line: str, following: str) -> bool:
    if _is_finished(line):
        return False
    if _NEEDS_MORE_WORDS.search(line[-_CONTEXT:]):
        return True
    # A writer who uses no capitals also starts sentences in lower case.
    return _starts_in_lower_case(following) and not line.islower()


def _is_finished(line: str) -> bool:
    return line.rstrip(_MARKS_AND_SPACES).endswith(_END_PUNCTUATION)


def _holds_an_end(line: str) -> bool:
    return any(map(_is_finished, line.split()))


def _is_headline(line: str, following: str) -> bool:
    """Return whether `line` is in title case, or the line below it plainly starts a sentence."""
    is_only_the_rest_of_line = len(following.split()) <= 2
    if line.endswith((":", ";")) or is_only_the_rest_of_line:
        return False
    long_words = [word for word in line.split() if len(word) > 3 and word not in ("from", "with")]
    is_title_case = not any(word.islower() for word in long_words)
    return is_title_case or bool(_FIRST_WORD_OF_SENTENCE.match(following))
