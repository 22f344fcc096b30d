"""Notice that mapped files were written to, so that they are verified again.

The files' stamps decide. Reading them all costs as much as a search, so on Linux a busy reader does
that only after inotify has reported a write.
"""

import ctypes
import os
import select
import sys
from threading import Lock

from searchlab.checked_files import CheckedFile
from searchlab.store.folder_snapshot import FolderSnapshot

# A user has few inotify queues, and closing one delays a process's exit, so commands go without.
_BUSY_CHECKS = 100
# IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_DELETE_SELF and IN_MOVE_SELF
_WRITES = 0x2 | 0x4 | 0x8 | 0x400 | 0x800


class FileWatch:
    """It answers as `FolderSnapshot.is_intact` does, while the folder stays in its place."""

    def __init__(self, snapshot: FolderSnapshot) -> None:
        self._snapshot = snapshot
        self._checks = 0
        self._intact_at: int | None = None  # the count of events, if all the files are watched

    def is_intact(self) -> bool:
        if (count := _events.count()) == self._intact_at:
            return True
        self._checks += 1
        # A write before the watch shows in the stamp, and one after it in the next count.
        files = self._snapshot.files.values()
        is_watched = self._checks > _BUSY_CHECKS and all(map(_events.watch, files))
        is_intact = self._snapshot.is_intact()
        self._intact_at = count if is_watched and is_intact else None
        return is_intact


class _Events:
    """The process's one inotify queue. A watch ends when its file is deleted."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._count = 0
        self._queue: int | None = None
        self._is_available = sys.platform == "linux"

    def count(self) -> int:
        """A number that has grown if a watched file was written to."""
        with self._lock:
            while self._queue is not None and self._poll.poll(0):
                self._count += 1
                os.read(self._queue, 1 << 16)
            return self._count

    def watch(self, file: CheckedFile) -> bool:
        """False if it cannot, as at a limit of the system."""
        with self._lock:
            if self._is_available and self._queue is None:
                self._open()
            if self._queue is None:
                return False
            number: int = self._libc.inotify_add_watch(self._queue, bytes(file.path), _WRITES)
            return number >= 0

    def _open(self) -> None:
        self._libc = ctypes.CDLL(None)
        queue = self._libc.inotify_init1(os.O_CLOEXEC)
        self._is_available = queue >= 0
        if self._is_available:
            self._queue, self._poll = queue, select.poll()
            self._poll.register(queue, select.POLLIN)

    def leave(self) -> None:
        """For a fork, which would take its parent's events."""
        if self._queue is not None:
            os.close(self._queue)
        self._lock, self._queue = Lock(), None
        self._count += 1


_events = _Events()
os.register_at_fork(after_in_child=_events.leave)
