"""What the parsers of specs, queries and filters share: take the next piece, or point at it."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from searchlab.errors import UsageError

NUMBER = r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
MAX_NESTING = 50

_SPACES = re.compile(r"\s*")
_SHOWN = 36


class Scanner:
    def __init__(self, text: str, kind: str) -> None:
        self.text = text
        self.place = 0
        self._kind = kind
        self._nesting = 0
        self._skip_spaces(0)

    def sees(self, pattern: str) -> bool:
        return re.compile(pattern).match(self.text, self.place) is not None

    def accept(self, pattern: str) -> str | None:
        match = re.compile(pattern).match(self.text, self.place)
        if match is None:
            return None
        self._skip_spaces(match.end())
        return match[0]

    def expect(self, pattern: str, wanted: str) -> str:
        found = self.accept(pattern)
        if found is None:
            rest = self.text[self.place :].rstrip()
            self.fail(f"expected {wanted} " + (f"at {rest[:20]!r}" if rest else "at the end"))
        return found

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self.fail(f"it nests more than {MAX_NESTING} deep")
        yield
        self._nesting -= 1

    def fail(self, cause: str, place: int | None = None) -> NoReturn:
        """The error's notes are the text, and a caret under the place."""
        place = self.place if place is None else place
        error = UsageError(f"Cannot read the {self._kind} at column {place + 1}: {cause}.")
        before = "…" * (place > _SHOWN) + self.text[max(place - _SHOWN, 0) : place]
        error.add_note("  " + before + self.text[place : place + _SHOWN])
        error.add_note("  " + " " * sum(map(_width, before)) + "^")
        raise error

    def _skip_spaces(self, place: int) -> None:
        spaces = _SPACES.match(self.text, place)
        self.place = spaces.end() if spaces else place


def _width(character: str) -> int:
    if unicodedata.category(character) == "Mn":
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
