"""Tell whether a file has changed, or has only grown, without parsing it."""

import hashlib
import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.databases import has_waiting_commits, is_database, open_bytes
from searchlab.ingest.piecewise_digest import lines_stated, take_digest

# A file this fresh could change again without its times changing.
_SETTLING_SECONDS = 2
_BLOCK = 1 << 20


class FileState(NamedTuple):
    # Its size, mtime and ctime. The last is left out if the file is too fresh for them to prove
    # anything, so that no later stamp equals this one. Any sidecars' digest follows a +.
    stamp: str = ""
    size: int = 0
    digest: str = ""  # piecewise if its format can be appended to, and otherwise its SHA-256

    @property
    def own_stamp(self) -> str:
        return self.stamp.partition("+")[0]

    @property
    def sidecars(self) -> str:
        return self.stamp.partition("+")[2]

    def with_sidecars(self, digest: str) -> "FileState":
        return self._replace(stamp=f"{self.own_stamp}+{digest}" if digest else self.own_stamp)

    @property
    def modified(self) -> str | None:
        """In ISO 8601 and UTC. Formats 1 and 2 kept no stamp of a fresh file."""
        with suppress(IndexError, ValueError, OverflowError, OSError):
            moment = datetime.fromtimestamp(int(self.stamp.split()[1]) // 10**9, UTC)
            return moment.isoformat().replace("+00:00", "Z")
        return None


class Start(NamedTuple):
    """How much of a file to pass over."""

    bytes: int = 0
    lines: int = 0


class Inspection(NamedTuple):
    state: FileState
    is_same: bool
    appended_at: Start | None = None  # if it is the old file, ending in a JSON line, and more

    def with_sidecars(self, digest: str, old: FileState) -> "Inspection":
        is_same = self.is_same and digest == old.sidecars
        return self._replace(state=self.state.with_sidecars(digest), is_same=is_same)


def settled_stamp(facts: os.stat_result) -> str:
    """Empty if the file is too fresh for its times to prove anything."""
    is_settled = time.time() - max(facts.st_mtime, facts.st_ctime) > _SETTLING_SECONDS
    return _full_stamp(facts) if is_settled else ""


def _fresh_stamp(facts: os.stat_result) -> str:
    return f"{facts.st_size} {facts.st_mtime_ns} "


def _full_stamp(facts: os.stat_result) -> str:
    return f"{_fresh_stamp(facts)}{facts.st_ctime_ns}"


def inspect(path: Path, old: FileState, is_appendable: bool = False) -> Inspection:
    """The times are taken before the bytes, so a change in between is seen the next time."""
    try:
        facts = path.stat()
        fresh, stamp = _fresh_stamp(facts), _full_stamp(facts)
        is_settled = bool(settled_stamp(facts))
        if is_database(path):  # Its bytes are not ours to read, so only its times can tell.
            if is_settled and not has_waiting_commits(path):
                return Inspection(FileState(stamp, facts.st_size), stamp == old.stamp)
            return Inspection(FileState(fresh, facts.st_size), False)
        if stamp == old.own_stamp:
            return Inspection(old, True)
        size, digest, appended_at = _compare(path, old, is_appendable)
    except OSError as error:
        raise UnreadableError(path, error) from None
    state = FileState(stamp if is_settled else fresh, size, digest)
    return Inspection(state, digest == old.digest, appended_at)


def _compare(path: Path, old: FileState, is_appendable: bool) -> tuple[int, str, Start | None]:
    """Formats 1 and 2 have the SHA-256 of every file, which it keeps until it changes."""
    lines = lines_stated(old.digest)
    if lines is None and (old.digest or not is_appendable):
        with open_bytes(path) as file:
            sha256 = sha256_of(file)
            if not is_appendable or sha256 == old.digest:
                return file.tell(), sha256, None
    size, digest, starts_as_before = take_digest(path, old.size, old.digest)
    has_grown = is_appendable and starts_as_before and _ends_a_record(path, old.size)
    return size, digest, Start(old.size, lines or 0) if has_grown else None


def sha256_of(file: BinaryIO) -> str:
    """Of what is left to read."""
    sha256 = hashlib.sha256()
    while block := file.read(_BLOCK):
        sha256.update(block)
    return sha256.hexdigest()


def _ends_a_record(path: Path, end: int) -> bool:
    with open_bytes(path) as file:
        file.seek(max(end - 3, 0))
        return file.read(min(end, 3)).endswith((b"}\n", b"}\r\n"))


@lru_cache(maxsize=64)
def are_of_same_bytes(digest: str, other: str, path: Path) -> bool:
    """`digest` is that of the file at `path`, which is read if `other` is of another kind."""
    if is_piecewise(digest) == is_piecewise(other) or "" in (digest, other):
        return digest == other != ""
    return inspect(path, FileState(digest=other)).is_same


def is_piecewise(digest: str) -> bool:
    return lines_stated(digest) is not None


def has_changed(path: Path, old: FileState) -> bool:
    """Whether that is known. A file that is only locked, or closed to us, may be the same."""
    with suppress(UnreadableError):
        return inspect(path, old).state.digest not in ("", old.digest)
    try:
        return is_touched(path, old)
    except OSError:
        return False


def size_and_time(path: Path) -> FileState:
    """A state for which nothing is read. Empty if the file is not there."""
    with suppress(OSError):
        facts = path.stat()
        return FileState(_fresh_stamp(facts), facts.st_size)
    return FileState()


def is_untouched(path: Path, old: FileState) -> bool:
    """Whether that is known."""
    stamp = size_and_time(path).stamp
    return bool(stamp) and old.stamp.startswith(stamp)


def is_touched(path: Path, old: FileState) -> bool:
    """Whether its size or its time of modification is another. Raises OSError."""
    facts = path.stat()
    is_as_old = not old.stamp or old.stamp.startswith(_fresh_stamp(facts))
    return facts.st_size != old.size or not is_as_old
