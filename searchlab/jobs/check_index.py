"""The job behind `check`: find damage by checksum, and mend what can be made again."""

from dataclasses import dataclass
from pathlib import Path

from searchlab.jobs.trained_models import damaged_models
from searchlab.messages import plural
from searchlab.store.catalog import note_count
from searchlab.store.integrity import Problem, examine, repair_files
from searchlab.store.salvage import rebuild_catalog


@dataclass(frozen=True)
class CheckReport:
    files: int
    problems: list[Problem]  # that remain
    repaired: list[Problem]
    losses: list[str]  # what a repair could not bring back, and what to do, in sentences


def check(folder: Path, repair: bool) -> CheckReport:
    found = examine(folder, damaged_models)
    if not (repair and found.problems):
        return CheckReport(found.files, found.problems, [], [])
    problems, losses = list(found.problems), []
    if found.is_unusable:
        losses = rebuild_catalog(folder)
        found = examine(folder, damaged_models)
        problems += found.problems
    if found.lost_commits:
        losses.append(
            f"{plural(found.lost_commits, 'commit')} had gone from the catalogue, so the index is "
            "as it was before them. `searchlab index` reads the files again; repeat any deletions, "
            "grades and documents from Python or a pipe."
        )
        note_count(folder, 0)
    if found.problems:
        repair_files(folder, {problem.file for problem in found.problems})
        found = examine(folder, damaged_models)
    repaired = [problem for problem in problems if problem not in found.problems]
    return CheckReport(found.files, found.problems, repaired, losses)
