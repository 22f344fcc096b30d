"""Which URLs belong to a site: those at or below the one that the user gave."""

import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

from searchlab.ingest.crawl.urls import resolved, split_origin

MAX_LINKS = 200_000  # of one page or sitemap
MAX_URL_CHARACTERS = 2000

_PAGE = re.compile(r"(?i)[^/]*\.(?:[xs]?html?|php|aspx?|jsp|cgi|xml)\Z")
# Some servers decode a path twice, or take `..;` and `..\` for `../`.
_WAY_UP = re.compile(r"[/\\]\.\.(?:[/\\;\0]|\Z)")


class Scope:
    """`/guide`, `/guide/` and `/guide/intro.html` all stand for the folder `/guide/`."""

    def __init__(self, start: str) -> None:
        self.start = start
        self.origin, target = split_origin(start)
        path = _PAGE.sub("", target.partition("?")[0])
        self.folder = self.origin + path.removesuffix("/") + "/"
        self._insecure = self.origin.replace("https://", "http://") + "/"
        self._resolve = lru_cache(1 << 16)(self._within)  # Neighbouring pages share most links.

    @property
    def secure_origin(self) -> str:
        """The only other origin that is still the same host."""
        return self.origin.replace("http://", "https://")

    def contains(self, url: str) -> bool:
        path = url.partition("?")[0]
        if len(url) > MAX_URL_CHARACTERS or not f"{path}/".startswith(self.folder):
            return False
        return not _WAY_UP.search(unquote(unquote(path)))

    def is_on_host(self, url: str) -> bool:
        return split_origin(url)[0] in (self.origin, self.secure_origin)

    def resolve(self, base: str, link: str, keeps_session: bool = False) -> str | None:
        """A site on HTTPS often names its own pages with http://."""
        url = resolved(base, link, keeps_session)
        if url and url.startswith(self._insecure):
            return self.origin + split_origin(url)[1]
        return url

    def links_within(self, base: str, links: Iterable[str]) -> tuple[str, ...]:
        if len(base) > MAX_URL_CHARACTERS:
            return ()
        short = (link for link in islice(links, MAX_LINKS) if len(link) <= MAX_URL_CHARACTERS)
        folder = base.partition("?")[0].rpartition("/")[0] + "/"
        found = dict.fromkeys(
            self._resolve(base if link[:1] in ("", "?") else folder, link) for link in short
        )
        return tuple(filter(None, found))

    def names(self, url: str) -> tuple[str, str]:
        """Its path from the folder, for patterns to match: without its query, and with it."""
        path, mark, query = url.partition("?")
        name = unquote(path[len(self.folder) :])
        name += "index.html" * (name[-1:] in ("", "/"))
        return name, name + mark + query

    def _within(self, base: str, link: str) -> str | None:
        url = self.resolve(base, link)
        return sys.intern(url) if url and self.contains(url) else None
