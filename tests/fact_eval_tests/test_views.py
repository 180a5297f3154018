"""The terminal view, the spreadsheet, and the pages in headless Chromium."""

import csv
import io
import shutil

import pytest

from fact_eval import views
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
