"""Dividing a corpus into train, dev and test, and saving that division as a manifest.

A corpus has one split, which serves all its projections.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal

import msgspec

from fact_eval import FactError, atomic_writer, counted, is_stream, shown, unknown_name
from factbank_db.corpus import (
    OWN_SPLIT,
    SPLITS,
    Corpus,
    Entry,
    by_split,
    divided_documents,
    leak_key,
)
from factbank_db.projections import legacy_sentences
from factbank_db.store import DEFAULT_DB, is_stored, list_corpora

SPLIT_METHODS = (OWN_SPLIT, "article", "article-only", "sentence")

#: The seed and the ratios of the two published ways to split FactBank.
_RECIPE_2022 = (6, (70, 20, 10))
_RECIPE_2017 = (42, (68, 25, 7))
#: The `split_method` of FactBank when it is split by each of them.
_METHOD_2022 = "by article, seed 6, 70/20/10 (the 2022 recipe, unconfirmed)"
_METHOD_2017 = "by sentence, seed 42, 68/25/7 (the 2017 recipe, unconfirmed)"
_MAX_SEED = 2**32 - 1

#: The part of the corpus that each split should get. A split that should be empty is absent.
_Shares = dict[str, Fraction]


@dataclass(frozen=True)
class SplitRule:
    """How to split a corpus: by a method, a seed and ratios, or else by a manifest.

    `by` is one of `SPLIT_METHODS`. If it is left out, a corpus keeps its own split. A corpus that
    has none, or is given a seed or ratios, is split by article.
    """

    by: str | None = None
    seed: int | None = None
    ratios: Sequence[float] | None = None
    manifest: str | Path | None = None

    @property
    def makes_new_split(self) -> bool:
        """Return whether this rule replaces the split that a corpus has."""
        return self not in (SplitRule(), SplitRule(OWN_SPLIT))

    def apply(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with a split for every sentence."""
        if self.by is not None and self.by not in SPLIT_METHODS:
            raise unknown_name("way to split", self.by, SPLIT_METHODS)
        if self.manifest is not None:
            if self != SplitRule(manifest=self.manifest):
                raise FactError(
                    "A manifest states the whole split. Give no method, seed or ratios with it."
                )
            return _apply_manifest(corpus, Path(self.manifest))
        has_own_split = any(entry.split for entry in corpus.entries)
        if self.by == OWN_SPLIT or (has_own_split and not self.makes_new_split):
            self._check_own_split(corpus)
            return corpus
        return self._new_split(corpus)

    def _check_own_split(self, corpus: Corpus) -> None:
        if self.makes_new_split:
            raise FactError(
                "A corpus's own split has no seed or ratios. Leave them out, or split by article."
            )
        unsplit = [entry.record.id for entry in corpus.entries if entry.split is None]
        if unsplit:
            raise FactError(
                f"The files state no split for {len(unsplit):,} of the {len(corpus.entries):,} "
                f"sentences, such as {shown(unsplit[0])}. Say where those go with --default-split "
                "SPLIT, or make a new split with --split-by article."
            )

    def _new_split(self, corpus: Corpus) -> Corpus:
        usual_seed, usual_ratios = _RECIPE_2017 if self.by == "sentence" else _RECIPE_2022
        seed = usual_seed if self.seed is None else self.seed
        if not 0 <= seed <= _MAX_SEED:
            raise FactError(f"The seed {seed} is out of range. Use one from 0 to {_MAX_SEED}.")
        ratios = tuple(self.ratios or usual_ratios)
        shares = _shares(ratios)
        entries = corpus.entries
        is_factbank = corpus.format == "factbank"
        if self.by == "sentence":
            unit = "sentence"
            splits = _split_sentences(entries, seed, shares)
        else:
            unit = _name_of_article_unit(entries)
            splits = _split_groups(entries, list(map(_article, entries)), seed, shares)
            # FactBank follows the published recipe, which does not look for equal sentences.
            if self.by != "article-only" and not is_factbank:
                splits = _with_equal_sentences_together(entries, splits, seed, shares)
        method = f"by {unit}, seed {seed}, " + "/".join(f"{ratio:g}" for ratio in ratios)
        if is_factbank and (seed, ratios) == (usual_seed, usual_ratios):
            method = _METHOD_2017 if self.by == "sentence" else _METHOD_2022
        return _with_splits(corpus, splits, method)


def is_split_as_published(corpus: str, db: str | Path = DEFAULT_DB) -> bool:
    """Return whether `corpus` has the split that its files state, or FactBank's published one.

    A split that a user chose, with a seed, ratios or a manifest, is never the published one.
    """
    if not is_stored(corpus, db):
        return True  # A folder and a bundled corpus have only the split that their files state.
    method: str = next(row["split_method"] for row in list_corpora(db) if row["name"] == corpus)
    # The experiments expect the 2022 split as `factbank`, and the 2017 split as `factbank-old`.
    if method == _METHOD_2022:
        return corpus != "factbank-old"
    if method == _METHOD_2017:
        return corpus != "factbank"
    return method == OWN_SPLIT


def _with_splits(corpus: Corpus, splits: Sequence[str], method: str) -> Corpus:
    pairs = zip(corpus.entries, splits, strict=True)
    entries = [Entry(entry.record, split, entry.release) for entry, split in pairs]
    return replace(corpus, entries=entries, split_method=method)


def _shares(ratios: Sequence[float]) -> _Shares:
    in_range = all(0 <= ratio < 1e9 for ratio in ratios)
    if len(ratios) != len(SPLITS) or not in_range or not any(ratios):
        raise FactError(
            "These ratios cannot divide a corpus. "
            "Give three numbers, for train, dev and test, as in 70/20/10."
        )
    exact = [Fraction(str(ratio)) for ratio in ratios]
    return {split: ratio / sum(exact) for split, ratio in zip(SPLITS, exact, strict=True) if ratio}


def _shuffled(entries: Sequence[Entry], seed: int) -> list[Entry]:
    """Shuffle as both recipes do: from the order of FactBank's tokens, by NumPy's old generator."""
    from numpy.random import RandomState

    ordered = sorted(entries, key=lambda entry: entry.release.token_order if entry.release else 0)
    return [ordered[index] for index in RandomState(seed).permutation(len(ordered))]


def _split_sentences(entries: Sequence[Entry], seed: int, shares: _Shares) -> list[str]:
    """Return each entry's split by the 2017 recipe. A sentence that it lost goes to train."""
    shuffled = _shuffled(legacy_sentences(entries), seed)
    ends = [int(share * len(shuffled)) for share in accumulate(shares.values())]
    split_of = {}
    for split, (start, end) in zip(shares, pairwise([0, *ends]), strict=True):
        split_of.update({id(entry): split for entry in shuffled[start:end]})
    return [split_of.get(id(entry), "train") for entry in entries]


def _article(entry: Entry) -> Hashable:
    """Return the entry's article. Equal sentences that have none count as one article."""
    if entry.record.document:
        return "document", entry.record.document
    return "sentence", leak_key(entry.record.text) or entry.record.text


def _name_of_article_unit(entries: Sequence[Entry]) -> str:
    with_article = sum(bool(entry.record.document) for entry in entries)
    if with_article == len(entries):
        return "article"
    return "article or distinct sentence" if with_article else "distinct sentence"


def _weight(entry: Entry) -> int:
    """Return how much a sentence counts towards its split's share, which is one for each label."""
    return entry.release.matched_labels if entry.release else max(1, len(entry.record.attitudes))


def _split_groups(
    entries: Sequence[Entry], groups: Sequence[Hashable], seed: int, shares: _Shares
) -> list[str]:
    """Return each entry's split by the 2022 recipe. Entries of one group share a split.

    The groups are ordered by their first sentence after a shuffle. Each split takes groups until
    it has its share, and the last split takes the rest.
    """
    group_of = {id(entry): group for entry, group in zip(entries, groups, strict=True)}
    weights: Counter[Hashable] = Counter()
    for entry in _shuffled([entry for entry in entries if _weight(entry)], seed):
        weights[group_of[id(entry)]] += _weight(entry)
    waiting = list(reversed(weights))
    splits = list(shares)
    split_of = {}
    for position, split in enumerate(splits[:-1]):
        later_splits = len(splits) - position - 1
        still_wanted = shares[split] * weights.total()
        while waiting:
            group = waiting.pop()
            split_of[group] = split
            still_wanted -= weights[group]
            # Where the recipe would run out of groups, one is left for each later split.
            if still_wanted <= 0 or len(waiting) <= later_splits:
                break
    split_of.update(dict.fromkeys(waiting, splits[-1]))
    return [split_of.get(group, splits[0]) for group in groups]


def _with_equal_sentences_together(
    entries: Sequence[Entry], splits: list[str], seed: int, shares: _Shares
) -> list[str]:
    """Return a split in which articles that share a sentence stay together.

    `splits` is the split by article alone, which is kept if it divides no equal sentences.
    """
    keys = [leak_key(entry.record.text) for entry in entries]
    placed = {(key, split) for key, split in zip(keys, splits, strict=True) if key}
    if len(placed) == len({key for key, _ in placed}):
        return splits
    together = _split_groups(entries, _linked_articles(entries, keys), seed, shares)
    sizes_before, sizes = Counter(splits), Counter(together)
    for split, share in shares.items():
        if 2 * sizes[split] < min(sizes_before[split], float(share) * len(entries)):
            commonest, _ = Counter(filter(None, keys)).most_common(1)[0]
            example = entries[keys.index(commonest)].record.text
            raise FactError(
                f"So many articles share a sentence, such as {shown(example)}, that keeping them "
                f"together leaves {counted(sizes[split], 'sentence')} for {split}. Remove the "
                "repeated sentences, or allow them in several splits with --split-by article-only."
            )
    return together


def _linked_articles(entries: Sequence[Entry], keys: Sequence[str]) -> list[Hashable]:
    """Return, for each entry, one article that stands for all that shared sentences link to it."""
    articles = list(map(_article, entries))
    leader = {article: article for article in articles}

    def final_leader(article: Hashable) -> Hashable:
        while leader[article] != article:
            leader[article] = leader[leader[article]]  # This shortens the next search.
            article = leader[article]
        return article

    first_article_with: dict[str, Hashable] = {}
    for article, key in zip(articles, keys, strict=True):
        if key:
            first = first_article_with.setdefault(key, article)
            leader[final_leader(article)] = final_leader(first)
    return list(map(final_leader, articles))


class _Manifest(msgspec.Struct, forbid_unknown_fields=True):
    """A split as lists of names. It holds no text, so that of a licensed corpus can be shared."""

    unit: Literal["document", "sentence"] = "document"
    method: str = ""
    train: list[str] = []
    dev: list[str] = []
    test: list[str] = []


def save_manifest(corpus: Corpus, path: str | Path) -> None:
    """Write the split of `corpus`: as its documents if each is in one split, or else as its ids."""
    check_manifest_path(path)
    has_documents = all(record.document for record in corpus.records)
    by_document = has_documents and not divided_documents(corpus)
    manifest = _Manifest("document" if by_document else "sentence", corpus.split_method)
    for split, records in by_split(corpus.entries).items():
        names = [record.document if by_document else record.id for record in records]
        setattr(manifest, split, list(dict.fromkeys(names)))
    with atomic_writer(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(manifest)).decode() + "\n")


def check_manifest_path(path: str | Path) -> None:
    """Raise FactError if a manifest saved at `path` would replace a file of another kind."""
    file = Path(path)
    if is_stream(path) or not file.is_file() or file.stat().st_size == 0:
        return
    try:
        _read_manifest(file)
    except FactError:
        raise FactError(
            f"{path}: This file is not a split manifest, and would be lost. Name another file."
        ) from None


def _apply_manifest(corpus: Corpus, path: Path) -> Corpus:
    manifest = _read_manifest(path)
    split_of: dict[str | None, str] = {}
    for split in SPLITS:
        for name in getattr(manifest, split):
            first_split = split_of.setdefault(name, split)
            if first_split != split:
                raise FactError(
                    f"{path}: {shown(name)} is in {first_split} and {split}. Keep it in only one."
                )
    by_sentence = manifest.unit == "sentence"
    names = [record.id if by_sentence else record.document for record in corpus.records]
    differences = {
        "of the corpus are not in the manifest": set(names) - split_of.keys(),
        "of the manifest are not in the corpus": split_of.keys() - set(names),
    }
    for problem, missing in differences.items():
        if missing:
            raise FactError(
                f"{path}: {len(missing):,} {manifest.unit}s {problem}, such as "
                f"{shown(min(missing, key=str))}. Use a manifest of this corpus."
            )
    return _with_splits(corpus, [split_of[name] for name in names], f"manifest {path.name}")


def _read_manifest(path: Path) -> _Manifest:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FactError(
            f"{path}: This file is not a split manifest ({error}). "
            "Give a JSON file in UTF-8, as --save-manifest writes it."
        ) from None
