"""Store documents in blocks, and keep the tables `documents` and `counts` in step with them."""

import json
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, groupby, islice
from operator import attrgetter

import numpy as np

from searchlab.errors import DamageError
from searchlab.ingest.documents import BATCH_CHARACTERS, BATCH_DOCUMENTS
from searchlab.store import blocks
from searchlab.store.block_packing import Fields, pack
from searchlab.store.blocks import BLOCK_BYTES, BLOCK_COLUMNS, Block
from searchlab.store.catalog import CATALOG, Catalog
from searchlab.store.stored_documents import StoredDocument, block_documents

_SMALL_BYTES = BLOCK_BYTES // 4  # of a packed block that could hold more
_BACKLOG = 3  # batches that wait to be packed
_FEW_BYTES = 8 * BLOCK_BYTES  # which are packed sooner than they are handed to a thread
_INSERTED_TOGETHER = 192  # blocks
_ID_OVERHEAD = 12  # bytes of a row in `documents`, besides its id
_MOST_CACHE_MB = 256


class BlockWriter:
    """A block is written again as soon as it loses a document, so no old text piles up."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._id_bytes = 0
        self._cache_mb = 2  # SQLite's default
        self._may_wait = False
        self._packer: ThreadPoolExecutor | None = None
        self._packing: deque[Future[list[Block]]] = deque()

    @contextmanager
    def packing_in_background(self) -> Iterator[None]:
        """Until it ends, what `add` was given can be read only after `flush`."""
        self._may_wait = True
        try:
            yield
        finally:
            packer, self._packer, self._may_wait = self._packer, None, False
            if packer:
                packer.shutdown()
            # A file that breaks off keeps its documents. A failed disk has rolled them back.
            if self._catalog.in_transaction:
                self.flush()

    def flush(self, but: int = 0) -> None:
        while len(self._packing) > but:
            self._insert(self._packing.popleft().result())

    def add(self, file: int, numbers: range, ids: Sequence[str], fields: Fields) -> bool:
        """The numbers are new. If an id is taken or repeated, it adds nothing and returns False."""
        listed = numbers.start, json.dumps(ids)
        self._grow_cache(len(listed[1]) + _ID_OVERHEAD * len(numbers))
        # One statement, which SQLite runs without Python's lock.
        inserted = self._catalog.execute(
            "INSERT OR IGNORE INTO documents (id, number) SELECT value, ? + key FROM json_each(?)",
            listed,
        ).rowcount
        if inserted < len(numbers):
            self._catalog.execute(
                "DELETE FROM documents"
                " WHERE number >= ? AND id IN (SELECT value FROM json_each(?))",
                listed,
            )
            return False
        rising = np.arange(numbers.start, numbers.stop, dtype=np.int64)
        if self._may_wait and sum(len(column.data) for column in fields) > _FEW_BYTES:
            self._packer = self._packer or ThreadPoolExecutor(1)
            self._packing.append(self._packer.submit(pack, file, rising, fields))
            self.flush(but=_BACKLOG)
        else:
            self.flush()  # Blocks fill their pages best in order.
            self._insert(pack(file, rising, fields))
        self.count(file, len(numbers))
        return True

    def copy(self, documents: Iterable[StoredDocument]) -> None:
        """Add documents that have their numbers, which must rise. Outlines are not stored here."""
        for batch in batches(documents):
            self._catalog.executemany(
                "INSERT INTO documents (id, number) VALUES (?, ?)",
                map(attrgetter("id", "number"), batch),
            )
            self._write_stored(batch)
            for file, count in Counter(document.file for document in batch).items():
                self.count(file, count)

    def remove(self, numbers: Collection[int]) -> None:
        gone = set(numbers)
        for documents in self._take_blocks_of(gone):
            if kept := [document for document in documents if document.number not in gone]:
                self._write_stored(kept)
            ids = [(document.id,) for document in documents if document.number in gone]
            self._catalog.executemany("DELETE FROM documents WHERE id = ?", ids)
            self.count(documents[0].file, -len(ids))

    def move(self, numbers: Collection[int], file: int) -> None:
        """Give documents to another file. They keep their numbers."""
        moved = set(numbers)
        for documents in self._take_blocks_of(moved):
            self._write_stored(
                document._replace(file=file) if document.number in moved else document
                for document in documents
            )
            count = sum(document.number in moved for document in documents)
            self.count(documents[0].file, -count)
            self.count(file, count)

    def join_small_blocks(self) -> None:
        """Small updates and removals leave them, and they compress badly."""
        rows = self._catalog.execute(
            "SELECT first, file, length(metadata) + length(content) < ? FROM blocks",
            (_SMALL_BYTES,),
        ).fetchall()
        for (_, is_small), group in groupby(rows, lambda row: row[1:]):
            if is_small and len(run := list(group)) > 1:
                taken = (self._take_block(first) for first, _, _ in run)
                self._write_stored(document for documents in taken for document in documents)

    def _grow_cache(self, id_bytes: int) -> None:
        """Ids such as hashes land all over their table, which is slow unless it stays in memory."""
        self._id_bytes += id_bytes
        if (wanted := min(self._id_bytes >> 20, _MOST_CACHE_MB)) > self._cache_mb:
            self._cache_mb = wanted
            self._catalog.execute(f"PRAGMA cache_size = {-1024 * wanted}")

    def _take_blocks_of(self, numbers: Iterable[int]) -> Iterator[list[StoredDocument]]:
        last = 0
        for number in sorted(numbers):
            if number > last:
                documents = self._take_block(number)
                last = documents[-1].number
                yield documents

    def _take_block(self, number: int) -> list[StoredDocument]:
        """Delete the block that has this document, and return what it held."""
        row = self._catalog.execute(
            f"SELECT {BLOCK_COLUMNS} FROM blocks WHERE first <= ? ORDER BY first DESC LIMIT 1",
            (number,),
        ).fetchone()
        if row is None:
            raise DamageError(self._catalog.folder / CATALOG)
        self._catalog.execute("DELETE FROM blocks WHERE first = ?", row[:1])
        return block_documents(self._catalog, Block(*row))

    def _write_stored(self, documents: Iterable[StoredDocument]) -> None:
        for batch in batches(documents):
            for (file, is_altered), group in groupby(batch, attrgetter("file", "is_altered")):
                numbers, _, ids, titles, texts, metadata, *_ = zip(*group, strict=True)
                fields = Fields.of(ids, titles, texts, metadata)
                packed = pack(file, np.array(numbers, np.int64), fields)
                self._insert(map(blocks.spoiled, packed) if is_altered else packed)

    def _insert(self, packed: Iterable[Block]) -> None:
        """Many in one statement: `executemany` would wait for the GIL again after each."""
        rest = iter(packed)
        while some := list(islice(rest, _INSERTED_TOGETHER)):
            rows = ", ".join(["(?, ?, ?, ?, ?)"] * len(some))
            self._catalog.execute(f"INSERT INTO blocks VALUES {rows}", [*chain(*some)])

    def count(self, file: int, change: int) -> None:
        self._catalog.execute(
            "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2",
            (file, change),
        )
        if change < 0:
            self._catalog.execute("DELETE FROM counts WHERE file = ? AND count = 0", (file,))


def batches(documents: Iterable[StoredDocument]) -> Iterator[list[StoredDocument]]:
    batch, characters = [], 0
    for document in documents:
        batch.append(document)
        characters += len(document.title) + len(document.text) + len(document.metadata)
        if len(batch) == BATCH_DOCUMENTS or characters >= BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
