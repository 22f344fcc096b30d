"""The Judge tab, used in Chromium as a person would, on a desktop and on a phone."""

import json
import shutil
from pathlib import Path

import pytest
from browsing import PHONE, served, too_wide
from playwright.sync_api import expect
from support import build, records, saved

from searchlab import Index

pytest_plugins = ["browsing"]
on_any_screen = pytest.mark.usefixtures("any_screen")

NASTY = '<img src=x onerror="window.hacked=1">'
WORDS = [f"w{number}" for number in range(20)]
# For each word, bm25(b=1) puts the short document first, and bm25(b=0) the long one.
TEXTS = {f"{word}-short": word for word in WORDS} | {
    f"{word}-long": f"{word} " * 3 + "and so on. " * 200 for word in WORDS
}
RANKERS = ["bm25(b=0)", "bm25(b=1)"]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = Index(tmp_path_factory.mktemp("judged") / "index")
    index.update(records(TEXTS | {"nasty": (NASTY, "okapi")}))
    return index


@pytest.fixture(scope="module")
def site(index):
    with served(index, *(f"--ranker={spec}" for spec in RANKERS)) as site:
        yield site


@pytest.fixture
def judging(index):
    """With three queries and no grade."""
    judging = index.judging
    for query in judging.queries():
        judging.remove_query(query.id)
    judging.add_queries({word: word for word in WORDS[:3]})
    judging.set_rankers(RANKERS)
    return judging


def open_tab(page, site):
    page.goto(site.at("view=judge"))
    expect(page.locator("#standing")).to_contain_text("settled")
    return page


def second_tab(page, site):
    tab = page.context.new_page()
    tab.set_viewport_size(page.viewport_size)
    return open_tab(tab, site)


def card(page):
    """The id of the document on the card, once it takes a grade."""
    expect(page.locator("#card")).to_be_visible()
    expect(page.locator("#turn")).to_have_attribute("aria-busy", "false")
    return page.locator("#judged h2").inner_text()


def press(page, key, said):
    """Returns the document that was on the card."""
    document = card(page)
    page.keyboard.press(key)
    expect(page.locator("#last-grade")).to_contain_text(said)
    return document


def grades(judging):
    return {key: grade for given in judging.qrels().values() for key, grade in given.items()}


@on_any_screen
def test_a_double_click_or_a_doubled_key_grades_one_document(page, site, judging):
    page.clock.install()
    open_tab(page, site)
    box = page.get_by_role("button", name="Yes").bounding_box()
    acts = (lambda: page.mouse.click(box["x"] + 9, box["y"] + 9)), lambda: page.keyboard.press("2")
    expected = {}
    for act in acts:
        first = card(page)
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 600)
        act()
        expect(page.locator("#judged h2")).not_to_have_text(first)
        page.clock.run_for(250)
        act()
        page.clock.resume()
        card(page)
        expected[first] = 2
        assert grades(judging) == expected


def test_a_double_click_removes_one_query_and_keeps_the_count_of_those_added(page, site, judging):
    def click_twice(button, done):
        button.click()
        expect(page.locator("#kept li")).to_have_count(done)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    open_tab(page, site).locator("#kept summary").click()
    click_twice(page.get_by_role("button", name="Remove w0"), done=2)
    page.get_by_label("New queries").fill("w3")
    click_twice(page.get_by_role("button", name="Add", exact=True), done=3)
    card(page)
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("#standing")).to_contain_text("1 grade;")
    expect(page.locator("#queries-added")).to_have_text("Added 1 query.")
    assert [query.text for query in judging.queries()] == WORDS[1:4]


@on_any_screen
def test_undo_puts_its_document_on_the_card_after_queries_are_added(page, site, judging):
    expect(open_tab(page, site).locator("#advice")).to_contain_text("No grades of 3 queries")
    expect(page.locator("#scores")).to_be_hidden()
    first = press(page, "2", "Stored “Yes”")
    expect(page.locator("#scores .leads")).to_contain_text(RANKERS[first.endswith("short")])
    page.get_by_label("New queries").fill("\n".join([*WORDS[2:], ""]))
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#queries-added")).to_have_text(
        "Added 17 queries; the index already had 1."
    )
    expect(page.locator("#kept summary")).to_have_text("20 queries")
    press(page, "u", f"Took back “Yes” for {first}")
    assert card(page) == first != judging.next()[0].document_id
    press(page, "0", "Stored “No”")
    assert grades(judging) == {first: 0}


@on_any_screen
def test_a_tab_neither_overwrites_nor_undoes_the_grades_of_another(page, site, judging):
    other = second_tab(open_tab(page, site), site)
    first = press(page, "2", "Stored")
    assert press(other, "0", "Not stored") == first
    expect(other.locator("#question")).to_contain_text("You said “Yes”")
    press(other, "u", "no grade to take back")
    other.get_by_role("button", name="Keep").click()
    expect(other.locator("#judged h2")).not_to_have_text(first)
    second = press(other, "1", "Stored")
    page.reload()
    press(page, "u", f"Took back “Yes” for {first}")
    assert grades(judging) == {second: 1}
    judging.grade(second.split("-")[0], second, 0)
    press(other, "u", "Not taken back")
    assert grades(judging) == {second: 0}


@on_any_screen
def test_the_ticked_rankers_hold_in_a_new_tab_and_for_compare(page, site, judging):
    open_tab(page, site).get_by_role("checkbox", name="tfidf").check()
    page.get_by_role("checkbox", name=RANKERS[0]).uncheck()
    expect(page.locator("#command")).to_contain_text("--ranker tfidf --ranker 'bm25(b=1)'")
    other = second_tab(page, site)
    expect(other.locator("#pooled label:has(:checked)")).to_have_text(["tfidf", RANKERS[1]])
    assert judging.rankers() == ["tfidf", RANKERS[1]]
    other.goto(site.at("view=judge&pool=bm25(k1=2)&pool=tfidf"))
    press(other, "2", "Stored")
    assert judging.rankers() == ["bm25(k1=2)", "tfidf"]


def test_a_late_reply_takes_no_tick_back(page, site, judging):
    open_tab(page, site)
    late = []
    page.route("**/judging/next?*", lambda route: late.append(route), times=1)
    with page.expect_request("**/judging/next?*"):
        page.get_by_role("checkbox", name="tfidf").check()
    expect(page.locator("#nothing-to-grade")).to_contain_text("Searching")
    outdated = late[0].fetch()
    page.route("**/api/info?*", lambda route: None)  # So no later reply can mend the ticks.
    with page.expect_request("**/api/info?*"):
        page.get_by_role("checkbox", name=RANKERS[0]).uncheck()
    late[0].fulfill(response=outdated)
    card(page)
    expect(page.locator("#pooled label:has(:checked)")).to_have_text(["tfidf", RANKERS[1]])


@on_any_screen
def test_old_grades_are_seen_and_corrected(page, site, judging):
    judging.add_qrels({"w0": {"w0-long": 2, "nasty": 0}, "w1": {"w1-short": 1}})
    open_tab(page, site).get_by_text("See or correct 3 grades").click()
    expect(page.locator("#old-grades li button")).to_have_text(["Partly", "No", "Yes"])
    page.locator("#kept summary").click()
    page.get_by_role("button", name="2 graded").click()
    expect(page.locator("#old-grades li")).to_contain_text([NASTY, "w0-long"])
    page.get_by_role("button", name="Change “Yes” for w0-long").click()
    expect(page.locator("#question")).to_contain_text("You said “Yes”")
    expect(page.locator("#judged h2")).to_be_in_viewport()
    assert press(page, "0", "Stored “No”") == "w0-long"
    expect(page.locator("#old-grades li button")).to_have_text(["No", "No"])
    assert grades(judging) == {"w0-long": 0, "nasty": 0, "w1-short": 1}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@on_any_screen
def test_the_verdict_is_in_view_and_says_when_to_stop_and_survives_export(
    page, site, index, judging
):
    judging.add_queries({word: word for word in WORDS})
    expect(open_tab(page, site).locator("#advice")).to_contain_text("Keep grading")
    expect(page.locator("#outlook")).to_contain_text("will probably give no verdict")
    judging.add_qrels({word: {f"{word}-short": 2, f"{word}-long": 0} for word in WORDS[:15]})
    page.reload()
    expect(page.locator("#advice")).to_contain_text("You can stop: bm25(b=1)")
    expect(page.locator("#scores li")).to_have_text(["bm25(b=0) 0.631", "bm25(b=1) 1.000"])
    for shown in "#verdict", "#advice", "#lead", "[data-grade='2']", "#judged h2", "#undo":
        expect(page.locator(shown)).to_be_in_viewport()
    assert "bm25" not in page.locator("#turn").inner_html()
    verdict = page.locator("#verdict").inner_text()
    for name in "queries.jsonl", "qrels.jsonl", "qrels.trec":
        with page.expect_download() as downloading:
            page.get_by_role("button", name=name).click()
        shutil.copy(downloading.value.path(), name)
    for name in "qrels.jsonl", "qrels.trec":
        assert index.compare("queries.jsonl", name).verdict == verdict
    for query in judging.queries():
        judging.remove_query(query.id)
    judging.set_rankers(RANKERS)
    page.locator("#grade-file").set_input_files("qrels.trec")
    expect(page.locator("#grades-added")).to_contain_text("add those first")
    page.locator("#query-file").set_input_files("queries.jsonl")
    expect(page.locator("#standing")).to_contain_text("0 grades; 0 of 20")
    page.locator("#grade-file").set_input_files("qrels.trec")
    expect(page.locator("#grades-added")).to_have_text("Added 30 grades.")
    expect(page.locator("#verdict")).to_have_text(verdict)


@on_any_screen
def test_adding_queries_shows_the_count_the_warnings_or_the_refusal(page, site, judging):
    open_tab(page, site)
    blank = '{"id": "x", "text": ""}\n{"id": "y", "text": "w9"}\n'
    for content, name, said in [
        ("\ufeffSearch term,Clicks\r\nw4,12\r\nw5,3\r\n", "report.csv", "Added 2 queries."),
        (json.dumps(["w6", "w7", "w8"]), "list.json", "Added 3 queries."),
        (blank, "blank.jsonl", "Added 1 query.Passed over 1 query with no text"),
        ("café w9\n".encode("cp1252"), "old.txt", "old.txt"),
        ('{"text": "a"}\n{', "my q.jsonl", "my q.jsonl, line 2"),
    ]:
        with page.expect_file_chooser() as choosing:
            page.get_by_role("button", name="Load a file").click()
        choosing.value.set_files(saved(content, name))
        expect(page.locator("#queries-added")).to_contain_text(said)
        expect(page.locator("#queries-added")).to_be_in_viewport()
        expect(page.locator("#queries-added")).not_to_contain_text("--")
    assert [query.text for query in judging.queries()][:-1] == WORDS[:3] + WORDS[4:10]
    page.on("download", lambda _: Path("downloaded").touch())
    page.get_by_role("button", name="qrels.trec").click()
    expect(page.locator("#failure")).to_have_text("There are no grades to export yet.")
    expect(page.locator("#failure")).to_be_in_viewport()
    assert not Path("downloaded").exists()


@on_any_screen
def test_a_grade_during_a_long_write_is_refused_with_its_card_kept(page, site, index, judging):
    def slow_source():
        yield from records(TEXTS)
        first = press(open_tab(page, site), "2", "Nothing was changed")
        expect(page.get_by_role("alert")).to_contain_text("this was not stored; try again")
        expect(page.get_by_role("alert")).to_be_in_viewport()
        assert card(page) == first

    index.update(slow_source())
    first = card(page)
    assert grades(judging) == {}
    assert press(page, "1", "Stored “Partly”") == first
    assert grades(judging) == {first: 1}


def test_with_a_judge_the_tab_opens_on_its_verdict_and_grading_goes_on(
    page, index, judging, tiny_cross
):
    expected = index.compare(judge=tiny_cross).verdict
    with served(index, f"--judge={tiny_cross}", *(f"--ranker={spec}" for spec in RANKERS)) as site:

        def still_at_work(route):
            turn = route.fetch().json()
            activity = {"name": NASTY, "done": 1, "total": 3}
            turn["standing"]["judge"] |= {"activity": activity, "verdict": ""}
            route.fulfill(json=turn)

        polls = []
        page.route("**/judging/next?*", still_at_work, times=1)
        page.route("**/judging/model?*", lambda route: polls.append(route), times=1)
        with page.expect_request("**/judging/model?*"):
            open_tab(page, site)
        expect(page.get_by_role("progressbar", name=NASTY)).to_have_attribute("value", "1")
        card(page)
        polls[0].continue_()
        expect(page.locator("#model-verdict")).to_have_text(expected)
        page.set_viewport_size(PHONE)
        expect(page.locator("#model-verdict")).to_be_in_viewport()
        press(page, "2", "Stored")
        press(page, "0", "Stored")
        expect(page.locator("#agreement")).to_contain_text("by 2 grades of yours")
        card(page)
        assert page.locator("#grading").bounding_box()["y"] < PHONE["height"] / 3
        assert too_wide(page) == []


def test_with_a_token_grading_follows_the_index_until_the_server_stops(page):
    index, token = build({"a": "red fox", "c": "blue fish"}), "a-token-of-some-length"
    index.judging.set_rankers(["tfidf", "bm25"])
    with served(index, SEARCHLAB_TOKEN=token) as site:
        page.goto(site.at("view=judge"))
        for given, prompt in ("wrong", "needs its token"), (token, "not this server's"):
            expect(page.locator("#sign-in")).to_contain_text(prompt)
            page.keyboard.type(f"{given}\n")
        expect(page.locator("#nothing-to-grade")).to_contain_text("Add some queries")
        expect(page.locator("#verdict")).to_be_hidden()
        page.get_by_label("New queries").fill("fox 2\n")
        page.get_by_role("button", name="Add", exact=True).click()
        press(page, "2", "Stored “Yes” for a")
        expect(page.locator("#nothing-to-grade")).to_contain_text("Every pooled hit has a grade")
        with page.expect_download() as downloading:
            page.get_by_role("button", name="qrels.jsonl").click()
        assert Path(downloading.value.path()).read_text() == index.judging.qrels_text()
        index.update(records({"d": "fox"}))
        page.reload()
        assert card(page) == "d"
        index.delete("d")
        press(page, "2", "Not stored")
        page.locator("#kept summary").click()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Remove fox 2").click()
        expect(page.locator("#undo")).to_be_disabled()
        assert index.judging.queries() == []
    page.get_by_role("button", name="qrels.jsonl").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
