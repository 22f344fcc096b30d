"""Keep an index or an output as private as the files that it was made from."""

import logging
import os
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path

from searchlab.errors import SearchlabError, UnreadableError

log = logging.getLogger(__name__)

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO
_READ, _ENTER = stat.S_IROTH, stat.S_IXOTH


def is_public(path: Path) -> bool:
    """Whether every local user can reach and read the file."""
    path = path.resolve()
    ways = [_shut_out(folder, _ENTER, None) for folder in path.parents]
    return not _shut_out(path, _READ, None) and not any(ways)


class Privacy:
    """Takes a folder's permissions from users who cannot read its sources. It grants none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        facts = self._folder.stat()
        self._group = facts.st_gid
        self._open_to = facts.st_mode & (_GROUP | _OTHERS)
        self._resolved = cache(lambda folder: Path(folder).resolve())
        self._shut_out_above = cache(self._shut_out_on_the_way)

    def admit(self, file: Path, origin: str = "") -> None:
        """Call it before anything of the file is written. Raises UnreadableError if it has gone.

        If the file is only a copy, messages name its `origin`.
        """
        if not self._open_to:
            return
        if os.path.islink(file):  # noqa: PTH114 (it raises nothing)
            file = file.resolve()
        folder = self._resolved(os.path.dirname(file))  # noqa: PTH120 (a Path is slow to hash)
        try:
            barred = _shut_out(file, _READ, self._group) | self._shut_out_above(folder)
        except FileNotFoundError as error:  # An editor may be replacing it.
            raise UnreadableError(file, error) from None
        except OSError:  # Not even we can reach it.
            barred = _GROUP | _OTHERS
        if barred & self._open_to:
            self._open_to &= ~barred
            name = origin or folder / file.name
            try:
                _take_away(self._folder, barred)
            except PermissionError:
                raise SearchlabError(
                    f"{name} is private, and only the owner of {self._folder} can make that "
                    "private too; leave the file out, or use a folder of your own."
                ) from None
            close_like_folder(self._folder)
            readers = "its owner and group" if self._open_to else "its owner"
            log.info("Only %s can read %s, since %s is private.", readers, self._folder, name)

    def _shut_out_on_the_way(self, folder: Path) -> int:
        """A folder that also contains ours bars people from both, so it does not count."""
        if self._folder.is_relative_to(folder):
            return 0
        return _shut_out(folder, _ENTER, self._group) | self._shut_out_above(folder.parent)


def close_like_folder(folder: Path) -> None:
    """Give the files their folder's restrictions, so that they stay private if they are moved."""
    mode = folder.stat().st_mode
    if barred := sum(users for users in (_GROUP, _OTHERS) if not mode & users):
        for path in folder.rglob("*"):
            with suppress(OSError):  # It is another's, or has gone. The folder still guards it.
                if not path.is_symlink():
                    _take_away(path, barred)


def _shut_out(path: Path, permission: int, group: int | None) -> int:
    """The mode bits to clear, of our `group` and of others, since some lack the permission."""
    facts = path.stat()
    if _has_access_list(path) or not facts.st_mode & permission << 3:
        return _GROUP | _OTHERS
    if facts.st_mode & permission:
        return 0
    return _OTHERS if facts.st_gid == group else _GROUP | _OTHERS


def _has_access_list(path: Path) -> bool:
    """With an access control list, the mode bits no longer tell who is refused."""
    with suppress(OSError):
        return hasattr(os, "listxattr") and "system.posix_acl_access" in os.listxattr(path)
    return False


def _take_away(path: Path, bits: int) -> None:
    if (mode := stat.S_IMODE(path.stat().st_mode)) & bits:
        path.chmod(mode & ~bits)
