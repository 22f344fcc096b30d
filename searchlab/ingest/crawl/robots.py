"""What a site allows crawlers: robots.txt as RFC 9309 has it, and a page's robots tags."""

import re
import time
from collections.abc import Iterable
from email.message import Message

from protego import Protego

from searchlab.ingest.crawl import AGENT, CrawlEndedError, FetchError
from searchlab.ingest.crawl.connection import Reply
from searchlab.ingest.crawl.fetcher import answered
from searchlab.ingest.crawl.page import Page
from searchlab.ingest.crawl.page_cache import PageCache
from searchlab.ingest.crawl.scope import Scope

MAX_BYTES = 500 * 1024
_VALID_SECONDS = 24 * 3600
_USER_AGENT = re.compile(r"(?im)^[ \t]*user-agent[ \t]*:[ \t]*([\w-]+)[^\r\n]*")
# In `X-Robots-Tag: otherbot: noindex`, what follows a name is for that crawler alone.
_ADDRESSEE = re.compile(r"\s*(?!max-|unavailable_after)([a-z][\w-]*)\s*:")


class Robots:
    """If the file is missing, all is allowed. If it cannot be reached, nothing is."""

    def __init__(self, cache: PageCache, scope: Scope) -> None:
        url = f"{scope.origin}/robots.txt"
        try:
            page = cache.get_through_redirects(scope, url, _RobotsReader())
            if page.status >= 500:
                raise FetchError(answered(page.status))
        except FetchError as error:
            raise CrawlEndedError(f"its robots.txt must be read first, but {error}") from None
        self._rules = Protego.parse(_USER_AGENT.sub(_whole_name, page.rules))
        self._read_at = time.monotonic()
        self.delay = self._rules.crawl_delay(AGENT) or 0
        self.sitemaps = [
            found for link in self._rules.sitemaps if (found := scope.resolve(url, link))
        ]

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._read_at > _VALID_SECONDS

    def allows(self, url: str) -> bool:
        return self._rules.can_fetch(url, AGENT)


def _whole_name(line: re.Match[str]) -> str:
    """Protego would take `search` for our name, and `searchlab/1.0` for another's."""
    return f"User-agent: {AGENT if line[1].lower() == AGENT else 'other'}"


class _RobotsReader:
    role = "robots "
    is_journaled = False

    def limit(self, url: str, headers: Message) -> int:
        return MAX_BYTES

    def read(self, scope: Scope, url: str, reply: Reply) -> Page:
        # Half of a rule would match more than the whole.
        body = reply.body.rpartition(b"\n")[0] if reply.is_cut else reply.body
        return Page(rules=body.decode("utf-8-sig", "replace"))


def directives(headers: Message, tags: Iterable[str]) -> set[str]:
    """Such as noindex and nofollow, from X-Robots-Tag and from the contents of meta tags."""
    words = {word for tag in tags for word in re.split(r"[,;\s]+", _without_values(tag))}
    for header in headers.get_all("X-Robots-Tag", []):
        addressee = AGENT
        for part in header.lower().split(","):
            if named := _ADDRESSEE.match(part):
                addressee, part = named[1], part[named.end() :]
            if addressee == AGENT:
                words.update(_without_values(part).split())
    return words | ({"noindex", "nofollow"} if "none" in words else set())


def _without_values(text: str) -> str:
    """`max-image-preview: none` forbids nothing."""
    return re.sub(r":\s*[\w-]+", "", text.lower())
