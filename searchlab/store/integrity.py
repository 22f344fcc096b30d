"""Find damage by SQLite's integrity check and our checksums, and make again what is derived."""

import shutil
import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from searchlab.checked_files import Checksums, take_checksums
from searchlab.errors import DamageError
from searchlab.lexical.segment import Segment
from searchlab.store.catalog import (
    CATALOG,
    Catalog,
    explained,
    has_catalog,
    noted_count,
    open_to_read,
)
from searchlab.store.checksums import checksum_of, committed_files, recorded_checksums
from searchlab.store.source_tables import SourceTables
from searchlab.store.stored_documents import files_of, read_documents, survey
from searchlab.store.summaries import open_summary
from searchlab.store.summary_writer import derive_summary
from searchlab.store.transaction import transaction
from searchlab.store.vector_sets import VectorSet, list_sets, list_shards
from searchlab.store.vector_writer import drop_shard_file
from searchlab.store.writer import writer_on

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
            with explained(folder), closing(open_to_read(folder)) as catalog:
                catalog.execute("BEGIN")
                commit = catalog.setting("commit") if catalog.is_sound() else None
                if commit is None or not _is_readable(catalog):
                    raise DamageError(folder / CATALOG)
                found = _examine_commit(catalog, noted, check_models)
                catalog.execute("ROLLBACK")
                # A file may be missing only because a writer has just replaced it.
                is_missing = any(problem.fault == "missing" for problem in found.problems)
                if not is_missing or catalog.setting("commit") == commit:
                    return found
    except DamageError:
        exists = (folder / CATALOG).exists()
        fault = "altered" if has_catalog(folder) else "truncated" if exists else "missing"
        return Findings(1, [Problem(CATALOG, fault)], is_unusable=True)


def _examine_commit(catalog: Catalog, noted: int, check_models: ModelCheck) -> Findings:
    folder, files, recorded = catalog.folder, catalog.live_files(), recorded_checksums(catalog)
    faults = {file: _fault(folder / file, recorded.get(file)) for file in sorted(files)}
    damage = {file: fault for file, fault in faults.items() if fault}
    damage |= check_models(folder, list_sets(catalog))
    problems = [Problem(file, fault) for file, fault in damage.items()]
    documents = survey(catalog)
    if not documents.is_consistent:
        raise DamageError(folder / CATALOG)
    outlined = read_documents(catalog, _altered_outlines(catalog), verify=False)
    altered = [stored.id for stored in [*documents.altered, *outlined]]
    problems += [Problem(CATALOG, "altered", key) for key in dict.fromkeys(altered)]
    if not problems and not _has_right_summary(catalog):
        problems.append(Problem(catalog.summary_files()[-1], "altered"))
    # A writer removes a summary only after the commit that names its successor.
    has_successor = any(path.name not in files for path in folder.glob("*.summary"))
    was_succeeded = has_successor and "missing" in map(damage.get, catalog.summary_files())
    if lost_commits := catalog.missing_commits(noted) or int(was_succeeded):
        problems.append(Problem(CATALOG, "behind"))
    return Findings(len(files) + 1, problems, lost_commits)


def _has_right_summary(catalog: Catalog) -> bool:
    """Commits only amend the statistics, so they are derived here in full and compared."""
    files = committed_files(catalog)
    try:
        segments = [Segment(files[file]) for file in catalog.segment_files()]
        stored = open_summary(catalog, files, segments)
    except FileNotFoundError:  # A writer has just replaced the commit.
        return True
    except DamageError:  # Its files are whole, so it describes other segments.
        return False
    return stored.agrees_with(derive_summary(catalog, segments))


def _fault(path: Path, recorded: Checksums | None) -> str | None:
    try:
        found = take_checksums(path)
    except FileNotFoundError:
        return "missing"
    if recorded and found.size < recorded.size:
        return "truncated"
    return None if recorded in (found, found._replace(blocks=None)) else "altered"


def _is_readable(catalog: Catalog) -> bool:
    """SQLite's integrity check passes a row whose values have been altered."""
    try:
        catalog.analyzer()
        catalog.live_files()
        for vector_set in list_sets(catalog):
            list_shards(catalog, vector_set.number)
        sources = SourceTables(catalog)
        for source in sources.all():
            sources.files(source)
    except (ValueError, TypeError, KeyError, sqlite3.OperationalError):
        return False
    return True


def _altered_outlines(catalog: Catalog) -> list[int]:
    """The numbers of the documents whose outlines fail their checksums."""
    if catalog.format < 3:
        return []
    rows = catalog.execute("SELECT document, checksum, CAST(headings AS BLOB) FROM outlines")
    return [number for number, checksum, outline in rows if checksum_of(outline) != checksum]


def repair_files(folder: Path, damaged: Collection[str]) -> None:
    """Build damaged segments again, and drop damaged vectors so that `embed` makes them again."""
    with transaction(folder) as catalog, writer_on(catalog) as writer:
        if CATALOG in damaged:
            # An altered document is kept, since it may be the only copy. Its source can replace it.
            for stored in survey(catalog).altered:
                writer.sources.read_again(stored.file)
            for number, owner in files_of(catalog, _altered_outlines(catalog)).items():
                writer.change_outline(number, None)
                writer.sources.read_again(owner)
        for vector_set in writer.vector_sets():
            if vector_set.settings.folder in damaged:  # No query could be embedded to match them.
                writer.vectors(vector_set).drop()
        for file in damaged:
            drop_shard_file(catalog, file)
        catalog.drop_approximations(lambda file, _: file in damaged)
        writer.segments.rebuild(damaged)
    for file in damaged:
        if (folder / file).is_dir():
            shutil.rmtree(folder / file)
