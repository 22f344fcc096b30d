"""Keep TF-IDF's vector lengths close to those of a fresh index.

A length depends on the idf of the row's terms, but is stored when the row is written. So writers
keep a table of idf, to which they add each change's documents before they write any. Once enough
has changed, the table is counted again, and the lengths that have drifted are written again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from math import ceil, isclose

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.term_cache import TermCache
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.pages import pages
from searchlab.cluster.words.analysed_rows import analyse
from searchlab.cluster.words.idf_table import IdfTable
from searchlab.cluster.words.term_fields import SECTIONS, VECTOR_LENGTH, TermFields
from searchlab.progress import Progress
from searchlab.store.block_writer import batches
from searchlab.store.stored_documents import StoredDocument

SAMPLE = 50_000  # documents that are counted of one change, or of the index
_MOST_CHANGED = 0.25  # of the documents, between two renewals
# The share by which a stored length may be off, after a renewal that was due or one asked for.
_TOLERANCE, _CLOSE_TOLERANCE = 0.01, 0.0001
_TEXT_FIELDS = ["title", "text", "outline"]
_PAGE = 200  # documents, each of which may be a whole book


class Norms:
    """For one writer, which holds the lock: `expect`, write the `fields`, refresh, and `settle`.

    `stored` is the value that `save` was last given, or None for a new index.
    """

    def __init__(
        self,
        connection: Connection,
        analyzer: Analyzer,
        stored: Json | None,
        save: Callable[[Json], None],
        progress: Progress,
    ) -> None:
        self._connection = connection
        self._analyzer = analyzer
        self._stored = stored = stored or {}
        self._save, self._progress = save, progress
        self._counted: int = stored.get("counted", 0)  # the documents that the table stands for
        self._fresh: int = stored.get("fresh", 0)  # those that it had when all lengths were right
        self._unsettled: int = stored.get("unsettled", 0)  # those counted since the last `settle`
        self._resumable = self._unsettled
        self._fields = TermFields(analyzer, lambda terms: self._table.idf(terms))

    def expect(self, read: Callable[[int], Iterable[StoredDocument]], count: int) -> None:
        """Announce `count` documents that are about to be written. `read(n)` gives every nth."""
        if count <= self._resumable:  # A writer counted these, and was killed.
            self._resumable -= count
            return
        step = ceil(count / SAMPLE)
        self._count(read(step), step)
        self._counted += count
        self._unsettled += count
        self._fresh = self._fresh or count
        self._store()

    def fields(self, documents: Sequence[StoredDocument]) -> list[Json]:
        """The term fields of each of a batch."""
        return self._fields.of(documents)

    def settle(self, compact: bool = False) -> None:
        """Renew the lengths if it is due, or to `compact`. Call it after deletions too.

        If it is killed, the renewal stays due, and the next one skips the lengths that are right.
        """
        reply = self._connection.search({"size": 0, "track_total_hits": True})
        size = reply["hits"]["total"]["value"]
        added, gone = self._counted - self._fresh, abs(self._counted - size)
        if compact or added + gone > _MOST_CHANGED * self._fresh:
            self._renew(size, _CLOSE_TOLERANCE if compact else _TOLERANCE)
        elif not self._unsettled:
            return
        self._unsettled = self._resumable = 0
        self._store()

    @cached_property
    def _table(self) -> IdfTable:
        return IdfTable.from_json(self._stored["table"]) if self._stored else IdfTable()

    def _count(self, documents: Iterable[StoredDocument], weight: float) -> None:
        cache, done = TermCache(self._analyzer), 0
        for batch in batches(documents):
            self._progress("Counting terms", done := done + len(batch), None)
            for rows in analyse(cache, batch):
                self._table.add(rows, weight)

    def _store(self) -> None:
        counts = {"counted": self._counted, "fresh": self._fresh, "unsettled": self._unsettled}
        self._save(counts | {"table": self._table.to_json()})

    def _renew(self, size: int, tolerance: float) -> None:
        weight = max(size / SAMPLE, 1)
        chance = {"random_score": {"seed": 0, "field": "id"}, "min_score": 1 - 1 / weight}
        sample = {"query": {"function_score": chance}, "_source": _TEXT_FIELDS, "size": _PAGE}
        self._table = IdfTable()
        self._count(map(_document, self._connection.scan(sample)), weight)
        write_bulk(self._connection, self._corrections(size, tolerance))
        self._connection.request("POST", "_refresh")
        self._counted = self._fresh = size

    def _corrections(self, size: int, tolerance: float) -> Iterator[Action]:
        """Each is guarded, so that it can never put old sections into a newer document."""
        wanted = [*_TEXT_FIELDS, VECTOR_LENGTH, f"{SECTIONS}.{VECTOR_LENGTH}"]
        hits = self._connection.scan(
            {"_source": wanted, "size": _PAGE, "seq_no_primary_term": True}
        )
        for number, page in enumerate(pages(hits, _PAGE)):
            self._progress("Renewing norms", number * _PAGE, size)
            for hit, fields in zip(page, self.fields(list(map(_document, page))), strict=True):
                pairs = zip(_lengths(hit["_source"]), _lengths(fields), strict=True)
                if not all(isclose(*pair, rel_tol=tolerance) for pair in pairs):
                    name = SECTIONS if SECTIONS in fields else VECTOR_LENGTH
                    guard = hit["_seq_no"], hit["_primary_term"]
                    yield Action("update", hit["_id"], {"doc": {name: fields[name]}}, guard)


def _document(hit: Json) -> StoredDocument:
    """As much of it as its terms come from."""
    title, text, outline = map(hit["_source"].get, _TEXT_FIELDS)
    return StoredDocument(0, 0, "", title or "", text or "", "", outline)


def _lengths(fields: Json) -> list[float]:
    return [row[VECTOR_LENGTH] for row in fields.get(SECTIONS, [fields])]
