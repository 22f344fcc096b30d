"""Find damage in an index, by SQLite's integrity check and by our checksums."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import DamageError
from searchlab.store.catalog import CATALOG, has_catalog, is_sound, open_to_read
from searchlab.store.checksums import checksum_of, find_damage
from searchlab.store.commit_state import (
    live_files,
    missing_commits,
    noted_count,
    read_analyzer,
    read_setting,
)
from searchlab.store.failures import explained
from searchlab.store.snapshot import StoredDocument
from searchlab.store.source_tables import SourceTables
from searchlab.store.vector_sets import VectorSet, list_sets, list_shards

# It gives the fault of each damaged model in the index's folder. The store cannot read models.
ModelCheck = Callable[[Path, list[VectorSet]], dict[str, str]]


@dataclass(frozen=True)
class Problem:
    file: str
    fault: str  # missing, truncated or altered; or behind, for a catalogue that has lost commits
    document: str | None = None  # its id, if the fault is in one document of the catalogue


class Findings(NamedTuple):
    files: int
    problems: list[Problem]
    lost_commits: int = 0
    is_unusable: bool = False  # whether the catalogue is so damaged that nothing else was examined


def examine(folder: Path, check_models: ModelCheck) -> Findings:
    try:
        while True:
            noted = noted_count(folder)
            with explained(folder), closing(open_to_read(folder)) as connection:
                connection.execute("BEGIN")
                commit = read_setting(connection, "commit") if is_sound(connection) else None
                if commit is None or not _is_readable(connection):
                    raise DamageError(folder / CATALOG)
                found = _examine_commit(folder, connection, noted, check_models)
                connection.execute("ROLLBACK")
                # A file may be missing only because a writer has just replaced it.
                is_missing = any(problem.fault == "missing" for problem in found.problems)
                if not is_missing or read_setting(connection, "commit") == commit:
                    return found
    except DamageError:
        exists = (folder / CATALOG).exists()
        fault = "altered" if has_catalog(folder) else "truncated" if exists else "missing"
        return Findings(1, [Problem(CATALOG, fault)], is_unusable=True)


def _examine_commit(
    folder: Path, connection: sqlite3.Connection, noted: int, check_models: ModelCheck
) -> Findings:
    files = live_files(connection)
    damage = find_damage(folder, connection) | check_models(folder, list_sets(connection))
    problems = [Problem(file, fault) for file, fault in damage.items()]
    problems += [Problem(CATALOG, "altered", stored.id) for stored in altered_documents(connection)]
    # A writer removes a summary only after the commit that names its successor.
    has_successor = any(path.name not in files for path in folder.glob("*.summary"))
    was_succeeded = has_successor and damage.get(read_setting(connection, "summary")) == "missing"
    if lost_commits := missing_commits(connection, noted) or int(was_succeeded):
        problems.append(Problem(CATALOG, "behind"))
    return Findings(len(files) + 1, problems, lost_commits)


def _is_readable(connection: sqlite3.Connection) -> bool:
    """SQLite's integrity check passes a row whose values have been altered."""
    try:
        for read in read_analyzer, live_files:
            read(connection)
        for vector_set in list_sets(connection):
            list_shards(connection, vector_set.number)
        sources = SourceTables(connection)
        for source in sources.all():
            sources.files(source)
    except (ValueError, TypeError, KeyError, sqlite3.OperationalError):
        return False
    return True


def altered_documents(connection: sqlite3.Connection) -> Iterator[StoredDocument]:
    """The documents that fail their checksums. Bytes that are not UTF-8 are replaced."""
    columns = ", ".join(f"CAST({name} AS BLOB)" for name in ("id", "title", "text", "metadata"))
    query = f"SELECT number, file, checksum, {columns} FROM documents"
    for number, file, checksum, *content in connection.execute(query):
        if checksum_of(b"\0".join(content)) != checksum:
            yield StoredDocument(number, file, *(part.decode(errors="replace") for part in content))
