"""The files below a folder, without those that git or the user would leave out."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.databases import is_side_file
from searchlab.ingest.git_ignore import GitIgnore
from searchlab.ingest.reader_options import ReaderOptions

LINK_OUT = "a link out of the folder"


class Entry(NamedTuple):
    name: str  # its path from the folder
    left_out: str = ""  # why, if it is
    error: UnreadableError | None = None  # then what lies at or below it is unknown


def walk(root: Path, options: ReaderOptions, is_index: Callable[[Path], bool]) -> Iterator[Entry]:
    """In the order of their names. A folder that is left out is one entry."""
    include, exclude = _patterns(options.include), _patterns(options.exclude)
    root = root.resolve()
    git = GitIgnore(root)

    def unwanted(name: str, is_folder: bool) -> str:
        if "/." in f"/{name}":
            return "hidden"
        if git.ignores(root / name, is_folder):
            return "ignored by git"
        return "excluded" * exclude.match_file(name + "/" * is_folder)

    def unwanted_target(link: Path) -> str:
        target = Path(os.path.realpath(link))
        if root not in target.parents:
            return LINK_OUT
        why = unwanted(str(target.relative_to(root)), False)
        return why and f"a link to a file that is {why}"

    def reason(entry: os.DirEntry[str], name: str) -> str:
        path, is_folder = Path(entry), entry.is_dir()
        if why := unwanted(name, is_folder):
            return why
        if is_folder:
            return "a link to a folder" if entry.is_symlink() else "an index" * is_index(path)
        if options.include and not include.match_file(name):
            return "not included"
        if entry.is_symlink() and (why := unwanted_target(path)):
            return why
        if is_side_file(path):
            return "part of a database"
        return "" if entry.is_file() or not path.exists() else "not a regular file"

    unvisited = [""]
    while unvisited:
        prefix = unvisited.pop()
        try:
            with os.scandir(root / prefix) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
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
                    yield Entry(name, why)
                else:
                    below.append(name + "/")
            except OSError as error:  # A link that leads in a circle, or somewhere forbidden.
                yield Entry(name, error=UnreadableError(root / name, error))
        unvisited += reversed(below)


def _patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(line.removeprefix("./") for line in lines)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
