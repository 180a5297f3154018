"""Split manifests: a split as a JSON file of names, which holds no text and so can be shared."""

from pathlib import Path
from typing import Literal

import msgspec

from fact_eval import FactError, atomic_writer
from factbank_db.corpus import SPLITS, Corpus, by_split
from factbank_db.splits import with_splits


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
