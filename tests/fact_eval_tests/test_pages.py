"""The pages in headless Chromium. A test that calls `show` runs on a desktop and on a phone."""

import shutil

import pytest
from msgspec.structs import replace

from fact_eval import Attitude, Mention, PredictionNotes, Record, differences, views, with_notes
from tests.fact_eval_tests.samples import output, record, wu

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
}
MARKUP = '</script><script>window.ran=1</script><img src=x onerror="window.ran=1"><!-- 😀 rose'
GOLD = [wu(), record("It never rained.", ("rained", "CT-"), id="2")]
SYSTEMS = {
    "exact": GOLD,
    "rough": [output("sold true, said true, double unknown"), output("rained true", "2")],
}


def spoken(sentence, speaker):
    """Return the sentence with `speaker` as the name of each of its sources."""
    attitudes = [
        replace(each, source=tuple(replace(source, speaker=speaker) for source in each.source))
        for each in sentence.attitudes
    ]
    return replace(sentence, attitudes=tuple(attitudes))


SHUT = Mention("shut", 24, 28, phrase=(10, 28))
NEWS = [
    spoken(wu(id="mill:1", document="mill"), "Michael Wu"),
    Record(
        "mill:2",
        "😀 He said the mill will shut.",
        (Attitude((), SHUT, "UU"), Attitude((Mention("He", 2, 4),), SHUT, "PR+", 1.84, None, 0.87)),
        "mill",
    ),
    record("“It didn’t  flood.”", ("DUMMY", "flood", "CT-"), id="mill:3", document="mill"),
    record("Ana doubts it rained.", ("Ana", "rained", "PR-"), id="rain:1", document="rain"),
    record("It did n't snow .", ("snow", "CT-"), id="rain:2", document="rain"),
]
NEWS[1:3] = [spoken(sentence, "Michael Wu") for sentence in NEWS[1:3]]
#: Three pages of sentences, in two documents. Every second sentence is CT-.
LONG = [
    record(f"Item {n} rose.", ("rose", ["CT+", "CT-"][n % 2]), id=f"s{n}", document="ab"[n // 35])
    for n in range(70)
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module", params=SCREENS)
def tab(browser, request):
    opened = browser.new_page(offline=True, **SCREENS[request.param])
    yield opened
    opened.close()


@pytest.fixture
def show(tab, tmp_path):
    """Open a page. Fail if it logs an error, asks for another file, or scrolls sideways."""
    complaints, addresses = [], []
    listeners = {
        "pageerror": lambda error: complaints.append(error),
        "console": lambda message: complaints.append(message.text),
        "request": lambda asked: asked.url in addresses or complaints.append(asked.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def opened(html, address=""):
        path = tmp_path / f"page-{len(addresses)}.html"
        path.write_text(html, encoding="utf-8")
        addresses.append(path.as_uri())
        tab.goto(path.as_uri() + address)
        if "<iframe" not in html:
            assert (
                tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
            )
        return tab

    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_text_contents()]


def ids(tab):
    return texts(tab, "article h4")


def choose(tab, **values):
    for name, value in values.items():
        tab.select_option(f"[name={name}]", value)
    return ids(tab)


def search(tab, words):
    tab.fill("[name=search]", words)
    return ids(tab)


def is_in_sight(locator):
    """Return whether the top of an element is on the screen, with nothing over it."""
    return locator.evaluate(
        """(element) => {
          const { left, right, top } = element.getBoundingClientRect();
          const seen = document.elementFromPoint((left + right) / 2, top + 3);
          return left >= 0 && right <= innerWidth && element.contains(seen);
        }"""
    )


# The page of annotations


def test_targets_are_marked_with_the_authors_label(show):
    tab = show(views.annotation_page(NEWS[:2]))
    assert texts(tab, ".target") == ["sold", "said", "double", "shut"]
    labels = tab.locator(".target").evaluate_all("(all) => all.map((each) => each.dataset.label)")
    assert labels == ["CT+", "CT+", "UU", "UU"]


def test_a_reader_goes_to_an_article_and_sees_where_it_starts_and_ends(show):
    tab = show(views.annotation_page(NEWS))
    assert texts(tab, ".document h3") == ["mill 3 sentences", "rain 2 sentences"]
    assert texts(tab, ".document footer") == ["End of mill", "End of rain"]
    assert choose(tab, document="rain") == ["rain:1", "rain:2"]
    assert is_in_sight(tab.locator(".document h3"))
    assert "Michael Wu" not in tab.text_content("[name=speaker]")


def test_an_article_does_not_seem_to_end_where_a_page_does(show):
    tab = show(views.annotation_page(LONG), "#page=2")
    assert texts(tab, ".document h3") == ["a 35 sentences, continued", "b 35 sentences"]
    assert texts(tab, ".document footer") == ["End of a", "b continues"]


def test_one_speakers_views_are_listed_by_name(show):
    tab = show(views.annotation_page(NEWS))
    assert "Michael Wu: 3 views" in texts(tab, "[name=speaker] option")
    assert choose(tab, speaker="Michael Wu") == ["mill:1", "mill:2", "mill:3"]
    assert texts(tab, ".views th") == ["Michael Wu", "Michael Wu (He)", "Michael Wu (DUMMY)"]
    assert texts(tab, ".claim") == ["", "the mill will shut", ""]
    assert texts(tab, ".event") == ["double", "shut", "flood"]
    assert texts(tab, ".claim u") == ["shut"] and texts(tab, ".numbers")[1] == "+1.8 87%"
    assert choose(tab, speaker="NOT AUTHOR") == ["mill:1", "mill:2", "mill:3", "rain:1"]
    tab.click(".views a:text-is('Ana')")
    assert ids(tab) == ["rain:1"] and tab.input_value("[name=speaker]") == "Ana"


def test_several_labels_show_only_their_views_and_the_count_says_what_it_counts(show):
    tab = show(views.annotation_page(NEWS))
    assert tab.inner_text("#count") == "9 views in 5 sentences"
    tab.check("[value='CT+']")
    tab.check("[value='PR-']")
    assert texts(tab, ".views .badge") == ["CT+", "CT+", "CT+", "PR-"]
    assert tab.inner_text("#count") == "4 views in 2 of 5 sentences"
    tab.click("text=Show 1 other view")
    assert texts(tab, ".views tr:not(.match) .badge") == ["UU", "PR-"]
    tab.click("#clear")
    assert len(ids(tab)) == 5 and not tab.is_checked("[value='CT+']")
    tab.check("[value='UU']")  # One view must meet both filters, and only the author's are UU.
    assert choose(tab, speaker="Michael Wu") == []
    assert tab.inner_text("#count") == "No sentence matches."


def test_back_and_reload_keep_the_controls_and_the_list_together(show):
    def seen():
        controls = tab.input_value("[name=search]"), tab.is_checked("[value='CT-']")
        return *controls, tab.input_value("#page"), ids(tab)[0]

    tab = show(views.annotation_page(LONG))
    tab.locator("[name=search]").press_sequentially("rose")
    tab.check("[value='CT-']")
    tab.click("#next")
    tab.reload()
    assert seen() == ("rose", True, "2", "s51")
    for earlier in ("rose", True, "1", "s1"), ("rose", False, "1", "s0"), ("", False, "1", "s0"):
        tab.go_back()
        assert seen() == earlier
    tab.go_forward()
    tab.goto("about:blank")
    tab.go_back()
    assert seen() == ("rose", False, "1", "s0")


def test_a_link_leads_to_its_sentence_even_if_the_id_repeats(show):
    page = views.annotation_page([*LONG[:40], record("Again.", id="s3"), *LONG[40:]])
    tab = show(page)
    search(tab, "again")
    tab = show(page, tab.get_attribute("article h4 a", "href"))
    assert texts(tab, ".linked .sentence") == ["Again."] and tab.input_value("#page") == "2"
    assert is_in_sight(tab.locator(".linked h4"))


def test_an_address_that_names_what_the_page_lacks_says_so(show):
    tab = show(views.annotation_page(NEWS), "#speaker=Nobody&page=99")
    assert tab.input_value("[name=speaker]") == "Nobody" and ids(tab) == []
    assert ids(show(views.annotation_page(LONG), "#page=99"))[0] == "s50"


def test_search_covers_the_text_whatever_its_apostrophes_and_spacing(show):
    tab = show(views.annotation_page(NEWS))
    assert search(tab, "rain") == ["rain:1"] and search(tab, "mill:") == []
    for words in "DIDN'T", "didn’t", " did  n't":
        assert search(tab, words) == ["mill:3", "rain:2"]
        assert texts(tab, "mark") == ["didn’t", "did n't"]
    assert search(tab, "\"it didn't flood") == ["mill:3"] and search(tab, "snow.") == ["rain:2"]
    assert search(tab, "will sh") == ["mill:2"] and texts(tab, "mark") == ["will", "sh"]
    assert search(tab, "lwill") == search(tab, ".*") == search(tab, "(\\") == []


def test_a_new_filter_starts_at_the_top(show):
    tab = show(views.annotation_page(LONG), "#page=2")
    tab.evaluate("scrollBy(0, 2000)")
    if tab.is_visible("#to-filters"):
        tab.click("#to-filters")
    tab.check("[value='CT-']")
    assert ids(tab)[0] == "s1" and is_in_sight(tab.locator("article").first)


def test_nothing_hides_the_first_sentence_after_next(show):
    tab = show(views.annotation_page(LONG))
    tab.locator("article").last.scroll_into_view_if_needed()
    assert is_in_sight(tab.locator("#next"))
    tab.click("#next")
    assert ids(tab)[0] == "s25" and is_in_sight(tab.locator("article").first)


def test_the_page_explains_its_terms(show):
    sentence = record("It is expected to shut.", ("GEN", "shut", "PR+"), ("DUMMY", "shut", "UU"))
    tab = show(views.annotation_page([sentence]))
    assert set(texts(tab, ".views th")) == {"people in general (GEN)", "unnamed speaker (DUMMY)"}
    tab.click("#help summary")
    assert {"GEN", "DUMMY", "Score", "Confidence"} < set(texts(tab, "#help dt:visible"))


def test_a_refused_sentence_is_marked_on_both_pages(show):
    notes = PredictionNotes(refusal="It is <i>too long.")
    refused = with_notes(replace(GOLD[1], attitudes=()), notes)
    tab = show(views.annotation_page([refused, record("Hi")]))
    assert texts(tab, "article p + p") == ["Not labelled: It is <i>too long.", "No events."]
    systems = {"exact": GOLD, "short": [GOLD[0], refused]}
    tab = show(views.comparison_page(GOLD, systems, resamples=10))
    tab.check("[name=refused]")
    assert ids(tab) == ["2"]
    assert texts(tab, "p.refused") == ["Not labelled by short: It is <i>too long."]


def test_ten_thousand_sentences_show_a_page_at_a_time(show):
    gold = [record(f"Item {n} rose.", ("rose", "CT+"), id=str(n)) for n in range(10_000)]
    tab = show(views.annotation_page(gold))
    tab.fill("#page", "400")
    tab.press("#page", "Enter")
    assert ids(tab) == [str(n) for n in range(9_975, 10_000)] and tab.is_disabled("#next")
    assert search(tab, "item 9999 ") == ["9999"]


def test_a_notebook_shows_the_same_page_in_a_frame(show):
    frame = show(views.annotation_page(NEWS)._repr_html_()).frames[1]
    assert search(frame, "it") == ["mill:3", "rain:1", "rain:2"]
    frame.locator(".views a:text-is('Ana')").click()
    assert ids(frame) == ["rain:1"]


def test_the_first_sentences_can_be_read_without_javascript(browser):
    tab = browser.new_page(java_script_enabled=False)
    tab.set_content(views.annotation_page([*NEWS, record(MARKUP)]))
    assert "Michael Wu (He)" in tab.inner_text("main") and MARKUP in tab.inner_text("main")
    tab.close()


# The page of a comparison

TRUTH = [*GOLD, record("Fares rose and fell.", ("rose", "CT+"), ("fell", "CT+"), id="3")]
RIVALS = {
    "one": [wu(), output("rained true", "2"), output("rose true, fell false", "3")],
    "two": [
        output("sold true, said false, double unknown, money true"),
        output("rained true", "2"),
        output("rose true, fell true", "3"),
    ],
}


def test_a_comparison_has_its_parts_and_filters(show):
    tab = show(views.comparison_page(GOLD, SYSTEMS, resamples=10))
    assert tab.locator(".confusion").count() == 2 and tab.locator("svg circle").count() == 10
    assert tab.inner_text("#verdict").startswith("“exact” leads on full F1")
    assert "is not significant" in tab.inner_text("#verdict")
    assert is_in_sight(tab.locator("#verdict"))
    assert texts(tab, ".wrong") == ["– ✗ missed target", "CT+ ✗ wrong polarity"]
    tab.click("#kinds tr:has-text('wrong polarity') a")
    assert ids(tab) == ["2"] and is_in_sight(tab.locator("article"))
    assert choose(tab, kind="any", wrong="exact") == []
    tab.check("[value='CT+']")
    assert choose(tab, wrong="") == ["1"]


def test_the_items_that_one_system_has_right_and_another_wrong_are_marked(show):
    tab = show(views.comparison_page(TRUTH, RIVALS, resamples=10))
    right = differences(TRUTH, *RIVALS.values())["right"]
    assert texts(tab, "#differences a") == [str(right["first"]), str(right["second"])] == ["3", "1"]
    assert choose(tab, right="two", wrong="one") == ["3"]
    assert texts(tab, ".items tbody th") == texts(tab, ".match th") == ["Author: fell"]
    tab.locator("#differences a").first.click()
    assert tab.inner_text("#count") == "3 items in 1 of 3 sentences"
    tab.click("text=Show 2 other items")
    assert texts(tab, ".match th") == ["Author: said", "Wu: double", "Author: money"]
    assert tab.locator(".items tbody tr").count() == 5


def test_systems_agree_only_on_a_sentence_in_which_no_item_differs(show):
    tab = show(views.comparison_page(TRUTH, RIVALS, resamples=10))
    assert choose(tab, agreement="agree") == ["2"]
    assert choose(tab, agreement="differ") == ["1", "3"]


@pytest.mark.parametrize("count", [3, 9])
def test_every_systems_answer_is_on_the_screen_with_its_name(show, count):
    systems = {f"runs/a-rather-long-name-{n}": SYSTEMS["rough"] for n in range(count)}
    tab = show(views.comparison_page(GOLD, systems, resamples=10), "#sentence=2")
    cells = tab.locator(".linked td").all()
    assert len(cells) == count + 1 and all(map(is_in_sight, cells))
    names = texts(tab, ".linked thead th:visible")[2:]
    for cell in cells[1 + len(names) :]:
        names.append(cell.evaluate("(cell) => getComputedStyle(cell, '::before').content")[1:-1])
    assert names == list(systems)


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


# Users' text


def test_markup_in_any_field_stays_text(show):
    sentence = record(MARKUP, ("<img", "rose", "CT+"), ("rose", "UU"), id=MARKUP, document=MARKUP)
    gold = [spoken(sentence, MARKUP)]
    malformed = replace(output(MARKUP, MARKUP), format="chain", states_chains=True)
    systems = {MARKUP: [malformed]}
    comparison = views.comparison_page(gold, systems, title=MARKUP, resamples=10)
    for page in views.annotation_page(gold, MARKUP), comparison:
        tab = show(page)
        assert tab.inner_text(".sentence") == MARKUP and texts(tab, ".target") == ["rose"]
        assert choose(tab, document=MARKUP, speaker=MARKUP) == search(tab, "<script>") == [MARKUP]
        tab.reload()
        assert ids(tab) == [MARKUP] and tab.evaluate("window.ran") is None
        assert (tab.locator("script").count(), tab.locator("img").count()) == (2, 0)
    assert "window.ran" in "".join(texts(show(comparison), ".wrong"))


def test_no_sentence_ends_the_pages_data_early(show):
    sentences = ["<!--<script>", "</SCRIPT >", "</noscript>a\\</b> &amp; {{ 1 }}"]
    tab = show(views.annotation_page(map(record, sentences)))
    assert texts(tab, ".sentence") == sentences
