"""Expected failures. Each message is one sentence that names the cause and, if any, the cure."""

import shlex
from importlib import import_module
from pathlib import Path
from typing import Any, Self

Place = int | str  # a line, or for a file without lines something like "row 7"


class Hint(str):
    """A note that a terminal prints on the same line as its error."""


class CallerNote(str):
    """A note on an exception that the caller's own function raised."""


def is_callers(error: BaseException) -> bool:
    """Such an error is no fault of the index, so it is neither explained nor retried."""
    return any(isinstance(note, CallerNote) for note in getattr(error, "__notes__", ()))


class SearchlabError(Exception):
    """A failure that the user can mend: bad input, a missing model, a locked index."""

    def with_hint(self, hint: str) -> Self:
        """Add advice about an option. Terminals and tracebacks show it, but the page does not."""
        self.add_note(Hint(hint))
        return self

    def _take_hints(self, cause: object) -> None:
        if isinstance(cause, SearchlabError):
            for hint in getattr(cause, "__notes__", ()):
                self.add_note(hint)


class UsageError(SearchlabError, ValueError):
    """A malformed request, such as a ranker spec that does not parse."""


class UnknownIdError(SearchlabError):
    """An id that no document, or no stored query, has."""


class UnavailableError(SearchlabError):
    """A fault of the index or of its model, which no other request would avoid."""


class ModelChangedError(UnavailableError):
    """A model in use has begun to give vectors that do not compare with its earlier ones."""


class BusyError(SearchlabError):
    """Another process holds a lock of the index."""


class DamageError(UnavailableError):
    """A file of an index that no longer holds what was written to it."""

    def __init__(self, file: Path, fault: str = "is damaged") -> None:
        super().__init__(file, fault)

    def __str__(self) -> str:
        file, fault = self.args
        return f"{file} {fault}; run `{repair_command(file.parent)}`."


class UnsupportedModelError(SearchlabError):
    """A model that is whole, but has a part that searchlab's own modules lack."""


class InputError(SearchlabError):
    """A fault at a known place in a user's file."""

    def __init__(self, file: object, place: Place, cause: object) -> None:
        super().__init__(file, f"line {place}" if isinstance(place, int) else place, str(cause))
        self._take_hints(cause)

    def __str__(self) -> str:
        return "{}, {}: {}.".format(*self.args)


class UnreadableError(SearchlabError):
    """A fault of a user's file as a whole."""

    def __init__(self, file: object, cause: object) -> None:
        super().__init__(file, str(getattr(cause, "strerror", None) or cause).rstrip("."))
        self._take_hints(cause)

    def __str__(self) -> str:
        return "Cannot read {}: {}.".format(*self.args)


def repair_command(index: Path) -> str:
    return shlex.join(["searchlab", "check", "--repair", str(index)])


def install_hint(extra: str) -> str:
    """The package is not published, so an extra is installed from its source."""
    return f"`pip install '.[{extra}]'`, in searchlab's clone"


def import_extra(module: str, extra: str, file: object) -> Any:
    """An optional dependency that reading this file needs."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise UnreadableError(file, f"it needs {install_hint(extra)}") from None
