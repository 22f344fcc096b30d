"""What an update and its preview ask of any source.

A source lists entries, and reading an entry gives documents. A folder has an entry for each file,
and a site for each URL. A file or a stream is a single entry, whose name is empty.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from searchlab.errors import UnreadableError
from searchlab.ingest.file_documents import Contents, SourceReader
from searchlab.ingest.file_state import FileState, Inspection
from searchlab.ingest.frames import Frame
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.progress import Progress, silent


class HasRecord(Protocol):
    """A document that was read from an index."""

    def as_record(self) -> Mapping[str, Any]: ...


Input = str | os.PathLike[str] | Iterable[Mapping[str, Any] | HasRecord | Frame] | Frame
Readings = Generator[AbstractContextManager[Contents], None, None]


class Entry(NamedTuple):
    name: str  # such as its path from the folder
    left_out: str = ""  # why it is not read, if it is not
    error: UnreadableError | None = None  # then all that it covers is unknown
    is_link_out: bool = False  # The user is told of these, unlike other entries that are left out.
    is_withdrawn: bool = False  # Left out, but not lost by mishap, so it needs no `prune`.
    is_unvisited: bool = False  # Nothing is known of it, so its documents stay.


class History(NamedTuple):
    """What earlier updates left, for a source that must work hard to list its entries."""

    states: Mapping[str, FileState | None] = {}  # of its entries; None if one must be read again
    memory: bytes = b""  # what `Source.memory` last gave
    folder: Path | None = None  # where unfinished work may wait for the next update
    progress: Progress = silent


class Request(NamedTuple):
    """The arguments of `Source.read`."""

    name: str
    inspection: Inspection | None
    old_format: str


class Source(ABC):
    """A subclass needs `locate` and `read`, and `entries` if it has several."""

    # A collection has many entries, so one that cannot be read is skipped and is no failure.
    is_collection = False
    # A source that can be read again is remembered, and what it no longer has is dropped.
    is_repeatable = True
    # The caller chose each document of an explicit source, so a deleted one is let in again.
    is_explicit = False

    def __init__(self, given: Any, location: str, label: str, options: ReaderOptions) -> None:
        self.given = given
        self.location = location
        self.label = label
        self.options = options
        self.reader = SourceReader(options, self.is_collection)
        self.history = History()  # An update sets it before it asks for the entries.

    @staticmethod
    @abstractmethod
    def locate(given: Input) -> str | None:
        """The one spelling by which an index remembers it, or None if it is of another kind."""

    @staticmethod
    def identity(location: str) -> str:
        """Two locations with the same identity are one source."""
        return location

    @staticmethod
    def accepts(location: str, options: ReaderOptions) -> bool:
        """If it does not, the next kind that can locate the input reads it."""
        return True

    @staticmethod
    def default_label(given: Any, location: str) -> str:
        """How the ids of its whole documents begin. An index keeps the first one that it got."""
        return ""

    @staticmethod
    def exists(location: str) -> bool:
        """False only if it is known to have gone."""
        return True

    def fetch(self) -> None:  # noqa: B027 (most sources have none)
        """Do the slow work that `entries` needs. It is done again only if the history changes."""

    def entries(self, is_index: Callable[[Path], bool]) -> Iterable[Entry]:
        """`is_index` recognises the folder of an index, which is never read."""
        return [Entry("")]

    def named_entries(
        self, names: Collection[str], is_index: Callable[[Path], bool]
    ) -> Iterable[Entry]:
        """Those of these entries that it has, for an update that knows what has changed."""
        return (entry for entry in self.entries(is_index) if entry.name in names)

    def covered_by(self, name: str, names: Collection[str]) -> list[str]:
        """Those of `names` that are unknown if this entry cannot be listed."""
        return [other for other in names if f"{other}/".startswith(f"{name}/")]

    def memory(self) -> bytes:
        """What to store with the documents, for the next update's `History`."""
        return b""

    def discard_work(self) -> None:  # noqa: B027 (most sources leave none)
        """Remove what it has put in the history's folder."""

    @abstractmethod
    def read(
        self, name: str, inspection: Inspection | None, old_format: str
    ) -> AbstractContextManager[Contents]:
        """Open an entry, which `inspect` may just have seen. Raises UnreadableError."""

    def read_each(self, requests: Iterable[Request]) -> Readings:
        """`read` for each, in order. A source may work ahead, until the generator is closed."""
        return (self.read(*request) for request in requests)

    def preview(self, name: str) -> tuple[str, int]:
        """An entry's format and its size in bytes. Raises UnreadableError."""
        with self.read(name, None, "") as contents:
            return contents.format, contents.state.size

    def inspect(self, name: str, old_state: FileState, old_format: str) -> Inspection | None:
        """Whether an entry has changed since it was read. With None, it is read again."""
        return None

    def is_outdated(self, name: str, old_state: FileState, old_format: str) -> bool:
        """Whether the documents of an entry that can no longer be read are known to be stale."""
        return False

    def is_superseded(self, name: str, was_whole: bool) -> bool:
        """Whether an entry's documents are from a time when this was another kind of source."""
        return False

    def share_held(self, states: Mapping[str, FileState]) -> float:
        """How much of another source's entries it has, which shows whether that one moved here."""
        return 0

    def local_path(self, name: str) -> Path | None:
        """The file whose permissions say who may read an entry's text."""
        return None

    def size(self, name: str) -> int:
        """In bytes, or 0 if that is not known."""
        with suppress(OSError):  # Reading it will say so.
            if path := self.local_path(name):
                return path.stat().st_size
        return 0

    def shown(self, name: str) -> str:
        """An entry's name as the user would write it."""
        return name or str(self.given)
