"""Send a local index's vectors along with an upload of its documents."""

from collections.abc import Iterator, Sequence

from searchlab.cluster.bulk import Action, write_bulk
from searchlab.cluster.connection import Json
from searchlab.cluster.document_fields import content_number
from searchlab.cluster.pages import pages
from searchlab.cluster.vector_copier import copied_fields, sets_to_copy
from searchlab.cluster.vector_fields import mappings, seen_by
from searchlab.cluster.write_lock import WriteLock
from searchlab.progress import Progress
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.vector_sets import VectorSet

_PAGE = 256  # documents


class CopiedVectors:
    def __init__(self, local: FolderSnapshot, lock: WriteLock) -> None:
        """It gives the cluster's index the vector sets that it lacks."""
        self._local, self._lock = local, lock
        known = lock.settings.vector_sets
        self._targets = sets_to_copy(local.all_sets, known)
        if new := [target for target in self._targets.values() if target not in known]:
            lock.connection.request("PUT", "_mapping", {"properties": mappings(new)})
            lock.commit(vector_sets=(*known, *new))

    def fields(self, ids: Sequence[str]) -> Iterator[Json]:
        """Those to add to each of these documents, which are about to be sent."""
        for page in pages(ids, _PAGE):
            ordinals = self._local.ordinals_of(page)
            numbers = self._local.summary.numbers[[ordinals[key] for key in page]].tolist()
            yield from copied_fields(self._local, self._targets, numbers)

    def fill_in(self, progress: Progress) -> None:
        """For the documents that the cluster had before the local index had their vectors."""
        for source, target in self._targets.items():
            updates = self._updates(source, target, progress)
            write_bulk(self._lock.connection, self._lock.lease.guarding(updates))

    def _updates(
        self, source: VectorSet, target: VectorSet, progress: Progress
    ) -> Iterator[Action]:
        body = {"query": (~seen_by(target)).query, "_source": ["id", "number"]}
        for number, page in enumerate(pages(self._lock.connection.scan(body), _PAGE)):
            progress("Copying vectors", number * _PAGE, None)
            hits = {hit["_source"]["id"]: hit for hit in page}
            found = self._local.documents_at(list(self._local.ordinals_of(hits).values()))
            same = [
                one
                for one in found
                if content_number(one.id, one.title, one.text, one.outline)
                == hits[one.id]["_source"]["number"]
            ]
            copies = copied_fields(self._local, {source: target}, [one.number for one in same])
            for document, fields in zip(same, copies, strict=True):
                if fields:
                    yield Action("update", hits[document.id]["_id"], {"doc": fields})
