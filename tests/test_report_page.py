"""Reports, opened in Chromium as files."""

from pathlib import Path

import pytest
from browsing import PHONE, too_wide
from playwright.sync_api import expect
from support import SAMPLE, build, saved

QUERIES, QRELS = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
RANKERS = ["tfidf", "bm25", "dense", "rerank"]
NASTY = '</script><script>window.hacked=1</script><img src=x onerror="window.hacked=1"><!--'

pytest_plugins = ["browsing"]
on_any_screen = pytest.mark.usefixtures("any_screen")


@pytest.fixture(scope="module")
def comparison(sample):
    return sample.compare(QUERIES, QRELS, RANKERS)


def open_report(page, comparison=None):
    if comparison:
        comparison.write_report("report.html")
    page.goto(Path("report.html").resolve().as_uri())
    expect(page.locator(".query[open] .list").first).to_be_visible()
    assert not too_wide(page)


def test_on_a_phone_a_bar_opens_its_ranker_beside_the_baseline(page, comparison):
    page.set_viewport_size(PHONE)
    open_report(page, comparison)
    bars = [link.bounding_box() for link in page.locator("figure a:visible").all()]
    assert min(min(bar["width"], bar["height"]) for bar in bars) >= 40
    bar = page.locator("figure", has_text="dense").locator("a.lost").first
    for _ in range(2):  # The second time, the address stays as it is.
        bar.click()
        query = page.locator(".query", has_text=bar.locator("bdi").text_content())
        expect(query.locator("h3:visible .ranker")).to_have_text(["tfidf", "dense"])
        for column in query.locator(".list:visible").all():
            expect(column.locator("li").first).to_be_in_viewport(ratio=1)
    page.locator(".pairing select").select_option("rerank")
    expect(query.locator("h3:visible .ranker")).to_have_text(["tfidf", "rerank"])
    assert not too_wide(page)
    heading = "(cell) => getComputedStyle(cell, '::before').content"
    assert page.locator("td.figure").first.evaluate(heading) == '"nDCG@10"'


def test_on_a_desktop_every_list_is_in_view(page, comparison):
    open_report(page, comparison)
    page.locator(".overview rect").last.click()
    expect(page.locator(".query[open]").last.locator("h3:visible .ranker")).to_have_text(RANKERS)
    expect(page.locator(".pairing")).to_be_hidden()


@on_any_screen
def test_the_gains_and_losses_listed_are_no_ties(page, comparison):
    open_report(page, comparison)
    for result in comparison.rankers[1:]:
        for verb, count in ("gains", result.difference.won), ("loses", result.difference.lost):
            page.get_by_label("Order").select_option(f"Where {result.ranker} {verb} most")
            if count > 20:
                page.get_by_role("button", name=f"Show more of the {count}").click()
            expect(page.locator(".query")).to_have_count(count)
    page.locator("figure", has_text="dense").get_by_role("link", name="All").last.click()
    expect(page.get_by_label("Order")).to_have_value("Where dense loses most")


@on_any_screen
def test_a_ranker_that_lost_nothing_says_so(page, sample):
    open_report(page, sample.compare(QUERIES, QRELS, ["bm25", "bm25 > bm25"]))
    page.get_by_label("Order").select_option("Where bm25 > bm25 loses most")
    expect(page.locator("#queries .note")).to_have_text("bm25 > bm25 loses on no query.")
    expect(page.locator(".query")).to_have_count(0)


def test_a_report_has_its_tuned_rows(page, sample, command):
    options = "--ranker", "tfidf", "--ranker", "bm25", "--tune", "--report", "report.html"
    command("compare", sample.path, QUERIES, QRELS, *options)
    open_report(page)
    tuned = page.locator("tbody th").nth(2).text_content()
    assert "tuned" in tuned
    expect(page.locator(".query[open] h3 .ranker")).to_have_text(["tfidf", "bm25", tuned])
    page.set_viewport_size(PHONE)
    page.get_by_label("Order").select_option(f"Where {tuned} gains most")
    expect(page.locator(".pairing select")).to_have_value(tuned)
    page.locator(".settings summary").last.click()
    expect(page.locator(".settings pre").last).to_contain_text("k1")
    assert not too_wide(page)


@on_any_screen
def test_a_report_has_a_run_files_row_and_its_text_stays_text(page):
    index = build({NASTY: (NASTY, f"owl {NASTY}"), "lost": "bat"})
    run = saved("1 Q0 lost 1 1 x\n", "<b>theirs")
    judgments = {"1": {NASTY: 1, "lost": 2}}
    open_report(page, index.compare({"1": f"owl {NASTY}"}, judgments, ["bm25", run]))
    ours, theirs = page.locator(".list").all()
    expect(theirs.locator("h3")).to_contain_text("<b>theirs")
    expect(theirs.locator("li").first).to_contain_text("relevant, grade 2")
    expect(ours.locator(".title").first).to_have_text(NASTY)
    expect(ours.locator(".lost")).to_contain_text("no word shared with the query")
    assert page.locator("img").count() == 0


@on_any_screen
@pytest.mark.parametrize("rankers", [RANKERS, ["bm25"]])
def test_a_report_without_judgments_has_lists_and_no_grades(page, sample, rankers):
    open_report(page, sample.compare(QUERIES, None, rankers))
    expect(page.locator(".query[open] h3 .ranker")).to_have_text(rankers)
    expect(page.locator(".query[open] .list:visible").nth(min(len(rankers), 2) - 1)).to_be_visible()
    expect(page.locator(".grade")).to_have_count(0)
    expect(page.get_by_label("Order").locator("option")).to_have_text(["Least alike", "As given"])
    page.get_by_label("Filter").fill("no query has these words")
    expect(page.locator("#queries .note")).to_have_text("No query matches.")
