"""A source's files as they were last seen. Comparing that with the disk shows what has changed."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from searchlab.ingest.beir import find_beir_folder
from searchlab.ingest.sidecars import pairing_of, sidecar_formats, sidecars_of
from searchlab.ingest.sources.beir_source import BeirSource
from searchlab.ingest.sources.file_source import FileSource
from searchlab.ingest.sources.folder_source import FolderSource, Rules, folder_rules
from searchlab.ingest.sources.git_ignore import GitIgnore
from searchlab.ingest.sources.source import Source


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    changed: int
    # The size and time of a database's log, which holds its latest commits. An empty log counts as
    # none, since merely reading the database makes one.
    log: tuple[int, int] | None = None
    sidecars: tuple[object, ...] = ()  # their paths and stamps


Changed = dict[str, Stamp | None]  # for each file that has changed, its earlier stamp


class Listing(ABC):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.files: dict[str, Stamp] = {}  # by their names as the source's entries
        self.folders: dict[str, int] = {}  # where their changes show: each one's inode, by its path
        self.is_missing = False
        self._with_sidecars = sidecar_formats(source.options)

    @abstractmethod
    def scan(self, folders: Collection[str], rejudge: bool = False) -> Changed:
        """Look in these of its folders again. `rejudge` also asks anew which files are left out."""

    @abstractmethod
    def scan_root(self) -> Changed:
        """No event tells that a source is back, that a link to it is turned, or of a mount."""

    def _note(self, name: str, stamp: Stamp | None, changed: Changed) -> None:
        if stamp != self.files.get(name):
            changed.setdefault(name, self.files.pop(name, None))
            if stamp:
                self.files[name] = stamp


def is_local(kind: type[Source]) -> bool:
    """Only such a source has a listing."""
    return issubclass(kind, FileSource)


def list_source(source: Source, is_index: Callable[[Path], bool]) -> Listing:
    is_folder = isinstance(source, FolderSource)
    listing = FolderListing(source, is_index) if is_folder else FileListing(source)
    listing.scan_root()
    return listing


class FileListing(Listing):
    """A file, or the corpus of a collection. Its folder is watched, since editors replace files."""

    def scan(self, folders: Collection[str], rejudge: bool = False) -> Changed:
        return self.scan_root()

    def scan_root(self) -> Changed:
        location = Path(self.source.location)
        paths = {"": location}
        if isinstance(self.source, BeirSource):
            corpus = found.corpus if (found := find_beir_folder(location)) else []
            paths = {str(path.relative_to(location)): path for path in corpus}
        changed: Changed = {}
        self.folders = {}
        for name in self.files.keys() - paths.keys():
            self._note(name, None, changed)
        for name, path in paths.items():
            sidecars = map(str, sidecars_of(path, self._with_sidecars))
            self._note(name, _stamp(str(path), True, sidecars), changed)
            for folder in {path.parent, Path(os.path.realpath(path)).parent}:
                if os.access(folder, os.R_OK):
                    with suppress(OSError):
                        self.folders[str(folder)] = folder.stat().st_ino
        self.is_missing = not self.files
        return changed


@dataclass
class _Folder:
    files: set[str] = field(default_factory=set)
    below: set[str] = field(default_factory=set)
    left_out: dict[str, bool] = field(default_factory=dict)  # whether each is a folder
    rules: object = None  # changes with its files that say what git ignores, and with its sidecars
    access: object = None  # changes with its permissions


class FolderListing(Listing):
    """Folders that are left out are never entered, so what happens in them costs nothing."""

    def __init__(self, source: Source, is_index: Callable[[Path], bool]) -> None:
        super().__init__(source)
        self._is_index = is_index
        self._root = ""
        self._identity: object = ()
        self._tree = {"": _Folder()}  # by their paths from the root, which end in a slash
        self._with_links: set[str] = set()  # A link's file may change in another folder.
        self._rules: Rules | None = None

    def scan(self, folders: Collection[str], rejudge: bool = False) -> Changed:
        prefixes = {f"{path}/"[len(self._root) + 1 :] for path in folders if path in self.folders}
        if not rejudge or "" in prefixes:  # One audit's scans share the rules.
            self._rules = None
        return self._scan(prefixes if rejudge else prefixes | self._with_links, rejudge)

    def scan_root(self) -> Changed:
        root, identity = os.path.realpath(self.source.location), None
        with suppress(OSError):
            facts = Path(root).stat()
            identity = root, facts.st_dev, facts.st_ino, facts.st_mode
        self.is_missing = identity is None
        if identity == self._identity and (self.is_missing or self._root in self.folders):
            return {}
        self._root, self._identity, self._rules, self.folders = root, identity, None, {}
        return self._scan(self._tree, rejudge=True)

    def _scan(self, prefixes: Iterable[str], rejudge: bool) -> Changed:
        changed: Changed = {}
        waiting = dict.fromkeys(sorted(prefixes, reverse=True), rejudge)  # Parents are taken first.
        while waiting:
            prefix, rejudge = waiting.popitem()
            if prefix in self._tree:
                for below, has_new_rules in self._scan_folder(prefix, rejudge, changed).items():
                    waiting[below] = has_new_rules or waiting.get(below, False)
        return changed

    def _scan_folder(self, prefix: str, rejudge: bool, changed: Changed) -> dict[str, bool]:
        """Returns the folders in it that must be scanned too, and whether by new rules."""
        path, old = f"{self._root}/{prefix}"[:-1], self._tree[prefix]
        try:
            facts = Path(path or "/").stat()
            with os.scandir(path or "/") as listing:
                entries = {entry.name: entry for entry in listing}
        except (FileNotFoundError, NotADirectoryError):
            self._drop(prefix, changed)
            return {}
        except OSError:  # As in an update, what cannot be listed keeps its documents.
            self.folders.pop(path, None)
            return {}
        self.folders[path] = facts.st_ino
        new = self._tree[prefix] = _Folder(access=(facts.st_mode, facts.st_gid))
        sidecars = pairing_of(entries.values(), self._with_sidecars).sidecars
        ignored = ".gitignore" in entries and _stamp(f"{path}/.gitignore")
        new.rules = ignored, ".git" in entries, sidecars
        has_new_rules = new.rules != old.rules
        self._with_links.discard(prefix)
        for name, entry in entries.items():
            with suppress(OSError):  # A link that leads in a circle, or somewhere forbidden.
                is_folder = entry.is_dir()
                is_known = name in (old.below if is_folder else old.files)
                if rejudge or has_new_rules or not is_known:
                    is_still_out = old.left_out.get(name) == is_folder
                    is_still_out &= not (rejudge or has_new_rules)
                    if is_still_out or self._is_left_out(entry, prefix + name):
                        new.left_out[name] = is_folder
                        continue
                (new.below if is_folder else new.files).add(name)
                if not is_folder:
                    beside = [f"{path}/{one}" for one in sidecars[name]] if name in sidecars else ()
                    stamp = _stamp(entry.path, f"{name}-wal" in entries, beside)
                    self._note(prefix + name, stamp, changed)
                    if entry.is_symlink():
                        self._with_links.add(prefix)
        for name in old.files - new.files:
            self._note(prefix + name, None, changed)
        for name in old.below - new.below:
            self._drop(f"{prefix}{name}/", changed)
        if old.access not in (None, new.access):  # The index may have to become private.
            for name, stamp in self.files.items():
                if name.startswith(prefix):
                    changed.setdefault(name, stamp)
        further = {}
        for name in new.below:
            self._tree.setdefault(below := f"{prefix}{name}/", _Folder())
            if has_new_rules or f"{path}/{name}" not in self.folders:
                further[below] = has_new_rules
        return further

    def _is_left_out(self, entry: os.DirEntry[str], name: str) -> bool:
        if self._rules is None:
            root = Path(self._root)
            git = GitIgnore(root, warns=False)
            self._rules = folder_rules(root, self.source.options, self._is_index, git)
        return bool(self._rules(entry, name))

    def _drop(self, prefix: str, changed: Changed) -> None:
        folder, self._tree[prefix] = self._tree.get(prefix, _Folder()), _Folder()
        if prefix:
            del self._tree[prefix]
        self.folders.pop(f"{self._root}/{prefix}"[:-1], None)
        self._with_links.discard(prefix)
        for name in folder.files:
            self._note(prefix + name, None, changed)
        for name in folder.below:
            self._drop(f"{prefix}{name}/", changed)


def _stamp(path: str, may_have_log: bool = False, sidecars: Iterable[str] = ()) -> Stamp | None:
    """It opens nothing, which would cancel the process's locks on a database."""
    try:
        facts = os.stat(path)  # noqa: PTH116 (a Path would double the time of a scan)
    except OSError:
        return None
    log = None
    if may_have_log and stat.S_ISREG(facts.st_mode):
        with suppress(OSError):
            if (side := Path(f"{os.path.realpath(path)}-wal").stat()).st_size:
                log = side.st_size, side.st_mtime_ns
    beside = tuple((one, _stamp(one)) for one in sidecars) if sidecars else ()
    return Stamp(facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, log, beside)
