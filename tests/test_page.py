"""The page of `serve`, used in Chromium as a person would."""

import re
import unicodedata

import pytest
from browsing import served, shows, too_wide
from playwright.sync_api import expect
from support import SAMPLE, ids, read_jsonl, saved
from tiny_pictures import as_bytes, drawn, save_vit

import searchlab

NASTY = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>&amp;'
LONG = "🙂 Some filler here.\n" * 2500 + "The zebra sleeps.\n" + "More of it.\n" * 1500
# The words are commonest in its first part, and closest together in its last.
FAR = "A heron sat. " * 10 + "Nothing else is said. " * 12 + "A marsh lay there. " * 9
FAR += "Cafe\u0301 talk goes on. " * 400 + "The heron left the marsh. " + "It is over. " * 300

pytest_plugins = ["browsing"]
on_any_screen = pytest.mark.usefixtures("any_screen")


@pytest.fixture(scope="module")
def index(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("page")
    for number in range(3):
        saved(as_bytes(drawn(number)), folder / f"f/photo{number}.png")
    index = searchlab.Index(folder / "index")
    index.update(folder / "f", images=True)
    odd = [
        {"_id": NASTY, "title": NASTY, "text": f"🙂🙂 {NASTY} okapi", "metadata": {NASTY: NASTY}},
        {"_id": "long", "title": "W" * 300, "text": LONG, "metadata": {"order": 2**63 - 1}},
        {"_id": "far", "title": "Herons", "text": FAR},
        {"_id": "lines", "text": "\n\n".join(["one"] * 90 + ["heron", "marsh"] + ["two"] * 90)},
    ]
    index.update([*read_jsonl(SAMPLE / "corpus.jsonl"), *odd])
    index.embed(tiny, picture_model=save_vit(folder / "vit"), precision="fp32")
    return index


@pytest.fixture(scope="module")
def site(index):
    with served(index) as site:
        yield site


def test_the_keyboard_searches_and_reads_and_the_address_holds_it_all(page, site, index):
    page.goto(site.at())
    expect(page.get_by_label("Query", exact=True)).to_be_focused()
    page.keyboard.type("parental leave\n")
    hits = index.search("parental leave")
    shows(page, hits)
    for key in "ArrowDown", "j", "j", "k", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#viewer h2")).to_have_text(hits[1].title)
    address = page.url
    page.keyboard.press("Escape")
    expect(page.locator("a.open").nth(1)).to_be_focused()
    page.wait_for_url(lambda url: "doc=" not in url)
    page.keyboard.press("/")
    page.keyboard.type("laptp\n")
    page.get_by_role("link", name="laptop", exact=True).click()
    shows(page, index.search("laptop"))
    page.go_back()
    page.go_back()
    shows(page, hits)
    expect(page.locator("#q")).to_have_value("parental leave")
    page.goto(address)
    expect(page.locator("#viewer h2")).to_have_text(hits[1].title)


def test_filters_narrow_the_hits_and_a_bad_one_is_explained(page, site, index):
    page.goto(site.at("q=day&ranker=bm25"))
    page.get_by_role("button", name="More").click()
    shows(page, index.search("day", 20, "bm25"))
    page.get_by_role("button", name="Filters").click()
    page.locator("#facets label", has_text="team").locator("select").select_option(
        "\"team\" = 'it'"
    )
    page.locator("#where").fill("year = 2024 OR year = 2025")
    page.keyboard.press("Enter")
    narrowed = index.search("day", 10, "bm25", where="team = 'it' AND year IN (2024, 2025)")
    shows(page, narrowed)
    page.reload()
    shows(page, narrowed)
    page.locator(".chip", has_text="year").click()
    shows(page, index.search("day", 10, "bm25", where="team = 'it'"))
    page.goto(site.at("q=day&where=year >"))
    expect(page.get_by_role("alert")).to_contain_text("filter")


def test_two_rankers_stand_side_by_side_with_their_shared_hits_linked(page, site, index):
    page.goto(site.at("q=laptop password&ranker=tfidf"))
    shows(page, first := index.search("laptop password", ranker="tfidf", explain=True))
    page.locator("#beside").select_option("rerank")
    shows(page, first, second := index.search("laptop password", ranker="rerank"))
    shared = [key for key in ids(second) if key in ids(first)]
    expect(page.locator(".threads path[d]")).to_have_count(len(shared))
    page.locator(f"li[data-id='{shared[-1]}']").first.hover()
    expect(page.locator(".same")).to_have_count(3)
    page.locator(".why summary").first.click()
    explanation = first[0].explanation
    shares = [f"{part.share:.3f}" for part in (explanation, *explanation.parts)]
    expect(page.locator(".why[open] .share")).to_have_text(shares)


def test_text_stays_text(page, site):
    page.goto(site.at("ranker=tfidf"))
    page.locator("#q").fill(f"okapi {NASTY}")
    page.keyboard.press("Enter")
    hit = page.locator("#results li").first
    expect(hit.locator("a.open")).to_have_text(NASTY)
    expect(hit.locator("mark").last).to_have_text("okapi")
    hit.locator("a.open").click()
    expect(page.locator("#viewer .text")).to_have_text(f"🙂🙂 {NASTY} okapi")
    expect(page.locator("#viewer :is(dt, dd)")).to_have_text(["id", NASTY, NASTY, NASTY])
    page.goto(site.at(f"q=a&ranker={NASTY}"))
    expect(page.get_by_role("alert")).to_contain_text("<img src=x")
    assert page.locator("img").count() == 0


def test_a_long_document_opens_at_its_best_passage(page, site):
    page.goto(site.at("q=zebra&doc=long&by=tfidf"))
    expect(page.locator(".passage mark")).to_have_text("zebra")
    expect(page.locator(".passage mark")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport()
    expect(page.locator("#viewer dd").last).to_have_text(str(2**63 - 1))
    page.get_by_role("button", name="Later text").click()
    expect(page.get_by_role("button", name="Later text")).to_have_count(0)
    assert LONG.endswith(page.locator("#viewer .text").text_content())


@on_any_screen
def test_pictures_show_as_thumbnails_and_one_can_be_the_query(page, site, index):
    page.goto(site.at())
    picture = saved(as_bytes(drawn(1)), "mine.png")
    with page.expect_file_chooser() as choosing:
        page.get_by_role("button", name="By picture").click()
    choosing.value.set_files(picture)
    shows(page, index.search(image=picture))
    expect(page.locator("li img").first).to_have_js_property("naturalWidth", 48)
    page.locator("a.similar").first.click()
    shows(page, index.search(like=index.search(image=picture)[0].id))
    page.go_back()
    shows(page, index.search(image=picture))
    page.locator("li img").first.click()
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 48)
    assert not too_wide(page)
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "doc=" not in url)
    page.locator("#picture").set_input_files(saved("no picture", "notes.png"))
    expect(page.get_by_role("alert")).to_contain_text("no JPEG, PNG or WebP")
    search(page, "laptop")
    shows(page, index.search("laptop"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_light_and_dark(page, site, scheme):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for address in "q=zebra okapi", "q=zebra okapi&ranker=tfidf&ranker=rerank":
        page.goto(site.at(address))
        page.locator("#results li").first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")


def search(page, words):
    page.locator("#q").fill(words)
    page.keyboard.press("Enter")


def one_line(text):
    """Composed too, as a snippet is. The viewer shows a text as it was written."""
    return " ".join(unicodedata.normalize("NFC", text).split()).strip("…")


@on_any_screen
@pytest.mark.parametrize("ranker", ["tfidf", "rerank"])
def test_a_hit_opens_with_its_snippets_passage_in_view_and_every_match_marked(page, site, ranker):
    page.goto(site.at(f"q=heron marsh&ranker={ranker}&where=id IN ('far', 'lines')"))
    for key, marks in ("far", 21), ("lines", 2):
        hit = page.locator(f"li[data-id={key}]")
        shown = one_line(hit.locator(".snippet").text_content())
        hit.locator("a.open").click()
        expect(page.locator("#viewer .text mark")).to_have_count(marks)
        assert shown in one_line(page.locator(".passage").text_content())
        expect(page.locator(".passage mark")).to_have_text(["heron", "marsh"])
        expect(page.locator(".passage mark").first).to_be_in_viewport(ratio=1)
        assert not too_wide(page)
        if key == "far":
            expect(page.locator(".passage")).to_be_in_viewport(ratio=1)
            expect(page.locator("#viewer h2 mark")).to_have_text("Herons")
        page.get_by_role("button", name="Close").click()
        page.wait_for_url(lambda url: "doc=" not in url)


@on_any_screen
def test_only_a_single_click_on_the_backdrop_closes_the_viewer(page, site):
    page.goto(site.at("q=laptop"))
    page.locator("a.open").first.click()
    viewer, mouse = page.locator("#viewer"), page.mouse
    text = page.locator("#viewer .text").bounding_box()

    def click_again(x, y):
        mouse.move(x, y)
        mouse.down(click_count=2)
        mouse.up(click_count=2)

    mouse.move(text["x"] + 100, text["y"] + 35)
    mouse.down()
    mouse.move(2, text["y"] + 10, steps=3)
    mouse.up()
    assert page.evaluate("String(getSelection())")
    close = page.get_by_role("button", name="Close").bounding_box()
    click_again(2, 2)
    click_again(close["x"] + 9, close["y"] + 9)
    page.locator("#viewer mark").last.dblclick()
    assert viewer.evaluate("(dialog) => dialog.open")
    mouse.click(2, 2)
    expect(viewer).to_be_hidden()


@on_any_screen
def test_an_empty_list_gives_a_next_step_that_works(page, site, index):
    remarks = page.locator("#remarks")
    page.goto(site.at("q=to be or not&ranker=tfidf"))
    expect(remarks).to_contain_text("common words")
    remarks.get_by_role("link", name="search by meaning").click()
    shows(page, index.search("to be or not", ranker="dense"))
    expect(remarks).to_contain_text("No word of the query is in the index")
    assert remarks.bounding_box()["y"] < page.locator("#results").bounding_box()["y"]
    search(page, "???")
    expect(remarks).to_contain_text("no letters or digits")
    expect(remarks).to_contain_text("Try other words")
    page.goto(site.at("q=laptop&ranker=tfidf&where=team = 'tech'"))
    expect(remarks).to_contain_text("team has the values")
    remarks.get_by_role("link", name="it", exact=True).click()
    shows(page, index.search("laptop", ranker="tfidf", where="team = 'it'"))
    page.go_back()
    remarks.get_by_role("link", name="Search without filters").click()
    shows(page, index.search("laptop", ranker="tfidf"))
    expect(remarks).to_be_hidden()
    search(page, '"laptop holiday"')
    remarks.get_by_role("link", name="Search without quotes").click()
    shows(page, index.search("laptop holiday", ranker="tfidf"))


@on_any_screen
def test_a_filters_error_stays_until_it_is_mended_and_the_example_works(page, site, index):
    page.goto(site.at("q=day&where=topic = 'x'"))
    alert, where = page.get_by_role("alert"), page.locator("#where")
    for is_open in True, False, True:
        expect(where).to_be_visible(visible=is_open)
        expect(alert).to_contain_text("No document has the field 'topic'")
        page.get_by_role("button", name="Filters").click()
    for tab in "Judge", "Search":
        page.get_by_role("link", name=tab).click()
    expect(alert).to_contain_text("topic")
    expect(where).to_have_attribute("placeholder", re.compile("^year >= .* AND team = "))
    where.fill(example := where.get_attribute("placeholder"))
    where.press("Enter")
    shows(page, index.search("day", where=example))
    expect(alert).to_be_hidden()


@on_any_screen
def test_a_new_search_starts_at_the_top_and_more_stays_in_place(page, site, index):
    page.goto(site.at("q=day&ranker=tfidf"))
    page.get_by_role("button", name="More").click()
    shows(page, hits := index.search("day", 20, "tfidf"))
    assert page.evaluate("scrollY") > 0
    page.locator("a.similar").last.click()
    shows(page, index.search(like=hits[-1].id, ranker="tfidf"))
    assert page.evaluate("scrollY") == 0
    expect(page.locator("a.open").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".passage mark").first).to_be_in_viewport()


@on_any_screen
def test_the_arrow_keys_keep_the_focus_in_view(page, site, index):
    page.goto(site.at("ranker=tfidf"))
    search(page, "day")
    shows(page, index.search("day", ranker="tfidf"))
    stops = [page.locator("#q"), *page.locator("a.open").all(), page.locator("#more")]
    for key, order in ("ArrowDown", [*stops[1:], stops[-1]]), ("ArrowUp", stops[-2::-1]):
        for stop in order:
            page.keyboard.press(key)
            expect(stop).to_be_focused()
            expect(stop).to_be_in_viewport()
    page.locator("#ranker").focus()
    page.keyboard.press("ArrowDown")
    shows(page, index.search("day", ranker="bm25"))
    expect(page.locator("#ranker")).to_be_focused()


def test_a_request_that_a_later_one_replaces_is_aborted(page, site, index):
    page.goto(site.at())
    for replace in lambda: search(page, "laptop"), page.get_by_role("link", name="Judge").click:
        with page.expect_request("**/api/search?*") as slow:
            page.route("**/api/search?*", lambda route: None, times=1)  # It never answers.
            search(page, "day")
        with page.expect_event("requestfailed", lambda request: request == slow.value):
            replace()
        expect(page.get_by_role("alert")).to_be_hidden()
        shows(page, index.search("laptop"))


@pytest.mark.parametrize(
    "address",
    [
        "q=a&like=long",
        "q=a&ranker=bm25 > cross",
        "q=a&ranker=dense:minilm",
        "q=a&ranker=cross",
        "q=a&ranker=bm25(k9=1)",
        "q=(a&syntax=1",
        "q=day&ask=1",
        "q=a&where=year like",
        "like=f/photo1.png&ranker=tfidf",
        "doc=nothing",
    ],
)
def test_an_error_names_no_flag(page, site, address):
    page.goto(site.at(address))
    expect(page.get_by_role("alert")).to_be_visible()
    assert not re.search(r"(?<!\w)--?[a-z]", page.get_by_role("alert").text_content())


@on_any_screen
@pytest.mark.parametrize("rankers", ["ranker=rerank", "ranker=tfidf&ranker=rerank"])
def test_an_explanation_has_the_typed_words_and_room_to_be_read(page, site, rankers):
    page.goto(site.at(f"q=policies expenses&{rankers}"))
    why = page.locator(".list").last.locator(".why").first
    why.locator("summary").click()
    expect(why.locator(".name", has_text=re.compile("^(policies|expenses)$")).first).to_be_visible()
    boxes = [part.bounding_box() for part in why.locator(".name, .quiet").all()]
    assert all(box["width"] > 150 and box["height"] < 40 for box in boxes)
    assert not too_wide(page)


@on_any_screen
def test_a_query_of_unknown_words_has_a_notice_and_no_share_for_its_words(page, site):
    page.goto(site.at("q=zzxqy&ranker=rerank"))
    notice = page.locator("#remarks p", has_text="No word of the query is in the index")
    expect(notice).to_be_in_viewport()
    first = page.locator("#results li").first
    assert notice.bounding_box()["y"] < first.bounding_box()["y"]
    first.locator("summary").click()
    lexical = first.locator(".part", has=page.get_by_text("tfidf", exact=True))
    expect(lexical.first).to_be_visible()
    assert set(lexical.locator(".share").all_text_contents()) == {"0.000"}
    search(page, "???")
    expect(page.locator("#summary")).to_contain_text("No document matches")


@on_any_screen
def test_no_list_cuts_its_choices(page, site):
    page.goto(site.at("q=day"))
    page.get_by_role("button", name="Filters").click()
    expect(page.locator("#facets select").first).to_be_visible()
    is_whole = """(select) => {
        const width = select.offsetWidth, copy = select.cloneNode(true);
        Object.assign(select.parentNode.appendChild(copy).style, {flex: "none", maxWidth: "none"});
        const needed = copy.offsetWidth;
        copy.remove();
        return width >= needed;
    }"""
    for name in "#ranker", "#beside", "[name=team]", "[name=year]":
        assert page.locator(name).evaluate(is_whole), name
    assert not too_wide(page)
