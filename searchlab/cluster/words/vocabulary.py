"""The words of a cluster's live documents, before stemming."""

from collections.abc import Iterator
from itertools import compress, takewhile
from typing import TYPE_CHECKING

import numpy as np

from searchlab.analysis.strings import Strings
from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.words.term_fields import WORDS
from searchlab.cluster.words.term_statistics import total_of
from searchlab.lexical.words import distances

if TYPE_CHECKING:
    from searchlab.cluster.native_snapshot import NativeSnapshot

_PAGE = 2000
_NEAR_WORDS = 100
# The suggester's defaults would leave out short words, and those with another first letter.
_ANY_NEAR_WORD = {"suggest_mode": "always", "prefix_length": 0, "min_word_length": 1, "accuracy": 0}


def completions(snapshot: "NativeSnapshot", prefix: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for words in _starting_with(snapshot.connection, prefix):
        for word, term in zip(words, snapshot.analyzer.reduce(words)[1], strict=True):
            if term is not None and term not in seen:
                seen.add(term)
                yield term, word


def nearest_word(snapshot: "NativeSnapshot", word: str, limit: int) -> str | None:
    """The fewest edits win, and then the term that the most rows hold."""
    near = {"field": WORDS, "max_edits": limit, "size": _NEAR_WORDS, **_ANY_NEAR_WORD}
    reply = snapshot.connection.search(
        {"size": 0, "suggest": {"near": {"text": word, "term": near}}}
    )
    found = [option["text"] for entry in reply["suggest"]["near"] for option in entry["options"]]
    edits = distances(Strings.of(found), word, limit)
    for count in range(1, limit + 1):
        if words := _live(snapshot.connection, sorted(compress(found, edits == count))):
            holders = snapshot.searcher.holders(snapshot.analyzer.fold_and_stem(words)[1])
            return words[int(np.argmax(holders))]
    return None


def _starting_with(connection: Connection, prefix: str) -> Iterator[list[str]]:
    """Pages of words, in order."""
    yield _live(connection, [prefix])
    page: Json = {"size": _PAGE, "sources": [{"word": {"terms": {"field": WORDS}}}]}
    body = {"size": 0, "query": {"prefix": {WORDS: prefix}}, "aggs": {"page": {"composite": page}}}
    last = prefix
    while True:
        page["after"] = {"word": last}
        buckets = connection.search(body)["aggregations"]["page"]["buckets"]
        listed = (bucket["key"]["word"] for bucket in buckets)
        yield (words := list(takewhile(lambda word: word.startswith(prefix), listed)))
        if len(words) < _PAGE:
            return
        last = words[-1]


def _live(connection: Connection, words: list[str]) -> list[str]:
    """Lucene lists the words of deleted documents too, until a merge."""
    bodies = [{"size": 0, "track_total_hits": 1, "query": {"term": {WORDS: one}}} for one in words]
    return list(compress(words, map(total_of, connection.search_many(bodies))))
