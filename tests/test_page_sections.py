"""The page shows a hit's section and its copies, and opens the document at that section."""

import pytest
from browsing import served, shows, too_wide
from playwright.sync_api import expect
from support import saved

import searchlab

FILLER = "<p>Nothing much is said in this part." * 80
HEADING = "Barn <b>owls</b>"
PAGE = (
    f"<title>Birds | Kent</title><h1>Birds</h1>{FILLER}<h2 id=é>Barn &lt;b>owls&lt;/b></h2>"
    f"<p>A word first.<p>They hunt voles at dusk.<h2>Swifts</h2>{FILLER}"
)

pytest_plugins = ["browsing", "web_site"]


@pytest.mark.usefixtures("any_screen")
def test_sections_copies_and_sorting(page):
    for name in "a", "b":
        saved(PAGE, f"d/{name}/birds.html")
    saved("Voles dig. " * 3, "d/z.txt")
    index = searchlab.Index("index")
    index.update("d")
    with served(index) as site:
        page.goto(site.at("q=voles"))
        shows(page, index.search("voles"))
        expect(page.locator("#ranker option")).to_have_text(["tfidf", "bm25", "rerank"])
        hit = page.locator("li[data-id='d/b/birds.html']")
        expect(hit.locator(".section")).to_have_text(HEADING)
        expect(hit.locator(".id")).to_have_text("d/b/birds.html#é")
        expect(hit.locator(".copies")).to_have_text("Also in d/a/birds.html")
        assert not too_wide(page)
        for link in hit.locator("a.open"), hit.locator(".copies a"):
            link.click()
            expect(page.locator(".passage mark")).to_be_in_viewport(ratio=1)
            top = page.locator("#viewer").bounding_box()["y"]
            assert 0 < page.locator(".section-start").bounding_box()["y"] - top < 100
            page.get_by_role("button", name="Close").click()
            page.wait_for_url(lambda url: "doc=" not in url)
        page.get_by_role("button", name="Filters").click()
        page.get_by_label("List near-copies apart").check()
        shows(page, index.search("voles", fold=False))
        page.get_by_label("Sort by").fill("path")
        page.keyboard.press("Enter")
        shows(page, index.search("voles", fold=False, sort="path"))
        page.get_by_role("link", name="sorted by path").click()
        shows(page, index.search("voles", fold=False))


def test_only_a_web_address_is_a_link(page, site):
    site.pages["/"] = PAGE
    site.crawl()
    site.index.update([{"id": "javascript:alert(1)//http://", "text": "Voles dig."}])
    with served(site.index) as server:
        page.goto(server.at("q=voles"))
        shows(page, site.index.search("voles"))
        link = page.locator("a.id")
        expect(link).to_have_text([f"{site.origin}/#é"])
        expect(link).to_have_attribute("href", f"{site.origin}/#%C3%A9")
        page.locator(f"li[data-id='{site.origin}/'] a.open").click()
        expect(page.locator("#viewer dd a")).to_have_attribute("href", f"{site.origin}/")
        page.evaluate("document.body.append(webLink('javascript:alert(1)//http://', 'tried'))")
        assert page.locator(".tried").evaluate("made => made.tagName") == "BDI"
