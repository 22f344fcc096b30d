"""Text for people to read, on a terminal or in a file."""

import re

from searchlab.errors import Hint

# Control characters and the marks that reverse text could let a document forge its neighbours.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Replace each unprintable character by one space, so that highlights stay in place."""
    return _UNPRINTABLE.sub(" ", text)


def printable_lines(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in "\n\t" else " ", text)


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def clock_time(seconds: float) -> str:
    """As a player shows it: 0:07, 12:30 or 1:02:03."""
    hours, rest = divmod(int(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def shortened(text: str, size: int) -> str:
    return " ".join(text[:size].split()) + "…" * (len(text) > size)


def described(error: BaseException) -> str:
    """An error for a terminal: its message and hints on one line, and other notes below."""
    notes = getattr(error, "__notes__", ())
    parts = ((" " if isinstance(note, Hint) else "\n") + printable(note) for note in notes)
    return printable(str(error)) + "".join(parts)
