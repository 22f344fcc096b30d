"""The user's queries and grades. They name documents by id, and so outlive every update."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from searchlab.errors import SearchlabError, UnknownIdError
from searchlab.store.catalog import Catalog
from searchlab.store.graded_documents import CatalogDocuments, GradedDocuments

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
    def __init__(self, catalog: Catalog, documents: GradedDocuments | None = None) -> None:
        """By default the documents are those of the same catalogue."""
        self._catalog = catalog
        self._documents = documents or CatalogDocuments(catalog)

    def read(self) -> GradedQueries:
        if not self._catalog.has_table("gradings"):
            return GradedQueries({}, {}, set())
        graded = GradedQueries(self.queries(), {}, set())
        log = "SELECT query, document, grade, checksum FROM gradings ORDER BY number"
        rows = self._catalog.execute(log).fetchall()
        now = self.checksums({row[1] for row in rows})
        for query, document, grade, checksum in rows:
            graded.grades.setdefault(query, {})[document] = grade
            has_changed = now.get(document, 0) not in (0, checksum)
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
        titles = self._documents.titles([row[2] for row in rows])
        return [
            (name, text, key, titles.get(key, "")[:200], grade) for name, text, key, grade in rows
        ]

    def rankers(self) -> list[str]:
        """The rankers whose hits are graded. Choosing them, or the first grade, stores them."""
        return self._catalog.setting(_RANKERS) or []

    def versions(self, pairs: Sequence[tuple[str, str]]) -> list[GradeVersion]:
        """The version of each pair of a query and a document."""
        if not pairs:
            return []
        revisions = Counter(self._catalog.execute("SELECT query, document FROM gradings"))
        now = self.checksums([document for _, document in pairs])
        return [GradeVersion(now.get(pair[1], 0), revisions[pair]) for pair in pairs]

    def checksums(self, ids: Collection[str]) -> dict[str, int]:
        """Of those documents that the index has."""
        return self._documents.checksums(ids)

    def checksum_of(self, document: str) -> int:
        """0 for a document that the index lacks."""
        return self.checksums([document]).get(document, 0)

    def record_checksums(self) -> None:
        """Store those of all graded documents, so that `read` needs no text."""
        graded = self._catalog.column("SELECT DISTINCT document FROM gradings")
        self._documents.record_checksums(graded)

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
        self._documents.record_checksums([document])
        if (checksum := self.checksums([document]).get(document)) is None:
            raise UnknownIdError(f"No document has the id {document!r}.")
        self._append([(query, document, grade, seen.checksum if seen else checksum)])

    def add_all(self, grades: Sequence[tuple[str, str, int]]) -> None:
        """This takes documents that the index lacks too, just as a deleted one keeps its grade."""
        self._documents.record_checksums(ids := {key for _, key, _ in grades})
        now = self.checksums(ids)
        self._append((query, key, grade, now.get(key, 0)) for query, key, grade in grades)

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

    def _append(self, rows: Iterable[tuple[str, str, int, int]]) -> None:
        self._catalog.executemany("INSERT INTO gradings VALUES (NULL, ?, ?, ?, ?)", rows)

    def _history(self, query: str, document: str) -> list[dict[str, Any]]:
        log = self._catalog.database.table("gradings")
        return list(log.rows_where("query = ? AND document = ?", [query, document], "number"))

    def _check_query(self, query: str) -> None:
        if not self._catalog.value("SELECT 1 FROM queries WHERE id = ?", query):
            raise UnknownIdError(f"No stored query has the id {query!r}.")
