"""Regular expressions must match alike on every Python that the package supports."""

import ast
import re
from pathlib import Path

import pytest

import searchlab

_NO_GROUP = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\)"
_BRACKETS = re.compile(rf"{_NO_GROUP}|(\((?:\?>)?)|(\))((?:[*+?]|\{{[\d,]+\}})\+)?")


def repeats_a_plain_group_possessively(pattern):
    opened = []
    for opening, closing, possessive in _BRACKETS.findall(pattern):
        if opening:
            opened.append(opening)
        elif closing and (opened.pop() if opened else "") != "(?>" and possessive:
            return True
    return False


def strings(node):
    """Each with its line. An f-string is one, with a letter for each field."""
    if isinstance(node, ast.JoinedStr):
        yield (
            node.lineno,
            "".join(p.value if isinstance(p, ast.Constant) else "x" for p in node.values),
        )
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.lineno, node.value if isinstance(node.value, str) else node.value.decode("l1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from strings(child)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [(r"(?:a(?>b)[)]\))*+", True), ("(a){2,}+", True), (r"(?>a(?:b)[(]\()++c*+(d)+", False)],
)
def test_such_a_group_is_recognised(pattern, expected):
    assert repeats_a_plain_group_possessively(pattern) == expected


def test_only_atomic_groups_are_repeated_possessively():
    """Before Python 3.11.5, as in Debian 12, `(?:ab?c)*+` keeps what a failed round has read.

    So it matches all of "aca". `(?>ab?c)*+` means the same, and is right in every version.
    """
    found = [
        f"{path}:{line}"
        for path in Path(searchlab.__file__).parent.rglob("*.py")
        if re.search(r"\)[*+?{]", source := path.read_text())
        for line, pattern in strings(ast.parse(source))
        if repeats_a_plain_group_possessively(pattern)
    ]
    assert found == []
