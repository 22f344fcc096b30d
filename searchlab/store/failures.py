"""Explain a failure of the disk or of SQLite to the user."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from searchlab.errors import DamageError, SearchlabError, UnavailableError
from searchlab.ingest.sources import SOURCE_FAILED
from searchlab.store.catalog import CATALOG, DISK_FULL_CODES, is_sound, open_to_read

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BAD_VALUE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, sqlite3.DatabaseError)
_LEAST_ROOM = 1 << 15  # bytes, which SQLite needs for its shared memory


class BadRowError(sqlite3.DatabaseError):
    """Damage that SQLite cannot see: other bytes in a row whose page is whole."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn a failure of the disk or of SQLite into a sentence that names the index."""
    try:
        yield
    except SearchlabError:
        raise
    except Exception as error:
        if SOURCE_FAILED in getattr(error, "__notes__", ()):
            raise
        if isinstance(error, FileNotFoundError) and Path(error.filename or "").parent == folder:
            raise DamageError(Path(error.filename), "is missing") from error
        if _comes_from_damage(folder, error):
            raise DamageError(folder / CATALOG) from error
        if not isinstance(error, OSError | sqlite3.DatabaseError):
            raise
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror + (f" ({error.filename})" if error.filename else "")
        elif _is_out_of_room(folder, error):
            cause = "its disk is full"
        raise UnavailableError(f"Cannot use the index at {folder}: {cause}.") from error


def _is_out_of_room(folder: Path, error: Exception) -> bool:
    """SQLite calls that an I/O error when it is the shared memory that cannot grow."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return (
        code in DISK_FULL_CODES and folder.exists() and shutil.disk_usage(folder).free < _LEAST_ROOM
    )


def _comes_from_damage(folder: Path, error: Exception) -> bool:
    """An altered row can cause almost any error, so SQLite's integrity check decides."""
    code = getattr(error, "sqlite_errorcode", None)
    if not isinstance(error, _BAD_VALUE_ERRORS) or code not in (None, sqlite3.SQLITE_ERROR):
        return code is not None and code & 0xFF in _DAMAGED
    if str(error).startswith(("Could not decode to UTF-8", "malformed JSON")):
        return isinstance(error, sqlite3.OperationalError)
    try:
        with closing(open_to_read(folder)) as connection:
            return not is_sound(connection)
    except (SearchlabError, sqlite3.DatabaseError):
        return False
