"""Which changes of a watched source wait for an update, and when they have waited long enough."""

import logging
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from searchlab.ingest.sources.folder_source import FolderSource
from searchlab.ingest.sources.git_ignore import removed_by_git
from searchlab.ingest.watch.listing import Changed, Listing, Stamp
from searchlab.jobs.refresh_source import Scope

log = logging.getLogger(__name__)

# An update waits for a lull, but not for long, so that a steady stream of writes is committed too.
LULL_SECONDS, PATIENCE_SECONDS = 0.1, 0.5
# Editors remove or empty a file before they write it, and `rm -r` takes a while. So an update waits
# longer after a file has gone, and sees a large removal whole.
LOSS_LULL_SECONDS, LOSS_PATIENCE_SECONDS = 0.4, 10.0
# A commit reaches a database's log before its readers can see it, and no event tells when they can.
LOG_SECONDS = 2.0
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 300.0
# A large change is committed in slices of under a second, so that a save need not wait for it all.
SLICE_BYTES = 8_000_000
_BYTES_FOR_A_FILE = 5_000  # which take as long to read as opening and storing any file


class WatchedSource:
    """A changed file is *pending*, and those that one update has no room for are the *backlog*.

    A file that made an update fail is *held*, and keeps its documents while the others go ahead.
    It is tried again when it changes, and at growing intervals.
    """

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.path = listing.source.location
        self.is_folder = isinstance(listing.source, FolderSource)
        self.pending: Changed = {}
        self._backlog: Changed = {}
        self._is_backlogs_turn = False
        self._held: Changed = {}
        self._first = self._last = 0.0  # the times of the pending changes
        self._lost: dict[str, float] = {}  # when pending files went or were emptied
        self._new: dict[str, float] = {}  # when pending files appeared
        self._logged: dict[str, float] = {}  # when to look at databases again
        self._arrivals: set[tuple[int, ...]] = set()  # new files, which may be held ones renamed
        self._retry_at, self._retry_seconds = 0.0, RETRY_SECONDS
        self._retried: Collection[str] = ()
        self._warned: set[str] = set()

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog) and not self.listing.is_missing

    def add(self, changed: Changed) -> None:
        if not changed:
            return
        self._last = now = time.monotonic()
        self._first = self._first if self.pending else now
        self._retry_seconds = RETRY_SECONDS
        self._retry_at = now + RETRY_SECONDS
        for name, old in changed.items():
            old = self.pending.setdefault(name, self._backlog.pop(name, self._held.pop(name, old)))
            stamp = self.listing.files.get(name)
            if old and old.size and not (stamp and stamp.size):
                self._lost.setdefault(name, now)
            else:
                self._lost.pop(name, None)
            if stamp and stamp.log:
                self._logged[name] = now + LOG_SECONDS
            if stamp and not old:
                self._new.setdefault(name, now)
                self._arrivals.add(_identity(stamp))
            elif not (stamp or old):  # It has come and gone, as an editor's temporary file does.
                del self.pending[name]

    def add_unknown(self, names: Iterable[str]) -> None:
        """Files that may have changed before they were first listed."""
        self.pending |= dict.fromkeys(names, _UNKNOWN)

    def take(self) -> Changed:
        """The files to update now, if any. The caller must `put_back` or `hold` those that fail."""
        if not (self.pending or self._backlog or self._held or self._logged):
            return {}
        now = time.monotonic()
        for name in [name for name, due in self._logged.items() if due <= now]:
            del self._logged[name]
            self.pending.setdefault(name, self._held.pop(name, _UNKNOWN))
        if self.listing.is_missing:
            if now >= self._last + RETRY_SECONDS:
                self._warn(f"{self.path} is missing, so its documents are kept until it is back.")
            return {}
        self._retried = ()
        if self._backlog and (self._is_backlogs_turn or not self.pending):
            self._is_backlogs_turn = False
            backlog, self._backlog = self._backlog, {}
            return self._slice(backlog)
        if self.pending and self._has_settled(now):
            self._is_backlogs_turn = bool(self._backlog)
            return self._slice(self._take_pending(now))
        if self.pending or now < self._retry_at:
            return {}
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
        self._retried, self._held = (held := self._held), {}
        return held

    def scope(self, files: Collection[str]) -> Scope | None:
        """A source that is no folder is read whole."""
        return {name: name in self.listing.files for name in files} if self.is_folder else None

    def put_back(self, files: Changed) -> None:
        self.pending = files | self.pending

    def hold(self, files: Changed, warning: str) -> None:
        """A file may be only half written, so the user hears of it if it fails a second time."""
        self._held |= files
        self._retry_at = time.monotonic() + self._retry_seconds
        if any(name in self._retried for name in files):
            self._warn(warning)

    def succeed(self) -> None:
        if not (self._held or self._backlog):
            self._warned.clear()
            self._arrivals.clear()

    def gone_on_purpose(self, files: Changed) -> set[str]:
        """Those that were renamed, or that git has removed. No unmounted disk looks like that."""
        gone = files.keys() - self.listing.files.keys()
        moved = {name for name in gone if (old := files[name]) and _identity(old) in self._arrivals}
        return moved if moved == gone else moved | gone & removed_by_git(Path(self.path))

    def _has_settled(self, now: float) -> bool:
        waited = now - self._first
        if self._lost and now - max(self._lost.values()) < LOSS_LULL_SECONDS:
            return waited >= LOSS_PATIENCE_SECONDS
        return now - self._last >= LULL_SECONDS or waited >= PATIENCE_SECONDS

    def _take_pending(self, now: float) -> Changed:
        """A file that has only just appeared may be an editor's, and about to be renamed."""
        self._new = {name: since for name, since in self._new.items() if now - since < LULL_SECONDS}
        taken = {name: old for name, old in self.pending.items() if name not in self._new}
        self.pending = {name: old for name, old in self.pending.items() if name in self._new}
        self._first, self._lost = now, {}
        return taken

    def _slice(self, files: Changed) -> Changed:
        """Removals come last, so a renamed file is never missing. Records may move between any
        two files, so those are all read together."""
        stamps = self.listing.files
        if not self.is_folder or self.listing.source.options.records:
            return files
        names, room = sorted(files, key=lambda name: (name not in stamps, name)), SLICE_BYTES
        for place, name in enumerate(names):
            if name in stamps and files[name] != _UNKNOWN:  # An unknown one is seldom read.
                if room <= 0:
                    self._backlog |= {later: files.pop(later) for later in names[place:]}
                    break
                room -= stamps[name].size + _BYTES_FOR_A_FILE
        return files

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)


_UNKNOWN = Stamp(0, 0, 0, 0)


def _identity(stamp: Stamp) -> tuple[int, ...]:
    """What a rename leaves as it was."""
    return stamp.inode, stamp.size, stamp.modified
