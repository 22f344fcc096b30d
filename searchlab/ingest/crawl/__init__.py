"""Download a web site. Start at `crawler.py`, which `sources/site_source.py` calls."""

AGENT = "searchlab"  # the name by which robots.txt and a page's robots tags address us
GONE = (404, 410)  # the statuses that drop a page


class FetchError(Exception):
    """A URL gave no usable answer, so nothing is known of its page."""


class OutageError(FetchError):
    """The fault is the server's or the network's, so other pages may well have it too."""


class CrawlEndedError(Exception):
    """No more requests may be made. What the crawl has found so far still holds."""
