"""Follow the rules of an update for a cluster's index, and stage what must be written.

New and changed documents go into a scratch catalogue. Of those on the cluster it knows only the
ones that it has asked for, which get a number in the table `held`. It writes nothing to the
cluster: upload.py does, once all input has been found good.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from searchlab.analysis.analyzer import Analyzer
from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.document_fields import SOURCE_FIELDS, document_key, stored_document
from searchlab.cluster.pages import pages
from searchlab.cluster.schema import Settings
from searchlab.cluster.writing.ledger import Ledger
from searchlab.cluster.writing.ledger_tables import LedgerCopy
from searchlab.cluster.writing.update_fields import DIGEST, FILE, ORIGIN_DIGEST, count_by, digest_of
from searchlab.errors import SearchlabError, UnavailableError, UsageError
from searchlab.ingest.documents import DocumentBatch
from searchlab.ingest.fields import whole_characters
from searchlab.store.catalog import Catalog
from searchlab.store.document_writer import Held
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.index_store import IndexWriter
from searchlab.store.location import refusal
from searchlab.store.source_tables import SourceFile
from searchlab.store.stored_documents import StoredDocument, all_documents

_TABLES = (
    """CREATE TABLE held (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        file INTEGER NOT NULL,
        is_dropped INTEGER NOT NULL DEFAULT 0,
        has_new_origin INTEGER NOT NULL DEFAULT 0,
        has_new_outline INTEGER NOT NULL DEFAULT 0  -- which is then in `outlines`
    )""",
    "CREATE INDEX held_by_file ON held (file)",
)
_LISTED = "IN (SELECT value FROM json_each(?))"
_FILES_AT_ONCE = _IDS_AT_ONCE = 5000
_TEXTS_AT_ONCE = 100


class ClusterWriter(IndexWriter):
    def __init__(self, catalog: Catalog, connection: Connection, settings: Settings | None) -> None:
        """With no settings, the index is yet to be created."""
        self.connection, self.settings = connection, settings or Settings()
        self.ledger_copy = LedgerCopy(catalog, Ledger(connection) if settings else None)
        super().__init__(catalog)
        for statement in _TABLES:
            catalog.execute(statement)
        # How many documents each file has on the cluster.
        self._counts = dict(count_by(connection, FILE)) if settings else {}
        catalog.executemany("INSERT INTO counts VALUES (?, ?)", self._counts.items())
        self._unheld = Counter(self._counts)  # and how many of those are not in `held`
        self._analyzer = self.settings.analyzer
        self.must_erase = False
        self.copied_index: FolderSnapshot | None = None  # whose vectors are to come along

    @property
    def analyzer(self) -> Analyzer:
        return self._analyzer

    def use_analyzer(self, analyzer: Analyzer) -> None:
        if analyzer != self._analyzer and self._counts:
            raise UsageError(
                f"{self.connection.address} keeps the language, stemmer and stop words that it "
                "has; for others, index its sources under another name."
            )
        self._analyzer = analyzer

    def purge(self) -> None:
        self.must_erase = True

    def note(self, name: str) -> Any:
        """What a job has left in the ledger for its next run, or None."""
        return self._catalog.setting(name)

    def set_note(self, name: str, value: object) -> None:
        self._catalog.set_setting(name, value)

    # What the upload asks for

    def staged(self, step: int = 1) -> Iterator[StoredDocument]:
        """With a `step`, only one of every so many."""
        return all_documents(self._catalog, step=step)

    def count_staged(self) -> int:
        return int(self._catalog.value("SELECT count(*) FROM documents"))

    def dropped_ids(self) -> Iterator[str]:
        """Without those that a staged document replaces."""
        query = "SELECT id FROM held WHERE is_dropped AND id NOT IN (SELECT id FROM documents)"
        return (key for (key,) in self._catalog.execute(query))

    def check_origins(self, origins: Iterable[tuple[int, str]]) -> None:
        """Find the documents of these files whose origin has another digest."""
        unsure = (pair for pair in origins if pair[0] in self._counts)
        for page in pages(unsure, _FILES_AT_ONCE):
            files, digests = zip(*page, strict=True)
            query = {
                "filter": {"terms": {FILE: files}},
                "must_not": {"terms": {ORIGIN_DIGEST: digests}},
            }
            for numbers in self._hold_all({"bool": query}):
                self._mark("has_new_origin", numbers)

    def amended(self) -> Iterator[list[tuple[StoredDocument, bool]]]:
        """Those whose text stays, as they should be, each with whether its outline is new."""
        rows = self._catalog.execute(
            "SELECT id, file, has_new_outline, headings FROM held"
            " LEFT JOIN outlines ON document = number"
            " WHERE (has_new_origin OR has_new_outline) AND NOT is_dropped"
        )
        for page in pages(rows, _TEXTS_AT_ONCE):
            documents = self._fetch([row[:2] for row in page])
            yield [
                (old._replace(outline=outline) if is_new else old, bool(is_new))
                for old, (_, _, is_new, outline) in zip(documents, page, strict=True)
            ]

    # Where documents are kept. A staged one has been met, so none is moved, dropped or unmet.

    def _find(self, ids: Sequence[str]) -> dict[str, Held]:
        found = super()._find(ids)
        if not self._counts:
            return found
        rest = [key for key in dict.fromkeys(ids) if key not in found and _may_be_id(key)]
        replies = self.connection.get_many(list(map(document_key, rest)), [DIGEST, FILE, "outline"])
        fields = {key: one["_source"] for key, one in zip(rest, replies, strict=True) if one}
        for key, number, file in self._hold({key: one[FILE] for key, one in fields.items()}):
            found[key] = Held(number, file, fields[key][DIGEST], fields[key]["outline"])
        return found

    def _fingerprint(self, title: str, text: str, metadata: str) -> str:
        return digest_of(title, text, metadata)

    def _insert_unchecked(self, file: SourceFile, batch: DocumentBatch) -> bool:
        """The catalogue cannot refuse an id that only the cluster has."""
        return not self._counts and self._insert(file, batch)

    def _insert(self, file: SourceFile, batch: DocumentBatch) -> bool:
        self.ledger_copy.touch([file.number])
        return super()._insert(file, batch)

    def _numbers_in(self, files: Collection[int]) -> list[int]:
        """The cluster is asked only about files of which this update has not seen everything."""
        unlisted = [file for file in files if self._unheld[file] > 0]
        for page in pages(unlisted, _FILES_AT_ONCE):
            for _ in self._hold_all({"terms": {FILE: page}}):
                pass
        query = f"SELECT number FROM held WHERE file {_LISTED} AND NOT is_dropped"
        return self._catalog.column(query, json.dumps(list(files)))

    def _read(self, numbers: Sequence[int]) -> Iterator[StoredDocument]:
        query = f"SELECT id, file FROM held WHERE number {_LISTED}"
        for page in pages(numbers, _TEXTS_AT_ONCE):
            yield from self._fetch(self._catalog.execute(query, (json.dumps(page),)).fetchall())

    def _on_new_outline(self, number: int) -> None:
        self.ledger_copy.touch(self._mark("has_new_outline", [number]))

    def _move(self, numbers: Collection[int], file: int) -> None:
        if numbers:
            self._uncount(self._mark("has_new_origin", numbers))
            query = f"UPDATE held SET file = ? WHERE number {_LISTED}"
            self._catalog.execute(query, (file, json.dumps(list(numbers))))
            self._blocks.count(file, len(numbers))
            self.ledger_copy.touch([file])

    def _drop_rows(self, numbers: Collection[int]) -> None:
        for page in pages(numbers, _IDS_AT_ONCE):
            self._uncount(self._mark("is_dropped", page))

    def _uncount(self, files: Sequence[int]) -> None:
        for file, count in Counter(files).items():
            self._blocks.count(file, -count)
        self.ledger_copy.touch(set(files))

    def _mark(self, flag: str, numbers: Collection[int]) -> list[int]:
        """Returns the file of each."""
        query = f"UPDATE held SET {flag} = 1 WHERE number {_LISTED} RETURNING file"
        return self._catalog.column(query, json.dumps(list(numbers)))

    def _hold(self, files: dict[str, int]) -> list[tuple[str, int, int]]:
        """The id, number and present file of each of the cluster's documents, unless dropped."""
        query, ids = f"SELECT id, number, file FROM held WHERE id {_LISTED}", json.dumps([*files])
        known = {key for key, _, _ in self._catalog.execute(query, (ids,))}
        new = [(key, file) for key, file in files.items() if key not in known]
        rows = ((number, *pair) for number, pair in enumerate(new, len(self._met)))
        self._catalog.executemany("INSERT INTO held (number, id, file) VALUES (?, ?, ?)", rows)
        self._met += bytes(len(new))
        self._unheld.subtract(file for _, file in new)
        return self._catalog.execute(f"{query} AND NOT is_dropped", (ids,)).fetchall()

    def _hold_all(self, query: Json) -> Iterator[list[int]]:
        body = {"query": query, "size": _IDS_AT_ONCE, "stored_fields": "_none_"}
        hits = self.connection.scan(body | {"docvalue_fields": [FILE]})
        for page in pages(hits, _IDS_AT_ONCE):
            files = {hit["sort"][0]: hit["fields"][FILE][0] for hit in page}
            yield [number for _, number, _ in self._hold(files)]

    def _fetch(self, wanted: Sequence[tuple[str, int]]) -> Iterator[StoredDocument]:
        """By their ids, and with the files given."""
        replies = self.connection.get_many([document_key(key) for key, _ in wanted], SOURCE_FIELDS)
        for (key, file), reply in zip(wanted, replies, strict=True):
            if reply is None:
                raise UnavailableError(
                    f"Something else has just deleted {key!r} from {self.connection.address}; "
                    "run this again."
                )
            yield stored_document(reply["_source"], file)


def no_images(folder: Path) -> SearchlabError:
    return refusal(folder, "Indexing pictures and videos")


def _may_be_id(text: str) -> bool:
    return bool(text) and text == whole_characters(text)
