"""Tables for a paper: what is bold, what is marked, and that LaTeX fits them on a page."""

import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from fact_eval import (
    FactError,
    PaperCell,
    PaperTable,
    compare,
    comparison_table,
    figure_cell,
    narrow,
    write_paper_tables,
)
from tests.fact_eval_tests.samples import noisy, random_gold

GOLD = random_gold(0, 60)
GOOD, BAD = noisy(GOLD, 1, 0.1), noisy(GOLD, 2, 0.6)
ACCENTED = "Wałęsa Nguyễn Ștefan Đặng Þór 5° ≈ «x»"
AWKWARD = [
    r"\input{absent} 50% & $x^2$ #1 a_b ~",
    "[1] *star* <b>|`tick` --flag \"q\" '' ^[n]",
    "Muñoz Dvořák Wałęsa λ=0.1 北京 🙂 «x»",
    "runs/" + "very-long-folder/" * 8,
]


def summary(mean):
    return {"mean": mean, "sd": None}


@pytest.mark.parametrize(
    ("name", "means", "bold"),
    [
        ("full.f1", [0.5, 0.7, 0.6], [False, True, False]),
        ("mae", [0.5, 0.7, 0.6], [True, False, False]),
        ("raw.mae", [0.5, 0.4], [False, True]),
        ("pearson", [0.7004, 0.6996, -0.9], [True, True, False]),
        ("full.f1", [0.5], [False]),
    ],
)
def test_the_best_figure_as_printed_is_bold(name, means, bold):
    rivals = [*map(summary, means), None]
    assert [figure_cell(name, summary(mean), rivals, None).bold for mean in means] == bold


@pytest.mark.parametrize(("p", "mark"), [(0.009, "‡"), (0.01, "†"), (0.05, ""), (None, "")])
def test_only_the_tested_figure_is_marked(p, mark):
    test = {"metric": "full.f1", "p_value": p}
    assert figure_cell("full.f1", summary(0.5), [], test).mark == mark
    assert figure_cell("author.f1", summary(0.5), [], test).mark == ""


@pytest.mark.parametrize("options", [{}, {"all_pairs": True}])
def test_a_mark_stands_for_the_test_against_the_baseline(options):
    systems = {"good": GOOD, "bad": BAD, "same": BAD}
    result = compare(GOLD, systems, ["full"], baseline="bad", resamples=1000, **options)
    good, bad, same = comparison_table(result, "markdown").splitlines()[4:7]
    assert re.match(r"\| good \| 1 \| \*\*0\.\d+\*\*‡ \|", good)
    assert not re.search("[*†‡]", bad + same)


def test_chosen_pairs_are_the_only_ones_tested():
    systems = {"a": GOOD, "b": BAD, "c": BAD}
    (test,) = compare(GOLD, systems, pairs=[("b", "c")], resamples=10)["tests"]
    assert (test["system"], test["against"], test["p_value"]) == ("c", "b", 1)
    with pytest.raises(FactError, match="'d'"):
        compare(GOLD, systems, pairs=[("b", "d")])


@pytest.mark.parametrize("text", [*AWKWARD, "# title", "1. item", "- item", "![a](b)"])
def test_a_users_text_stays_text_in_markdown(text):
    table = PaperTable(
        text, "a b", ["system", "runs"], [[PaperCell(text), PaperCell("1")]], 1, [text]
    )
    tokens = MarkdownIt().enable("table").parse(write_paper_tables([table], "markdown"))
    caption, _, _, name, _, note = [token.children for token in tokens if token.children]
    assert caption[-1].content == f" {text}"
    assert [[token.content for token in each] for each in (name, note)] == [[text], [text]]
    assert [token.type for token in tokens[-3:]] == ["paragraph_open", "inline", "paragraph_close"]


def test_equal_footnotes_share_a_number():
    rows = [[PaperCell(name, footnotes=["Same."]), PaperCell("1")] for name in "ab"]
    table = PaperTable("Caption.", "tab:x", ["system", "runs"], rows)
    markdown = write_paper_tables([table], "markdown")
    assert markdown.count("[^tab:x-1] |") == 2 and markdown.endswith("\n[^tab:x-1]: Same.")


def test_the_notes_say_what_was_tested_and_what_a_dash_is():
    authors = [narrow(record, "author") for record in BAD]
    result = compare(GOLD, {"a": GOOD, "b": authors}, ["author", "nested"], resamples=10)
    markdown = comparison_table(result, "markdown")
    assert "Only author F1 was tested." in markdown and "A dash means" in markdown
    alone = comparison_table(compare(GOLD, {"a": GOOD}, resamples=10), "markdown")
    assert "test" not in alone and "dash" not in alone


def test_long_names_wrap_before_a_table_is_cut_into_panels():
    systems = {f"RoBERTa-large with a span head, setting {n}": [GOOD, BAD] for n in (1, 2)}
    latex = comparison_table(compare(GOLD, systems, resamples=10), "latex")
    assert latex.count(r"\toprule") == 2  # One is for the figures, and one for the tests.


def test_pandoc_is_told_to_give_long_names_a_wide_column():
    rows = [[PaperCell("RoBERTa-large"), PaperCell("1")]]
    table = PaperTable("Caption.", "tab:x", ["system", "runs"], rows)
    assert "| :-------------- | -----: |" in write_paper_tables([table], "markdown")


def test_pdflatex_gets_accented_letters_and_not_their_numbers():
    rows = [[PaperCell(ACCENTED), PaperCell("1")]]
    table = PaperTable("Caption.", "tab:x", ["system", "runs"], rows)
    assert "U+" not in write_paper_tables([table], "latex")


def large_table():
    """A table of 14 figures and 60 rows, in sections, with awkward names and footnotes."""
    rows = []
    for section in range(6):
        rows.append([PaperCell(f"section {section}", footnotes=[AWKWARD[section % 4]])])
        for name in [*AWKWARD, *(f"system-{section}{number}" for number in range(6))]:
            rows.append([PaperCell(name), *[PaperCell("-0.684 ± 0.030", True, "†")] * 14])
    header = ["system", *(f"figure{number:02}" for number in range(14))]
    return PaperTable(AWKWARD[0], "large table_1", header, rows, notes=AWKWARD)


def test_a_large_table_is_cut_into_panels_and_floats_and_loses_no_cell():
    latex = write_paper_tables([large_table()], "latex")
    assert latex.count("0.684") == 14 * 60 and latex.count(r"\label{large-table_1}") == 1
    assert latex.count(r"\begin{tabular}") > latex.count(r"\begin{table*}") > 1
    assert latex.count(r"\resizebox") == latex.count(r"\begin{table*}")  # Panels shrink alike.


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("layout", ["onecolumn,11pt", "twocolumn"])
def test_latex_fits_the_tables_on_the_page(layout, tmp_path):
    small = compare(GOLD, {"a": GOOD, "b": [BAD, GOOD]}, ["full"], resamples=10)
    names = [ACCENTED, "runs/a_long_name_of_a_run/and/its/folder", "x" * 50]
    crowded = compare(GOLD, {name: [GOOD, BAD] for name in names}, resamples=10)
    tables = [comparison_table(small, "latex"), comparison_table(crowded, "latex")]
    tables += [write_paper_tables([large_table()], "latex")]
    preamble = [rf"\documentclass[{layout}]{{article}}", r"\usepackage{booktabs,graphicx}"]
    document = [*preamble, r"\begin{document}", "Text.", *tables, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(document), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    log = result.stdout.decode(errors="replace")
    assert result.returncode == 0, log
    assert "Overfull" not in log and "too large" not in log
