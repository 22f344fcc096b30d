"""The URLs that wait for their visit, and the limits that keep a crawl out of endless spaces."""

import re
from collections import Counter, deque
from collections.abc import Iterable
from typing import NamedTuple

from searchlab.ingest.crawl import CrawlEndedError

MAX_URLS = 1_000_000
MAX_DEPTH = 1000  # links from the start or from a sitemap
MAX_REPEATS = 4  # of one name in a path, as a wrong relative link makes them
MAX_GENERATED_RUN = 50

# It has a query, or ends in a date or a year, as the pages of calendars and of searches do.
_GENERATED = re.compile(r"\?|(?:[/_-]\d{4}(?:[/-]\d\d?){1,2}(?:\.\w+)?|/[12]\d{3})/?\Z")


class Lead(NamedTuple):
    url: str
    depth: int = 0
    run: int = 0  # how many generated pages in a row led here, and to no new plain page


class Frontier:
    """Breadth first, and plain URLs before generated ones, so that a trap starves no real page."""

    def __init__(self) -> None:
        self.trapped: dict[str, None] = {}  # URLs that were past a limit
        self._seen: set[str] = set()
        self._plain: deque[Lead] = deque()
        self._generated: deque[Lead] = deque()

    def __len__(self) -> int:
        return len(self._plain) + len(self._generated)

    def pop(self) -> Lead:
        return (self._plain or self._generated).popleft()

    def add(self, urls: Iterable[str], source: Lead | None = None) -> None:
        """`source` is the page that links to them."""
        new = {url: bool(_GENERATED.search(url)) for url in urls if url not in self._seen}
        depth = source.depth + 1 if source else 0
        run = source.run + 1 if source and all(new.values()) else 0
        for url, is_generated in new.items():
            if len(self._seen) + len(self.trapped) >= MAX_URLS:
                raise CrawlEndedError(f"the site has over {MAX_URLS:,} URLs, which is the limit")
            if depth > MAX_DEPTH or run > MAX_GENERATED_RUN or _repeats(url) > MAX_REPEATS:
                self.trapped[url] = None
                continue
            self._seen.add(url)
            self.trapped.pop(url, None)
            (self._generated if is_generated else self._plain).append(Lead(url, depth, run))


def _repeats(url: str) -> int:
    names = Counter(url.partition("?")[0].split("/")[3:])
    return max(names.values())
