"""The job behind `check`: find damage by checksum, and mend what can be made again."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from searchlab.errors import DamageError
from searchlab.jobs.catalog_rescue import rebuild_catalog
from searchlab.jobs.trained_models import damaged_models
from searchlab.messages import plural
from searchlab.store.catalog import (
    CATALOG,
    approximations,
    explained,
    has_catalog,
    is_sound,
    live_files,
    open_to_read,
    read_analyzer,
    read_setting,
    write_approximations,
)
from searchlab.store.checksums import checksum_of, find_damage
from searchlab.store.commit_count import forget_count, missing_commits, noted_count
from searchlab.store.sources import list_files, list_sources, read_again
from searchlab.store.vector_sets import list_sets, list_shards
from searchlab.store.vector_writer import VectorWriter, drop_shard_file
from searchlab.store.writer import writing

_CONTENT = ", ".join(f"CAST({name} AS BLOB)" for name in ("id", "title", "text", "metadata"))


@dataclass(frozen=True)
class Problem:
    file: str
    fault: str  # missing, truncated or altered; or behind, for a catalogue that has lost commits
    document: str | None = None  # its id, if the fault is in one document of the catalogue


@dataclass(frozen=True)
class CheckReport:
    files: int
    problems: list[Problem]  # that remain
    repaired: list[Problem]
    losses: list[str]  # what a repair could not bring back, and what to do, in sentences


class _Findings(NamedTuple):
    files: int
    problems: list[Problem]
    lost_commits: int = 0
    is_unusable: bool = False  # the catalogue, so that nothing else could be examined


def check(folder: Path, repair: bool) -> CheckReport:
    found = _examine(folder)
    if not (repair and found.problems):
        return CheckReport(found.files, found.problems, [], [])
    problems, losses = list(found.problems), []
    if found.is_unusable:
        losses = rebuild_catalog(folder)
        found = _examine(folder)
        problems += found.problems
    if found.lost_commits:
        losses.append(
            f"{plural(found.lost_commits, 'commit')} had gone from the catalogue, so the index is "
            "as it was before them. `searchlab index` reads the files again; repeat any deletions, "
            "grades and documents from Python or a pipe."
        )
        forget_count(folder)
    if found.problems:
        _repair(folder, found.problems)
        found = _examine(folder)
    repaired = [problem for problem in problems if problem not in found.problems]
    return CheckReport(found.files, found.problems, repaired, losses)


def _examine(folder: Path) -> _Findings:
    try:
        while True:
            noted = noted_count(folder)
            with explained(folder), closing(open_to_read(folder)) as connection:
                connection.execute("BEGIN")
                commit = read_setting(connection, "commit") if is_sound(connection) else None
                if commit is None or not _is_readable(connection):
                    raise DamageError(folder / CATALOG)
                found = _examine_commit(folder, connection, noted)
                connection.execute("ROLLBACK")
                # A file may be missing only because a writer has just replaced it.
                is_missing = any(problem.fault == "missing" for problem in found.problems)
                if not is_missing or read_setting(connection, "commit") == commit:
                    return found
    except DamageError:
        exists = (folder / CATALOG).exists()
        fault = "altered" if has_catalog(folder) else "truncated" if exists else "missing"
        return _Findings(1, [Problem(CATALOG, fault)], is_unusable=True)


def _examine_commit(folder: Path, connection: sqlite3.Connection, noted: int) -> _Findings:
    files = live_files(connection)
    damage = find_damage(folder, connection) | damaged_models(folder, list_sets(connection))
    problems = [Problem(file, fault) for file, fault in damage.items()]
    problems += [Problem(CATALOG, "altered", key) for key in _altered(connection).values()]
    # A writer removes a summary only after the commit that names its successor.
    has_successor = any(path.name not in files for path in folder.glob("*.summary"))
    was_succeeded = has_successor and damage.get(read_setting(connection, "summary")) == "missing"
    if lost_commits := missing_commits(connection, noted) or int(was_succeeded):
        problems.append(Problem(CATALOG, "behind"))
    return _Findings(len(files) + 1, problems, lost_commits)


def _is_readable(connection: sqlite3.Connection) -> bool:
    """SQLite's own check passes a row whose values are other bytes."""
    try:
        for read in read_analyzer, live_files:
            read(connection)
        for vector_set in list_sets(connection):
            list_shards(connection, vector_set.number)
        for source in list_sources(connection):
            list_files(connection, source)
    except (ValueError, TypeError, KeyError, sqlite3.OperationalError):
        return False
    return True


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
