"""The page of `serve`, used in Chromium as a person would."""

from pathlib import Path

import pytest
from browsing import chromium
from playwright.sync_api import expect
from support import SAMPLE, build, ids, read_jsonl, records, saved, serving
from tiny_pictures import as_bytes, drawn, save_vit

import searchlab

NASTY = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>&amp;'
LONG = "🙂 Some filler here.\n" * 2500 + "The zebra sleeps.\n" + "More of it.\n" * 1500

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test if a script does, or if anything is asked of another host."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda own: "Content Security" in own.text and faults.append(own.text))
        page.on("request", lambda own: "http://127.0.0.1:" in own.url or faults.append(own.url))
        yield page
        assert not page.evaluate("window.hacked")
    assert not faults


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
def url(index):
    with serving(index.path) as url:
        yield url


def shows(page, *lists):
    """Wait until the page lists these hits."""
    page.wait_for_function(
        """(wanted) => JSON.stringify(wanted) === JSON.stringify(
            [...document.querySelectorAll(".list")].map(
                (list) => [...list.querySelectorAll("li")].map((item) => item.dataset.id)))""",
        arg=[ids(hits) for hits in lists],
    )
    assert all(lists)


def test_the_keyboard_searches_and_reads_and_the_address_holds_it_all(page, url, index):
    page.goto(url)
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
    page.wait_for_url(lambda own: "doc=" not in own)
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


def test_filters_narrow_the_hits_and_a_bad_one_is_explained(page, url, index):
    page.goto(f"{url}?q=day&ranker=bm25")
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
    page.goto(f"{url}?q=day&where=year >")
    expect(page.get_by_role("alert")).to_contain_text("filter")


def test_two_rankers_stand_side_by_side_with_their_shared_hits_linked(page, url, index):
    page.goto(f"{url}?q=laptop password&ranker=tfidf")
    shows(page, first := index.search("laptop password", ranker="tfidf", explain=True))
    page.locator("#beside").select_option("rerank")
    shows(page, first, second := index.search("laptop password", ranker="rerank"))
    shared = [key for key in ids(second) if key in ids(first)]
    expect(page.locator(".threads path[d]")).to_have_count(len(shared))
    page.locator(f"li[data-id='{shared[-1]}']").first.hover()
    expect(page.locator(".same")).to_have_count(3)
    page.locator(".why summary").first.click()
    explanation = first[0].explanation
    shares = [f"{own.share:.3f}" for own in (explanation, *explanation.parts)]
    expect(page.locator(".why[open] .share")).to_have_text(shares)


def test_text_stays_text(page, url):
    page.goto(f"{url}?ranker=tfidf")
    page.locator("#q").fill(f"okapi {NASTY}")
    page.keyboard.press("Enter")
    hit = page.locator("#results li").first
    expect(hit.locator("a.open")).to_have_text(NASTY)
    expect(hit.locator("mark").last).to_have_text("okapi")
    hit.locator("a.open").click()
    expect(page.locator("#viewer .text")).to_have_text(f"🙂🙂 {NASTY} okapi")
    expect(page.locator("#viewer :is(dt, dd)")).to_have_text(["id", NASTY, NASTY, NASTY])
    page.goto(f"{url}?q=a&ranker={NASTY}")
    expect(page.get_by_role("alert")).to_contain_text("<img src=x")
    assert page.locator("img").count() == 0


def test_a_long_document_opens_at_its_best_passage(page, url):
    page.goto(f"{url}?q=zebra&doc=long&by=tfidf")
    expect(page.locator(".passage mark")).to_have_text("zebra")
    expect(page.locator(".passage mark")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport()
    expect(page.locator("#viewer dd").last).to_have_text(str(2**63 - 1))
    page.get_by_role("button", name="Later text").click()
    expect(page.get_by_role("button", name="Later text")).to_have_count(0)
    assert LONG.endswith(page.locator("#viewer .text").text_content())


def test_pictures_show_as_thumbnails_and_one_can_be_the_query(page, url, index):
    page.goto(url)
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
def test_it_fits_a_phone_in_light_and_dark(page, url, scheme):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for address in "q=zebra okapi", "q=zebra okapi&ranker=tfidf&ranker=rerank", "view=judge":
        page.goto(f"{url}?{address}")
        page.locator("li, #nothing-to-grade:visible").first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")


def test_with_its_token_one_key_grades_blind_and_is_stored_at_once(page):
    index = build({"a": "red fox", "b": "red red hen and a fox", "c": "blue fish"})
    judging, token = index.judging, "a-token-of-some-length"
    with serving(index.path, SEARCHLAB_TOKEN=token) as url:
        page.goto(f"{url}?view=judge")
        for given, prompt in ("wrong", "needs its token"), (token, "not this server's"):
            expect(page.locator("#sign-in")).to_contain_text(prompt)
            page.keyboard.type(f"{given}\n")
        page.get_by_label("New queries").fill("fox 2\n")
        page.get_by_role("button", name="Add").click()
        expect(page.locator("#kept summary")).to_have_text("1 query")
        page.locator("#query-file").set_input_files(saved("\ufeffid,text\r\n7,fish\r\n", "q.csv"))
        expect(page.locator("#kept summary")).to_have_text("2 queries")
        expected = {}
        for key, count in ("2", 1), ("u", 0), ("0", 1), ("1", 2), ("2", 3):
            [pending] = judging.next()
            expect(page.locator("#judged h2")).to_have_text(pending.document_id)
            assert "tfidf" not in page.locator("#turn").inner_html()
            page.keyboard.press(key)
            expect(page.locator("#standing")).to_contain_text(f"{count} grade")
            expect(page.locator("#turn")).to_have_attribute("aria-busy", "false")
            if key == "u":
                expected.clear()
            else:
                expected.setdefault(pending.query_id, {})[pending.document_id] = int(key)
            assert judging.qrels() == expected
        expect(page.locator("#nothing-to-grade")).to_contain_text("Every pooled hit has a grade")
        with page.expect_download() as downloading:
            page.get_by_role("button", name="qrels.jsonl").click()
        assert Path(downloading.value.path()).read_text() == judging.qrels_text()
        index.update(records({"d": "fish"}))
        page.reload()
        expect(page.locator("#judged h2")).to_have_text("d")
        index.delete("d")
        page.keyboard.press("2")
        expect(page.locator("#last-grade")).to_contain_text("Not stored")
        expect(page.locator("#nothing-to-grade")).to_be_visible()
        page.locator("#kept summary").click()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Remove fish").click()
        expect(page.locator("#kept summary")).to_have_text("1 query")
    page.keyboard.press("u")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
