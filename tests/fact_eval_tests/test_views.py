"""The terminal view, the spreadsheet, and the pages in headless Chromium."""

import csv
import io
import shutil
import subprocess
import sys

import pytest

from fact_eval import FactError, PredictionNotes, views, with_notes
from tests.fact_eval_tests.samples import output, record, wu

MARKUP = '</script><script>window.ran=1</script><img src=x onerror="window.ran=1"><!-- 😀 rose'
GOLD = [wu(), record("It never rained.", ("rained", "CT-"), id="2")]
SYSTEMS = {
    "exact": GOLD,
    "rough": [output("sold true, said true, double unknown"), output("rained true", "2")],
}


def test_the_terminal_view_needs_no_colour():
    assert views.terminal_view(wu(), color=False).splitlines()[1:] == [
        "  Author  sold    CT+ certainly true",
        "          said    CT+ certainly true",
        "          double  UU  unknown",
        "  Wu      double  CT+ certainly true",
    ]
    assert "\x1b[32m" in views.terminal_view(wu())


def test_a_sentence_cannot_steer_the_terminal():
    view = views.terminal_view(record("a\x1b]0;title\x07 \x9b rose", ("rose", 2.0)))
    assert not any(code in view for code in ("\x1b]", "\x07", "\x9b")) and "score +2.0" in view


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t", " ="])
def test_a_sentence_is_no_formula_but_a_score_is_a_number(start):
    stream = io.StringIO()
    views.write_annotation_csv(
        [record(f"{start}SUM(A1) fell", ("fell", -2.0)), record("Hi")], stream
    )
    row, empty = csv.DictReader(io.StringIO(stream.getvalue()))
    assert (row["text"], row["label"], row["score"]) == (f"'{start}SUM(A1) fell", "PR-", "-2.0")
    assert (empty["text"], empty["target"]) == ("Hi", "")


def test_a_spreadsheet_that_was_corrected_is_replaced_only_with_overwrite(tmp_path):
    sheet, page = tmp_path / "sheet.csv", tmp_path / "page.html"
    sheet.write_text("corrected by hand")
    with pytest.raises(FactError, match="--overwrite"):
        views.write_views(iter(GOLD), str(page), str(sheet))
    assert sheet.read_text() == "corrected by hand" and page.exists()
    views.write_views(iter(GOLD), None, str(sheet), overwrite=True)
    assert "rained" in sheet.read_text(encoding="utf-8")


def test_the_terminal_view_imports_neither_jinja_nor_numpy():
    code = "import sys, fact_eval.views; sys.exit(bool({'jinja2', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails if it logs an error or asks for anything but itself."""
    tab, complaints = browser.new_page(offline=True), []
    path = tmp_path / "page.html"
    tab.on("pageerror", lambda error: complaints.append(error))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("request", lambda asked: asked.url == path.as_uri() or complaints.append(asked.url))

    def opened(html):
        path.write_text(html, encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    yield opened
    tab.close()
    assert complaints == []


def shown(tab, search="", **menus):
    tab.fill("#search", search)
    for menu in tab.locator("select").all():
        menu.select_option(menus.get(menu.get_attribute("id"), ""))
    return tab.locator("article h3").all_inner_texts()


def test_annotations_are_marked_and_filtered(show):
    tab = show(views.annotation_page(GOLD))
    assert tab.locator("mark").all_inner_texts() == ["sold", "said", "double", "rained"]
    assert tab.locator("sup").all_inner_texts() == ["CT+", "CT+", "UU", "CT-"]
    assert shown(tab, label="CT-") == ["2"]
    assert shown(tab, "HE'D") == shown(tab, label="CT+", source="other") == ["1"]
    assert shown(tab, label="UU", source="other") == []


def test_a_refused_sentence_is_marked_in_every_view(show):
    reason = "It is <i>too long."
    refused = with_notes(record("Fares rose."), PredictionNotes(refusal=reason))
    assert views.terminal_view(refused, color=False) == f"Fares rose.\n  Not labelled: {reason}"
    stream = io.StringIO()
    views.write_annotation_csv([refused, record("Hi")], stream)
    assert [row["refusal"] for row in csv.DictReader(io.StringIO(stream.getvalue()))] == [
        reason,
        "",
    ]
    tab = show(views.annotation_page([refused, record("Hi")]))
    notes = tab.locator("article p + p").all_inner_texts()
    assert notes == [f"Not labelled: {reason}", "No events."]


def test_a_comparison_has_its_parts_and_filters(show):
    tab = show(views.comparison_page(GOLD, SYSTEMS, resamples=10))
    assert tab.locator(".confusion").count() == 2 and tab.locator("svg circle").count() == 10
    assert tab.locator(".wrong").all_inner_texts() == ["– ✗ missed target", "CT+ ✗ wrong polarity"]
    assert shown(tab, kind="wrong_polarity") == shown(tab, "never", agreement="differ") == ["2"]
    assert shown(tab, label="CT+", kind="error") == ["1"]
    assert shown(tab, kind="error", system="0") == []


def test_markup_in_any_field_stays_text(show):
    gold = [record(MARKUP, ("<img", "rose", "CT+"), ("rose", "UU"), id=MARKUP)]
    systems = {MARKUP: [output(MARKUP, MARKUP)]}
    comparison = views.comparison_page(gold, systems, title=MARKUP, resamples=10)
    for page in views.annotation_page(gold, MARKUP), comparison:
        tab = show(page)
        assert tab.locator("article p").first.inner_text() == MARKUP + "UU"
        assert (tab.locator("script").count(), tab.locator("img").count()) == (2, 0)
        assert tab.evaluate("window.ran") is None and shown(tab, "<script>") == [MARKUP]


@pytest.mark.parametrize("text", ["<!--<script>", "</SCRIPT >", "a\\</b> &amp; {{ 1 }}"])
def test_no_sentence_ends_the_pages_data_early(show, text):
    tab = show(views.annotation_page([record(text), record("Hi", id="2")]))
    assert shown(tab, text) == ["1"] and tab.inner_text("article p") == text


def test_an_overview_opens_the_page_as_text(show):
    overview = views.PageOverview(
        rows=[["system", "F1"], [MARKUP, "0.5"]],
        notes=[MARKUP],
        links={"page-2.html": MARKUP},
        heading=MARKUP,
    )
    tab = show(views.comparison_page(GOLD, SYSTEMS, overview=overview, resamples=10))
    assert [tab.inner_text(part) for part in ("tbody th", "a", "h2")] == [MARKUP] * 3
    assert tab.get_attribute("a", "href") == "page-2.html" and tab.locator("img").count() == 0


def test_ten_thousand_sentences_show_a_page_at_a_time(show):
    gold = [record(f"Item {n} rose.", ("rose", "CT+"), id=str(n)) for n in range(10_000)]
    tab = show(views.annotation_page(gold))
    tab.click("#next")
    assert (tab.inner_text("#count"), tab.locator("article").count()) == ("51–100 of 10,000", 50)
    assert shown(tab, "item 9999 ") == ["9999"]


def test_a_notebook_shows_the_same_page_in_a_frame(show):
    frame = show(views.annotation_page(GOLD)._repr_html_()).frame_locator("iframe")
    frame.locator("#search").fill("rained")
    assert frame.locator("article h3").all_inner_texts() == ["2"]
