"""A cluster's side of `embed`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import gettempdir

from searchlab.arrays import Floats
from searchlab.cluster.clause import EVERYTHING, Clause
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.pages import pages
from searchlab.cluster.vectors.vector_fields import PREFIX, field_of, hash_term, read_rows, seen_by
from searchlab.cluster.vectors.vector_writer import ClusterSetsWriter
from searchlab.cluster.writing.lease import leased
from searchlab.cluster.writing.write_lock import own_settings, writable_settings, write_lock
from searchlab.ingest.parts import Part, TextPart
from searchlab.progress import Progress
from searchlab.store.vector_sets import VectorSet
from searchlab.store.vector_store import Backlog, VectorStore

_PAGE = 256  # documents
_HASHES_AT_ONCE = 4096
_ERASED_AT_ONCE = 20_000  # documents, for which other writers wait


class ClusterVectorStore(VectorStore):
    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self.folder, self.scratch = connection, folder, Path(gettempdir())
        self._sets: list[VectorSet] = []  # as they were last seen
        self._keys: dict[int, str] = {}  # of the documents that are read but not written, by number

    def sole_embedder(self) -> AbstractContextManager[object]:
        writable_settings(self._connection)
        return leased(self._connection, "embedder", "embedding", 0)

    def vector_sets(self) -> list[VectorSet]:
        self._sets = list(own_settings(self._connection).vector_sets)
        return self._sets

    def backlogs(self, target: VectorSet | None) -> tuple[Backlog, Backlog]:
        self._connection.request("POST", "_refresh")  # A killed run's last writes count too.
        pending = ~seen_by(target) if target else EVERYTHING
        body = {"query": pending.query, "size": 0, "track_total_hits": True}
        size = self._connection.search(body)["hits"]["total"]["value"]
        return Backlog(size, [TextPart], self._documents(pending)), Backlog(0)

    def find_vectors(self, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
        found: dict[bytes, Floats] = {}
        for vector_set in self._sets:
            for some in pages((key for key in input_hashes if key not in found), _HASHES_AT_ONCE):
                found |= self._find(vector_set, some)
        return found

    @contextmanager
    def writing(self, seconds: float | None = None) -> Iterator[ClusterSetsWriter]:
        with write_lock(self._connection, -1 if seconds is None else seconds) as lock:
            yield (writer := ClusterSetsWriter(lock, self._keys))
            lock.commit(vector_sets=tuple(writer.sets))
        self._sets = writer.sets

    def erase_dropped(self, progress: Progress) -> None:
        """Take the vectors of dropped sets out of the documents, also those a killed run left."""
        [described] = self._connection.request("GET", "_mapping").values()
        fields = {name for name in described["mappings"]["properties"] if name.startswith(PREFIX)}
        for field in fields - set(map(field_of, self.vector_sets())):
            body = {"query": {"exists": {"field": f"{field}.passages"}}, "_source": False}
            holders = (hit["_id"] for hit in self._connection.scan(body))
            for number, keys in enumerate(pages(holders, _ERASED_AT_ONCE)):
                progress("Erasing old vectors", number * _ERASED_AT_ONCE, None)
                with self.writing() as writer:
                    updates = (Action("update", key, {"doc": {field: None}}) for key in keys)
                    write_bulk(self._connection, writer.lock.lease.guarding(updates))

    def _documents(self, pending: Clause) -> Iterator[tuple[int, list[Part]]]:
        wanted = ["number", "title", "text", "outline"]
        for hit in self._connection.scan(
            {"query": pending.query, "_source": wanted, "size": _PAGE}
        ):
            number, *content = (hit["_source"][name] for name in wanted)
            self._keys[number] = hit["_id"]
            yield number, [TextPart(*content)]

    def _find(self, vector_set: VectorSet, input_hashes: list[bytes]) -> dict[bytes, Floats]:
        """The copies of one passage may fill a page, so it asks again for the rest."""
        hashes, rows = field_of(vector_set, "hashes"), field_of(vector_set, "rows")
        wanted, found = {hash_term(key): key for key in input_hashes}, {}
        request = {"_source": [hashes], "docvalue_fields": [rows], "track_total_hits": False}
        while wanted:
            body = {**request, "query": {"terms": {hashes: list(wanted)}}, "size": _PAGE}
            hits = self._connection.search(body)["hits"]["hits"]
            for hit in hits:
                terms = hit["_source"][field_of(vector_set)]["hashes"]
                vectors = read_rows(hit["fields"][rows][0]).vectors
                for term, vector in zip(terms, vectors, strict=True):
                    if term in wanted:
                        found[wanted.pop(term)] = vector.copy()
            if len(hits) < _PAGE:
                break
        return found
