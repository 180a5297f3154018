"""From a corpus's files into the store, and from one split of it to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from fact_eval import FactError, unknown_name
from factbank_db.corpus import Corpus, with_unique_ids
from factbank_db.integrity import corpus_problems
from factbank_db.loading import open_corpus
from factbank_db.manifests import apply_manifest
from factbank_db.splits import split_corpus
from factbank_db.store.connection import DEFAULT_DB
from factbank_db.store.reading import corpus_names
from factbank_db.store.writing import check_new_name, save_corpus

#: Each is a module of `factbank_db.readers`.
IMPORT_FORMATS = ("factbank", "jiant", "conll", "records", "text", "gate", "ldccb", "mpqa", "umr")


@dataclass(frozen=True)
class SplitRule:
    """How to split: a manifest, or the arguments of `split_corpus`."""

    by: str | None = None
    seed: int | None = None
    ratios: Sequence[float] | None = None
    manifest: str | Path | None = None

    def apply(self, corpus: Corpus) -> Corpus:
        """`corpus` with a split for every sentence."""
        if self.manifest is None:
            return split_corpus(corpus, self.by, self.seed, self.ratios)
        if self != SplitRule(manifest=self.manifest):
            raise FactError("a manifest is the whole split; give no method, seed or ratios with it")
        return apply_manifest(corpus, self.manifest)


def read_corpus(corpus_format: str, path: str | Path) -> Corpus:
    """The corpus in the file or folder at `path`, with the splits that its files give, if any."""
    if corpus_format not in IMPORT_FORMATS:
        raise unknown_name("corpus format", corpus_format, IMPORT_FORMATS)
    if not Path(path).exists():
        raise FactError(f"{path}: there is no such file or folder")
    corpus: Corpus = import_module(f"factbank_db.readers.{corpus_format}").read(Path(path))
    if not corpus.entries:
        raise FactError(f"{path} holds no sentence; check the path and the format")
    return corpus


def import_corpus(
    corpus_format: str,
    path: str | Path,
    name: str,
    db: str | Path = DEFAULT_DB,
    *,
    replace: bool = False,
    split: SplitRule | None = None,
) -> Corpus:
    """Read, split and store a corpus, and return it. A failure leaves the store as it was."""
    check_new_name(name, db, replace)
    corpus = read_corpus(corpus_format, path)
    return _store(corpus, path, name, db, replace, split or SplitRule())


def resplit(
    corpus: str,
    split: SplitRule,
    db: str | Path = DEFAULT_DB,
    *,
    name: str | None = None,
    replace: bool = False,
) -> Corpus:
    """Store `corpus` under another split: as `name`, or in its own place if `replace` is set."""
    opened = open_corpus(corpus, db)
    if name is None and (not replace or corpus not in corpus_names(db)):
        raise FactError(
            f"name the newly split copy with --as NAME, or, if {corpus!r} is in the store, "
            "give up its present split with --replace"
        )
    if opened.format == "folder":
        opened = Corpus("records", with_unique_ids(opened.entries))
    return _store(opened, corpus, name or corpus, db, replace, split)


def _store(
    corpus: Corpus, origin: str | Path, name: str, db: str | Path, replace: bool, split: SplitRule
) -> Corpus:
    if problem := next(corpus_problems(corpus), None):
        raise FactError(f"{origin}: {problem}")
    corpus = split.apply(corpus)
    save_corpus(corpus, name, db, replace)
    return corpus
