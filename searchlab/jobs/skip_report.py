"""Tell the user what an update left out of one source, in a bounded number of lines."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from searchlab.errors import InputError, UnreadableError
from searchlab.ingest.input_file import NotTextError
from searchlab.messages import described, plural

log = logging.getLogger(__name__)

_NAMED = 20


class SkipReport:
    def __init__(self, source: str) -> None:
        self.bad_records = 0
        self._source = source
        self._expected: dict[str, list[str]] = defaultdict(list)  # files, by their cause
        self._links: list[str] = []

    def record(self, error: InputError) -> None:
        self.bad_records += 1
        if self.bad_records <= _NAMED:
            log.warning("Skipped %s", described(error))

    def file(self, error: UnreadableError, was_indexed: bool) -> None:
        path, cause = error.args
        if isinstance(error, NotTextError) and not was_indexed:
            self._expected[cause].append(str(path))
        else:
            log.warning("Skipped %s", described(error).removeprefix("Cannot read "))

    def link(self, path: str) -> None:
        self._links.append(path)

    def deleted(self, ids: Sequence[str]) -> None:
        if ids:
            cure = "`update(restore=...)` lets one in again"
            log.warning("Deleted, and still left out: %s; %s.", _some(list(map(repr, ids))), cure)

    def conclude(self) -> None:
        for cause, paths in self._expected.items():
            log.warning("Skipped %s (%s): %s.", plural(len(paths), "file"), cause, _some(paths))
        if self._links:
            log.warning("Links out of the folder are not followed: %s.", _some(self._links))
        if self.bad_records > _NAMED:
            log.warning("%s: %d bad records were skipped.", self._source, self.bad_records)


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {rest:,} more" * (rest > 0)
