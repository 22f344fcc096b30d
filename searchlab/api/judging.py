"""Grade the rankers' hits for one's own queries, and learn as soon as may be which ranker wins."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Integral
from pathlib import Path

from searchlab.analysis.analyzer import compose
from searchlab.api.pools import Pools
from searchlab.api.querying import checked
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.pooling import ungraded, verdict_so_far
from searchlab.evaluation.runs import refuse_spaces
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.fields import BadRecordError, as_id
from searchlab.ingest.queries import as_queries, read_queries
from searchlab.store import grades
from searchlab.store.snapshot import Reader

log = logging.getLogger(__name__)

# Every key press reads them all.
MAX_QUERIES = 5_000
MAX_CHARACTERS = 10_000
_GRADES = 0, 1, 2


@dataclass(frozen=True)
class JudgedQuery:
    id: str
    text: str
    graded: int  # documents
    relevant: int  # those of them that are at least partly so


@dataclass(frozen=True)
class Pending:
    query_id: str
    query: str
    document_id: str
    disputed: bool  # whether the rankers place it differently
    version: str  # the document's, for `grade`


@dataclass(frozen=True)
class Grade:
    query_id: str
    document_id: str
    grade: int


@dataclass(frozen=True)
class Standing:
    rankers: list[str]
    graded: int  # all the stored grades, in this pool or not
    disputed_left: int
    pool_left: int  # all that `next` has yet to give, the disputed included
    queries_settled: int  # with no disputed document left
    queries: int
    verdict: str  # it holds whenever the grading stops


class Judging:
    """The queries and grades that an index keeps. Threads may share it."""

    def __init__(self, folder: Path, reader: Reader) -> None:
        self._folder = folder
        self._reader = reader
        self._pools = Pools(reader)

    def add_queries(
        self,
        queries: str | os.PathLike[str] | Mapping[str, str] | Iterable[str],
        *,
        query_fields: Sequence[str] = (),
        encoding: str | None = None,
    ) -> list[str]:
        """Store a file's queries, texts by their ids, or a list of texts; all or none.

        Returns their ids. Blank ones are passed over, and a text that is there keeps its id.
        """
        is_file = isinstance(queries, str | os.PathLike)
        if isinstance(queries, str | os.PathLike):
            fields = [query_fields] if isinstance(query_fields, str) else query_fields
            given = read_queries(queries, encoding, fields)
        else:
            given = as_queries(queries) if isinstance(queries, Mapping) else _named(queries)
        blank = [key for key, text in given.items() if not text.strip()]
        with grades.grading(self._folder) as connection:
            stored = grades.stored_queries(connection)
            if is_file and _is_numbered(given) and _clash(given, stored):
                log.warning("Other queries have this file's numbers, so it gets ids of its own.")
                given = _named(given.values())
            new, ids = _sifted(given, stored)
            grades.store_queries(connection, new)
        if is_file and blank:
            log.warning(
                "Passed over %s with no text; the first has the id %.60r.",
                count_queries(len(blank)),
                blank[0],
            )
        return ids

    def queries(self) -> list[JudgedQuery]:
        graded = self._read()
        found = (graded.grades.get(key, {}).values() for key in graded.queries)
        return [
            JudgedQuery(key, text, len(own), sum(grade > 0 for grade in own))
            for (key, text), own in zip(graded.queries.items(), found, strict=True)
        ]

    def remove_query(self, id: str) -> None:
        """Its grades go with it, and `undo` does not bring them back."""
        with grades.grading(self._folder) as connection:
            grades.drop_query(connection, _id(id))

    def next(self, rankers: Sequence[str] = (), count: int = 1) -> list[Pending]:
        """What to grade next, of the rankers' top 10. The rankers default to those of `compare`.

        The disputed documents come first, a query at a time; then those that the rankers agree on;
        then any that have changed since their grade. The order says nothing of rankers or ranks.
        """
        if not isinstance(count, Integral) or count < 1:
            raise UsageError(f"count must be a whole number of at least 1, not {count!r:.40}.")
        pooled = self._pools.read(rankers)
        left = chain(ungraded(pooled.pools, pooled.graded.grades), pooled.changed())
        due, texts = list(islice(left, min(count, 1 << 31))), pooled.graded.queries
        checksums = self._reader.read(
            lambda snapshot: [grades.checksum_of(snapshot.connection, own[1]) for own in due]
        )
        return [
            Pending(query, texts[query], document, is_disputed, _version(checksum))
            for (query, document, is_disputed), checksum in zip(due, checksums, strict=True)
        ]

    def grade(
        self, query_id: str, document_id: str, grade: int, *, version: str | None = None
    ) -> None:
        """0 is not relevant, 1 partly and 2 relevant. It is on disk when this returns.

        With the `version` that `next` gave, a document that has changed since will come again.
        """
        if not isinstance(grade, Integral) or isinstance(grade, bool) or grade not in _GRADES:
            raise UsageError(
                f"A grade is 0 (not relevant), 1 (partly) or 2 (relevant), not {grade!r:.40}."
            )
        seen = None if version is None else _checksum(version)
        with grades.grading(self._folder) as connection:
            grades.store_grade(connection, _id(query_id), _id(document_id), int(grade), seen)

    def undo(self) -> Grade | None:
        """Take back the last grade, and return it. One that it replaced counts again."""
        with grades.grading(self._folder) as connection:
            last = grades.drop_last_grade(connection)
        return Grade(*last) if last else None

    def progress(self, rankers: Sequence[str] = ()) -> Standing:
        pooled = self._pools.read(rankers)
        pools, known = pooled.pools, pooled.graded.grades
        left = [is_disputed for _, _, is_disputed in ungraded(pools, known)]
        return Standing(
            rankers=pooled.rankers,
            graded=pooled.graded.total,
            disputed_left=sum(left),
            pool_left=len(left) + sum(1 for _ in pooled.changed()),
            queries_settled=sum(pool.is_settled(known) for pool in pools),
            queries=len(pools),
            verdict=verdict_so_far(pooled.rankers, pools, known).sentence,
        )

    def qrels(self) -> dict[str, dict[str, int]]:
        """The grades, by query id and document id."""
        return self._read().grades

    def qrels_text(self, format: str = "jsonl") -> str:
        """As `jsonl`, which holds any id, or as `trec`, which holds none with a space."""
        qrels = self.qrels()
        rows = [(query, *pair) for query, own in qrels.items() for pair in own.items()]
        if format == "jsonl":
            return _json_lines(("query-id", "corpus-id", "score"), rows)
        if format != "trec":
            raise UsageError(f"The format must be jsonl or trec, not {format!r:.40}.")
        refuse_spaces(qrels, "JSON Lines (.jsonl) can", "TREC qrels")
        return "".join(f"{query}\t0\t{key}\t{grade}\n" for query, key, grade in rows)

    def queries_text(self) -> str:
        """As JSON Lines."""
        return _json_lines(("_id", "text"), self._read().queries.items())

    def _read(self) -> grades.Graded:
        return self._reader.read(lambda snapshot: grades.read_graded(snapshot.connection))


def _id(value: object) -> str:
    try:
        return as_id(value)
    except BadRecordError as error:
        raise UsageError(f"Cannot use that id: {error}.") from None


def _version(checksum: int) -> str:
    """Text, since JavaScript would round the number."""
    return checksum.to_bytes(8, signed=True).hex()


def _checksum(version: str) -> int:
    if not re.fullmatch("[0-9a-f]{16}", str(version)):
        raise UsageError(f"A version is what `next` gave, not {version!r:.40}.")
    return int.from_bytes(bytes.fromhex(str(version)), signed=True)


def _plain(text: str) -> str:
    """What two spellings of one query share."""
    return compose(" ".join(text.split()))


def _named(texts: Iterable[str]) -> dict[str, str]:
    """An id that is made from the text takes none that a later file may need."""
    if not isinstance(texts, Iterable):
        raise UsageError("Queries are a file, {id: text}, or a list of texts.")
    named: dict[str, str] = {}
    for text in checked(list(texts)):
        named.setdefault(f"q-{hashlib.sha256(_plain(text).encode()).hexdigest()[:12]}", text)
    return named


def _is_numbered(queries: Mapping[str, str]) -> bool:
    """As those of a file without ids are."""
    return all(key == str(number) for number, key in enumerate(queries, 1))


def _clash(given: Mapping[str, str], stored: Mapping[str, str]) -> str | None:
    shared = (key for key in given if key in stored and given[key].strip())
    return next((key for key in shared if _plain(given[key]) != _plain(stored[key])), None)


def _sifted(
    given: Mapping[str, str], stored: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The queries that are new, and the ids that all will have."""
    if taken := _clash(given, stored):
        raise SearchlabError(
            f"The id {taken!r:.60} belongs to the query {stored[taken]!r:.60}, so nothing was "
            "added; use another id, or remove that query."
        )
    by_text = {_plain(text): key for key, text in stored.items()}
    new, ids = {}, []
    for key, text in given.items():
        if len(text) > MAX_CHARACTERS:
            raise UsageError(
                f"A query to judge can have at most {MAX_CHARACTERS:,} characters, and "
                f"{text[:40]!r}… has more."
            )
        if plain := _plain(text):
            if plain not in by_text:
                by_text[plain], new[key] = key, text.strip()
            ids.append(by_text[plain])
        if len(by_text) > MAX_QUERIES:
            raise UsageError(f"An index keeps at most {MAX_QUERIES:,} queries, so none was added.")
    if not ids:
        raise UsageError("There is no query to add, or only blank ones.")
    return new, list(dict.fromkeys(ids))


def _json_lines(names: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
