"""Read documents from the catalogue."""

from collections.abc import Iterator
from typing import NamedTuple

from searchlab.ingest.sections import Section, sections_of
from searchlab.store.catalog import DOCUMENT_COLUMNS, Catalog
from searchlab.store.checksums import verify_document, verify_outline


class StoredDocument(NamedTuple):
    number: int
    file: int
    id: str
    title: str
    text: str
    metadata: str
    outline: str | None = None

    def sections(self) -> list[Section]:
        return sections_of(self.text, self.outline)


def select_documents(
    catalog: Catalog, clause: str, *parameters: str, verify: bool = True
) -> Iterator[StoredDocument]:
    outlines = "outlines"
    if catalog.format < 3:
        outlines = "(SELECT 0 AS document, 0 AS checksum, NULL AS headings) AS outlines"
    query = (
        f"SELECT documents.checksum, outlines.checksum, {DOCUMENT_COLUMNS}, headings"
        f" FROM documents LEFT JOIN {outlines} ON document = number {clause}"
    )
    for checksum, outline_checksum, *row in catalog.execute(query, parameters):
        document = StoredDocument(*row)
        if verify:
            verify_document(catalog.folder, checksum, document[2:6])
        if document.outline is not None:
            verify_outline(catalog.folder, outline_checksum, document.outline, document.id)
        yield document
