"""Dividing a corpus into train, dev and test. One split serves all its projections."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Literal

import msgspec

from fact_eval import FactError, atomic_writer, unknown_name
from factbank_db.checks import leak_key
from factbank_db.corpus import SPLITS, Corpus, Entry, Note, by_split
from factbank_db.loading import is_stored
from factbank_db.projections import legacy_sentences
from factbank_db.store import DEFAULT_DB
from factbank_db.store.rows import list_corpora

_FACTBANK_2022 = "by article, seed 6, 70/20/10 (the 2022 recipe, unconfirmed)"
_FACTBANK_2017 = "by sentence, seed 42, 68/25/7 (the 2017 recipe, unconfirmed)"
METHODS = ("own", "article", "sentence")
#: The seed and ratios of the 2022 paper's split by article, and of the 2017 split by sentence.
_RECIPES = {"article": (6, (70, 20, 10)), "sentence": (42, (68, 25, 7))}


def split_corpus(
    corpus: Corpus,
    by: str | None = None,
    seed: int | None = None,
    ratios: Sequence[float] | None = None,
) -> Corpus:
    """`corpus` with a split for every sentence.

    `by` is `own`, `article` or `sentence`. Left out, it is `own` if the corpus has a split and
    no seed or ratios are given, and otherwise `article`.
    """
    tuned = seed is not None or ratios is not None
    has_own = any(entry.split for entry in corpus.entries)
    by = by or ("own" if has_own and not tuned else "article")
    if by not in METHODS:
        raise unknown_name("way to split", by, METHODS)
    if by == "own":
        if tuned or not has_own:
            reason = "it takes no seed or ratios" if tuned else "the files give none"
            raise FactError(f"cannot keep the corpus's own split, as {reason}; split it by article")
        return _own_split(corpus)
    recipe = _RECIPES[by]
    seed, ratios = recipe[0] if seed is None else seed, tuple(ratios or recipe[1])
    assign = _by_article if by == "article" else _by_sentence
    splits = assign(corpus.entries, seed, _shares(ratios))
    method = f"by {by}, seed {seed}, {'/'.join(f'{ratio:g}' for ratio in ratios)}"
    if corpus.format == "factbank" and (seed, ratios) == recipe:
        method += f" (the {2022 if by == 'article' else 2017} recipe, unconfirmed)"
    return with_splits(corpus, splits, method)


def with_splits(corpus: Corpus, splits: Sequence[str], method: str) -> Corpus:
    """`corpus` with one of `splits` for each sentence, in order."""
    entries = [Entry(e.record, s, e.release) for e, s in zip(corpus.entries, splits, strict=True)]
    return replace(corpus, entries=entries, split_method=method)


def _own_split(corpus: Corpus) -> Corpus:
    kind = "sentence with no split, where others have one: put in train"
    notes = [Note(kind, entry.record.id) for entry in corpus.entries if not entry.split]
    splits = [entry.split or "train" for entry in corpus.entries]
    return with_splits(replace(corpus, notes=corpus.notes + notes), splits, corpus.split_method)


def _shares(ratios: Sequence[float]) -> list[Fraction]:
    if len(ratios) != len(SPLITS) or not all(0 <= r < 1e9 for r in ratios) or not any(ratios):
        raise FactError("ratios are three numbers, for train, dev and test, as in 70/20/10")
    exact = [Fraction(str(ratio)) for ratio in ratios]
    return [ratio / sum(exact) for ratio in exact]


def _shuffled(entries: Sequence[Entry], seed: int) -> list[Entry]:
    """As both recipes shuffle: from the order of FactBank's tokens, by NumPy's old generator."""
    from numpy.random import RandomState

    if not 0 <= seed < 2**32:
        raise FactError(f"the seed {seed} is out of range; use one from 0 to {2**32 - 1}")
    ordered = sorted(entries, key=lambda entry: entry.release.token_order if entry.release else 0)
    return [ordered[index] for index in RandomState(seed).permutation(len(ordered))]


def _article(entry: Entry) -> Hashable:
    """With no document to go by, equal sentences stay together."""
    return entry.record.document or (leak_key(entry.record.text) or entry.record.text,)


def _weight(entry: Entry) -> int:
    return entry.release.matched_labels if entry.release else max(1, len(entry.record.attitudes))


def _by_article(entries: Sequence[Entry], seed: int, shares: Sequence[Fraction]) -> list[str]:
    weights: Counter[Hashable] = Counter()
    for entry in _shuffled([entry for entry in entries if _weight(entry)], seed):
        weights[_article(entry)] += _weight(entry)
    waiting, total = list(reversed(weights)), weights.total()
    wanted = [(split, share) for split, share in zip(SPLITS, shares, strict=True) if share]
    assigned = {}
    for index, (split, share) in enumerate(wanted):
        later, taken = len(wanted) - index - 1, 0
        # Where the recipe would run out of articles, leave one for each later split.
        while waiting and (
            not later or not taken or (taken < share * total and later < len(waiting))
        ):
            article = waiting.pop()
            assigned[article] = split
            taken += weights[article]
    return [assigned.get(_article(entry), wanted[0][0]) for entry in entries]


def _by_sentence(entries: Sequence[Entry], seed: int, shares: Sequence[Fraction]) -> list[str]:
    shuffled = _shuffled(legacy_sentences(entries), seed)
    cuts = [0, *(int(share * len(shuffled)) for share in accumulate(shares))]
    assigned = {
        id(entry): split
        for split, start, end in zip(SPLITS, cuts, cuts[1:], strict=False)
        for entry in shuffled[start:end]
    }
    return [assigned.get(id(entry), "train") for entry in entries]


class _Manifest(msgspec.Struct, forbid_unknown_fields=True):
    unit: Literal["document", "sentence"] = "document"
    method: str = ""
    train: list[str] = []
    dev: list[str] = []
    test: list[str] = []


def save_manifest(corpus: Corpus, path: str | Path) -> None:
    """Write the split of `corpus`: by document if it keeps each one whole, else by sentence."""
    placed = {(entry.record.document, entry.split) for entry in corpus.entries}
    documents = {document for document, _ in placed}
    whole = len(documents) == len(placed) and all(documents)
    names = [
        list(dict.fromkeys((whole and record.document) or record.id for record in records))
        for records in by_split(corpus.entries).values()
    ]
    manifest = _Manifest("document" if whole else "sentence", corpus.split_method, *names)
    with atomic_writer(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(manifest)).decode() + "\n")


def apply_manifest(corpus: Corpus, path: str | Path) -> Corpus:
    """`corpus` split as the manifest says. It must name the corpus's units, each once."""
    manifest = _read(Path(path))
    assigned: dict[str | None, str] = {}
    for split in SPLITS:
        for name in getattr(manifest, split):
            if assigned.setdefault(name, split) != split:
                raise FactError(f"{path}: {name!r} is in {assigned[name]} and {split}; keep one")
    units = [r.id if manifest.unit == "sentence" else r.document for r in corpus.records]
    for strays, fault in (
        (set(units) - assigned.keys(), "of the corpus are not in the manifest"),
        (assigned.keys() - set(units), "of the manifest are not in the corpus"),
    ):
        if strays:
            raise FactError(
                f"{path}: {len(strays):,} {manifest.unit}s {fault}, such as "
                f"{min(strays, key=str)!r}; use a manifest of this corpus"
            )
    return with_splits(corpus, [assigned[unit] for unit in units], f"manifest {Path(path).name}")


def _read(path: Path) -> _Manifest:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FactError(
            f"{path} is not a split manifest ({error}); it must be JSON in UTF-8, "
            "as --save-manifest writes it"
        ) from None


def is_split_as_published(corpus: str, db: str | Path = DEFAULT_DB) -> bool:
    """Return whether `corpus` has the split that its files state, or FactBank's published one.

    A split that a user chose, with a seed, ratios or a manifest, is never the published one.
    """
    if not is_stored(corpus, db):
        return True  # A folder and a bundled corpus have only the split that their files state.
    method = next(row["split_method"] for row in list_corpora(db) if row["name"] == corpus)
    if method == _FACTBANK_2022:
        return corpus != "factbank-old"
    if method == _FACTBANK_2017:
        return corpus != "factbank"
    return method == "own"
