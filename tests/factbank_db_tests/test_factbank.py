import io
import json
import shutil
import tarfile
import zipfile

import msgspec
import pytest

from fact_eval.formats import get_format
from fact_eval.labels import five_label, score_of_label
from fact_eval.problems import FactError
from factbank_db import load_corpus, read_corpus
from factbank_db.readers.factbank import tables as table_files
from factbank_db.readers.factbank.alignment import align
from tests.factbank_db_tests.examples import brief, flat, write
from tests.support import INVENTED_FACTBANK

CLEAN = read_corpus("factbank", INVENTED_FACTBANK)
DOC = "'inv_0012.tml'"  # sentence 2 is "The weavers apparently returned to their looms."


def append(release, table, row):
    with (release / f"{table}.txt").open("ab") as file:
        file.write((row if isinstance(row, bytes) else row.encode()) + b"\n")


def label_row(sentence=2, event="e900", ids="s0", text="looms", sources="AUTHOR", label="CT+"):
    fields = ("f9", event, "ei9", ids, text, sources, label)
    return "|||".join([DOC, str(sentence), *(f"'{field}'" for field in fields)])


def as_exported(attitude):
    return {
        "source": [{k: v for k, v in m.items() if v is not None} for m in attitude["source"][1:]],
        "target": attitude["target"],
        "label": five_label(attitude["label"]),
        "score": score_of_label(attitude["label"]),
        "raw_label": attitude["label"],
    }


def test_the_export_has_every_expected_chain_offset_and_label(db, run):
    lines = (INVENTED_FACTBANK / "expected.jsonl").read_text("utf-8").splitlines()
    expected = [
        (
            f"{row['file'][:-4]}:{row['sentId']}",
            row["text"],
            list(map(as_exported, row["attitudes"])),
        )
        for row in map(json.loads, lines)
        if not row["header"]
    ]
    exported = map(json.loads, run("export", "factbank", "--projection", "chains").splitlines())
    assert [(row["id"], row["text"], row["attitudes"]) for row in exported] == expected


def test_every_record_survives_the_chain_format(db):
    chain = get_format("chain")
    for record in flat(load_corpus("factbank")).values():
        parsed = chain.parse(chain.write(record), record.text)
        assert {placed(a) for a in parsed.attitudes} == {placed(a) for a in record.attitudes}


def placed(attitude):
    return attitude.label, *((m.text, m.start) for m in (*attitude.source, attitude.target))


def test_a_word_that_corefers_with_the_author_is_kept(db):
    record = flat(load_corpus("factbank"))["INV20310112.0009:2"]
    assert record.extra == {"author_mentions": [{"text": "I", "start": 0, "end": 1}]}


@pytest.mark.parametrize("kind", ["zip", "gztar", "bztar", "xztar", "tar"])
def test_an_archive_reads_as_the_folder_does(kind):
    archive = shutil.make_archive("release", kind, INVENTED_FACTBANK)
    assert read_corpus("factbank", archive) == CLEAN


def test_tables_saved_on_windows_read_the_same(release):
    for table in release.iterdir():
        table.write_bytes(b"\xef\xbb\xbf" + table.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_corpus("factbank", release).entries == CLEAN.entries


def test_an_archive_writes_nothing_to_disk(release, tmp_path):
    with tarfile.open("release.tar", "w") as tar:
        tar.add(release, "annotation")
        tar.addfile(tarfile.TarInfo("../escaped.txt"), io.BytesIO())
    before = set(tmp_path.rglob("*"))
    assert read_corpus("factbank", "release.tar") == CLEAN
    assert set(tmp_path.rglob("*")) == before
    assert not (tmp_path.parent / "escaped.txt").exists()


def test_an_archive_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(table_files, "MAX_ARCHIVE_BYTES", 2**20)
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2**20 + 1))
    with pytest.raises(FactError, match="limit of 1 MiB"):
        read_corpus("factbank", "big.zip")


def test_a_missing_table_is_named(release):
    (release / "fb_source.txt").unlink()
    with pytest.raises(FactError, match=r"lacks fb_source\.txt"):
        read_corpus("factbank", release)


def test_an_empty_source_table_is_refused(release):
    write(release / "fb_source.txt", "")
    with pytest.raises(FactError, match="lists no source"):
        read_corpus("factbank", release)


def test_a_title_or_total_row_is_no_sentence(release):
    append(release, "sentences", "Total|||57|||all")
    corpus = read_corpus("factbank", release)
    assert corpus.entries == CLEAN.entries
    assert corpus.notes[0].kind == "row that cannot be read: skipped"


def test_a_table_in_another_encoding_is_refused(release):
    write(release / "sentences.txt", (release / "sentences.txt").read_text().encode("utf-16"))
    with pytest.raises(FactError, match=r"sentences\.txt.*UTF-8"):
        read_corpus("factbank", release)


@pytest.mark.parametrize(
    ("row", "kind", "added"),
    [
        ("half|||a row", "row that cannot be read: skipped", None),
        (label_row(sentence=77), "row of an unknown sentence: skipped", None),
        (label_row(sentence=0), "label on a document's name: skipped", None),
        (label_row(label="CT?"), "unknown label: skipped", None),
        (label_row(text="absent"), "event with no token: skipped", None),
        (label_row(ids="_".join(["s0"] * 40)), "chain too deep: skipped", None),
        (label_row(ids="s8_s0", sources="?"), "unknown source: skipped", None),
        (label_row(label="PRu"), "event with no token: placed by its text", "looms PRu"),
        (label_row(label=""), "empty label: read as UU", "looms None"),
        (
            label_row(ids="s29_s0", sources="weavers_AUTHOR"),
            "source not in fb_source: placed by its text",
            "weavers > looms CT+",
        ),
    ],
)
def test_an_odd_label_row_is_reported_and_counted(release, row, kind, added):
    append(release, "fb_factValue", row)
    corpus = read_corpus("factbank", release)
    assert (kind, "fb_factValue.txt, line 138") in [note[:2] for note in corpus.notes]
    assert corpus.file_counts["label rows"] == 138
    assert corpus.file_counts["label rows skipped"] == (added is None)
    assert brief(corpus.records[-2]) == ["returned PR+", *filter(None, [added])]


def test_rows_that_disagree_keep_the_first_label(release):
    append(release, "fb_factValue", label_row(label="CT+") + "\n" + label_row(label="CT-"))
    corpus = read_corpus("factbank", release)
    assert brief(corpus.records[-2])[-1] == "looms CT+"
    assert corpus.notes[-1].kind == "one source with two labels: first kept"


def test_a_stray_byte_is_reported_and_stops_nothing(release):
    append(release, "sentences", DOC.encode() + b"|||9|||'Caf\xe9'")
    corpus = read_corpus("factbank", release)
    assert corpus.records[:-1] == CLEAN.records
    assert corpus.notes[0].place == "sentences.txt, line 58"


def test_null_is_an_absent_value(release):
    tokens = release / "tokens_tml.txt"
    write(tokens, tokens.read_text().replace("|||''|||''|||''", "|||NULL|||NULL|||NULL"))
    assert read_corpus("factbank", release) == CLEAN


@pytest.mark.parametrize(
    ("tokens", "text", "expected"),
    [
        ("`` Go '' he said", '"Go" he said', ['"', "Go", '"', "he", "said"]),
        ("a lost rose and a lost cause", "a rose and a lost cause", ["a", None, "rose", "and"]),
        ("he fell", "NEW YORK (the wire) he fell", ["he", "fell"]),
        ("AT&T Rose", "AT&amp;T rose", ["AT&amp;T", "rose"]),
        ("wo n't go", "won't go", ["wo", "n't", "go"]),
        ("only a about half , about", "only about half, about", ["only", None, "about", "half"]),
        ("It invstd in oil", "It invested in oil", ["It", "invested", "in", "oil"]),
        ("He did not go", "He didn't go", ["He", "did", "n't", "go"]),
        ("Wu ... said .", "Wu . . . said.", ["Wu", ". . .", "said", "."]),
    ],
)
def test_alignment_survives_tokens_that_differ_from_the_text(tokens, text, expected):
    found = [span and text[span[0] : span[1]] for span in align(tokens.split(), text)]
    assert found[: len(expected)] == expected


def test_a_token_is_not_found_inside_another_word():
    assert align(["he", "fell"], "(the) he fell")[0] == (6, 8)


def test_the_import_prints_its_totals_beside_the_published_ones(run):
    report = msgspec.json.decode(run("import", "factbank", INVENTED_FACTBANK, "--json"))
    totals = {total["name"]: (total["found"], total["published"]) for total in report["published"]}
    assert totals["documents"] == (12, 208)
    assert totals["fb_factValue rows"] == (137, 13_506)
    assert totals["author labels"] == (90, 9_740)
    assert report["label_rows"] == {"kept": 134, "merged": 3, "skipped": 0}
    printed = run("import", "factbank", INVENTED_FACTBANK, "--replace")
    for part in ("13,506", "57.1", "6.8K", "unconfirmed", "fb_source.txt, line 65"):
        assert part in printed
