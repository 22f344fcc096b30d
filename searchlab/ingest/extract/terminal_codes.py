"""Text as a terminal shows it, with every line end kept."""

import re

_ESCAPE = re.compile(
    r"\x1b(?:"
    r"\[[0-?]*[ -/]*(?P<action>[@-~])"  # colours and cursor moves
    r"|[\]P^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # a link's address, a window's title
    r"|[ -/]*[0-~])"  # a change of character set or mode
)
_CURSOR_MOVES = frozenset("ABCDEFGHdf`")  # These stand where spaces would.
# A manual makes a letter bold by striking it twice, and underlines it by striking a "_" there too.
_UNDERLINE_AFTER = re.compile(r"\x08_(?!\x08)")
_BACKSPACES = re.compile(r"([^\n\x08]*+)(\x08*+)")


def strip_terminal_codes(text: str) -> str:
    if "\x1b" in text:
        text = _ESCAPE.sub(lambda code: " " * (code["action"] in _CURSOR_MOVES), text)
    if "\x08" in text:
        text = _BACKSPACES.sub(_erase, _UNDERLINE_AFTER.sub("", text))
    return text


def _erase(typed: re.Match[str]) -> str:
    return typed[1][: max(len(typed[1]) - len(typed[2]), 0)]
