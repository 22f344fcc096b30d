"""Match judgments with the queries and the index, and say what does not match."""

import logging
import re
from collections.abc import Iterable, Mapping

from searchlab.errors import SearchlabError
from searchlab.ingest.qrels import Judgments
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_SHARED_WORDS = 0.8


def judged_queries(queries: Mapping[str, str], judgments: Judgments) -> tuple[dict[str, str], int]:
    """The queries that have a relevant document, and how many judged ones are absent."""
    if places := renumbering(queries, judgments):
        log.warning("The judgments count the queries from 1, so they are matched by position.")
        queries = {places[query]: text for query, text in queries.items()}
    absent = [query for query in judgments if query not in queries]
    if len(absent) == len(judgments):
        raise SearchlabError(
            f"No judged query is among the queries: the judgments have ids like "
            f"{_example(judgments)}, and the queries like {_example(queries)}."
        )
    usable = {
        query: text
        for query, text in queries.items()
        if any(grade > 0 for grade in judgments.get(query, {}).values())
    }
    if not usable:
        raise SearchlabError("None of these queries has a document that is judged relevant.")
    if absent:
        log.warning(
            "%d of %d judged queries, such as %r, are not among the queries and are left out.",
            *(len(absent), len(judgments), absent[0]),
        )
    return usable, len(absent)


def renumbering(queries: Mapping[str, str], judgments: Judgments) -> dict[str, str]:
    """Cranfield's own judgments count its queries from 1, whatever ids the queries carry."""
    places = {query: str(place) for place, query in enumerate(queries, 1)}
    share_some_ids = not judgments.keys().isdisjoint(queries)
    counts = judgments.keys() == set(places.values()) != queries.keys()
    return places if counts and share_some_ids else {}


def count_absent_documents(snapshot: Snapshot, queries: Iterable[str], judgments: Judgments) -> int:
    judged = dict.fromkeys(document for query in queries for document in judgments[query])
    indexed = snapshot.ordinals_of(judged)
    absent = [document for document in judged if document not in indexed]
    if len(absent) == len(judged):
        raise SearchlabError(
            f"No judged document, such as {absent[0]!r}, is in this index; "
            "check that the judgments belong to it."
        )
    if absent:
        log.warning(
            "%d of %d judged documents, such as %r, are not in the index and count as missed.",
            *(len(absent), len(judged), absent[0]),
        )
    return len(absent)


def self_hits(snapshot: Snapshot, queries: Mapping[str, str], judgments: Judgments) -> set[str]:
    """The ids that a query shares with its own copy in the index, unless that is judged relevant.

    Such a query would find itself, and BEIR leaves that hit out. It goes by the id alone, but many
    collections just number both queries and documents from 1.
    """
    suspects = [key for key in queries if judgments[key].get(key, 0) <= 0]
    documents = snapshot.documents_at(list(snapshot.ordinals_of(suspects).values()))
    return {
        document.id
        for document in documents
        for part in (document.title, document.text, f"{document.title} {document.text}")
        if _is_copy(queries[document.id], part)
    }


def _is_copy(query: str, text: str) -> bool:
    one, other = (set(re.findall(r"\w+", part.casefold())) for part in (query, text))
    return bool(one) and len(one & other) >= _SHARED_WORDS * len(one | other)


def _example(ids: Iterable[str]) -> str:
    return repr(next(iter(ids), ""))
