"""A query's ranking, and TREC's run files."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from searchlab.arrays import Floats, strictly_decreasing
from searchlab.errors import SearchlabError

_SPACE = re.compile(r"\s")


class Ranking(NamedTuple):
    """One query's hits, best first."""

    ids: list[str]
    scores: Floats


def trec_text(run: Mapping[str, Ranking], ranker: str) -> Iterator[str]:
    """A run file, a query at a time. An id that it cannot hold is refused before the first."""
    for query, (ids, _) in run.items():
        if _SPACE.search("".join([query, *ids])):
            culprit = next(key for key in (query, *ids) if _SPACE.search(key))
            raise SearchlabError(
                f"A TREC run cannot hold the id {culprit!r}, which has a space; use --format json."
            )
    tag = _SPACE.sub("", ranker)
    for query, (ids, scores) in run.items():
        hits = enumerate(zip(ids, strictly_decreasing(scores).tolist(), strict=True), 1)
        yield "".join(f"{query} Q0 {key} {rank} {score:.9g} {tag}\n" for rank, (key, score) in hits)


def json_text(run: Mapping[str, Ranking]) -> Iterator[str]:
    """`{query: {document: score}}`, as BEIR and ir_measures take it, a query at a time."""
    yield "{"
    for place, (query, (ids, scores)) in enumerate(run.items()):
        hits = dict(zip(ids, strictly_decreasing(scores).tolist(), strict=True))
        yield f"{',' if place else ''}\n{json.dumps(query)}: {json.dumps(hits)}"
    yield "\n}\n"
