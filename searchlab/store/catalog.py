"""Open the SQLite catalogue of an index, and explain its failures. Its tables are in schema.py."""

import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchlab.analysis.analyzer import Analyzer
from searchlab.errors import DamageError, SearchlabError, UnavailableError, is_callers
from searchlab.ingest.databases import has_waiting_commits
from searchlab.ingest.sources import SOURCE_FAILED

if TYPE_CHECKING:
    from sqlite_utils import Database

CATALOG = "catalog.db"
COUNT_FILE = "commits.count"
FORMAT_VERSION = 3
BUSY_SECONDS = 60.0  # how long SQLite waits for another connection
APPLICATION_ID = int.from_bytes(b"SLAB", "big")

_LEAST_SQLITE = (3, 35)
_CHECKPOINT_MILLISECONDS = 50  # how long a writer waits for searches to leave the log
_DISK_FULL = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BAD_VALUE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, sqlite3.DatabaseError)
_LEAST_ROOM = 1 << 15  # bytes, which SQLite needs for its shared memory


class BadRowError(sqlite3.DatabaseError):
    """Damage that SQLite cannot see: other bytes in a row whose page is whole."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class Catalog(sqlite3.Connection):
    """A connection to a catalogue. It knows the commit's settings, and the files that it names."""

    folder: Path

    def value(self, query: str, *parameters: object) -> Any:
        """The first value of the first row, or None if there is no row."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def column(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.execute(query, parameters)]

    @property
    def database(self) -> "Database":
        """For writers. Outside a transaction, sqlite-utils would commit each change by itself."""
        from sqlite_utils import Database  # It imports pandas, if that is installed.

        assert self.in_transaction
        return Database(self, recursive_triggers=False, execute_plugins=False)

    @property
    def format(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def has_table(self, name: str) -> bool:
        """The name is stored twice, and a damaged catalogue may have only one of them whole."""
        return bool(self.value("SELECT 1 FROM sqlite_master WHERE ? IN (name, tbl_name)", name))

    def is_sound(self, table: str = "") -> bool:
        """Whether SQLite finds its own structures whole, in one table or in all."""
        try:
            return self.column(f"PRAGMA integrity_check({table or 1})") == ["ok"]
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            return False

    def setting(self, name: str) -> Any:
        found = self.column("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(found[0]) if found else None

    def set_setting(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def analyzer(self) -> Analyzer:
        if not (settings := self.setting("analysis")):
            return Analyzer()
        version = settings.get("version", 1)  # Format 1 recorded none.
        return Analyzer(settings["stemmer"], tuple(settings["stop_words"]), version)

    def segment_files(self) -> list[str]:
        """In the order in which the summary counts them."""
        return self.column("SELECT file FROM segments ORDER BY number")

    def approximations(self) -> dict[str, dict[str, int]]:
        """For each approximate index that still covers a live shard, its shards' sizes by file."""
        shards = set(self.column("SELECT file FROM shards"))
        stored = self.setting("approximations") or {}
        return {file: sizes for file, sizes in stored.items() if not shards.isdisjoint(sizes)}

    def drop_approximations(self, is_unwanted: Callable[[str, dict[str, int]], bool]) -> None:
        kept = dict(entry for entry in self.approximations().items() if not is_unwanted(*entry))
        self.set_setting("approximations", kept)

    def live_files(self) -> set[str]:
        named = self.column("SELECT file FROM segments UNION ALL SELECT file FROM shards")
        return {*self.summary_files(), *named, *self.approximations()}

    def summary_files(self) -> list[str]:
        """The base, and its delta if it has one."""
        return [self.setting("summary"), *filter(None, [self.setting("delta")])]

    def count_commit(self) -> int:
        """Commits are counted here and by `note_count`, so that lost ones are noticed.

        The catalogue goes back in time if its log is deleted, or an older copy replaces it.
        """
        self.set_setting("commits", count := int(self.setting("commits") or 0) + 1)
        return count

    def confirm_reads(self) -> None:
        """Fail if a writer may have spoilt what was read so far. SQLite's locks rule that out."""

    def empty_log(self) -> None:
        """Call it after a commit. Until the log is empty, each search needs a transaction.

        The last connection to close empties it too, but in a busy process none is ever the last.
        """
        with suppress(sqlite3.DatabaseError):  # The commit stands.
            self.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_MILLISECONDS}")
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def missing_commits(self, noted: int) -> int:
        return max(noted - int(self.setting("commits") or 0), 0)


def note_count(folder: Path, count: int) -> None:
    """Call it after the commit. A lagging count is harmless, so it is not synced and may fail."""
    with suppress(OSError):
        descriptor = os.open(folder / COUNT_FILE, os.O_WRONLY | os.O_CREAT, 0o666)
        with os.fdopen(descriptor, "w") as file:  # In place, so that it is never empty.
            file.write(f"{count:20}\n")


def noted_count(folder: Path) -> int:
    """Read it before the catalogue, or a commit in between would seem lost."""
    with suppress(OSError, ValueError):
        return int((folder / COUNT_FILE).read_text())
    return 0


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise SearchlabError(
            f"searchlab needs SQLite 3.35 or later, and this Python has {found}; "
            "use a Python that is built with a newer one."
        )


def has_catalog(folder: Path) -> bool:
    """An empty file does not count."""
    return (folder / CATALOG).is_file() and (folder / CATALOG).stat().st_size > 0


def open_catalog(
    folder: Path,
    seconds: float = BUSY_SECONDS,
    mode: str = "mode=rw",
    kind: type[Catalog] = Catalog,
) -> Catalog:
    check_sqlite()
    path = folder / CATALOG
    if not has_catalog(folder):
        if path.exists() or has_committed(folder):
            raise DamageError(path, "is empty" if path.exists() else "is missing")
        raise SearchlabError(f"There is no index at {folder}; `searchlab index` makes one.")
    # SQLite cannot open a WAL database in a read-only folder, unless told that it never changes.
    # That is true only if no commit waits in the log.
    if not os.access(folder, os.W_OK) and not has_waiting_commits(path):
        mode = "immutable=1"
    uri = f"{path.absolute().as_uri()}?{mode}"
    catalog = sqlite3.connect(
        uri,
        timeout=seconds,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
        factory=kind,
    )
    catalog.folder = folder
    try:
        if catalog.value("PRAGMA application_id") != APPLICATION_ID:
            if has_committed(folder):
                raise DamageError(path)
            raise SearchlabError(f"{path} is not the catalogue of a searchlab index.")
        if catalog.format > FORMAT_VERSION:
            raise SearchlabError(
                f"The index at {folder} has format {catalog.format}, and this searchlab reads up "
                f"to format {FORMAT_VERSION}; upgrade searchlab."
            )
    except BaseException:
        catalog.close()
        raise
    return catalog


def open_to_read(folder: Path) -> Catalog:
    """It refuses writes. It works on a full disk too, where SQLite cannot make shared memory."""
    for mode in "mode=rw", "mode=ro&readonly_shm=1", "immutable=1":
        try:
            catalog = open_catalog(folder, mode=mode)
            refuse_writes(catalog)
            return catalog
        except sqlite3.OperationalError as error:
            failure = error
            # The last way takes no lock and reads no log.
            is_last_safe_way = "shm" in mode and has_waiting_commits(folder / CATALOG)
            if error.sqlite_errorcode & 0xFF not in _DISK_FULL or is_last_safe_way:
                break
    raise failure


def refuse_writes(catalog: Catalog) -> None:
    catalog.executescript("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY")


def has_committed(folder: Path) -> bool:
    """Whether the folder has been an index, whatever has become of its catalogue."""
    has_summary = any(folder.glob("[0-9a-f]" * 32 + ".summary"))
    # A first build that was killed leaves a summary too, but also its draft.
    return (folder / COUNT_FILE).exists() or (has_summary and not any(folder.glob("*.draft")))


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn a failure of the disk or of SQLite into a sentence that names the index."""
    try:
        yield
    except SearchlabError:
        raise
    except Exception as error:
        if is_callers(error) or SOURCE_FAILED in getattr(error, "__notes__", ()):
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
    return code in _DISK_FULL and folder.exists() and shutil.disk_usage(folder).free < _LEAST_ROOM


def _comes_from_damage(folder: Path, error: Exception) -> bool:
    """An altered row can cause almost any error, so SQLite's integrity check decides."""
    code = getattr(error, "sqlite_errorcode", None)
    if not isinstance(error, _BAD_VALUE_ERRORS) or code not in (None, sqlite3.SQLITE_ERROR):
        return code is not None and code & 0xFF in _DAMAGED
    if str(error).startswith(("Could not decode to UTF-8", "malformed JSON")):
        return isinstance(error, sqlite3.OperationalError)
    try:
        with closing(open_to_read(folder)) as catalog:
            return not catalog.is_sound()
    except (SearchlabError, sqlite3.DatabaseError):
        return False
