"""Hear from the system in which folders something has happened."""

import logging
import os
import sys
import time
from collections.abc import Collection, Generator, Mapping
from pathlib import Path

import watchfiles

log = logging.getLogger(__name__)

_STEP_MILLISECONDS, _WAIT_MILLISECONDS = 20, 60
_BURST = 200  # After so many events at once, the system's queue may have overflowed, unreported.
_RETRY_SECONDS = 60
# inotify takes a watch for each folder, so it gets only those that are read. Elsewhere one watch
# covers a whole tree at no cost.
_IS_RECURSIVE = sys.platform != "linux"


class FolderEvents:
    """Events may be lost, so they only say where to look."""

    def __init__(self) -> None:
        self.may_have_missed = False  # until the next `listen`
        self._folders: Mapping[str, int] = {}
        self._batches: Generator[set[tuple[watchfiles.Change, str]], None, None] | None = None
        self._failed_at: float | None = None

    def covers(self, folders: Mapping[str, int]) -> bool:
        """Whether every change in these folders is heard of."""
        return bool(self._batches) and not self.may_have_missed and folders == self._folders

    def listen(self, folders: Mapping[str, int]) -> None:
        """Listen to these folders alone. The caller must then look in all of them."""
        if self._failed_at and time.monotonic() < self._failed_at + _RETRY_SECONDS:
            return
        self.close()
        self._folders = {path: inode for path, inode in folders.items() if _is_utf8(path)}
        paths = _topmost(self._folders) if _IS_RECURSIVE else list(self._folders)
        if not paths:
            return
        batches = watchfiles.watch(
            *paths,
            watch_filter=None,
            debounce=_WAIT_MILLISECONDS,
            step=_STEP_MILLISECONDS,
            rust_timeout=_WAIT_MILLISECONDS,
            yield_on_timeout=True,
            recursive=_IS_RECURSIVE,
            ignore_permission_denied=False,  # It would ignore the system's limit too.
        )
        try:
            first = next(batches)  # Only now does it listen.
        except (OSError, RuntimeError) as error:
            is_there = (os.access(f"{path}/", os.R_OK) for path in paths)
            if isinstance(error, FileNotFoundError) or not all(is_there):
                return  # A folder has just gone, as the caller's look will show.
            if not self._failed_at:
                log.warning(
                    "The system does not report changes (%s), so the files are polled, which takes "
                    "more CPU. On Linux, raise fs.inotify.max_user_watches or max_user_instances.",
                    str(error).partition(" about [")[0].rstrip("."),
                )
            self._failed_at = time.monotonic()
            return
        self._batches, self._failed_at, self.may_have_missed = batches, None, False
        self._folders_of(first)

    def wait(self) -> set[str]:
        """The folders with events since the last call. It waits a moment for some."""
        if not self._batches:
            time.sleep(_WAIT_MILLISECONDS / 1000)
            return set()
        try:
            return self._folders_of(next(self._batches))
        except (OSError, RuntimeError):  # As for a file whose name is not UTF-8.
            self._batches = None
            return set()

    def close(self) -> None:
        if self._batches:
            self._batches.close()
        self._batches = None

    def _folders_of(self, events: Collection[tuple[watchfiles.Change, str]]) -> set[str]:
        of_folders = [(kind, path) for kind, path in events if path in self._folders]
        # A watch ends with its folder, and a new one of that name may even get the same inode.
        is_replaced = any(kind != watchfiles.Change.modified for kind, _ in of_folders)
        self.may_have_missed |= is_replaced or len(events) > _BURST
        parents = {path.rpartition("/")[0] or "/" for _, path in events}
        return parents | {path for _, path in of_folders}


def _topmost(folders: Collection[str]) -> list[str]:
    return [path for path in folders if str(Path(path).parent) not in folders]


def _is_utf8(path: str) -> bool:
    """watchfiles takes no other, so such a folder is polled."""
    return path.encode(errors="replace").decode() == path
