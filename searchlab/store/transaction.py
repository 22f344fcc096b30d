"""The one way to change an index: lock it, write new files, and name them in one commit."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from searchlab.errors import SearchlabError, UnavailableError
from searchlab.files import sync
from searchlab.store.catalog import (
    BUSY_SECONDS,
    CATALOG,
    create_catalog,
    explained,
    live_files,
    open_catalog,
    write_setting,
)
from searchlab.store.checksums import record_checksums

# Long enough for `embed` to commit a shard.
LOCK_SECONDS = 5.0

_WRITER_LOCK = "writer.lock"
_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(segment|summary|faiss|draft(-wal|-shm|-journal)?)")


def new_file(folder: Path, suffix: str) -> Path:
    """No name is used twice, so a name stands for its contents."""
    return folder / f"{uuid4().hex}.{suffix}"


def is_index(folder: Path) -> bool:
    """Also while it is first being built, so that an index inside its source is not read."""
    is_marked = any(os.path.lexists(folder / name) for name in (CATALOG, _WRITER_LOCK))
    return is_marked and any(map(_is_own, folder.iterdir()))


@contextmanager
def locked(path: Path, seconds: float, activity: str) -> Iterator[None]:
    """A lock that dies with its process. A negative time waits for good."""
    try:
        with FileLock(path, timeout=seconds):
            yield
    except Timeout:
        raise SearchlabError(
            f"Another process is {activity} the index at {path.parent}; try again when it is done."
        ) from None


@contextmanager
def transaction(
    folder: Path, create: bool = False, patient: bool = False, seconds: float = LOCK_SECONDS
) -> Iterator[sqlite3.Connection]:
    """Commit if the block succeeds. If not, the index is as it was, or does not come to be."""
    lock = locked(folder / _WRITER_LOCK, -1 if patient else seconds, "writing to")
    with explained(folder), _claimed(folder, create), lock:
        first = create and not (folder / CATALOG).exists()
        try:
            with _first_commit(folder) if first else _next_commit(folder) as connection:
                yield connection
                record_checksums(folder, connection)
                write_setting(connection, "commit", uuid4().hex)
                sync(folder)  # The new files' names must be on disk before the commit is.
        finally:
            _remove_unnamed_files(folder)


@contextmanager
def aside(folder: Path) -> Iterator[sqlite3.Connection]:
    """A short write to tables that no search reads, after which readers keep their commit.

    It takes no lock of ours, so a writer that comes meanwhile waits for it in SQLite.
    """
    with explained(folder):
        try:
            with _next_commit(folder, LOCK_SECONDS) as connection:
                yield connection
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise UnavailableError(
                f"Another process is writing to the index at {folder}, so this was not stored; "
                "try again when it is done."
            ) from None


def vacuum(folder: Path) -> None:
    """Shrink the catalogue. SQLite makes that a commit of its own, which changes no row."""
    lock = locked(folder / _WRITER_LOCK, LOCK_SECONDS, "writing to")
    with explained(folder), lock, closing(open_catalog(folder)) as connection:
        connection.execute("VACUUM")


@contextmanager
def _claimed(folder: Path, create: bool) -> Iterator[None]:
    """Make sure that the folder is ours to write in."""
    if not create or (folder / CATALOG).exists():
        open_catalog(folder).close()
        yield
        return
    existed = folder.exists()
    if existed and not (folder.is_dir() and all(map(_is_leftover, folder.iterdir()))):
        raise SearchlabError(f"{folder} exists and is not an index; choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        # Whoever else is building here has a draft in the folder.
        if {path.name for path in folder.iterdir()} <= {_WRITER_LOCK}:
            (folder / _WRITER_LOCK).unlink(missing_ok=True)
            if not existed:
                folder.rmdir()
        raise


def _is_leftover(path: Path) -> bool:
    return path.name in (_WRITER_LOCK, CATALOG) or _is_own(path)


def _is_own(path: Path) -> bool:
    return bool(_OWN_FILE.fullmatch(path.name))


@contextmanager
def _first_commit(folder: Path) -> Iterator[sqlite3.Connection]:
    """No reader can see a new index yet, so it is spared the log's writing everything twice."""
    draft = new_file(folder, "draft")
    with closing(create_catalog(draft)) as connection:
        connection.execute("BEGIN")
        yield connection
        connection.execute("COMMIT")
        connection.execute("PRAGMA journal_mode = WAL")
    sync(draft)
    draft.rename(folder / CATALOG)
    sync(folder)


@contextmanager
def _next_commit(folder: Path, seconds: float = BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
    with closing(open_catalog(folder, seconds)) as connection:  # Closing rolls back.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("BEGIN IMMEDIATE")
        yield connection
        connection.execute("COMMIT")


def _remove_unnamed_files(folder: Path) -> None:
    """Clear what this commit replaced, and what any failed writer left."""
    with suppress(OSError, sqlite3.Error):  # The next writer tries again.
        live: set[str] = set()
        if (folder / CATALOG).exists():
            with closing(open_catalog(folder)) as connection:
                live = live_files(connection)
        for path in folder.iterdir():
            if _is_own(path) and path.name not in live:
                path.unlink()
