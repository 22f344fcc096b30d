"""A query that is also a document finds itself. As in BEIR, that hit is left out."""

import re
from collections.abc import Mapping

from searchlab.ingest.qrels import Judgments
from searchlab.store.snapshot import Snapshot

_SHARED_WORDS = 0.8


def self_hits(snapshot: Snapshot, queries: Mapping[str, str], judgments: Judgments) -> set[str]:
    """The ids that a query shares with its own copy in the index, unless that is judged relevant.

    BEIR goes by the id alone, but many collections just number queries and documents from 1.
    """
    suspects = [key for key in queries if judgments[key].get(key, 0) <= 0 and snapshot.has_id(key)]
    documents = snapshot.documents_at([snapshot.ordinal_of(key) for key in suspects])
    return {
        document.id
        for document in documents
        for part in (document.title, document.text, f"{document.title} {document.text}")
        if _is_copy(queries[document.id], part)
    }


def _is_copy(query: str, text: str) -> bool:
    one, other = (set(re.findall(r"\w+", part.casefold())) for part in (query, text))
    return bool(one) and len(one & other) >= _SHARED_WORDS * len(one | other)
