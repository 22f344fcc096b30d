"""A crawl is gentle, ends on any site, and connects only where it may."""

import gzip
import socket
import ssl
import time
from base64 import b64encode
from email.utils import formatdate
from itertools import count, pairwise, repeat
from types import SimpleNamespace

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from urllib3.util import connection as sockets
from web_site import Reply, html, redirect, running

import searchlab
from searchlab.ingest.crawl import addresses, connection, documents, fetcher, urls

pytest_plugins = ["web_site"]


@pytest.fixture
def _no_waiting(monkeypatch):
    """The crawler's pauses only move the clock that it and the server read."""
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds

    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=sleep, time=time.time)
    monkeypatch.setattr(fetcher, "time", clock)
    monkeypatch.setattr("web_site.time", clock)


def gaps(site):
    return [round(after.time - before.time) for before, after in pairwise(site.visits)]


@pytest.mark.usefixtures("_no_waiting")
@pytest.mark.parametrize(("ours", "theirs", "gap"), [(None, "", 1), (0, 7, 7), (9, 7, 9)])
def test_the_longer_delay_holds(site, ours, theirs, gap):
    site.pages = {"/robots.txt": f"User-agent: *\nCrawl-delay: {theirs}", "/": html("Home")}
    site.crawl(delay=ours)
    assert gaps(site) == [gap, gap]


@pytest.mark.usefixtures("_no_waiting")
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after(site, as_date):
    wait = formatdate(time.time() + 100, usegmt=True) if as_date else "100"
    site.pages["/"] = [Reply(status=429, headers={"Retry-After": wait}), html("Home")]
    assert site.crawl().added == 1
    assert 90 < gaps(site)[1] <= 100


def test_a_site_that_is_down_is_left_alone_but_broken_pages_hide_no_others(site, caplog):
    names = [f"/p{number}" for number in range(30)]
    site.pages = {"/": html("Home", *names, "last"), "/last": html("Last")}
    site.pages |= dict.fromkeys(names, Reply(status=500))
    assert site.crawl().added == 2
    site.pages["/"] = [site.pages["/"], Reply(status=500)]
    site.crawl()
    assert len(set(site.asked)) == 6
    assert "the site is down" in caplog.text


def test_a_site_that_refuses_the_crawl_is_left_alone(site, caplog):
    names = [f"/p{number}" for number in range(30)]
    site.pages = {"/": html("Home", *names)} | {name: html(name) for name in names}
    site.crawl()
    site.pages = dict.fromkeys(site.pages, Reply(status=403))
    assert not site.crawl().removed
    assert len(site.asked) == 5
    assert "refuses the crawl: the server answered 403" in caplog.text


def test_failures_lead_to_no_request_for_a_disallowed_start(site):
    names = [f"/p{number}" for number in range(6)]
    site.pages = dict.fromkeys(names, Reply(status=500))
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /$"
    site.pages["/sitemap.xml"] = "\n".join(site.origin + name for name in names)
    with pytest.raises(searchlab.SearchlabError):
        site.crawl()
    assert set(site.asked) == set(names[:5])


def month(path):
    number = int(path[-4:])
    return html(f"Month {number}", f"?month={number - 1}", f"?month={number + 1}")


def year_or_month(path):
    year, _, number = path.removeprefix("/t/").partition("/")
    near = (int(year) * 12 + int(number or 1) + step for step in (-2, 0))
    return html(path, f"/t/{year}", *(f"/t/{n // 12}/{n % 12 + 1}" for n in near))


_SESSIONS = count(10**20)


@pytest.mark.parametrize(
    ("link", "trap", "most"),
    [
        ("t?month=5000", month, 104),
        ("t/2026/1", year_or_month, 400),
        ("t/", lambda path: html(path, "again/"), 7),
        ("t", lambda path: html("T", *(f"{n}?PHPSESSID={next(_SESSIONS)}" for n in "tu")), 4),
        ("t", lambda path: html("T", f"t;jsessionid={next(_SESSIONS)}"), 3),
        ("t", lambda path: html("T", *(f"{n}?visit={next(_SESSIONS)}" for n in "ttuu")), 12),
        ("t", lambda path: redirect("u" if path == "/t" else "t"), 4),
        ("t", lambda path: redirect(path + "x"), 13),
    ],
    ids=["months", "years", "relative", "session", "in path", "unknown session", "loop", "chain"],
)
def test_endless_sites_end(site, link, trap, most):
    site.pages = {"/": html("Home", link, "real"), "/real": html("Real")}
    site.pages |= dict.fromkeys(["/robots.txt", "/sitemap.xml"], Reply(status=404))
    site.otherwise = trap
    site.crawl()
    assert "/real" in site.indexed
    assert len(site.asked) <= most


def test_max_pages_ends_what_no_rule_knows(site):
    site.otherwise = lambda path: html(path, f"{path}a", f"{path}b")
    assert site.crawl(max_pages=7).added == len(site.asked) == 7


def test_a_site_may_insist_on_a_session(site):
    site.pages = {"/": redirect("/?sessionid=1", 302), "/?sessionid=1": html("Home")}
    site.crawl()
    assert site.indexed == ["/"]
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /*sessionid="
    site.crawl()
    assert site.asked == ["/"]


def dripping(pause):
    for _ in range(1000):
        time.sleep(pause)
        yield b"word "


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(repeat(b"word " * 1000)), "it has over 1 MB"),
        (Reply("Long", headers={"Content-Length": 10**12}), "it has over 1 MB"),
        (Reply(gzip.compress(bytes(9_000_000)), 200, {"Content-Encoding": "gzip"}), "it has over"),
        (Reply("Plain", headers={"Content-Encoding": "gzip"}), "its compressed reply is damaged"),
        (Reply(dripping(0.01)), "its reply took over 1 s"),
        (Reply(dripping(3)), "the server was silent for 0.7 s"),
    ],
)
def test_a_bad_reply_is_named_and_the_rest_is_indexed(site, reply, cause, monkeypatch, caplog):
    monkeypatch.setattr(documents, "MAX_TEXT_BYTES", 10**6)
    if "took" in cause:
        monkeypatch.setattr(connection, "REPLY_SECONDS", 1)
    if "silent" in cause:
        monkeypatch.setattr(connection, "SILENT_SECONDS", 0.7)
    site.pages = {"/": html("Home", "bad", "good"), "/bad": reply, "/good": html("Good")}
    assert site.crawl().skipped == 1
    assert site.indexed == site.asked[::2] == ["/", "/good"]
    assert f"{site.origin}/bad: {cause}" in caplog.text


def test_a_start_that_leads_elsewhere_is_named(site):
    site.pages["/old/"] = redirect("/new/")
    with pytest.raises(searchlab.SearchlabError, match=f"redirects to {site.origin}/new/, which"):
        site.crawl("/old/")


def test_a_password_is_sent_but_never_stored_or_shown(site, caplog):
    caplog.set_level("INFO")
    url = site.origin.replace("//", "//ann:s3cr%40t@")
    site.pages = {"/": html("Home", f"{url}/a", "bad"), "/a": html("A"), "/bad": Reply(status=401)}
    shown = repr(site.index.preview(url, delay=0))
    site.index.update(url, delay=0)
    assert site.indexed == ["/", "/a"]
    sent = {visit.headers["Authorization"] for visit in site.visits}
    assert sent == {"Basic " + b64encode(b"ann:s3cr@t").decode()}
    assert not site.index.path.stat().st_mode & 0o077
    assert f"since {site.origin}/ is private" in caplog.text
    for bad in f"{url}/missing/", "https://ann:s3cr/t@host/":
        with pytest.raises(searchlab.SearchlabError) as raised:
            site.index.update(bad, delay=0)
        shown += str(raised.value)
    assert "s3cr" not in shown + caplog.text
    assert not any(b"s3cr" in path.read_bytes() for path in site.index.path.iterdir())


def resolving(monkeypatch, *answers):
    """The name server gives these lists of addresses in turn, and is asked about no other name."""
    waiting, real = list(answers), socket.getaddrinfo

    def look_up(host, *arguments, **options):
        if host == "127.0.0.1":
            return real(host, *arguments, **options)
        assert host == "docs.test"
        return [(0, 0, 0, "", (address, 0)) for address in waiting.pop(0)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


PUBLIC = "100.128.0.1"  # No test connects to it.


@pytest.mark.parametrize(
    "private",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1"),
        *("::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::"),
    ],
)
def test_a_public_host_has_no_private_address(private, monkeypatch):
    resolving(monkeypatch, [private, PUBLIC], [private])
    assert addresses.look_up("docs.test", False) == ([PUBLIC], True)
    assert addresses.look_up("docs.test", False) == ([private], False)


def test_a_name_that_is_rebound_leads_to_no_private_address(monkeypatch, caplog):
    """No socket is opened: the replies are made up."""
    dialled = []

    def get(self, target, headers, limit):
        dialled.append(self._addresses)
        reply = connection.Reply(200, connection.Message(), html(target, "a").encode())
        return reply._replace(status=404) if "." in target else reply

    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setattr(connection.Connection, "get", get)
    resolving(monkeypatch, [PUBLIC], ["10.1.2.3"], ["10.1.2.3"])
    index = searchlab.Index("index")
    assert index.update("http://docs.test/", delay=0).added == 2
    assert index.update().unchanged == 2
    assert "had a public address, and now has the private one 10.1.2.3" in caplog.text
    with pytest.raises(searchlab.SearchlabError, match="had a public address"):
        index.preview()
    assert dialled == [[PUBLIC]] * 4


def test_a_site_that_moves_to_https_needs_a_certificate_for_its_name(site, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("docs.test").configure_cert(tls)
    resolving(monkeypatch, *[["127.0.0.1"]] * 3)
    site.otherwise = lambda path: redirect(f"https://docs.test{path}")
    with running(tls) as secure:
        ports, connect = {80: site.server_port, 443: secure.server_port}, sockets.create_connection

        def to_our_ports(place, *arguments, **options):
            assert place[0] == "127.0.0.1"
            return connect((place[0], ports[place[1]]), *arguments, **options)

        monkeypatch.setattr(sockets, "create_connection", to_our_ports)
        secure.pages = {"/d/": html("Home", "http://DOCS.test:80/d/a"), "/d/a": html("A")}
        with pytest.raises(searchlab.SearchlabError, match="certificate is not trusted"):
            site.index.update("http://docs.test/d/", delay=0)
        authority.cert_pem.write_to_path("authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        site.index.update("http://docs.test/d/", delay=0)
        site.pages["/d/"] = Reply(status=503)
        assert site.index.update().unchanged == 2
    assert site.indexed == ["https://docs.test/d/", "https://docs.test/d/a"]
    assert {visit.headers["Host"] for visit in secure.visits} == {"docs.test"}


@pytest.mark.parametrize(
    ("written", "url"),
    [
        (" HTTP://Bücher.test:80", "http://xn--bcher-kva.test/"),
        (
            "https://a:b@[::1]:8/%7e/x/%2E./%2f 100%?q=%c3%a9#x",
            "https://[::1]:8/~/%2F%20100%25?q=%C3%A9",
        ),
        ("http://a.test/?utm_source=x&sid=7&sid=0123456789abcdef", "http://a.test/?sid=7"),
        ("http://a.test:99999/", None),
        ("http://a b/", None),
    ],
)
def test_a_url_has_one_spelling(written, url):
    assert urls.normalised(written) == url


@given(st.lists(st.sampled_from([*"/\\.%?#&;=@:[ \n\0é\udc80a", "%2e", "..", "//", "sid=1"])))
def test_any_link_gives_a_settled_url_or_none(pieces):
    url = urls.resolved("http://a.test/b/", "".join(pieces))
    assert url is None or (url.isascii() and url.isprintable() and urls.normalised(url) == url)
