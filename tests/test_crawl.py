"""What a crawl finds, and what it leaves alone."""

import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from handmade import pdf_file, word_file
from support import ids, saved
from web_site import Reply, html, redirect, running

import searchlab
from searchlab.commands.main import cli

pytest_plugins = ["web_site"]

PDF = pdf_file("BT /F1 12 Tf 72 700 Td (Herons) Tj ET", "BT /F1 12 Tf 72 700 Td (Egrets) Tj ET")


def typed(body, kind, **headers):
    return Reply(body, headers={"Content-Type": kind, **headers})


def sitemap(*urls, item="url", root="urlset"):
    items = "".join(f"<{item}><loc> {url} </loc></{item}>" for url in urls)
    return f'<?xml version="1.0"?><{root} xmlns="urn:sitemap">{items}</{root}>'


@pytest.mark.parametrize("start", ["/guide", "/guide/", "/guide/index.html", "/guide/#top"])
def test_it_stays_below_the_address(site, start):
    with running() as other:
        ways_out = [
            *("/", "../secret", "/guidebook", "%2e%2E/secret", "..%2fsecret", "..;/secret"),
            *("%252e%252e/secret", "..\\secret", f"{site.origin}/guide/../secret", "mailto:a@b"),
            *(f"{other.origin}/guide/", f"//127.0.0.1:{other.server_port}/guide/", "http://["),
            *(f"{site.origin}@127.0.0.1:{other.server_port}/guide/", "file:///guide/"),
        ]
        home = html("Home", "a#one", "a#two", "%61", "./", "index.html", "out", "far", *ways_out)
        site.pages = {
            "/guide": redirect("/guide/"),
            "/guide/": home,
            "/guide/index.html": home,
            "/guide/a": html("A", "caf&eacute; x?b=1&copy=2"),
            "/guide/caf%C3%A9%20x?b=1&copy=2": html("Coffee"),
            "/guide/out": redirect("/secret"),
            "/guide/far": redirect(f"{other.origin}/guide/"),
            "/robots.txt": f"Sitemap: {other.origin}/sitemap.xml",
            "/sitemap.xml": sitemap(f"{other.origin}/guide/", f"{site.origin}/secret"),
        }
        site.crawl(start)
    first = "/guide/index.html" if "index" in start else "/guide/"
    assert site.indexed == sorted([first, "/guide/a", "/guide/caf%C3%A9%20x?b=1&copy=2"])
    assert set(site.asked) <= site.pages.keys()
    assert len(set(site.asked)) == len(site.asked)
    assert not other.visits
    assert {visit.headers["User-Agent"] for visit in site.visits} == {"searchlab"}


def test_the_spellings_of_an_address_are_one_source(site):
    site.pages = {"/guide": redirect("/guide/"), "/guide/": html("Home")}
    site.crawl("/guide/")
    assert site.crawl("/guide").unchanged == 1
    assert not site.downloaded
    assert site.index.info().sources == {f"{site.origin}/guide": 1}
    assert site.index.delete(sources=[f"{site.origin}/guide/index.html"]) == 1


def test_links_are_found_as_a_browser_finds_them(site):
    site.pages["/"] = """<BASE href='/in/'><link rel=stylesheet href=style><link rel=next href=next>
        <A title="a > b" HREF = bare><a rel="external nofollow" href=no><a data-href=no>
        <!-- <a href=no> --><script>"<a href=no>"</script><area href=area><iframe src=frame>
        </iframe><a href="photo.JPG"><a href="all.tar.gz"><a href="\n spaced ">"""
    site.otherwise = html
    site.crawl()
    assert site.asked == ["/", "/in/next", "/in/bare", "/in/area", "/in/frame", "/in/spaced"]


def test_sitemaps(site, caplog):
    at = site.origin
    inner = (f"{at}/{name}" for name in ("a.xml.gz", "b.txt", "maps", "bad", "bomb", "moved"))
    site.pages = {
        "/robots.txt": f"Sitemap: {at}/maps",
        "/maps": "\ufeff\n" + sitemap(*inner, item="sitemap", root="sitemapindex"),
        "/a.xml.gz": gzip.compress(sitemap(f"{at}/d/a?x=1&amp;y=2", f"{at}/e").encode()),
        "/b.txt": f"{at}/d/b\r\n\r\n",
        "/moved": redirect("/c"),
        "/c": sitemap(f"{at}/d/c"),
        "/d/sitemap.xml": sitemap(f"{at}/d/d"),
        "/bad": "<urlset><url>",
        "/bomb": '<!DOCTYPE u [<!ENTITY a "b">]><urlset>&a;</urlset>',
    }
    site.otherwise = html
    site.crawl("/d/")
    assert site.indexed == ["/d/", "/d/a?x=1&y=2", "/d/b", "/d/c", "/d/d"]
    assert f"{at}/bad is not read: it is not valid XML" in caplog.text
    assert f"{at}/bomb is not read: it declares XML entities" in caplog.text


RULES = "User-agent: *\nDisallow: /\n\nUser-agent: SearchLab\nDisallow: /a\nAllow: /a*k$\n"


@pytest.mark.parametrize(
    ("robots", "expected"),
    [
        (RULES, ["/", "/aok"]),
        ("\ufeffUser-agent: *\r\nDisallow: /ano\r\n", ["/", "/aok"]),
        (redirect("/rules"), ["/", "/aok"]),
        (RULES + "# more\n" * 80_000 + "Disallow: /", ["/", "/aok"]),
        (Reply(RULES, 403), ["/", "/ano", "/aok"]),
        (redirect("/robots.txt"), ["/", "/ano", "/aok"]),
        ("User-agent: search\nAllow: /\n\nUser-agent: *\nDisallow: /ano", ["/", "/aok"]),
        ("User-agent: searchlab/1.0\nDisallow: /ano", ["/", "/aok"]),
    ],
    ids=["groups", "BOM", "redirect", "long", "4xx", "loop", "part of our name", "version"],
)
def test_robots_txt(site, robots, expected):
    site.pages = {"/robots.txt": robots, "/rules": RULES, "/": html("Home", "ano", "aok")}
    site.otherwise = html
    site.crawl()
    assert site.indexed == sorted(set(site.asked) - {"/rules"}) == expected


def test_nothing_is_asked_for_without_the_sites_consent(site):
    with running() as other:
        for robots, cause in [
            (Reply(status=503), "robots.txt must be read first, but the server answered 503"),
            (Reply(status=501), "answered 501"),
            (Reply(status=429), "answered 429"),
            (redirect(f"{other.origin}/robots.txt"), "on another host"),
            ("User-agent: *\nDisallow: /", "disallowed by robots.txt"),
            ("User-agent: *\nCrawl-delay: 9999", "over 300 s between requests"),
        ]:
            site.pages = {"/robots.txt": robots, "/": html("Home")}
            with pytest.raises(searchlab.SearchlabError, match=f"{site.origin}/: .*{cause}"):
                site.crawl()
            assert not site.asked + other.visits
            assert not site.index.path.exists()


@pytest.mark.parametrize(
    ("tag", "header", "expected"),
    [
        ("<meta name=ROBOTS content='NOINDEX'>", None, ["/b"]),
        ("<meta name=searchlab content='index,nofollow'>", None, ["/a"]),
        ("<meta name=robots content=none>", None, []),
        ("<meta name=otherbot content=none>", None, ["/a", "/b"]),
        ("<meta name=robots content='max-image-preview: none'>", None, ["/a", "/b"]),
        ("", "max-snippet: 5, noindex", ["/b"]),
        ("", "otherbot: noindex, nofollow", ["/a", "/b"]),
        ("", "otherbot: noindex, searchlab: nofollow", ["/a"]),
    ],
)
def test_robots_tags(site, tag, header, expected):
    page = Reply(html("A", "b", head=tag), headers={"X-Robots-Tag": header})
    site.pages = {"/": html("Home", "a"), "/a": page, "/b": html("B")}
    site.crawl()
    assert site.indexed == ["/", *expected]


def test_a_canonical_page_stands_for_its_copies_if_it_can(site, caplog):
    def naming(target):
        return html(f"Like {target}", head=f"<link rel=canonical href='{target}'>")

    site.pages = {
        "/print": naming("real"),
        "/real": naming("real"),
        "/header": Reply(html("H"), headers={"Link": '</x>; rel=next, </real>; rel="canonical"'}),
        "/static": html("Moved", head="<meta http-equiv=refresh content='0; URL=real'>"),
        "/orphan": naming("missing"),
        "/mirror": naming("file:///usr/share/mirror"),
        "/one": naming("two"),
        "/two": naming("one"),
        "/back/": naming("/back"),
        "/back": redirect("/back/"),
    }
    site.pages["/"] = html("Home", *site.pages)
    assert not site.crawl().skipped
    assert site.indexed == ["/", "/back/", "/mirror", "/one", "/orphan", "/real"]


def test_documents_are_read_by_their_type_and_charset(site, caplog):
    word = word_file("<w:p><w:r><w:t>Cranes</w:t></w:r></w:p>")
    named = {"Content-Disposition": 'attachment; filename="a.docx"'}
    site.pages = {
        "/paper": typed(PDF, "application/pdf"),
        "/get?id=1": typed(word, "application/octet-stream", **named),
        "/notes.md": typed("# Storks\n\nThey nest.", "text/plain"),
        "/russian": typed(html("Цапля").encode("koi8-r"), "text/html; charset=KOI8-R"),
        "/wide": typed(html("Ibis", "packed").encode("utf-16"), "text/html; charset=utf-16"),
        "/picture": typed(b"GIF89a", "image/gif"),
        "/blob": typed(bytes(range(32)) * 9, "application/octet-stream"),
        "/broken.pdf": typed(PDF[:100], "application/pdf"),
    }
    site.pages["/"] = html("Home", *site.pages)
    packed = gzip.compress(html("Rails").encode())
    site.pages["/packed"] = Reply(packed, headers={"Content-Encoding": "gzip"})
    assert site.crawl().skipped == 1
    assert f"Skipped {site.origin}/broken.pdf" in caplog.text
    expected = {
        "egrets": "/paper#page=2",
        "cranes": "/get?id=1",
        "nest": "/notes.md#storks",
        "цапля": "/russian",
        "ibis": "/wide",
        "rails": "/packed",
    }
    for query, url in expected.items():
        assert [hit.url for hit in site.index.search(query)] == [site.origin + url]
    assert len(site.indexed) == len(expected) + 1


@pytest.mark.parametrize("value", ["*=idna''%ff", "*=unicode_escape''a.\\ud800", "*0=a; {0}*=b"])
def test_a_malformed_parameter_of_a_header_is_passed_over(site, value):
    named = {"Content-Disposition": "attachment; filename" + value.format("filename")}
    site.pages["/"] = typed("Owls", "text/plain; charset" + value.format("charset"), **named)
    assert site.crawl().added == 1


def test_include_and_exclude(site):
    site.pages = {
        "/d/": html("Home", "api/", "old/a.html", "notes.txt", "api/?print=1"),
        "/d/api/": html("API", "b.html"),
    }
    site.otherwise = html
    site.crawl("/d/", include=["api/**"], exclude=["old/", "*print=*"])
    assert site.indexed == ["/d/api/", "/d/api/b.html"]
    assert site.asked == ["/d/", *site.indexed]


def test_the_commands_on_a_site(site, tiny):
    def run(*arguments):
        result = CliRunner().invoke(cli, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        return result.stdout

    owls = "<title>Birds</title><h1>Birds</h1><p>Many.<h2 id=owls>Owls</h2><p>They hunt voles."
    dated = {"Last-Modified": "Sat, 03 Jan 2026 04:05:06 GMT"}
    site.pages = {"/": html("Home", "a/b", "c/", "gone"), "/a/b": Reply(owls, headers=dated)}
    site.pages["/c/"] = html("Other")
    url, start = f"{site.origin}/a/b", ("index", "index", site.origin, "--delay", 0)
    preview = run(*start, "--dry-run")
    assert f"read  {url} (html)" in preview
    assert f"skip  {site.origin}/gone (the server answered 404 Not Found)" in preview
    assert not Path("indexes").exists()
    assert run(*start, "--max-pages", 9).startswith("3 added")
    [hit] = json.loads(run("search", "index", "voles", "--format", "json"))
    assert (hit["id"], hit["url"], hit["section"]) == (url, f"{url}#owls", ["Birds", "Owls"])
    assert hit["metadata"] == {"extension": "html", "path": url, "modified": "2026-01-03T04:05:06Z"}
    assert not hit.keys() & {"path", "line", "changed"}
    assert f"{url}#owls, score" in run("search", "index", "voles")
    assert site.index.document(url).source == url
    assert f"{site.origin}/" in run("info", "index")
    [folders] = [facet for facet in site.index.facets() if facet.field == "path"]
    assert "".join(map(str, vars(folders).values())).count(f"'{site.origin}/a/%'") == 1
    run("check", "index")
    assert site.index.embed(tiny).documents == 3
    saved("Voles dig.", "d/a.txt")
    run("index", "index", "d")
    assert run("index", "index").startswith("0 added, 0 updated, 0 removed, 4 unchanged")
    assert sorted(ids(site.index.search("voles", ranker="bm25"))) == ["d/a.txt", url]


def test_sites_that_overlap_do_not_take_each_others_pages(site):
    site.pages = {"/": html("Home", "a/"), "/a/": html("A")}
    site.crawl()
    with pytest.raises(searchlab.SearchlabError, match="belongs to"):
        site.crawl("/a/")


@pytest.mark.parametrize("options", [{"max_pages": 0}, {"delay": -1}, {"delay": float("nan")}])
def test_bad_options(site, options):
    with pytest.raises(searchlab.UsageError, match=next(iter(options))):
        site.crawl(**options)
