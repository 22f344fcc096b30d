"""Add queries to those that an index keeps for judging, and choose their ids."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.pool_marks import PoolMark, query_hash
from searchlab.ingest.queries import as_queries, read_queries
from searchlab.search.search_request import checked
from searchlab.store.grades import GradeWriter

log = logging.getLogger(__name__)

# Limits, since the judging page reads all the queries after every grade.
MAX_QUERIES = 5_000
MAX_CHARACTERS = 10_000

Queries = str | os.PathLike[str] | Mapping[str, str] | Iterable[str]


class NewQueries(NamedTuple):
    texts: dict[str, str]  # by their given ids
    is_file: bool

    @classmethod
    def read(cls, queries: Queries, fields: Sequence[str], encoding: str | None) -> "NewQueries":
        if isinstance(queries, str | os.PathLike):
            texts = read_queries(queries, encoding, [fields] if isinstance(fields, str) else fields)
            if any(PoolMark.parse(text.partition("\t")[0]) for text in texts.values()):
                raise UsageError(f"{queries} holds grades, not queries.")
            return cls(texts, True)
        if isinstance(queries, Mapping):
            return cls(as_queries(queries), False)
        if not isinstance(queries, Iterable):
            raise UsageError("Queries are a file, {id: text}, or a list of texts.")
        texts = {}
        for text in checked(list(queries)):
            texts.setdefault(_id_from(text), text)
        return cls(texts, False)

    def store(self, writer: GradeWriter) -> dict[str, str]:
        """Returns the id that each has in the index, by its given id. Blank ones have none."""
        stored = writer.queries()
        texts = {key: text for key, text in self.texts.items() if text.strip()}
        if not texts:
            raise UsageError("There is no query to add, or only blank ones.")
        is_renamed = self._must_rename(texts, stored)
        by_hash = {query_hash(text): key for key, text in stored.items()}
        new, ids = {}, {}
        for key, text in texts.items():
            if len(text) > MAX_CHARACTERS:
                raise UsageError(
                    f"A query to judge can have at most {MAX_CHARACTERS:,} characters, and "
                    f"{text[:40]!r}… has more."
                )
            if (digest := query_hash(text)) not in by_hash:
                by_hash[digest] = _id_from(text) if is_renamed else key
                new[by_hash[digest]] = text.strip()
            ids[key] = by_hash[digest]
            if len(by_hash) > MAX_QUERIES:
                raise UsageError(
                    f"An index keeps at most {MAX_QUERIES:,} queries, so none was added."
                )
        writer.add_queries(new)
        if self.is_file and (blank := [key for key in self.texts if key not in texts]):
            log.warning(
                "Passed over %s with no text; the first has the id %.60r.",
                *(count_queries(len(blank)), blank[0]),
            )
        return ids

    def _must_rename(self, texts: Mapping[str, str], stored: Mapping[str, str]) -> bool:
        """If ids clash, a file that only numbers its queries gets new ids. Otherwise it fails."""
        shared = (key for key in texts if key in stored)
        taken = next((k for k in shared if query_hash(texts[k]) != query_hash(stored[k])), None)
        if taken is None:
            return False
        if self.is_file and all(key == str(n) for n, key in enumerate(self.texts, 1)):
            log.warning("Other queries have this file's numbers, so it gets ids of its own.")
            return True
        raise SearchlabError(
            f"The id {taken!r:.60} belongs to the query {stored[taken]!r:.60}, so nothing was "
            "added; use another id, or remove that query."
        )


def _id_from(text: str) -> str:
    """An id that a later file of queries is unlikely to use."""
    return f"q-{query_hash(text)}"
