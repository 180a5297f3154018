"""The report by speaker, from Python and from `fact-eval view`."""

import csv

from click.testing import CliRunner

from fact_eval import (
    Attitude,
    Mention,
    Record,
    claims_by_speaker,
    score,
    speaker_report,
    write_records,
)
from fact_eval.cli import cli


def said(document, source, speaker, label="CT+", outer=()):
    text = f"{source} said =prices\nrose."
    rose = Mention("rose", len(text) - 5, len(text) - 1, phrase=(len(source) + 6, len(text) - 1))
    chain = (*outer, Mention(source, 0, len(source), speaker=speaker))
    attitudes = (Attitude((), rose, "UU"), Attitude(chain, rose, label))
    return Record(f"{document}:{source}", text, attitudes, document, extra={"document_start": 7})


RECORDS = [
    said("a", "Officials", None),
    said("a", "Ruiz", "Ana Ruiz", outer=[Mention("DUMMY", speaker="Li Wu")]),
    said("a", "Wu", "Li Wu"),
    said("b", "He", "Li Wu", "CT-"),
    said("b", "Officials", None),
]


def test_a_name_joins_documents_and_an_unnamed_source_does_not():
    assert speaker_report(claims_by_speaker(RECORDS)).split("\n\n")[1:] == [
        "Li Wu: 1 certainly true, 1 certainly false\n"
        "  CT+ certainly true   =prices [rose]  (a:Wu)\n"
        "  CT- certainly false  =prices [rose]  (b:He)",
        "Ana Ruiz: 1 certainly true\n"
        "  CT+ certainly true   =prices [rose]  (a:Ruiz, reported by Li Wu)",
        "Officials (not named): 1 certainly true\n"
        "  CT+ certainly true   =prices [rose]  (a:Officials)",
        "Officials (not named): 1 certainly true\n"
        "  CT+ certainly true   =prices [rose]  (b:Officials)",
    ]


def test_the_command_prints_the_report_and_writes_a_safe_spreadsheet(tmp_path):
    saved, sheet = str(tmp_path / "saved.jsonl"), tmp_path / "report.csv"
    write_records(RECORDS, saved)
    printed = CliRunner().invoke(cli, ["view", saved, "--by-speaker"])
    assert printed.stdout == speaker_report(claims_by_speaker(saved)) + "\n"
    CliRunner().invoke(cli, ["view", saved, "--by-speaker", "--csv", str(sheet)])
    with sheet.open(newline="") as lines:
        first, *others = csv.DictReader(lines)
    wanted = ("speaker", "label", "claim", "document", "start", "end", "document_start")
    assert [first[name] for name in wanted] == [
        "Li Wu",
        "CT+",
        "'=prices [rose]",
        "a",
        "8",
        "20",
        "7",
    ]
    assert len(others) == 4


def test_a_speaker_who_reports_their_own_view_has_one_row():
    wu, i, rose = Mention("Wu", speaker="Li Wu"), Mention("I", speaker="Li Wu"), Mention("rose")
    attitudes = (Attitude((wu,), rose, "UU"), Attitude((wu, i), rose, "PR-"))
    (row,) = claims_by_speaker([Record("1", '"I doubt it rose," Wu said.', attitudes)])
    assert (row.speaker, row.label, row.reported_by) == ("Li Wu", "PR-", None)


def test_a_name_cannot_control_the_terminal():
    assert "\x1b" not in speaker_report(claims_by_speaker([said("a\x1bc", "Wu", "Li\x1bc Wu")]))


def test_the_author_alone_gives_a_message():
    rows = claims_by_speaker([Record("1", "It rose.", (Attitude((), Mention("rose"), "CT+"),))])
    assert rows == [] and "No source other than the author" in speaker_report(rows)


def test_a_speaker_or_a_phrase_in_gold_does_not_change_the_signature():
    def signature(source, target):
        gold = [Record("1", "Wu said it fell.", (Attitude((source,), target, "CT+"),))]
        return score(gold, gold)["signature"]

    wu, fell = Mention("Wu", 0, 2), Mention("fell", 11, 15)
    plain = signature(wu, fell)
    assert signature(Mention("Wu", 0, 2, speaker="Li Wu"), fell) == plain
    assert signature(wu, Mention("fell", 11, 15, phrase=(8, 15))) == plain
    assert signature(wu, Mention("said", 3, 7)) != plain
