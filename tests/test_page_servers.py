"""The page of servers that differ: with a token, with a model that answers, on a changing index."""

from browsing import DESKTOP, PHONE, served, shows, too_wide
from playwright.sync_api import expect
from support import build

import searchlab
from searchlab import DEFAULT_ANSWERER

pytest_plugins = ["browsing"]


def test_the_printed_address_signs_every_tab_in_and_its_token_goes_nowhere_else(page):
    index, requests = build({"a": "red fox"}), []
    page.context.on("request", lambda request: requests.append(request))
    with served(index) as site, served(build({"b": "hen"})) as other_port:
        plain, token = site.printed.split("#token=")
        waiting = page.context.new_page()
        waiting.set_viewport_size(PHONE)
        for tab in waiting, page:
            tab.goto(f"{plain}?q=fox")
            expect(tab.locator("#sign-in")).to_contain_text("address that the server printed")
            assert "fox" not in tab.locator("main").inner_text()
            assert not too_wide(tab)
        page.goto(site.at("q=fox"))  # Only the fragment differs, so the page is not loaded again.
        for tab in page, waiting:
            shows(tab, index.search("fox"))
            expect(tab.locator("#sign-in")).to_be_hidden()
        for address in site.at("q=fox"), f"{plain}?q=fox":
            tab = page.context.new_page()
            tab.goto(address)
            shows(tab, index.search("fox"))
            assert tab.url == page.url == f"{plain}?q=fox"
        page.goto(other_port.printed.split("#")[0])
        expect(page.locator("#sign-in")).to_be_visible()
        assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
        for request in requests:
            sent = [request.url.split("#")[0], *request.headers.items()]
            bearing = [part for part in sent if token in str(part)]
            allowed = [("authorization", f"Bearer {token}")] * request.url.startswith(plain)
            assert bearing in ([], allowed)


def test_a_given_token_is_never_printed_and_is_asked_for_once(page):
    index, token = build({"a": "red fox"}), "a-token-of-some-length"
    with served(index, SEARCHLAB_TOKEN=token) as site:
        assert "#" not in site.printed
        page.goto(site.at("q=fox"))
        for given, prompt in ("wrong", "needs its token"), (token, "not this server's"):
            expect(page.locator("#sign-in")).to_contain_text(prompt)
            page.keyboard.type(f"{given}\n")
        shows(page, index.search("fox"))
        tab = page.context.new_page()
        tab.goto(site.at("q=red"))
        shows(tab, index.search("red"))


def test_the_ranker_and_the_filters_follow_the_index(page, tiny):
    index = searchlab.Index("x")
    index.update({"id": team, "text": f"fox of {team}", "team": team} for team in ("it", "law"))
    with served(index) as site:
        page.goto(site.at("q=fox"))
        phone = page.context.new_page()
        phone.set_viewport_size(PHONE)
        phone.goto(site.at("q=fox"))
        for tab in page, phone:
            tab.get_by_role("button", name="Filters").click()
            expect(tab.locator("#facets option")).to_have_text(["any", "it (1)", "law (1)"])
            expect(tab.locator("#ranker")).to_have_value("tfidf")
        index.update([{"id": "art", "text": "fox", "team": "art"}])
        index.embed(tiny)
        phone.get_by_role("button", name="Search").click()
        page.locator("#q").fill("half typed")
        page.evaluate("dispatchEvent(new Event('focus'))")  # Headless, a window never loses it.
        for tab in page, phone:
            shows(tab, index.search("fox", ranker="rerank"))
            expect(tab.locator("#ranker")).to_have_value("rerank")
            expect(tab.locator("#facets option").nth(1)).to_have_text("art (1)")
            expect(tab.locator("#about")).to_contain_text("3 documents")
        expect(page.locator("#q")).to_have_value("half typed")
        page.locator("#ranker").select_option("tfidf")
        assert "ranker=tfidf" in page.url


def test_ask_marks_the_answer_and_opens_its_document_there(page, hub):
    hub(DEFAULT_ANSWERER, for_task=True)
    filler = "The canteen serves soup on most days.\n" * 80
    text = f"{filler}The office key is kept by Maria Keller, at the front desk.\n{filler}"
    with served(build({"key": ("Office", text), "other": "Fish swim."}), "--ask") as site:
        for screen in DESKTOP, PHONE:
            page.set_viewport_size(screen)
            page.goto(site.at())
            page.locator("#q").fill("Who keeps the office key?")
            page.get_by_role("button", name="Ask").click()
            expect(page.locator("#answer :is(h2, mark)")).to_have_text(["Maria Keller"] * 2)
            expect(page.locator("#answer h2")).to_be_in_viewport()
            assert not too_wide(page)
            page.locator("#answer a").click()
            expect(page.locator(".passage")).to_contain_text("kept by Maria Keller")
            expect(page.locator(".passage")).to_be_in_viewport(ratio=1)
            page.keyboard.press("Escape")
            page.wait_for_url(lambda url: "doc=" not in url)
            page.locator("#q").fill("Which planet do fish orbit?")
            page.get_by_role("button", name="Ask").click()
            expect(page.locator("#answer")).to_contain_text("no answer")
