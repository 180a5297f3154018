"""Write any text as LaTeX that prints it as it is, and needs no package."""

import re
import unicodedata

from fact_eval.tables import printable

_BREAK = "\N{ZERO WIDTH SPACE}"
_SPELLINGS = (
    {special: f"\\{special}" for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", '"': r"\texttt{\char34}", _BREAK: r"\allowbreak{}"}
    | {"–": "--", "—": "---", "“": "``", "”": "''", "‘": "`", "’": "'", "…": r"\dots{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "→": r"$\to$", "−": "$-$", "\N{NO-BREAK SPACE}": "~"}
    | {"≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$"}
    | {"†": r"$\dagger$", "‡": r"$\ddagger$"}
    | {letter: letter for letter in "ßæÆøØœŒłŁı"}
)
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_SPELLINGS |= {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
_SPELLINGS |= {letter: f"$\\{_GREEK[letter.lower()].title()}$" for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
# The combining accents that every LaTeX font has, with their commands.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING COMMA BELOW}": "textcommabelow",
}
# LaTeX can put an accent on an accented letter only in a formula.
_SECOND_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "grave",
    "\N{COMBINING ACUTE ACCENT}": "acute",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "hat",
    "\N{COMBINING TILDE}": "tilde",
    "\N{COMBINING BREVE}": "breve",
}
# pdfLaTeX prints these in the font encoding T1, which is not its default.
_IN_T1 = "ĄąĘęĮįŲųĐđÐðÞþŊŋ«»‹›„‚¡¿°µ¹²³¼½¾·•§©®™€£¥"


def latex_text(text: str) -> str:
    """Return the LaTeX that prints `text` as it is."""
    text = unicodedata.normalize("NFC", printable(text))
    text = re.sub(r"\S{21,}", _breakable, text)
    # LaTeX would join two hyphens, apostrophes or commas into one sign.
    pieces = re.split(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", text)
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _breakable(word: re.Match[str]) -> str:
    """Return a long word, such as a path, with places at which a line may end."""
    return re.sub(r"[/_]|[^/_-]{20}", rf"\g<0>{_BREAK}", word[0]).removesuffix(_BREAK)


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii():
        return character
    if accented := _with_one_accent(unicodedata.normalize("NFD", character)):
        return accented
    # XeLaTeX and LuaLaTeX take any character.
    return rf"\ifdefined\Umathchar{{}}{character}\else{_for_pdflatex(character)}\fi{{}}"


def _with_one_accent(decomposed: str) -> str | None:
    """Return the LaTeX for a Latin letter and one common accent, or None for anything else."""
    letter, accent = decomposed[:1], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return None


def _for_pdflatex(character: str) -> str:
    """Return a rare character for pdfLaTeX, or its number if pdfLaTeX would stop at it."""
    if character in _IN_T1:
        return rf"{{\fontencoding{{T1}}\selectfont {character}}}"
    decomposed = unicodedata.normalize("NFD", character)
    inner, last_accent = _with_one_accent(decomposed[:-1]), decomposed[-1]
    if inner and last_accent in _SECOND_ACCENTS:
        return rf"$\{_SECOND_ACCENTS[last_accent]}{{\mbox{{{inner}}}}}$"
    return f"(U+{ord(character):04X})"
