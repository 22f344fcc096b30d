"""Read documents from the catalogue: from blocks, or in formats 1 and 2 from a row for each.

In every format, the table `documents` has the `id` and the `number` of each live document.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from searchlab.errors import DamageError
from searchlab.ingest.sections import Section, sections_of
from searchlab.store import blocks
from searchlab.store.blocks import BLOCK_COLUMNS, Block
from searchlab.store.catalog import CATALOG, Catalog
from searchlab.store.checksums import checksum_of, document_checksum

_PAGE = 256  # documents that one statement reads
_LOST_METADATA = b"?"  # It is no JSON, so a filter still refuses once it has been copied.
_ROW_COLUMNS = "number, file, checksum, " + ", ".join(
    f"CAST({name} AS BLOB)" for name in ("id", "title", "text", "metadata")
)
# A document's block is the last one that starts at or before its number.
_WITH_BLOCKS = (
    "CROSS JOIN blocks"
    " ON first = (SELECT first FROM blocks WHERE first <= value ORDER BY first DESC LIMIT 1)"
    " AND (live >> (value - first)) & 1"
)
_WANTED_BLOCKS = f"json_each(?) {_WITH_BLOCKS}"
_WANTED_ROWS = "(SELECT value FROM json_each(?)) CROSS JOIN documents ON number = value"
_ROWS_AS_BLOCKS = "(SELECT number AS first, 1 AS live, file FROM documents)"


class StoredDocument(NamedTuple):
    number: int
    file: int
    id: str
    title: str
    text: str
    metadata: str
    outline: str | None = None
    is_altered: bool = False  # If so, it has only what could be made of the damaged bytes.

    def sections(self) -> list[Section]:
        return sections_of(self.text, self.outline)


_new_document = partial(tuple.__new__, StoredDocument)  # The constructor is slower.


class Survey(NamedTuple):
    altered: list[StoredDocument]
    is_consistent: bool  # whether the tables of ids and of counts agree with the blocks


def read_documents(
    catalog: Catalog, numbers: Iterable[int], verify: bool = True
) -> Iterator[StoredDocument]:
    """Those that are live, in the order given. Neighbours are read fastest one after the other.

    Without `verify`, altered documents are given too, and altered outlines are left out.
    """
    read = _read_blocks if _has_blocks(catalog) else _read_numbered_rows
    return read(catalog, iter(numbers), verify)


def find_documents(
    catalog: Catalog, ids: Iterable[str], verify: bool = True
) -> Iterator[StoredDocument]:
    """Those that have these ids, in the order of their numbers."""
    numbers = find_numbers(catalog, ids)
    for document in read_documents(catalog, sorted(numbers.values()), verify):
        if numbers.pop(document.id, None) != document.number:  # The list of ids has no checksum.
            raise DamageError(catalog.folder / CATALOG)
        yield document
    if numbers:
        raise DamageError(catalog.folder / CATALOG)


def find_numbers(catalog: Catalog, ids: Iterable[str]) -> dict[str, int]:
    query = "SELECT id, number FROM documents WHERE id IN (SELECT value FROM json_each(?))"
    return dict(catalog.execute(query, (json.dumps(list(ids)),)))


def all_documents(catalog: Catalog, verify: bool = True, step: int = 1) -> Iterator[StoredDocument]:
    """In the order of their numbers: every one, or one of every `step`."""
    spans = catalog.execute(f"SELECT first, live FROM {_spans(catalog)} ORDER BY first")
    numbers = (number for span in spans for number in blocks.numbers_in(*span))
    return read_documents(catalog, islice(numbers, 0, None, step), verify)


def all_metadata(catalog: Catalog) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each document's number and metadata, in order. No text is read."""
    for numbers, texts in _metadata_batches(catalog):
        try:  # Parsing many at once is faster.
            yield from zip(numbers, json.loads(b"[%b]" % b",".join(texts)), strict=True)
        except ValueError:
            raise DamageError(catalog.folder / CATALOG) from None


def all_ids(catalog: Catalog) -> Iterator[tuple[int, str]]:
    """In the order of the ids."""
    return catalog.execute("SELECT number, id FROM documents ORDER BY id")


def all_titles(catalog: Catalog) -> Iterator[tuple[int, str]]:
    if not _has_blocks(catalog):
        yield from catalog.execute("SELECT number, title FROM documents")
        return
    for numbers, contents in _scan_blocks(catalog, "content"):
        for number, content in zip(numbers, contents, strict=True):
            yield number, blocks.split_fields(content)[1].decode()


def files_of(catalog: Catalog, numbers: Iterable[int]) -> dict[int, int]:
    """The file of each of these documents that is live."""
    wanted = _WANTED_BLOCKS if _has_blocks(catalog) else _WANTED_ROWS
    return dict(catalog.execute(f"SELECT value, file FROM {wanted}", (json.dumps(list(numbers)),)))


def numbers_in_file(catalog: Catalog, file: int) -> list[int]:
    spans = catalog.execute(f"SELECT first, live FROM {_spans(catalog)} WHERE file = ?", (file,))
    return sorted(number for span in spans for number in blocks.numbers_in(*span))


def numbers_in_files(
    catalog: Catalog, condition: str, *parameters: object
) -> Iterator[tuple[int, list[Any]]]:
    """The documents of the rows of `files` that meet the condition, each with its file's row."""
    for first, live, *file in catalog.execute(
        f"SELECT first, live, files.* FROM files CROSS JOIN {_spans(catalog)}"
        f" ON file = files.number WHERE {condition}",
        parameters,
    ):
        for number in blocks.numbers_in(first, live):
            yield number, file


def count_in_files(catalog: Catalog, condition: str, *parameters: object) -> int:
    """The condition is on `files`."""
    total, table = ("sum(count)", "counts") if _has_blocks(catalog) else ("count(*)", "documents")
    query = f"SELECT {total} FROM files CROSS JOIN {table} ON file = files.number WHERE {condition}"
    return catalog.value(query, *parameters) or 0


def survey(catalog: Catalog) -> Survey:
    """Read every document."""
    altered, counts, listed = [], Counter[int](), 0
    for document in all_documents(catalog, verify=False):
        counts[document.file] += 1
        listed ^= hash((document.number, document.id))
        altered += [document] * document.is_altered
    if not _has_blocks(catalog):  # SQLite itself has compared the rows with their indexes.
        return Survey(altered, True)
    for row in all_ids(catalog):
        listed ^= hash(row)
    return Survey(altered, not listed and counts == dict(catalog.execute("SELECT * FROM counts")))


def read_rows(catalog: Catalog, rows: str, *parameters: object) -> Iterator[StoredDocument]:
    """For formats 1 and 2. `rows` is what follows FROM."""
    for number, file, checksum, *content in catalog.execute(
        f"SELECT {_ROW_COLUMNS} FROM {rows}", parameters
    ):
        yield _row_document(number, file, checksum, content)


def block_documents(catalog: Catalog, block: Block) -> list[StoredDocument]:
    """With no outlines. The catalogue is needed to name them if they are altered."""
    return _whole_documents(block) or _altered_documents(catalog, block)


def salvaged_documents(row: Sequence[Any]) -> list[StoredDocument]:
    """What a block, or a row of format 1 or 2, holds; nothing if it is altered."""
    match row:
        case int(first), int(live), int(file), bytes(packed_metadata), bytes(packed_content):
            return _whole_documents(Block(first, live, file, packed_metadata, packed_content))
        case int(number), int(file), int(checksum), str(key), str(metadata), str(title), str(text):
            content = [one.encode(errors="surrogateescape") for one in (key, title, text, metadata)]
            document = _row_document(number, file, checksum, content)
            return [] if document.is_altered else [document]
    return []


def _has_blocks(catalog: Catalog) -> bool:
    return catalog.format >= 3


def _spans(catalog: Catalog) -> str:
    return "blocks" if _has_blocks(catalog) else _ROWS_AS_BLOCKS


def _row_document(
    number: int, file: int, checksum: int, content: Sequence[bytes]
) -> StoredDocument:
    key, title, text, metadata = (part.decode(errors="replace") for part in content)
    is_altered = checksum != document_checksum(content)
    return StoredDocument(number, file, key, title, text, metadata, None, is_altered)


def _read_numbered_rows(
    catalog: Catalog, numbers: Iterator[int], verify: bool
) -> Iterator[StoredDocument]:
    while page := list(islice(numbers, _PAGE)):
        for document in read_rows(catalog, _WANTED_ROWS, json.dumps(page)):
            if verify and document.is_altered:
                raise _damage(catalog, document.id)
            yield document


@cache
def _blocks_query(count: int) -> str:
    """SQLite takes a few parameters much sooner than one list in JSON."""
    wanted = f"(SELECT column1 AS value FROM (VALUES {', '.join(['(?)'] * count)}))"
    return (
        f"SELECT value, checksum, CAST(headings AS BLOB), {BLOCK_COLUMNS}"
        f" FROM {wanted} {_WITH_BLOCKS} LEFT JOIN outlines ON document = value"
    )


def _read_blocks(
    catalog: Catalog, numbers: Iterator[int], verify: bool
) -> Iterator[StoredDocument]:
    opened = content = metadata = None
    while page := list(islice(numbers, _PAGE)):
        for row in catalog.execute(_blocks_query(len(page)), page):
            number, outline_checksum, outline, first, live, file, packed_metadata, packed = row
            if first != opened:
                opened, content = first, blocks.unpack_joined(packed, first, live)
                metadata = packed_metadata and blocks.unpack(packed_metadata, first, live)
                if content is None or metadata is None:
                    altered = _altered_documents(catalog, Block(*row[3:]))
            bit = number - first
            if content is None or metadata is None:
                document = altered[blocks.place_of(bit, live)]
            else:
                key, title, text = blocks.fields_of(content, bit, live)
                facts = metadata[blocks.place_of(bit, live)].decode() if metadata else "{}"
                document = _new_document((number, file, key, title, text, facts, None, False))
            is_outlined = outline is not None and checksum_of(outline) == outline_checksum
            if verify and (document.is_altered or (outline is not None and not is_outlined)):
                raise _damage(catalog, document.id)
            yield document._replace(outline=outline.decode()) if is_outlined else document


def _whole_documents(block: Block) -> list[StoredDocument]:
    """None of them if the block is damaged."""
    contents = blocks.unpack(block.content, block.first, block.live)
    metadata = blocks.unpack_metadata(block.metadata, block.first, block.live)
    if not (contents and metadata):
        return []
    stored = zip(blocks.numbers_in(block.first, block.live), contents, metadata, strict=True)
    return [_document(block.file, *one) for one in stored]


def _document(file: int, number: int, content: bytes, metadata: bytes) -> StoredDocument:
    key, title, text = blocks.split_fields(content)
    return StoredDocument(
        number, file, key.decode(), title.decode(), text.decode(), metadata.decode()
    )


def _metadata_batches(catalog: Catalog) -> Iterator[tuple[list[int], list[bytes]]]:
    if _has_blocks(catalog):
        yield from _scan_blocks(catalog, "metadata")
        return
    cursor = catalog.execute("SELECT number, CAST(metadata AS BLOB) FROM documents")
    while rows := cursor.fetchmany(blocks.SPAN):
        yield [number for number, _ in rows], [text for _, text in rows]


def _scan_blocks(catalog: Catalog, column: str) -> Iterator[tuple[list[int], list[bytes]]]:
    """For each block, its documents' numbers and their parts of one column."""
    query = f"SELECT first, live, CAST({column} AS BLOB) FROM blocks"
    unpack = blocks.unpack_metadata if column == "metadata" else blocks.unpack
    for first, live, packed in catalog.execute(query):
        numbers = blocks.numbers_in(first, live)
        if not (parts := unpack(packed, first, live)):
            raise _damage(catalog, _ids_of(catalog, numbers)[0])
        yield numbers, parts


def _altered_documents(catalog: Catalog, block: Block) -> list[StoredDocument]:
    numbers = blocks.numbers_in(block.first, block.live)
    contents = dict(zip(numbers, blocks.unpack_damaged(block.content), strict=False))
    whole_metadata = blocks.unpack_metadata(block.metadata, block.first, block.live)
    documents = []
    kept_metadata = whole_metadata or [_LOST_METADATA] * len(numbers)
    for number, key, metadata in zip(
        numbers, _ids_of(catalog, numbers), kept_metadata, strict=True
    ):
        fields = [*blocks.split_fields(contents.get(number, b"")), b"", b""]
        title, text = (field.decode(errors="replace") for field in fields[1:3])
        stored = StoredDocument(number, block.file, key, title, text, metadata.decode())
        documents.append(stored._replace(is_altered=True))
    return documents


def _ids_of(catalog: Catalog, numbers: Collection[int]) -> list[str]:
    """It reads all ids, so it serves only to name the documents of a damaged block."""
    ids = catalog.column(
        "SELECT id FROM documents WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number",
        json.dumps(numbers),
    )
    if not ids or len(ids) != len(numbers):
        raise DamageError(catalog.folder / CATALOG)
    return ids


def _damage(catalog: Catalog, key: str) -> DamageError:
    """SQLite notices a broken page, but not altered values in an intact one."""
    return DamageError(catalog.folder / CATALOG, f"is damaged in the document {key!r:.80}")
