"""A folder as a source: the files below it, without those that git or the user would leave out."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.beir import find_beir_folder
from searchlab.ingest.databases import is_side_file
from searchlab.ingest.file_state import FileState, has_changed
from searchlab.ingest.formats import Format
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.ingest.sidecars import owners_of, sidecar_formats
from searchlab.ingest.sources.file_source import FileSource
from searchlab.ingest.sources.git_ignore import GitIgnore
from searchlab.ingest.sources.read_ahead import read_ahead
from searchlab.ingest.sources.source import Entry, Input, Readings, Request

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

log = logging.getLogger(__name__)

_LINK_OUT = "a link out of the folder"
_READ_WITH = "read with "
# Of vim and Emacs, of JetBrains' editors, and of editors in a browser.
_EDITORS_COPY = re.compile(r".+(~|___jb_(tmp|old|bak)___|\.crswap)|#.+#")

Rules = Callable[[os.DirEntry[str], str], str]  # an entry and its name -> why it is left out


class FolderSource(FileSource):
    is_collection = True

    @staticmethod
    def locate(given: Input) -> str | None:
        location = FileSource.locate(given)
        return location if location and Path(location).is_dir() else None

    def entries(self, is_index: Callable[[Path], bool]) -> Iterator[Entry]:
        for entry in _walk(Path(self.location), self.options, is_index):
            folder, _, name = entry.name.rpartition("/")
            is_queries = folder and name.startswith("queries.") and not entry.left_out
            if is_queries and find_beir_folder(self.local_path(folder)):
                # Collections share ids, and a note that lies beside one must not be left out.
                log.warning(
                    "%s is a collection in BEIR's layout, and is read here file by file; "
                    "to search its corpus, name it as a source.",
                    self.shown(folder),
                )
            yield entry

    def named_entries(
        self, names: Collection[str], is_index: Callable[[Path], bool]
    ) -> Iterator[Entry]:
        on_the_way = set(names)
        for name in names:
            while (name := name.rpartition("/")[0]) and name not in on_the_way:
                on_the_way.add(name)
        return _walk(Path(self.location), self.options, is_index, on_the_way)

    def sidecars(self, name: str, row: Format) -> list[Path]:
        """They need not be included, but can be excluded or ignored."""
        beside = ((path, Path(name).with_name(path.name)) for path in super().sidecars(name, row))
        return [path for path, relative in beside if not self._is_unwanted(relative)]

    @cached_property
    def _is_unwanted(self) -> Callable[[Path], bool]:
        root, exclude = Path(self.location).resolve(), patterns(self.options.exclude)
        git = GitIgnore(root)
        return lambda name: exclude.match_file(name) or git.ignores(root / name, False)

    def read_each(self, requests: Iterable[Request]) -> Readings:
        # Workers get a copy that has read no records, and holds no class of the caller's.
        copy = FolderSource(os.fspath(self.given), self.location, self.label, self.options)
        return read_ahead(self, requests, copy.read_whole)

    def is_outdated(self, name: str, old_state: FileState, old_format: str) -> bool:
        path = self.local_path(name)
        return not path.exists() or has_changed(path, old_state)  # It may be a broken link.


def folder_rules(
    root: Path, options: ReaderOptions, is_index: Callable[[Path], bool], git: GitIgnore
) -> Rules:
    """`root` has no link in its path."""
    include, exclude = patterns(options.include), patterns(options.exclude)
    with_sidecars = sidecar_formats(options)

    def unwanted(name: str, is_folder: bool) -> str:
        if "/." in f"/{name}":
            return "hidden"
        if git.ignores(root / name, is_folder):
            return "ignored by git"
        return "excluded" * bool(options.exclude and exclude.match_file(name + "/" * is_folder))

    def unwanted_target(link: Path) -> str:
        target = Path(os.path.realpath(link))
        if root not in target.parents:
            return _LINK_OUT
        why = unwanted(str(target.relative_to(root)), False)
        return why and f"a link to a file that is {why}"

    def reason(entry: os.DirEntry[str] | Path, name: str) -> str:
        is_folder = entry.is_dir()
        if why := unwanted(name, is_folder):
            return why
        if is_folder:
            if entry.is_symlink():
                return "a link to a folder"
            return "an index" * is_index(Path(entry))
        if _EDITORS_COPY.fullmatch(entry.name):
            return "an editor's backup"
        for owner in owners_of(Path(entry), with_sidecars) if with_sidecars else ():
            if not reason(owner, str(Path(name).with_name(owner.name))):
                return _READ_WITH + owner.name
        if options.include and not include.match_file(name):
            return "not included"
        if entry.is_symlink() and (why := unwanted_target(Path(entry))):
            return why
        if is_side_file(entry):
            return "part of a database"
        if entry.name.startswith("~$"):
            return "Office's lock file"
        return "" if entry.is_file() or not Path(entry).exists() else "not a regular file"

    return reason


def _walk(
    root: Path,
    options: ReaderOptions,
    is_index: Callable[[Path], bool],
    only: Collection[str] | None = None,
) -> Iterator[Entry]:
    """In the order of their names. A folder that is left out is one entry."""
    root = root.resolve()
    reason = folder_rules(root, options, is_index, GitIgnore(root))
    unvisited = [""]
    while unvisited:
        prefix = unvisited.pop()
        try:
            with os.scandir(root / prefix) as listing:
                wanted = (entry for entry in listing if only is None or prefix + entry.name in only)
                entries = sorted(wanted, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise UnreadableError(root, error) from None
            yield Entry(prefix[:-1], error=UnreadableError(root / prefix, error))
            continue
        below = []
        for entry in entries:
            name = prefix + entry.name
            try:
                if (why := reason(entry, name)) or not entry.is_dir():
                    is_sidecar = why.startswith(_READ_WITH)
                    yield Entry(name, why, is_link_out=why == _LINK_OUT, is_withdrawn=is_sidecar)
                else:
                    below.append(name + "/")
            except OSError as error:  # A link that leads in a circle, or somewhere forbidden.
                yield Entry(name, error=UnreadableError(root / name, error))
        unvisited += reversed(below)


def patterns(lines: Sequence[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # A source that is no folder is spared this.

    try:
        return GitIgnoreSpec.from_lines(line.removeprefix("./") for line in lines)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
