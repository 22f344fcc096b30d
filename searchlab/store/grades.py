"""The user's queries and grades. They name documents by id, and so outlive every update."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from searchlab.errors import SearchlabError, UnknownIdError
from searchlab.store.catalog import Catalog
from searchlab.store.checksums import document_checksum
from searchlab.store.stored_documents import find_documents

_RANKERS = "pooled_rankers"


class StaleGradeError(SearchlabError):
    """A change to a grade that someone else has changed since it was read."""


class GradeVersion(NamedTuple):
    """What a grader saw of one query and document."""

    checksum: int  # the document's; 0 if the index does not have it
    revision: int  # how many rows the log had for the pair


class GradedQueries(NamedTuple):
    queries: dict[str, str]  # in the order in which they were added
    grades: dict[str, dict[str, int]]  # by query and document, for the queries that have any
    changed: set[tuple[str, str]]  # each query and document that has changed since its grade

    @property
    def total(self) -> int:
        return sum(map(len, self.grades.values()))


class GradeTables:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def read(self) -> GradedQueries:
        if not self._catalog.has_table("gradings"):
            return GradedQueries({}, {}, set())
        graded = GradedQueries(self.queries(), {}, set())
        for query, document, grade, has_changed in self._catalog.execute(
            "SELECT query, document, grade, gradings.checksum != documents.checksum"
            " FROM gradings LEFT JOIN documents ON id = document ORDER BY gradings.number"
        ):
            graded.grades.setdefault(query, {})[document] = grade
            (graded.changed.add if has_changed else graded.changed.discard)((query, document))
        return graded

    def exist(self) -> bool:
        query = "SELECT 1 FROM gradings"
        return self._catalog.has_table("gradings") and bool(self._catalog.value(query))

    def queries(self) -> dict[str, str]:
        return dict(self._catalog.execute("SELECT id, text FROM queries ORDER BY number"))

    def latest(
        self, query: str | None, start: int, count: int
    ) -> list[tuple[str, str, str, str, int]]:
        """The query's id and text, the document's id and title, and the grade; the latest first."""
        if not self._catalog.has_table("gradings"):
            return []
        rows = self._catalog.execute(
            "SELECT query, queries.text, document, grade FROM"
            " (SELECT max(number) AS latest, query, document, grade FROM gradings"
            "  WHERE query = coalesce(?, query) GROUP BY query, document"
            "  ORDER BY latest DESC LIMIT ? OFFSET ?)"
            " JOIN queries ON queries.id = query ORDER BY latest DESC",
            (query, count, start),
        ).fetchall()
        documents = find_documents(self._catalog, [row[2] for row in rows], verify=False)
        titles = {document.id: document.title[:200] for document in documents}
        return [(name, text, key, titles.get(key, ""), grade) for name, text, key, grade in rows]

    def rankers(self) -> list[str]:
        """The rankers whose hits are graded. Choosing them, or the first grade, stores them."""
        return self._catalog.setting(_RANKERS) or []

    def versions(self, pairs: Sequence[tuple[str, str]]) -> list[GradeVersion]:
        """The version of each pair of a query and a document."""
        if not pairs:
            return []
        revisions = Counter(self._catalog.execute("SELECT query, document FROM gradings"))
        return [GradeVersion(self.checksum_of(pair[1]), revisions[pair]) for pair in pairs]

    def checksum_of(self, document: str) -> int:
        """0 for a document that the index lacks."""
        recorded = self._catalog.value("SELECT checksum FROM documents WHERE id = ?", document)
        return recorded or self._take_checksums([document]).get(document, 0)

    def record_checksums(self, ids: Iterable[str] | None = None) -> None:
        """Store those of these documents, or of all graded ones, so that `read` needs no text."""
        lacking = "SELECT id FROM documents WHERE checksum IS NULL AND id IN"
        if ids is None:
            ids = self._catalog.column(f"{lacking} (SELECT document FROM gradings)")
        else:
            wanted = json.dumps(list(ids))
            ids = self._catalog.column(f"{lacking} (SELECT value FROM json_each(?))", wanted)
        self._catalog.executemany(
            "UPDATE documents SET checksum = ? WHERE id = ?",
            ((checksum, key) for key, checksum in self._take_checksums(ids).items()),
        )

    def add_queries(self, queries: Mapping[str, str]) -> None:
        rows = ({"id": key, "text": text} for key, text in queries.items())
        self._catalog.database.table("queries").insert_all(rows)

    def drop_query(self, query: str) -> None:
        self._check_query(query)
        self._catalog.database.table("queries").delete_where("id = ?", [query])
        self._catalog.database.table("gradings").delete_where("query = ?", [query])

    def set_rankers(self, specs: Sequence[str]) -> None:
        self._catalog.set_setting(_RANKERS, list(specs))

    def add(self, query: str, document: str, grade: int, seen: GradeVersion | None) -> None:
        """With no version `seen`, it is for the document as it is now, and replaces any grade."""
        self._check_query(query)
        if seen and len(self._history(query, document)) != seen.revision:
            raise StaleGradeError(
                f"The grade of {document!r} has changed since it was shown, "
                "so this one was not stored."
            )
        self.record_checksums([document])
        if not self._catalog.execute(
            "INSERT INTO gradings SELECT NULL, ?, id, ?, coalesce(?, checksum, 0)"
            " FROM documents WHERE id = ?",
            (query, grade, seen and seen.checksum, document),
        ).rowcount:
            raise UnknownIdError(f"No document has the id {document!r}.")

    def add_all(self, grades: Iterable[tuple[str, str, int]]) -> None:
        """This takes documents that the index lacks too, just as a deleted one keeps its grade."""
        grades = list(grades)
        self.record_checksums(key for _, key, _ in grades)
        rows = [(query, key, grade, self.checksum_of(key)) for query, key, grade in grades]
        self._catalog.executemany("INSERT INTO gradings VALUES (NULL, ?, ?, ?, ?)", rows)

    def drop_last(self) -> tuple[str, str, int] | None:
        dropped = self._catalog.execute(
            "DELETE FROM gradings WHERE number = (SELECT max(number) FROM gradings)"
            " RETURNING query, document, grade"
        ).fetchall()
        return dropped[0] if dropped else None

    def drop(self, query: str, document: str, grade: int, seen: GradeVersion | None) -> None:
        """Take back what `add` did with the same arguments, if that is still the grade."""
        rows = self._history(query, document)
        if not rows or rows[-1]["grade"] != grade or (seen and len(rows) != seen.revision + 1):
            raise StaleGradeError(
                f"The grade of {document!r} has changed since it was given, "
                "so it was not taken back."
            )
        self._catalog.database.table("gradings").delete(rows[-1]["number"])

    def _take_checksums(self, ids: Iterable[str]) -> dict[str, int]:
        return {
            document.id: document_checksum(map(str.encode, document[2:6]))
            for document in find_documents(self._catalog, ids, verify=False)
            if not document.is_altered
        }

    def _history(self, query: str, document: str) -> list[dict[str, Any]]:
        log = self._catalog.database.table("gradings")
        return list(log.rows_where("query = ? AND document = ?", [query, document], "number"))

    def _check_query(self, query: str) -> None:
        if not self._catalog.value("SELECT 1 FROM queries WHERE id = ?", query):
            raise UnknownIdError(f"No stored query has the id {query!r}.")
