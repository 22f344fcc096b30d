"""A URL's Page at the least cost: from the journal, by a conditional request, or downloaded."""

from collections.abc import Callable, Mapping
from email.message import Message
from typing import Protocol

from searchlab.ingest.crawl import FetchError
from searchlab.ingest.crawl.connection import Reply
from searchlab.ingest.crawl.fetcher import Fetcher
from searchlab.ingest.crawl.journal import Journal
from searchlab.ingest.crawl.page import Page
from searchlab.ingest.crawl.scope import Scope

MAX_REDIRECTS = 10
REDIRECT_LOOP = f"it redirects in a loop, or more than {MAX_REDIRECTS} times"

_REDIRECTS = (301, 302, 303, 307, 308)


class ReplyReader(Protocol):
    """There is one for documents, one for sitemaps and one for robots.txt."""

    role: str  # It begins the keys of its pages, since a URL may be read in two ways.
    is_journaled: bool  # whether a resumed crawl may use what it gave before

    def limit(self, url: str, headers: Message) -> int:
        """The most bytes of the body to read."""

    def read(self, scope: Scope, url: str, reply: Reply) -> Page: ...


class PageCache:
    def __init__(self, fetcher: Fetcher, journal: Journal, earlier: Mapping[str, Page]) -> None:
        self.pages: dict[str, Page] = {}  # of this crawl
        self.earlier = earlier
        self.allows: Callable[[str], bool] = lambda url: True  # until robots.txt is read
        self._fetcher = fetcher
        self._journal = journal

    def get(self, scope: Scope, url: str, reader: ReplyReader, anew: bool = False) -> Page:
        """`anew` downloads it whatever is known. Raises FetchError."""
        key = reader.role + url
        page = None if anew else self._journal.find(key)
        if page is None:
            page, body = self._request(scope, url, reader, None if anew else self.earlier.get(key))
            if reader.is_journaled and page.status < 400:  # The others are asked for again.
                self._journal.add(key, page, body)
        self.pages[key] = page
        return page

    def get_through_redirects(self, scope: Scope, url: str, reader: ReplyReader) -> Page:
        """They may lead anywhere on the host. The last one is returned if there are too many."""
        page = self.get(scope, url, reader)
        for _ in range(MAX_REDIRECTS):
            if page.redirect:
                page = self.get(scope, page.redirect, reader)
        return page

    def _request(
        self, scope: Scope, url: str, reader: ReplyReader, old: Page | None
    ) -> tuple[Page, bytes | None]:
        def ask(target: str) -> Reply:
            return self._fetcher.get(target, validators, lambda found: reader.limit(url, found))

        validators = old.validators if old else {}
        reply = ask(url)
        # Without cookies, a site may insist on a session in the URL. It stays out of the id.
        if _target(scope, url, reply) == url != (session := _target(scope, url, reply, True)):
            if not self.allows(session):
                raise FetchError("it redirects to a session, which robots.txt disallows")
            reply = ask(session)
        if reply.status == 304 and old and validators:
            # A server's settings can add this header and leave the ETag as it is.
            if _robots_tag(reply) in ("", old.robots_tag):
                return old, None
            return self._request(scope, url, reader, None)
        if reply.status != 200:
            return Page(reply.status, redirect=_target(scope, url, reply)), None
        page = reader.read(scope, url, reply)
        page.etag = reply.headers.get("ETag", "")
        page.last_modified = reply.headers.get("Last-Modified", "")
        page.robots_tag = _robots_tag(reply)
        return page, reply.body if page.digest else None


def _robots_tag(reply: Reply) -> str:
    return ", ".join(reply.headers.get_all("X-Robots-Tag", []))


def _target(scope: Scope, url: str, reply: Reply, keeps_session: bool = False) -> str:
    if reply.status not in _REDIRECTS:
        return ""
    # A header is read as Latin-1, but servers write paths in UTF-8.
    location = reply.headers.get("Location", "").encode("latin-1").decode(errors="surrogateescape")
    if target := location and scope.resolve(url, location, keeps_session):
        return target
    raise FetchError("it redirects to something that is no http or https address")
