"""What the grades, which are kept on this machine, ask about a cluster's documents."""

from collections.abc import Collection, Iterator

from searchlab.store.graded_documents import content_checksum
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument

_HELD = 500  # documents in memory at once


class ClusterDocuments:
    """Each key press reads all grades, so a checksum is fetched once for each commit."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._checksums = snapshot.once(ClusterDocuments, dict[str, int | None])

    def checksums(self, ids: Collection[str]) -> dict[str, int]:
        self.record_checksums([key for key in ids if key not in self._checksums])
        return {key: found for key in ids if (found := self._checksums[key]) is not None}

    def titles(self, ids: Collection[str]) -> dict[str, str]:
        return {document.id: document.title for document in self._fetch(ids)}

    def record_checksums(self, ids: Collection[str]) -> None:
        found = {document.id: content_checksum(document) for document in self._fetch(ids)}
        self._checksums.update({key: found.get(key) for key in ids})

    def _fetch(self, ids: Collection[str]) -> Iterator[StoredDocument]:
        ordinals = list(self._snapshot.ordinals_of(ids).values())
        for start in range(0, len(ordinals), _HELD):
            yield from self._snapshot.documents_at(ordinals[start : start + _HELD])
