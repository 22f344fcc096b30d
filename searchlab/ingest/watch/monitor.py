"""Keep listings up to date: where events point, everywhere if some may be lost, and by audits."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from searchlab.ingest.watch.events import FolderEvents
from searchlab.ingest.watch.listing import Changed, Listing

Report = Callable[[Listing, Changed], None]

POLL_SECONDS = 0.5
AUDIT_SECONDS = 10.0
_AUDIT_STEP_SECONDS = 0.03


class _Chore:
    """Recurring work. If it is slow it recurs less often, and so takes only a share of a core."""

    def __init__(self, seconds: float, share: float) -> None:
        self._seconds, self._share = seconds, share
        self.due = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.thread_time()
        yield
        self.rest(time.thread_time() - start)

    def rest(self, spent: float) -> None:
        self.due = time.monotonic() + max(self._seconds, spent / self._share)


class Monitor:
    """An audit lists every folder again, a few at a time. It finds what no event tells: a change on
    a network's disk, or one of git's rules outside the folder."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._events = FolderEvents()
        self._roots, self._poll = _Chore(POLL_SECONDS, 0.05), _Chore(POLL_SECONDS, 0.5)
        self._audit = _Chore(AUDIT_SECONDS, 0.02)
        self._audit.rest(0)
        self._unaudited: list[tuple[Listing, str]] = []
        self._audit_seconds = 0.0
        self._is_covered = False

    def look(self, listings: Collection[Listing]) -> None:
        """Wait a moment for events, and report the changes."""
        has_looked = False
        if folders := self._events.wait():
            for listing in listings:
                if own := folders & listing.folders.keys():
                    self._report(listing, listing.scan(own))
                    has_looked = True
        if self._roots.is_due:
            has_looked = True
            with self._roots.running():
                for listing in listings:
                    self._report(listing, listing.scan_root())
        if not folders and self._audit.is_due:
            self._audit_some(listings)
        if has_looked:
            self._is_covered = self._events.covers(_folders(listings))
        if not self._is_covered and self._poll.is_due:
            self.look_everywhere(listings)

    def look_everywhere(self, listings: Collection[Listing]) -> None:
        """It listens first, so a change is either seen now or heard of later."""
        with self._poll.running():
            self._events.listen(_folders(listings))
            for listing in listings:
                self._report(listing, listing.scan(list(listing.folders)))
            self._is_covered = self._events.covers(_folders(listings))

    def close(self) -> None:
        self._events.close()

    def _audit_some(self, listings: Collection[Listing]) -> None:
        start = time.thread_time()
        if not self._unaudited:
            self._unaudited = [
                (listing, folder)
                for listing in listings
                for folder in sorted(listing.folders, reverse=True)
            ]
        while self._unaudited and time.thread_time() < start + _AUDIT_STEP_SECONDS:
            listing, folder = self._unaudited.pop()
            self._report(listing, listing.scan([folder], rejudge=True))
        self._audit_seconds += time.thread_time() - start
        if not self._unaudited:
            self._audit.rest(self._audit_seconds)
            self._audit_seconds = 0


def _folders(listings: Collection[Listing]) -> dict[str, int]:
    return {path: inode for listing in listings for path, inode in listing.folders.items()}
