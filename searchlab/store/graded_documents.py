"""What grades need to know of the documents that they name, wherever those are kept."""

import json
from collections.abc import Collection
from typing import Protocol

from searchlab.store.catalog import Catalog
from searchlab.store.checksums import document_checksum
from searchlab.store.stored_documents import StoredDocument, find_documents


class GradedDocuments(Protocol):
    """Each answer is by id, for the documents that exist."""

    def checksums(self, ids: Collection[str]) -> dict[str, int]: ...

    def titles(self, ids: Collection[str]) -> dict[str, str]: ...

    def record_checksums(self, ids: Collection[str]) -> None:
        """Keep them, since every later read of the grades will ask for them."""


def content_checksum(document: StoredDocument) -> int:
    """0 for a damaged document."""
    return 0 if document.is_altered else document_checksum(map(str.encode, document[2:6]))


class CatalogDocuments:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def checksums(self, ids: Collection[str]) -> dict[str, int]:
        recorded = self._recorded(ids)
        return recorded | self._taken(recorded)

    def titles(self, ids: Collection[str]) -> dict[str, str]:
        return {found.id: found.title for found in find_documents(self._catalog, ids, verify=False)}

    def record_checksums(self, ids: Collection[str]) -> None:
        taken = self._taken(self._recorded(ids))
        rows = [(checksum, key) for key, checksum in taken.items() if checksum]
        self._catalog.executemany("UPDATE documents SET checksum = ? WHERE id = ?", rows)

    def _recorded(self, ids: Collection[str]) -> dict[str, int]:
        """0 where none is recorded."""
        wanted = "id IN (SELECT value FROM json_each(?))"
        query = f"SELECT id, coalesce(checksum, 0) FROM documents WHERE {wanted}"
        return dict(self._catalog.execute(query, [json.dumps(list(ids))]))

    def _taken(self, recorded: dict[str, int]) -> dict[str, int]:
        lacking = [key for key, checksum in recorded.items() if not checksum]
        documents = find_documents(self._catalog, lacking, verify=False)
        return {document.id: content_checksum(document) for document in documents}
