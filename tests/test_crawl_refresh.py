"""A later crawl: what it downloads, drops and keeps, and how a killed one goes on."""

import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from support import CLI, ids
from web_site import Reply, html, redirect

import searchlab
from searchlab.store.document_writer import Changes

pytest_plugins = ["web_site"]

NOINDEX = "<meta name=robots content=noindex>"
ALL = ["/", "/a", "/b", "/c", "/d", "/deep"]


@pytest.fixture
def crawled(site):
    site.pages = {f"/{name}": html(f"Page {name}") for name in ("b", "c", "d", "deep")}
    site.pages |= {"/": html("Home", *"abcd"), "/a": html("Hub", "deep")}
    site.crawl()
    assert site.indexed == ALL
    return site


def test_an_unchanged_site_sends_no_body_and_still_leads_on(site):
    dated = {"ETag": None, "Last-Modified": "Sat, 03 Jan 2026 04:05:06 GMT"}
    site.pages = {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/sitemap.xml": f"{site.origin}/listed",
        "/": html("Home", "hub", "index.html", "private", "blob"),
        "/hub": html("Hub", "dated", head=NOINDEX),
        "/dated": Reply(html("Dated", "leaf"), headers=dated),
        "/leaf": html("Old"),
        "/listed": html("Listed"),
        "/blob": Reply(bytes(range(32)), headers={"Content-Type": None}),
    }
    site.pages["/index.html"] = site.pages["/"]
    site.crawl()
    assert site.crawl(max_pages=50, delay=0.001) == Changes(unchanged=4)
    assert not site.downloaded
    site.pages |= {"/leaf": html("Fresh", "new"), "/new": html("New")}
    assert site.crawl() == Changes(added=1, updated=1, unchanged=3)
    assert site.downloaded == ["/leaf", "/new"]
    assert ids(site.index.search("fresh")) == [f"{site.origin}/leaf"]
    assert not list(site.index.path.glob("*.crawl"))


def test_the_sites_word_drops_pages_however_many(crawled):
    crawled.pages |= {
        "/a": html("Hub", "deep", head=NOINDEX),
        "/b": Reply(status=404),
        "/c": Reply(status=410),
        "/robots.txt": "User-agent: *\nDisallow: /d$",
        "/deep": redirect("/deeper"),
        "/deeper": html("Page deep"),
    }
    assert crawled.crawl().removed == 5
    assert crawled.indexed == ["/", "/deeper"]


def test_a_page_that_nothing_links_to_goes_only_after_a_crawl_with_no_failure(crawled):
    crawled.pages |= {"/a": html("Hub"), "/b": Reply(status=500)}
    assert not crawled.crawl().removed
    crawled.pages["/b"] = html("Page b")
    assert crawled.crawl().removed == 1
    assert "/deep" not in crawled.indexed


@pytest.mark.parametrize(
    "fault",
    [
        Reply(status=503),
        Reply(status=403),
        Reply(status=429, headers={"Retry-After": "86400"}),
        redirect("/robots.txt/../a"),
        redirect("mailto:a@b", 302),
        Reply("<p>Cut", headers={"Content-Length": 99, "Connection": "close"}),
    ],
)
@pytest.mark.parametrize("where", ["/a", "/", "all"])
def test_an_outage_drops_nothing(crawled, fault, where, caplog):
    pages = dict(crawled.pages)
    crawled.pages |= dict.fromkeys(ALL if where == "all" else {where, "/a"}, fault)
    changes = crawled.crawl()
    assert (changes.removed, changes.updated, crawled.indexed) == (0, 0, ALL)
    assert crawled.origin in caplog.text
    crawled.pages = pages
    assert crawled.crawl().unchanged == len(ALL)
    assert not crawled.downloaded


def test_a_server_that_has_stopped(crawled, caplog):
    crawled.shutdown()
    crawled.socket.close()
    assert crawled.index.update().unchanged == len(ALL)
    assert "could not be made (Connection refused). It keeps 6 pages unchecked" in caplog.text


@pytest.mark.parametrize("home", [Reply(status=404), html("Back soon")])
def test_a_site_that_has_lost_nearly_all_needs_prune(crawled, home):
    pages, crawled.pages = crawled.pages, {"/": home}
    with pytest.raises(searchlab.SearchlabError, match="prune"):
        crawled.crawl()
    crawled.pages = pages
    assert crawled.crawl().unchanged == len(ALL)


@pytest.mark.parametrize(
    "notice",
    [
        html("Back soon"),
        html("Back soon", *"abcd", head="<link rel=canonical href=/>"),
        redirect("/notice", 302),
    ],
    ids=["bare", "with a menu", "redirect"],
)
@pytest.mark.parametrize("where", [ALL, ["/a", "/b", "/deep"]], ids=["all", "part"])
def test_a_notice_replaces_no_page(crawled, notice, where, caplog):
    pages = dict(crawled.pages)
    crawled.pages |= dict.fromkeys(where, notice) | {"/notice": html("Back soon")}
    for _ in range(2):
        assert crawled.crawl() == Changes(unchanged=len(ALL))
    assert "one and the same notice" in caplog.text
    crawled.pages = pages
    assert crawled.crawl() == Changes(unchanged=len(ALL))
    assert not crawled.downloaded


@pytest.mark.parametrize("notice", [html("Back soon", "/", head=NOINDEX), redirect("/notice")])
def test_a_notice_that_withdraws_every_page_needs_prune(crawled, notice):
    crawled.pages = dict.fromkeys(ALL, notice) | {"/notice": html("Back soon")}
    crawled.pages["/sitemap.xml"] = "\n".join(crawled.origin + path for path in ALL)
    with pytest.raises(searchlab.SearchlabError, match="prune"):
        crawled.crawl()


def test_pages_that_are_alike_for_other_reasons_are_no_notice(site):
    names = [f"/{version}/{page}" for version in "123" for page in "ab"]
    site.pages = {"/": html("Home", *names)} | {name: html(name) for name in names}
    site.crawl()
    site.pages |= {name: html(f"Released {name[-1]}") for name in names}
    assert site.crawl().updated == 6
    site.pages |= {name: html(name) for name in names}
    site.crawl()
    site.pages |= {"/": html("Home", *names[:3])} | dict.fromkeys(names[3:], html("Not found"))
    assert site.crawl().removed == 3


@pytest.mark.parametrize(
    "fault",
    [Reply(status=403), Reply(status=503), html("Back soon"), redirect("http://127.0.0.1:1/", 302)],
    ids=["403", "503", "notice", "redirect"],
)
def test_a_sitemaps_outage_drops_none_of_its_pages(site, fault):
    site.pages = {"/": html("Home"), "/a": html("A"), "/sitemap.xml": f"{site.origin}/a"}
    site.pages["/robots.txt"] = "Sitemap: /sitemap.xml"
    site.crawl()
    site.pages["/sitemap.xml"] = fault
    assert site.crawl().unchanged == 2


def test_a_robots_header_counts_though_the_page_has_not_changed(crawled):
    for header, removed in ("noarchive", 0), ("noindex", 1):
        crawled.pages["/b"] = Reply(html("B"), headers={"ETag": '"1"', "X-Robots-Tag": header})
        assert crawled.crawl().removed == removed
    crawled.crawl()
    assert not crawled.downloaded


def test_robots_txt_drops_pages_that_the_crawl_does_not_reach(crawled):
    crawled.pages["/robots.txt"] = "User-agent: *\nDisallow: /deep"
    assert crawled.crawl(max_pages=1).removed == 1


def test_a_resumed_crawl_obeys_todays_robots_txt(site):
    def stop(activity, done, total):
        if done == 2:
            raise KeyboardInterrupt

    site.pages = {"/robots.txt": "User-agent: *\nAllow: /", "/": html("Home", *"abc")}
    site.pages |= {f"/{name}": html(name) for name in "abc"}
    with pytest.raises(KeyboardInterrupt):
        site.crawl(progress=stop)
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /a\nDisallow: /b"
    site.crawl()
    assert (site.asked, site.indexed) == (["/c"], ["/", "/c"])


def test_max_pages_is_remembered_and_drops_nothing(crawled, caplog):
    assert not crawled.crawl(max_pages=2).removed
    assert "`max_pages=2`. It keeps 4 pages unchecked" in caplog.text
    crawled.index.update()
    assert crawled.asked == ["/", "/a"] * 2
    assert crawled.indexed == ALL


def test_a_deleted_page_stays_out_until_it_is_restored(crawled):
    crawled.index.delete(f"{crawled.origin}/a", f"{crawled.origin}/b")
    crawled.pages |= {"/b": redirect("/e"), "/e": crawled.pages["/b"]}
    crawled.crawl()
    assert crawled.indexed == ["/", "/c", "/d", "/deep"]
    assert crawled.crawl(restore=[f"{crawled.origin}/a"]).added == 1


def test_a_page_that_became_unreadable_loses_its_old_text(crawled):
    crawled.pages["/b"] = Reply(b"%PDF-1.4\n1 0 obj", headers={"Content-Type": "application/pdf"})
    assert crawled.crawl().removed == 1


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_site_joins_an_index_of_a_released_format(site, name):
    site.index = searchlab.Index.open(
        shutil.copytree(Path(__file__).with_name(name) / "index", Path("old"))
    )
    site.pages["/"] = html("Okapi")
    assert site.crawl().added == 1
    assert site.crawl().unchanged == 1
    assert not site.downloaded
    assert site.index.info().documents == 17
    assert not site.index.check().problems


def test_a_damaged_memory_costs_only_downloads(crawled):
    with closing(sqlite3.connect(crawled.index.path / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE memories SET memory = x'00010203'")
    assert crawled.crawl().unchanged == len(crawled.downloaded) == len(ALL)


@pytest.mark.parametrize("options", [None, {}, {"exclude": ["d"]}], ids=["all", "named", "options"])
def test_others_can_write_while_a_crawl_downloads(crawled, options):
    def meanwhile(activity, done, total):
        if (activity, done) == ("Crawling", 2):
            other = searchlab.Index("index")
            assert other.update([{"id": "note", "text": "Owls"}]).added == 1
            for refused in other.update, lambda: other.delete("note"):
                with pytest.raises(searchlab.SearchlabError, match="is crawling a site"):
                    refused()

    crawled.pages["/b"] = html("Owls")
    crawled.visits.clear()
    if options is None:
        crawled.index.update(progress=meanwhile)
    else:
        crawled.crawl(progress=meanwhile, **options)
    assert sorted(ids(crawled.index.search("owls"))) == [f"{crawled.origin}/b", "note"]
    assert [visit.path for visit in crawled.visits].count("/robots.txt") == 1


def test_a_killed_crawl_goes_on_where_it_was(site):
    names = [f"/p{number}" for number in range(8)]
    site.pages = {"/": html("Home", *names)} | {name: html(name) for name in names[:5]}
    reached, killed = threading.Event(), threading.Event()

    def stall(path):
        if path in names:
            reached.set()
            killed.wait(60)
        return html(path) if path in names else Reply(status=404)

    site.otherwise = stall
    with subprocess.Popen([*CLI, "index", "index", site.origin, "--delay", "0"]) as process:
        assert reached.wait(120)
        process.kill()
    [journal] = site.index.path.glob("*.crawl")
    [torn] = (path for path in journal.glob("*") if b"<p>/p1<" in path.read_bytes())
    torn.write_bytes(b"<p>")
    site.pages |= {name: html(name) for name in names[5:]}
    try:
        assert site.crawl().added == 9
        assert site.asked == ["/p1", *names[5:]]
    finally:
        killed.set()
    assert not journal.exists()


def test_an_interrupted_crawl_is_forgotten_after_a_day_or_a_delete(crawled):
    def interrupt():
        def stop(activity, done, total):
            if done == 3:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            crawled.crawl(progress=stop)
        [journal] = crawled.index.path.glob("*.crawl")
        return journal

    os.utime(interrupt(), (0, 0))
    crawled.crawl()
    assert sorted(crawled.asked) == ALL
    journal = interrupt()
    crawled.index.delete(f"{crawled.origin}/b")
    assert not journal.exists()
