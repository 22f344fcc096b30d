"""The page of `serve`, used in Chromium as a person would."""

import pytest
from browsing import served
from playwright.sync_api import expect
from support import SAMPLE, ids, read_jsonl, saved
from tiny_pictures import as_bytes, drawn, save_vit

import searchlab

NASTY = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>&amp;'
LONG = "🙂 Some filler here.\n" * 2500 + "The zebra sleeps.\n" + "More of it.\n" * 1500

pytest_plugins = ["browsing"]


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
    ]
    index.update([*read_jsonl(SAMPLE / "corpus.jsonl"), *odd])
    index.embed(tiny, picture_model=save_vit(folder / "vit"), precision="fp32")
    return index


@pytest.fixture(scope="module")
def site(index):
    with served(index) as site:
        yield site


def shows(page, *lists):
    """Wait until the page lists these hits."""
    page.wait_for_function(
        """(wanted) => JSON.stringify(wanted) === JSON.stringify(
            [...document.querySelectorAll(".list")].map(
                (list) => [...list.querySelectorAll("li")].map((item) => item.dataset.id)))""",
        arg=[ids(hits) for hits in lists],
    )
    assert all(lists)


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
