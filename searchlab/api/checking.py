"""The job behind `check`: find damage by checksum, and mend what can be made again."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from searchlab.api.own_models import damaged_models
from searchlab.errors import SearchlabError
from searchlab.store.catalog import (
    CATALOG,
    approximations,
    explained,
    live_files,
    open_catalog,
    read_setting,
    write_approximations,
)
from searchlab.store.checksums import checksum_of, find_damage, forget_digests
from searchlab.store.sources import read_again
from searchlab.store.vector_sets import list_sets
from searchlab.store.vector_writer import VectorWriter, drop_shard_file
from searchlab.store.writer import writing

_CONTENT = ", ".join(f"CAST({name} AS BLOB)" for name in ("id", "title", "text", "metadata"))


@dataclass(frozen=True)
class Problem:
    file: str
    fault: str  # missing, truncated or altered
    document: str | None = None  # its id, if the fault is in one document of the catalogue


@dataclass(frozen=True)
class CheckReport:
    files: int
    problems: list[Problem]  # that remain
    repaired: list[Problem]


def check(folder: Path, repair: bool) -> CheckReport:
    files, problems = _examine(folder)
    if not (repair and problems):
        return CheckReport(files, problems, [])
    _repair(folder, problems)
    files, remaining = _examine(folder)
    return CheckReport(files, remaining, [found for found in problems if found not in remaining])


def _examine(folder: Path) -> tuple[int, list[Problem]]:
    forget_digests()
    while True:
        with explained(folder), closing(open_catalog(folder)) as connection:
            connection.execute("BEGIN")
            _check_structure(folder, connection)
            commit, files = read_setting(connection, "commit"), sorted(live_files(connection))
            damage = {file: find_damage(folder, connection, file) for file in files}
            damage |= damaged_models(folder, list_sets(connection))
            problems = [Problem(file, fault) for file, fault in damage.items() if fault]
            problems += [Problem(CATALOG, "altered", key) for key in _altered(connection).values()]
            connection.execute("ROLLBACK")
            # A file may be missing only because a writer has just replaced it.
            if "missing" not in damage.values() or read_setting(connection, "commit") == commit:
                return len(files) + 1, problems


def _check_structure(folder: Path, connection: sqlite3.Connection) -> None:
    [(verdict,)] = connection.execute("PRAGMA integrity_check(1)")
    if verdict != "ok":
        raise SearchlabError(
            f"{folder / CATALOG} is damaged ({' '.join(verdict.split())}), and all else is rebuilt "
            "from it; restore a copy, or index the sources into a new folder."
        )


def _altered(connection: sqlite3.Connection) -> dict[int, str]:
    """Read as bytes, which need no longer be UTF-8."""
    return {
        number: content[0].decode(errors="replace")
        for number, checksum, *content in connection.execute(
            f"SELECT number, checksum, {_CONTENT} FROM documents"
        )
        if checksum_of(b"\0".join(content)) != checksum
    }


def _repair(folder: Path, problems: list[Problem]) -> None:
    damaged = {problem.file for problem in problems}
    with writing(folder) as writer:
        connection = writer.connection
        # An altered document is kept, since it may be the only copy. Its source can replace it.
        for number in _altered(connection) if CATALOG in damaged else ():
            [(file, *content)] = connection.execute(
                f"SELECT file, {_CONTENT} FROM documents WHERE number = ?", (number,)
            )
            connection.execute(
                "UPDATE documents SET (id, title, text, metadata) = (?, ?, ?, ?) WHERE number = ?",
                (*(part.decode(errors="replace") for part in content), number),
            )
            read_again(connection, file)
        for vector_set in list_sets(connection):
            if vector_set.settings.folder in damaged:  # No query could be embedded to match them.
                VectorWriter(folder, connection, vector_set).drop()
        for file in damaged:
            drop_shard_file(connection, file)
        whole = {
            file: own for file, own in approximations(connection).items() if file not in damaged
        }
        write_approximations(connection, whole)
        writer.segments.rebuild(damaged)
    for file in damaged:
        if (folder / file).is_dir():
            shutil.rmtree(folder / file)
