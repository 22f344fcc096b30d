"""The files below a folder, without those that git or the user would leave out."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from searchlab.errors import UnreadableError, UsageError
from searchlab.ingest.options import ReaderOptions


class Entry(NamedTuple):
    name: str  # its path from the folder
    left_out: str = ""  # why, if it is
    error: UnreadableError | None = None  # then what lies at or below it is unknown


class _Ignore(NamedTuple):
    folder: Path  # which its patterns start from
    spec: GitIgnoreSpec


def walk(root: Path, options: ReaderOptions, is_index: Callable[[Path], bool]) -> Iterator[Entry]:
    """In the order of their names. A folder that is left out is one entry."""
    include, exclude = _patterns(options.include), _patterns(options.exclude)
    root = root.resolve()

    def reason(entry: os.DirEntry[str], name: str, ignores: list[_Ignore]) -> str:
        is_folder = entry.is_dir()
        if entry.name.startswith("."):
            return "hidden"
        if _is_ignored(Path(entry), is_folder, ignores):
            return "ignored by git"
        if exclude.match_file(name + "/" * is_folder):
            return "excluded"
        if is_folder:
            return (
                "a link to a folder" if entry.is_symlink() else "an index" * is_index(Path(entry))
            )
        if options.include and not include.match_file(name):
            return "not included"
        return "" if entry.is_file() or not Path(entry).exists() else "not a regular file"

    unvisited = [("", _ignores_above(root))]
    while unvisited:
        prefix, ignores = unvisited.pop()
        try:
            with os.scandir(root / prefix) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise UnreadableError(root, error) from None
            yield Entry(prefix[:-1], error=UnreadableError(root / prefix, error))
            continue
        ignores = ignores + _read_ignores(root / prefix)
        below = []
        for entry in entries:
            name = prefix + entry.name
            try:
                if (why := reason(entry, name, ignores)) or not entry.is_dir():
                    yield Entry(name, why)
                else:
                    below.append((name + "/", ignores))
            except OSError as error:  # A link that leads in a circle, or somewhere forbidden.
                yield Entry(name, error=UnreadableError(root / name, error))
        unvisited += reversed(below)


def _patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(line.removeprefix("./") for line in lines)
    except ValueError as error:
        raise UsageError(f"{error}.") from None


def _read_ignores(folder: Path) -> list[_Ignore]:
    found = []
    for name in (".git/info/exclude", ".gitignore"):
        with suppress(OSError):
            spec = GitIgnoreSpec([])
            for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines():
                with suppress(ValueError):  # As in git, a malformed pattern matches nothing.
                    spec += GitIgnoreSpec.from_lines([line])
            found.append(_Ignore(folder, spec))
    return found


def _ignores_above(root: Path) -> list[_Ignore]:
    """The rules of the repository around a folder, unless they ignore the very folder asked for."""
    ignores: list[_Ignore] = []
    if not os.path.lexists(root / ".git"):
        for folder in root.parents:
            ignores = _read_ignores(folder) + ignores
            if os.path.lexists(folder / ".git"):
                return [] if _is_ignored(root, True, ignores) else ignores
    return []


def _is_ignored(path: Path, is_folder: bool, ignores: list[_Ignore]) -> bool:
    """The nearest file with a pattern that matches decides."""
    for folder, spec in reversed(ignores):
        verdict = spec.check_file(str(path.relative_to(folder)) + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
