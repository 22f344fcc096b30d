"""Text as a terminal shows it, with every line end kept."""

import re
from collections.abc import Sequence

# A move of the cursor stands where a space would. Any other code takes up no room.
TERMINAL_CODE = re.compile(
    r"\x1b(?:(?P<move>\[[0-?]*[A-Hdf`])"
    r"|\[[0-?]*[ -/]*[@-~]"  # colours, and erasing
    r"|[\]P^_][^\x00-\x1f]*(?:\x07|\x1b\\)"  # a link's address, a window's title
    r"|[ -/]*[0-~])"  # a change of character set or mode
)
# A manual makes a letter bold by striking it twice, and underlines it by striking a "_" there too.
_UNDERLINE_AFTER = re.compile(r"\x08_(?!\x08)")
_BACKSPACES = re.compile(r"([^\n\x08]*+)(\x08*+)")


def strip_terminal_codes(text: str) -> str:
    """Also what backspaces erase."""
    text = _without_codes(text)
    if "\x08" in text:
        text = _BACKSPACES.sub(_erase, _UNDERLINE_AFTER.sub("", text))
    return text


def without_terminal_codes(
    text: str, highlights: Sequence[tuple[int, int]]
) -> tuple[str, tuple[tuple[int, int], ...]]:
    """A text to show, and the same highlights in it."""
    moved = ((len(_without_codes(text[:a])), len(_without_codes(text[:b]))) for a, b in highlights)
    return _without_codes(text), tuple(moved if "\x1b" in text else highlights)


def _without_codes(text: str) -> str:
    return TERMINAL_CODE.sub(lambda code: " " * bool(code["move"]), text)


def _erase(typed: re.Match[str]) -> str:
    return typed[1][: max(len(typed[1]) - len(typed[2]), 0)]
