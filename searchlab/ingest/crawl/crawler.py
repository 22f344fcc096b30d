"""Visit a site from its start and its sitemaps, and give each URL a verdict."""

from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from searchlab.ingest.crawl import GONE, CrawlEndedError, FetchError, OutageError
from searchlab.ingest.crawl.documents import (
    NO_DOCUMENT,
    NOINDEX,
    DocumentReader,
    is_no_document,
    may_have_links,
)
from searchlab.ingest.crawl.fetcher import Fetcher, answered
from searchlab.ingest.crawl.frontier import Frontier, Lead
from searchlab.ingest.crawl.notices import LEAST_REPLACED, behind_notice
from searchlab.ingest.crawl.page import Page
from searchlab.ingest.crawl.page_cache import MAX_REDIRECTS, REDIRECT_LOOP, PageCache
from searchlab.ingest.crawl.robots import Robots
from searchlab.ingest.crawl.scope import Scope
from searchlab.ingest.crawl.sitemaps import SITEMAP, SitemapReader
from searchlab.ingest.crawl.urls import page_name
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources.folder_source import patterns
from searchlab.progress import Progress

MAX_SITEMAPS = 200
OUTAGE_RUN = 5  # After so many failures in a row, the crawl checks whether the site is up.

_REQUESTS_A_PAGE, _SPARE_REQUESTS = 3, 100  # for redirects, copies and dead links
_DISALLOWED = "disallowed by robots.txt"


class Verdict(NamedTuple):
    """`withdrawn` is the site's word that the page is not to be had, and `failed` is no word."""

    kind: Literal["document", "left out", "withdrawn", "failed"]
    cause: str = ""
    document: str = ""  # the URL of the document that stands for it, if there is one


_UNDER_WAY = Verdict("failed", REDIRECT_LOOP)  # Only a loop comes back to a visit before its end.


class Crawler:
    def __init__(
        self,
        scope: Scope,
        options: ReaderOptions,
        fetcher: Fetcher,
        cache: PageCache,
        has_body: Callable[[str, Page], bool],
    ) -> None:
        """`has_body` tells whether the index or the journal has the content of this page."""
        self.scope = scope
        self.verdicts: dict[str, Verdict] = {}
        self.bad_sitemaps: dict[str, str] = {}  # with the cause
        self.frontier = Frontier()
        self._max_pages = options.max_pages
        self._include = patterns(options.include or ["*"])
        self._exclude = patterns(options.exclude)
        self._fetcher, self._cache, self._has_body = fetcher, cache, has_body
        self._reader = DocumentReader(options)
        self._originals: dict[tuple[str, str], str] = {}  # documents, by their name and likeness
        self._requests = self._failures_in_a_row = 0
        self._last_answered = ""
        self._has_failed = False

    def run(self, known: Collection[str], progress: Progress) -> None:
        """`known` are the URLs that the index has. Raises CrawlEndedError if it cannot finish."""
        progress("Crawling", 0, None)
        self._read_robots()
        try:
            self._visit(Lead(self.scope.start))
            self._read_sitemaps()
            self._visit_all(progress)
            # What failed may have been the only way to some pages, so each must speak for itself.
            is_in_doubt = self._has_failed or self.bad_sitemaps or self.frontier.trapped
            if is_in_doubt or self._meets_notice(known):
                self.frontier.add(self._unvisited(known))
                self._visit_all(progress)
        except CrawlEndedError:
            for url in self._unvisited(known):  # These verdicts need no request.
                if refusal := self._refusal(url):
                    self.verdicts[url] = refusal
            raise
        finally:
            hidden = self._forget_notice()
        if hidden:
            cause = f"{len(hidden)} pages, such as {hidden[0]}, now give one and the same notice"
            raise CrawlEndedError(cause)
        # A site that has moved to HTTPS is found there only through its start.
        start = self.verdicts[self.scope.start]
        if start.kind == "failed" and any(url not in self.verdicts for url in known):
            raise CrawlEndedError(start.cause)

    def _unvisited(self, known: Collection[str]) -> list[str]:
        return [url for url in known if url not in self.verdicts and self.scope.contains(url)]

    def _meets_notice(self, known: Collection[str]) -> bool:
        """A notice has no links to the pages that it hides, so a few of those are tried."""
        unlinked = (url for url in self._unvisited(known) if not self._refusal(url))
        for url in islice(unlinked, LEAST_REPLACED):
            with suppress(FetchError):
                self._cache.get(self.scope, url, self._reader)
        hidden = behind_notice(self._cache.earlier, self._cache.pages)
        return any(url in self.verdicts for url in hidden)

    def _forget_notice(self) -> list[str]:
        """Returns the visited URLs that gave it. They count as unvisited from now on."""
        hidden = behind_notice(self._cache.earlier, self._cache.pages)
        for url in hidden:
            del self._cache.pages[url]
        return [url for url in hidden if self.verdicts.pop(url, None)]

    def _read_robots(self) -> None:
        self._robots = Robots(self._cache, self.scope)
        self._cache.allows = self._robots.allows
        self._fetcher.slow_down(self._robots.delay)

    def _read_sitemaps(self) -> None:
        scope = self.scope
        named = [url for url in self._robots.sitemaps if scope.is_on_host(url)]
        usual = [scope.folder + "sitemap.xml", *[scope.origin + "/sitemap.xml"] * (not named)]
        waiting, seen = deque([*named, *usual]), set()
        guessed = {*usual} - {*named}  # These need not exist.
        while waiting:
            url = waiting.popleft()
            if url in seen or not scope.is_on_host(url) or not self._robots.allows(url):
                continue
            seen.add(url)
            if len(seen) > MAX_SITEMAPS:
                self.bad_sitemaps[url] = f"a crawl reads at most {MAX_SITEMAPS} sitemaps"
                return
            try:
                page = self._cache.get(scope, url, SitemapReader())
                if url not in guessed and not page.redirect and page.left_out != SITEMAP:
                    is_page = page.status == 200
                    raise FetchError("it is no sitemap" if is_page else answered(page.status))
            except FetchError as error:
                self.bad_sitemaps[url] = str(error)
            else:
                leaves_host = bool(page.redirect) and not scope.is_on_host(page.redirect)
                self._has_failed |= page.has_failed or leaves_host
                if url in guessed:
                    guessed.add(page.redirect)
                waiting += [page.redirect] if page.redirect else page.sitemaps
                self.frontier.add(page.links)

    def _visit_all(self, progress: Progress) -> None:
        while self.frontier:
            progress("Crawling", len(self.verdicts), len(self.verdicts) + len(self.frontier))
            if self._robots.is_stale:
                self._read_robots()
            cause = self._visit(self.frontier.pop()).cause
            if self._failures_in_a_row >= OUTAGE_RUN:
                self._check_site_is_up(cause)

    def _check_site_is_up(self, cause: str) -> None:
        """Else a row of broken pages would hide all that come after them."""
        with suppress(FetchError):
            if url := self._last_answered:
                reply = self._fetcher.get(url, self._cache.pages[url].validators, lambda _: 0)
                if not Page(reply.status).has_failed:
                    self._failures_in_a_row = 0
                    return
        raise CrawlEndedError(f"the site is down or refuses the crawl: {cause}")

    def _visit(self, lead: Lead, hops: int = 0) -> Verdict:
        """`hops` counts the redirects and canonical links that led here."""
        url = lead.url
        if url not in self.verdicts:
            if hops > MAX_REDIRECTS:
                return _UNDER_WAY
            self.verdicts[url] = _UNDER_WAY
            try:
                self.verdicts[url] = self._refusal(url) or self._judge(lead, hops)
            except FetchError as error:
                self._failures_in_a_row += isinstance(error, OutageError)
                self.verdicts[url] = Verdict("failed", str(error))
            except CrawlEndedError:
                del self.verdicts[url]
                raise
            self._has_failed |= self.verdicts[url].kind == "failed"
        return self.verdicts[url]

    def _refusal(self, url: str) -> Verdict | None:
        """Why it is not even requested. An unwanted page is, if it may lead to wanted ones."""
        if not self._robots.allows(url):
            return Verdict("withdrawn", _DISALLOWED)
        if is_no_document(url):
            return Verdict("left out", NO_DOCUMENT)
        cause = self._unwanted(url)
        if cause and url != self.scope.start and (cause == "excluded" or not may_have_links(url)):
            return Verdict("left out", cause)
        return None

    def _unwanted(self, url: str) -> str:
        names = self.scope.names(url)
        if any(map(self._exclude.match_file, names)):
            return "excluded"
        return "" if any(map(self._include.match_file, names)) else "not included"

    def _judge(self, lead: Lead, hops: int, anew: bool = False) -> Verdict:
        url, page = lead.url, self._get(lead.url, anew)
        if page.redirect:
            return self._follow_redirect(lead, page, hops)
        if page.status != 200:
            return Verdict("withdrawn" if page.status in GONE else "failed", answered(page.status))
        likeness = page_name(url), page.likeness
        # A copy under another query differs only by its links, which would make more copies.
        if "?" not in url or likeness not in self._originals:
            self.frontier.add(page.links, lead)
        if cause := page.left_out or self._unwanted(url):
            return Verdict("withdrawn" if cause == NOINDEX else "left out", cause)
        if page.canonical not in ("", url):
            self.verdicts[url] = Verdict("document", document=url)  # That one may lead back here.
            original = self._visit(lead._replace(url=page.canonical), hops + 1).document
            if original not in ("", url):
                return Verdict("withdrawn", f"its canonical page is {original}", original)
        if original := self._originals.get(likeness, ""):
            return Verdict("withdrawn", f"a copy of {original}", original)
        if not anew and not self._has_body(url, page):
            return self._judge(lead, hops, anew=True)
        self._originals[likeness] = url
        return Verdict("document", document=url)

    def _get(self, url: str, anew: bool) -> Page:
        most = self._max_pages
        is_full = len(self._originals) >= most
        if is_full or self._requests >= _REQUESTS_A_PAGE * most + _SPARE_REQUESTS:
            raise CrawlEndedError(f"it has reached the limit of `max_pages={most}`")
        self._requests += 1
        page = self._cache.get(self.scope, url, self._reader, anew)
        if page.has_failed:
            self._failures_in_a_row += 1
        else:
            self._failures_in_a_row, self._last_answered = 0, url
        return page

    def _follow_redirect(self, lead: Lead, page: Page, hops: int) -> Verdict:
        target, scope = page.redirect, self.scope
        if lead.url == scope.start and scope.origin != scope.secure_origin:
            secure = Scope(scope.secure_origin + scope.start.removeprefix(scope.origin))
            if secure.contains(target):  # The whole site is on HTTPS.
                self.scope = secure
                self._read_robots()
                self.frontier.add([secure.start])
        if not self.scope.contains(target):
            cause = f"it redirects to {target}, which is outside {self.scope.folder}"
            return Verdict("withdrawn" if page.has_moved else "failed", cause)
        found = self._visit(lead._replace(url=target), hops + 1)
        if found.kind == "failed":
            return found
        cause = f"it redirects to {target}" + f" ({found.cause})" * (not found.document)
        return Verdict("withdrawn" if page.has_moved else "left out", cause, found.document)
