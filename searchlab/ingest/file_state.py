"""Tell whether a file has changed, or has only grown, without parsing it."""

import hashlib
import time
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import UnreadableError
from searchlab.ingest.input_file import Start

# A file this fresh could change again without its times changing.
_SETTLING_SECONDS = 2
_BLOCK = 1 << 20


class FileState(NamedTuple):
    stamp: str = ""  # its size and times, if they can vouch for the digest
    size: int = 0
    digest: str = ""


class Inspection(NamedTuple):
    state: FileState
    is_same: bool
    appended_at: Start | None = None  # if it is the old file, ending in a JSON line, and more


def inspect(path: Path, old: FileState) -> Inspection:
    """The times are taken before the bytes, so a change in between is seen the next time."""
    try:
        facts = path.stat()
        log = path.resolve().with_name(f"{path.resolve().name[:250]}-wal")
        if log.is_file() and log.stat().st_size:  # A SQLite database with commits beside it.
            return Inspection(FileState(), False)
        stamp = f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
        if stamp == old.stamp:
            return Inspection(old, True)
        is_settled = time.time() - max(facts.st_mtime, facts.st_ctime) > _SETTLING_SECONDS
        digest, lines, ending = hashlib.sha256(), 0, b""
        with path.open("rb") as file:
            while block := file.read(min(_BLOCK, old.size - file.tell())):
                digest.update(block)
                lines, ending = lines + block.count(b"\n"), (ending + block[-8:])[-8:]
            starts_as_before = digest.hexdigest() == old.digest
            while block := file.read(_BLOCK):
                digest.update(block)
            state = FileState(stamp * is_settled, file.tell(), digest.hexdigest())
    except OSError as error:
        raise UnreadableError(path, error) from None
    has_grown = starts_as_before and ending.endswith((b"}\n", b"}\r\n"))
    return Inspection(
        state, state.digest == old.digest, Start(old.size, lines) if has_grown else None
    )
