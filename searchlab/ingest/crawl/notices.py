"""Recognise an outage that answers 200 OK, where one notice stands in for pages that differed."""

from collections import defaultdict
from collections.abc import Mapping

from searchlab.ingest.crawl.page import Page

LEAST_REPLACED = 3


def behind_notice(earlier: Mapping[str, Page], now: Mapping[str, Page]) -> list[str]:
    """The URLs that give the notice, or redirect to it for now."""
    familiar = {page.likeness for page in earlier.values()} | {""}
    groups: dict[str, list[str]] = defaultdict(list)
    for url, page in now.items():
        shown = now.get(page.redirect, page) if not page.has_moved else page
        if shown.likeness not in familiar:
            groups[shown.likeness].append(url)

    def replaced(urls: list[str]) -> int:
        return len({earlier[url].likeness for url in urls if url in earlier} - {""})

    # Many such groups are no outage: the versions of a manual have caught up with each other.
    merged = [urls for urls in groups.values() if replaced(urls) >= LEAST_REPLACED]
    largest = max(merged, key=len, default=[])
    return largest if 2 * len(largest) > sum(map(len, merged)) else []
