"""The word on each exported grade that says how it was made: `pool:QUERY_HASH:RANKER:RANKER`.

In TREC qrels it takes the second column, the iteration, which evaluation tools ignore.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from searchlab.analysis.analyzer import compose

# The mark of a grade that a model gave, and what such grades are called wherever they show.
MODEL_LABELLED = "model-labelled"
_MARK = re.compile(r"pool:([0-9a-f]{12})((?::[^:\s]+)*)")


class PoolMark(NamedTuple):
    query_hash: str  # finds the query in an index that gave it another id
    rankers: Sequence[str]  # whose top hits were graded

    @classmethod
    def parse(cls, cell: object) -> "PoolMark | None":
        found = _MARK.fullmatch(str(cell))
        return cls(found[1], [*map(unquote, found[2].split(":")[1:])]) if found else None

    def __str__(self) -> str:
        return ":".join(["pool", self.query_hash, *(quote(spec, "") for spec in self.rankers)])


def query_hash(text: str) -> str:
    """The same for spellings that differ only in blanks or in how accents are composed."""
    return hashlib.sha256(compose(" ".join(text.split())).encode()).hexdigest()[:12]
