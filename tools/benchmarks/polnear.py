"""Converts PolNeAR to JSON Lines, and reads those files for the scorers beside this one.

PolNeAR (Newell, Margolin and Ruths 2018) holds 1,008 US news articles in which people marked the
source, the cue and the content of each attribution. It has no factuality labels. Get it from
github.com/networkdynamics/PolNeAR; the figures in the docs use its commit c3eee83.

    python tools/benchmarks/polnear.py PolNeAR/data OUT_FOLDER

This writes train.jsonl, dev.jsonl and test.jsonl, with one article on each line, as its
alphabetically first annotator marked it. It also writes overlap.jsonl, which holds every
annotator's version of the articles that several people marked.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import click
import msgspec

#: A start and an end in an article's text. They count characters, and the end is exclusive.
Stretch = tuple[int, int]

_BRAT_SPAN = re.compile(r"(T\d+)\t(\S+) ([\d ;]+)\t")
_BRAT_ROLE = re.compile(r"(Source|Cue|Content)\d*:(T\d+)")
_ABBREVIATION = re.compile(
    r"\b([A-Z]|[ap]\.m|vs?|Mrs?|Ms|Dr|Prof|Sens?|Reps?|Gov|Gen|Lt|Col|Sgt|Rev|St|Jr|Sr|No|Inc|Corp"
    r"|Co|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.$"
)
_END_OF_CORE = re.compile(r",| \(| (?:of|in|at|for|from|with|who|that) ")
_SENTENCE_GAP = re.compile(r"""\n\s*|(?<=[.!?])["”’')\]]*\s+(?=["“‘'(\[]*[A-Z0-9])""")


class Attribution(msgspec.Struct):
    """Who (`source`) said or thought (`cue`) what (`content`). The source may be unnamed."""

    source: list[Stretch]
    cue: list[Stretch]
    content: list[Stretch]


class MarkedArticle(msgspec.Struct):
    """An article as one person marked it. `discarded` holds the bylines and captions."""

    id: str
    text: str
    attributions: list[Attribution]
    discarded: list[Stretch] = []


def read_articles(path: Path) -> list[MarkedArticle]:
    """Return the articles of a file that `convert` wrote."""
    return msgspec.json.Decoder(MarkedArticle).decode_lines(path.read_bytes())


def lies_in(stretch: Stretch, others: Iterable[Stretch]) -> bool:
    """Return whether `stretch` lies wholly inside one of `others`."""
    return any(start <= stretch[0] and stretch[1] <= end for start, end in others)


def words_in(text: str, stretches: Iterable[Stretch]) -> list[Stretch]:
    """Return the place of each word inside `stretches`."""
    return [
        (start + word.start(), start + word.end())
        for start, end in stretches
        for word in re.finditer(r"\w+", text[start:end])
    ]


def head_of_source(text: str, source: Stretch) -> Stretch | None:
    """Return a marked source's last word before any comma or attached phrase."""
    start, end = source
    core = _END_OF_CORE.split(text[start:end])[0]
    words = words_in(text, [(start, start + len(core))])
    return words[-1] if words else None


class SentenceNumbers:
    """Numbers an article's sentences by a fixed rule, so that all systems are scored alike."""

    def __init__(self, text: str) -> None:
        self.starts = [0]
        for gap in _SENTENCE_GAP.finditer(text):
            before = text[max(0, gap.start() - 8) : gap.start()]
            if "\n" in gap[0] or not _ABBREVIATION.search(before):
                self.starts.append(gap.end())

    def of(self, stretch: Stretch) -> int:
        """Return the number of the sentence in which `stretch` starts."""
        return bisect_right(self.starts, stretch[0])


def percent(part: float, whole: float) -> str:
    """Return a share as a percentage, or a dash if there is nothing to count."""
    return f"{100 * part / whole:.1f}" if whole else "-"


def _read_brat(path: Path, name: str, text: str) -> MarkedArticle:
    """Read one person's marks, without attributions that lack content or touch a discarded part."""
    stretches: dict[str, list[Stretch]] = {}
    discarded: list[Stretch] = []
    events = []
    for line in path.read_text(encoding="utf-8").split("\n"):
        if span := _BRAT_SPAN.match(line):
            key, kind, offsets = span.groups()
            pieces = [map(int, piece.split()) for piece in offsets.split(";")]
            stretches[key] = [(start, end) for start, end in pieces if text[start:end].strip()]
            if kind == "Discard":
                discarded += stretches[key]
        elif re.match(r"E\d+\t", line):
            events.append(_BRAT_ROLE.findall(line))
    attributions = []
    for event in events:
        roles: dict[str, list[Stretch]] = defaultdict(list)
        for role, key in event:
            roles[role] = sorted(roles[role] + stretches[key])
        parts = roles["Source"] + roles["Cue"] + roles["Content"]
        if roles["Content"] and not any(_touches(part, discarded) for part in parts):
            attributions.append(Attribution(roles["Source"], roles["Cue"], roles["Content"]))
    attributions.sort(key=lambda attribution: attribution.content)
    return MarkedArticle(name, text, attributions, sorted(discarded))


def _touches(stretch: Stretch, others: Iterable[Stretch]) -> bool:
    return any(stretch[0] < end and start < stretch[1] for start, end in others)


def _write_articles(path: Path, articles: list[MarkedArticle]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(articles))
    click.echo(f"{path}: {len(articles):,} articles")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def convert(data: Path, out: Path) -> None:
    """Convert the release's `data` folder into four files in `out`."""
    out.mkdir(parents=True, exist_ok=True)
    overlap = []
    for split in ("train", "dev", "test"):
        files_of_article = defaultdict(list)
        for path in sorted((data / split / "attributions").glob("*.ann")):
            name, _, _annotator = path.stem.rpartition("_")
            files_of_article[name].append(path)
        articles = []
        for name, paths in files_of_article.items():
            text = (data / split / "text" / f"{name}.txt").read_bytes().decode("utf-8")
            versions = [_read_brat(path, name, text) for path in paths]
            articles.append(versions[0])
            if len(versions) > 1:
                overlap += versions
        _write_articles(out / f"{split}.jsonl", articles)
    _write_articles(out / "overlap.jsonl", overlap)


if __name__ == "__main__":
    convert()
