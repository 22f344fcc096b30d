"""A folder in BEIR's layout as a source. Its documents are the records of its corpus."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from searchlab.errors import UnreadableError
from searchlab.ingest.beir import BeirFolder, find_beir_folder
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sources.file_source import FileSource
from searchlab.ingest.sources.folder_source import FolderSource, patterns
from searchlab.ingest.sources.source import Entry, Input

log = logging.getLogger(__name__)

_DESCRIPTION = re.compile(r"(?i)(readme|licen[cs]e|source|citation)(\.\w+)?")
_NAMED = 10


class BeirSource(FileSource):
    """A corpus that cannot be read is a failure, just as when its file is named."""

    @staticmethod
    def locate(given: Input) -> str | None:
        location = FolderSource.locate(given)
        return location if location and find_beir_folder(location) else None

    @staticmethod
    def accepts(location: str, options: ReaderOptions) -> bool:
        """A user who picks among the collection's files wants the folder read file by file."""
        found, exclude = find_beir_folder(location), patterns(options.exclude)
        names = (path.relative_to(location) for path in (found.files if found else ()))
        return not options.include and not any(map(exclude.match_file, names))

    def entries(self, is_index: Callable[[Path], bool]) -> Iterator[Entry]:
        folder = Path(self.location)
        read = [str(path.relative_to(folder)) for path in self._layout.corpus]
        own = {Path(name).parts[0] for name in self._own_files}
        others = sorted(
            path.name + "/" * path.is_dir()
            for path in folder.iterdir()
            if path.name not in own and not path.name.startswith(".")
            if not (path.is_dir() and is_index(path))
        )
        self._announce(others)
        yield from map(Entry, read)
        for name in [*sorted(self._own_files - set(read)), *others]:
            yield Entry(name, "no part of the collection's corpus")

    def is_superseded(self, name: str, was_whole: bool) -> bool:
        is_corpus = Path(self.location, name) in self._layout.corpus
        return was_whole if is_corpus else name in self._own_files

    @cached_property
    def _layout(self) -> BeirFolder:
        if found := find_beir_folder(self.location):
            return found
        raise UnreadableError(self.shown(""), "it changed while it was read")

    @cached_property
    def _own_files(self) -> set[str]:
        return {str(path.relative_to(self.location)) for path in self._layout.files}

    def _announce(self, others: list[str]) -> None:
        names = ", ".join(["queries", "qrels", *others[:_NAMED]]) + ", ..." * (len(others) > _NAMED)
        note = (
            f"{self.shown('')} is a collection in BEIR's layout, so only its corpus is read. "
            f"Left out: {names}."
        )
        if all(map(_DESCRIPTION.fullmatch, others)):
            log.info("%s", note)
        else:
            cure = "Name those that you want as sources, or choose files with `include=...`."
            log.warning("%s %s", note, cure)
