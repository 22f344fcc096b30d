"""One file on the disk as a source."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from searchlab.errors import UnreadableError, UsageError
from searchlab.files import expand_home
from searchlab.ingest.file_documents import Contents
from searchlab.ingest.file_state import (
    FileState,
    Inspection,
    are_of_same_bytes,
    has_changed,
    inspect,
    is_piecewise,
    is_untouched,
    size_and_time,
)
from searchlab.ingest.format_choice import has_gained_reader
from searchlab.ingest.formats import FORMATS, Format
from searchlab.ingest.input_file import STDIN, InputFile, open_input
from searchlab.ingest.sidecars import digest_of, sidecars_of
from searchlab.ingest.sources import file_key
from searchlab.ingest.sources.source import Input, Request, Source


class FileSource(Source):
    @staticmethod
    def locate(given: Input) -> str | None:
        """A link keeps its name, since it may be pointed elsewhere later."""
        if not isinstance(given, str | os.PathLike):
            return None
        if given == "":
            raise UsageError("The name of a source is empty.")
        path = expand_home(given).absolute()
        return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)

    @staticmethod
    def default_label(given: str | os.PathLike[str], location: str) -> str:
        """A file below the current folder keeps its typed path, so `*/README.md` can be given."""
        typed, path = expand_home(given), Path(location)
        is_below = not typed.is_absolute() and ".." not in typed.parts
        return str(typed) if is_below and not path.is_dir() else path.name

    @staticmethod
    def exists(location: str) -> bool:
        return os.path.lexists(location)

    @contextmanager
    def read(self, name: str, inspection: Inspection | None, old_format: str) -> Iterator[Contents]:
        with self._open(name, inspection, old_format) as (file, row, before):
            yield self._contents(name, inspection, file, row, before)

    def read_whole(self, request: Request) -> Contents | None:
        """A file that is one document, which needs no open file afterwards. None for records."""
        with self._open(*request) as (file, row, before):
            return None if row.has_records else self._contents(*request[:2], file, row, before)

    @contextmanager
    def _open(
        self, name: str, inspection: Inspection | None, old_format: str
    ) -> Iterator[tuple[InputFile, Format, FileState]]:
        """Also gives the file's size and times from before it was opened."""
        start, shown = inspection.appended_at if inspection else None, self.shown(name)
        before = inspection.state if inspection else size_and_time(self.local_path(name))
        with open_input(shown, self.options.encoding, start) as file:
            yield file, FORMATS[old_format] if start else self.reader.format_of(file), before

    def _contents(
        self,
        name: str,
        inspection: Inspection | None,
        file: InputFile,
        row: Format,
        before: FileState,
    ) -> Contents:
        # The format comes first, so that no film is hashed only to be skipped.
        if not inspection or (is_piecewise(inspection.state.digest) and not row.is_appendable):
            inspection = inspect(self.local_path(name), FileState(), row.is_appendable)
        file.sidecars = self.sidecars(name, row)
        state = inspection.state.with_sidecars(digest_of(file.sidecars))
        contents = self.reader.contents(file, row, file_key(self.label, name))
        if contents.whole and not is_untouched(file.path, before):
            state = size_and_time(file.path)  # The digest may be of other bytes than were read.
        return contents._replace(state=state, sidecars=file.sidecars)

    def sidecars(self, name: str, row: Format) -> list[Path]:
        return sidecars_of(self.local_path(name), (row,)) if row.sidecars else []

    def preview(self, name: str) -> tuple[str, int]:
        return self.reader.preview(self.shown(name))

    def inspect(self, name: str, old_state: FileState, old_format: str) -> Inspection | None:
        if not self.options.read_as and has_gained_reader(name or self.location, old_format):
            return None
        row = FORMATS[old_format]
        found = inspect(self.local_path(name), old_state, row.is_appendable)
        if row.sidecars:
            return found.with_sidecars(digest_of(self.sidecars(name, row)), old_state)
        return found

    def is_outdated(self, name: str, old_state: FileState, old_format: str) -> bool:
        """An export is written bit by bit, so one that breaks off may yet become whole."""
        row = FORMATS.get(old_format)
        if row is None or (row.has_records and not row.is_saved_whole):
            return False
        return has_changed(self.local_path(name), old_state)

    def share_held(self, states: Mapping[str, FileState]) -> float:
        """A folder's files are known by their names, and a single file by its bytes."""
        if "" not in states:
            held = [os.path.lexists(self.local_path(name)) for name in states]
            return sum(held) / len(held) if held else 1
        old, new = states[""], self._state
        if old.digest:
            return float(are_of_same_bytes(new.digest, old.digest, self.local_path("")))
        return float(bool(old.stamp) and new.stamp == old.stamp)  # A database has no digest.

    @cached_property
    def _state(self) -> FileState:
        """Found once, since thousands of files of one name may move together."""
        with suppress(UnreadableError):
            return inspect(self.local_path(""), FileState()).state
        return FileState()

    def local_path(self, name: str) -> Path:
        return self._path / name

    @cached_property
    def _path(self) -> Path:
        return Path(self.location)

    def shown(self, name: str) -> str:
        if not name:
            return str(os.fspath(self.given))
        path = str(Path(self.given, name))
        # In the folder ".", a file's name alone could stand for stdin or for a home folder.
        return f"./{path}" if path == name and (name == STDIN or name[0] == "~") else path
