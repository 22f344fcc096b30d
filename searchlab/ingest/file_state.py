"""Tell whether a file has changed, or has only grown, without parsing it."""

import hashlib
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.databases import has_waiting_commits, is_database, open_bytes

# A file this fresh could change again without its times changing.
_SETTLING_SECONDS = 2
_BLOCK = 1 << 20


class FileState(NamedTuple):
    # Its size, mtime and ctime. The last is left out if the file is too fresh for them to prove
    # anything, so that no later stamp equals this one.
    stamp: str = ""
    size: int = 0
    digest: str = ""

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


def inspect(path: Path, old: FileState, is_appendable: bool = False) -> Inspection:
    """The times are taken before the bytes, so a change in between is seen the next time."""
    try:
        facts = path.stat()
        fresh = f"{facts.st_size} {facts.st_mtime_ns} "
        stamp = f"{fresh}{facts.st_ctime_ns}"
        is_settled = time.time() - max(facts.st_mtime, facts.st_ctime) > _SETTLING_SECONDS
        if is_database(path):  # Its bytes are not ours to read, so only its times can tell.
            if is_settled and not has_waiting_commits(path):
                return Inspection(FileState(stamp, facts.st_size), stamp == old.stamp)
            return Inspection(FileState(fresh, facts.st_size), False)
        if stamp == old.stamp:
            return Inspection(old, True)
        digest, lines, ending = hashlib.sha256(), 0, b""
        with open_bytes(path) as file:
            while block := file.read(min(_BLOCK, old.size - file.tell())):
                digest.update(block)
                lines, ending = lines + block.count(b"\n"), (ending + block[-8:])[-8:]
            starts_as_before = digest.hexdigest() == old.digest
            while block := file.read(_BLOCK):
                digest.update(block)
            state = FileState(stamp if is_settled else fresh, file.tell(), digest.hexdigest())
    except OSError as error:
        raise UnreadableError(path, error) from None
    has_grown = is_appendable and starts_as_before and ending.endswith((b"}\n", b"}\r\n"))
    appended_at = Start(old.size, lines) if has_grown else None
    return Inspection(state, state.digest == old.digest, appended_at)


def has_changed(path: Path, old: FileState) -> bool:
    """Whether that is known. A file that is only locked, or closed to us, may be the same."""
    with suppress(UnreadableError):
        return inspect(path, old).state.digest not in ("", old.digest)
    try:
        facts = path.stat()
    except OSError:
        return False
    is_untouched = not old.stamp or old.stamp.startswith(f"{facts.st_size} {facts.st_mtime_ns} ")
    return facts.st_size != old.size or not is_untouched
