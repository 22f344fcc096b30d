"""Lucene's regular expressions, in which a user's text stays text."""

import re
from functools import cache

from searchlab.cluster.clause import Clause

_LONGEST_EXPRESSION = 1000  # OpenSearch's default limit
_WILDCARDS = {"%": ".*", "_": "."}


def escaped(text: str) -> str:
    return re.sub(r"[\x00-/:-@\[-`{-~]", r"\\\g<0>", text)


def like_clause(field: str, pattern: str, prefix: str = "") -> Clause | None:
    """As `comparisons.like`, after a literal prefix. None if the pattern is too long."""
    if len(pattern) > _LONGEST_EXPRESSION:
        return None
    parts = (_WILDCARDS.get(character) or _in_any_case(character) for character in pattern)
    expression = escaped(prefix) + "".join(parts)
    if len(expression.encode("utf-16-le")) > 2 * _LONGEST_EXPRESSION:
        return None
    return Clause({"regexp": {field: {"value": expression, "flags": "NONE"}}})


def _in_any_case(character: str) -> str:
    """Python chooses the letters, since Lucene's idea of letter case is another."""
    letters = re.findall(re.escape(character), _cased_letters(), re.IGNORECASE)
    return f"[{''.join(letters)}]" if letters else escaped(character)


@cache
def _cased_letters() -> str:
    characters = map(chr, range(0x20000))  # The later planes have no letter with a case.
    return "".join(one for one in characters if one.lower() != one or one.upper() != one)
