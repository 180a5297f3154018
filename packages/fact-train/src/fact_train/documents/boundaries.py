"""What punctuation and layout say about where sentences end. None of it needs spaCy."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

OPENING = "\"'`“‘„«‹([{"
CLOSING = "\"'”’»›)]}"
_OPENERS, _CLOSERS = f"[{re.escape(OPENING)}]", f"[{re.escape(CLOSING)}]"
_END = rf"[.!?…。！？](?: ?{_CLOSERS}){{0,3}}"
_FINISHED = re.compile(rf"{_END}\s*$")
_POSSIBLE_END = re.compile(rf"{_END}\s+(?=\S)|[。！？]{_CLOSERS}{{0,3}}+(?=\S)")
_LAST_WORD = re.compile(rf"([\w.]*?) ?\.((?: ?{_CLOSERS})*)\s*$")
_FIRST_WORD = re.compile(rf"(?:{_OPENERS}\s*)*(\w*)(\.?)")
_LIST_ITEM = re.compile(r"\s*(?:[-*•#]+|\(?\d{1,2}[.)])\s")
_CONTEXT = 40
_NARROWEST_WRAP, _WIDEST_WRAP = 50, 130

# These lead into a name or a number, so their period ends no sentence.
_TITLES = re.compile(
    r"Mr|Mrs|Ms|Mx|Messrs|Drs?|Profs?|Sens?|Reps?|Govs?|Pres|Gen|Lt|Lieut|Col|Sgt|Capt|Cpl|Pvt|Pfc"
    r"|Maj|Brig|Cmdr|Cdr|Adm|Det|Insp|Supt|Atty|Amb|Sec|Rev|Fr|Msgr|Hon|St|Ste|Mt|Ft|vs?|cf|e\.g"
    r"|i\.e|Dept|Univ|Assn|Ave|Blvd|Rd|al|approx"
)
_BEFORE_NUMBER = re.compile(
    r"(?i:nos?|figs?|vols?|art|ch|eq|pp?|para|ca?|est|tel|ext|op)"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"
)
# These are capitalized only at the start of a sentence, so they settle a doubtful period.
_STARTER = re.compile(
    r"The|A|An|He|She|It|They|We|You|This|That|These|Those|There|But|And|Yet|However|Then|In|On"
    r"|At|As|If|When|While|After|Before|His|Her|Its|Their|Our|Some|Many|Most|Now|So|What|Meanwhile"
)
_SPEECH_TAG = re.compile(r"(?:[A-Z]\w* ){1,3}(?:said|asked|says|asks|shouted|replied|cried)[.,]")
_LEADS_ON = re.compile(
    r"(?:,|\b(?:a|an|the|of|to|in|on|at|by|for|with|from|and|or|but|that|as|is|was|said))\s*$"
)


def is_finished(line: str) -> bool:
    """Whether `line` ends as a sentence does."""
    return _FINISHED.search(line.rstrip()[-_CONTEXT:]) is not None


def may_break(text: str, position: int, is_cased: bool = True) -> bool:
    """Whether a sentence can start at `position`: not after a title or an initial, say.

    In text that has no capitals, and so is not `is_cased`, it may start in lower case.
    """
    before, after = _around(text, position)
    word = _first_word(after)
    if word.islower() and word[0].isalpha() and is_cased:
        return False
    if after[:1] in ",;:" or (before.rstrip()[-2:-1] in "?!" and _SPEECH_TAG.match(after)):
        return False
    last = _LAST_WORD.search(before)
    if last is None or last[2] or _STARTER.fullmatch(word):
        return True
    is_initial = len(last[1]) == 1 and last[1].isupper()
    return not (is_initial or _leads_into(last[1], word))


def sure_breaks(text: str) -> Iterator[int]:
    """The starts of those sentences, after the first, that no abbreviation can explain."""
    for end in _POSSIBLE_END.finditer(text):
        before, after = _around(text, end.end())
        word, last = _first_word(after), _LAST_WORD.search(before)
        if not word[:1].isalpha() or word.islower() or not may_break(text, end.end()):
            continue
        if _LIST_ITEM.fullmatch(before):
            continue
        may_abbreviate = last and not last[2] and _may_be_abbreviation(last[1])
        if _STARTER.fullmatch(word) or not (may_abbreviate or before.rstrip().endswith("…")):
            yield end.end()


def runs_on(line: str, following: str) -> bool:
    """Whether a sentence plainly goes on from `line` to the line below it."""
    if is_finished(line):
        last = _LAST_WORD.search(line[-_CONTEXT:])
        if last is None or last[2]:
            return False
        word = _first_word(following.lstrip())
        goes_on_lower = word.islower() and _may_be_abbreviation(last[1]) and not line.islower()
        return goes_on_lower or _leads_into(last[1], word)
    if _LIST_ITEM.match(following) and (_LIST_ITEM.match(line) or not following[0].isdigit()):
        return False
    goes_on = following.lstrip()[:1].islower() or _LEADS_ON.search(line[-_CONTEXT:])
    return bool(goes_on) and not line.islower()


def seems_wrapped(line: str, following: str) -> bool:
    """Whether `line` stops at a margin, and the line below it finishes the sentence."""
    at_margin = _NARROWEST_WRAP <= len(line) <= _WIDEST_WRAP and not is_finished(line)
    return at_margin and is_finished(following) and not _is_title(line)


def line_joins(lines: Sequence[str]) -> list[bool]:
    """For each line of a paragraph but the last: is the break below it only a wrap?"""
    plain = [runs_on(line, following) for line, following in pairwise(lines)]
    width = max(len(line.rstrip()) for line in lines)
    is_wrapped = width <= _WIDEST_WRAP and (any(plain) or width >= _NARROWEST_WRAP)
    joins = []
    for number, (line, following) in enumerate(pairwise(lines)):
        is_headline = number == 0 and (line.startswith("#") or _is_headline(line, following))
        is_full = len(line.rstrip()) + len(following.split()[0]) >= 0.8 * width
        goes_on = (is_wrapped and is_full) or following.lstrip()[:1].islower()
        stands_apart = is_headline or _LIST_ITEM.match(following) or not has_words(following)
        joins.append(not line.startswith("#") and (plain[number] or (goes_on and not stands_apart)))
    return joins


def _leads_into(abbreviation: str, word: str) -> bool:
    is_counter = word[:1].isdigit() and _BEFORE_NUMBER.fullmatch(abbreviation)
    return bool(is_counter or _TITLES.fullmatch(abbreviation)) and not _STARTER.fullmatch(word)


def _is_headline(line: str, following: str) -> bool:
    starts_afresh = _is_title(line) or _STARTER.fullmatch(_first_word(following.lstrip()))
    return bool(starts_afresh) and not is_finished(line) and not line.rstrip().endswith(tuple(":;"))


def _is_title(line: str) -> bool:
    return not any(word.islower() and len(word) > 4 for word in line.split())


def _may_be_abbreviation(word: str) -> bool:
    is_short = len(word) < 2 or (word.istitle() and len(word) <= 5)
    return ("." in word or is_short) and not word[-1:].isdigit()


def _around(text: str, position: int) -> tuple[str, str]:
    return text[max(position - _CONTEXT, 0) : position], text[position : position + _CONTEXT]


def _first_word(text: str) -> str:
    """The word that `text` starts with. An initial keeps its period, so `A.` is no article."""
    match = _FIRST_WORD.match(text)
    return "" if match is None else match[1] + (match[2] if len(match[1]) == 1 else "")


def has_words(text: str) -> bool:
    """Whether `text` holds more than punctuation, such as a rule under a headline."""
    return any(character.isalnum() for character in text)
