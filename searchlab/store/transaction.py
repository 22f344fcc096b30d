"""The one way to change an index: lock it, write new files, and name them in one commit."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from searchlab.errors import BusyError, DamageError, SearchlabError, UnavailableError
from searchlab.files import sync
from searchlab.lexical.norm_cache import norms_path
from searchlab.store.access import close_like_folder
from searchlab.store.catalog import (
    BUSY_SECONDS,
    CATALOG,
    Catalog,
    check_sqlite,
    explained,
    has_catalog,
    has_committed,
    note_count,
    noted_count,
    open_catalog,
)
from searchlab.store.checksums import record_checksums
from searchlab.store.grades import GradeTables
from searchlab.store.schema import add_missing_tables, create_catalog, migrate
from searchlab.store.vector_cache import drop_cache, forget_deleted

log = logging.getLogger(__name__)

# Long enough for `embed` to commit a shard.
LOCK_SECONDS = 5.0

DAMAGED_CATALOGS = "damaged*.db*"  # which a repair has set aside

_WRITER_LOCK = "writer.lock"
_MUST_ERASE = "must_erase"
_INDEX_FILE = re.compile(
    r"[0-9a-f]{32}\.(segment|summary|norms|faiss|crawl|draft(-wal|-shm|-journal)?)"
)


def new_file(folder: Path, suffix: str) -> Path:
    """No name is used twice, so a file of a given name never changes."""
    return folder / f"{uuid4().hex}.{suffix}"


def is_index(folder: Path) -> bool:
    """True during the first build too, so that an index inside its source is not read."""
    is_marked = any(os.path.lexists(folder / name) for name in (CATALOG, _WRITER_LOCK))
    return is_marked and any(map(_is_index_file, folder.iterdir()))


@contextmanager
def locked(path: Path, seconds: float, activity: str) -> Iterator[None]:
    """A lock that dies with its process. A negative time waits for good."""
    try:
        with FileLock(path, timeout=seconds):
            yield
    except Timeout:
        raise BusyError(
            f"Another process is {activity} the index at {path.parent}; try again when it is done."
        ) from None


@contextmanager
def transaction(
    folder: Path, create: bool = False, patient: bool = False, seconds: float = LOCK_SECONDS
) -> Iterator[Catalog]:
    """Commit if the block succeeds. If it fails, the index is unchanged, or is not created.

    It waits so many `seconds` for another writer, or for good if it is `patient`.
    """
    with (
        explained(folder),
        _claimed(folder, create),
        sole_writer(folder, -1 if patient else seconds),
    ):
        is_first = create and not has_catalog(folder)
        # Until a new catalogue stands, a repair may need what a lost one named.
        has_lost_one = is_first and has_committed(folder)
        inherited = {path.name for path in folder.iterdir()} if has_lost_one else set()
        try:
            with _first_commit(folder) if is_first else _next_commit(folder) as catalog:
                migrate(catalog)
                yield catalog
                record_checksums(catalog)
                catalog.set_setting("commit", uuid4().hex)
                must_erase = catalog.setting(_MUST_ERASE)
                sync(folder)  # The new files' names must be on disk before the commit is.
        finally:
            _remove_unnamed_files(folder, inherited)
            close_like_folder(folder)
        if must_erase:
            _erase(folder)


def sole_writer(folder: Path, seconds: float = LOCK_SECONDS) -> AbstractContextManager[None]:
    return locked(folder / _WRITER_LOCK, seconds, "writing to")


@contextmanager
def sole_embedder(folder: Path) -> Iterator[None]:
    """Held for a whole run that changes the vectors, or the models trained in the index."""
    with explained(folder), locked(folder / "embed.lock", 0, "embedding"):
        yield


@contextmanager
def sole_crawler(folder: Path) -> Iterator[None]:
    """Held from the start of a crawl to its commit, since its downloads wait in the folder."""
    with explained(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # A cluster's index may have none yet.
        with locked(folder / "crawl.lock", 0, "crawling a site for"):
            yield


def sole_annotator(folder: Path) -> AbstractContextManager[None]:
    """Held for a whole run, since each run clears away the labels that it does not know."""
    return locked(folder / "annotate.lock", 0, "annotating")


def erase_afterwards(catalog: Catalog) -> None:
    """Leave no trace of deleted rows. If this writer is cut short, the next one sees to it."""
    catalog.set_setting(_MUST_ERASE, True)


@contextmanager
def grade_transaction(folder: Path) -> Iterator[GradeTables]:
    """A short write to tables that no search reads, after which readers keep their commit.

    It takes no lock of ours, so a writer that comes meanwhile waits for it in SQLite.
    """
    with explained(folder):
        try:
            with _next_commit(folder, LOCK_SECONDS) as catalog:
                add_missing_tables(catalog)
                yield GradeTables(catalog)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise UnavailableError(
                f"Another process is writing to the index at {folder}, so this was not stored; "
                "try again when it is done."
            ) from None


def _erase(folder: Path) -> None:
    """SQLite leaves old rows in free pages, in the gaps of used ones, and in its log."""
    try:
        for path in folder.glob(DAMAGED_CATALOGS):
            path.unlink()
        forget_deleted(folder, thoroughly=True)
        with closing(open_catalog(folder, LOCK_SECONDS)) as catalog:
            catalog.execute("VACUUM")  # A commit of its own, which changes no row.
            catalog.set_setting(_MUST_ERASE, False)
            [(is_held_up, _, _)] = catalog.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except (OSError, sqlite3.OperationalError) as error:
        log.warning("Deleted text is still on the disk (%s); `compact` erases it.", error)
    else:
        if is_held_up:
            log.warning("A reader still has the deleted text open; it goes when the last one ends.")


@contextmanager
def _claimed(folder: Path, create: bool) -> Iterator[None]:
    """Make sure that the folder is ours to write in."""
    check_sqlite()
    if not create or has_catalog(folder):
        open_catalog(folder).close()
        yield
        return
    existed = folder.exists()
    if existed and not (folder.is_dir() and _is_vacant(folder)):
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


def _is_vacant(folder: Path) -> bool:
    """It is empty, has what a first build left, or is an index that has lost its catalogue."""
    return has_committed(folder) or all(
        path.name in (_WRITER_LOCK, CATALOG) or _is_index_file(path) for path in folder.iterdir()
    )


def _is_index_file(path: Path) -> bool:
    return bool(_INDEX_FILE.fullmatch(path.name))


@contextmanager
def _first_commit(folder: Path) -> Iterator[Catalog]:
    """Build in a draft with no log, which would write everything twice, and then rename it."""
    draft = new_file(folder, "draft")
    with closing(create_catalog(folder, draft)) as catalog:
        yield catalog
        count = catalog.count_commit()
        catalog.execute("COMMIT")
        catalog.execute("PRAGMA journal_mode = WAL")
    sync(draft)
    # What a lost catalogue left must not be taken for this one's.
    if noted_count(folder):
        note_count(folder, 0)
    for side_file in folder.glob(f"{CATALOG}-*"):
        side_file.unlink()
    drop_cache(folder)
    draft.rename(folder / CATALOG)
    sync(folder)
    note_count(folder, count)


@contextmanager
def _next_commit(folder: Path, seconds: float = BUSY_SECONDS) -> Iterator[Catalog]:
    with closing(open_catalog(folder, seconds)) as catalog:  # Closing rolls back.
        catalog.execute("PRAGMA synchronous = FULL")
        catalog.execute("BEGIN IMMEDIATE")
        if catalog.missing_commits(noted_count(folder)):  # Going on would hide the loss.
            raise DamageError(folder / CATALOG, "lacks its latest commits")
        yield catalog
        count = catalog.count_commit()
        catalog.execute("COMMIT")
        note_count(folder, count)
        catalog.empty_log()


def _remove_unnamed_files(folder: Path, kept: set[str]) -> None:
    """Clear what this commit replaced, and what any failed writer left."""
    with suppress(OSError, ValueError, sqlite3.Error, SearchlabError):  # The next one tries again.
        if has_catalog(folder):
            noted = noted_count(folder)
            with closing(open_catalog(folder)) as catalog:
                kept = catalog.live_files()
                kept |= {norms_path(Path(file)).name for file in catalog.summary_files()[1:]}
                if catalog.missing_commits(noted):  # It may yet be put right.
                    return
        for path in folder.iterdir():
            # A crawl's journal must outlast a failed writer.
            if _is_index_file(path) and path.name not in kept and path.suffix != ".crawl":
                with suppress(OSError):  # Searches replace norms, and deleted text must still go.
                    path.unlink()
