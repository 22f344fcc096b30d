"""Send a local index's vectors along with an upload of its documents."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from searchlab.checkpoints.names import is_trained, short_name
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Json
from searchlab.cluster.document_fields import content_number
from searchlab.cluster.pages import pages
from searchlab.cluster.vectors.vector_fields import (
    mappings,
    new_set_number,
    next_generation,
    seen_by,
    vector_fields,
)
from searchlab.cluster.writing.write_lock import WriteLock
from searchlab.progress import Progress
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.vector_sets import VectorSet

log = logging.getLogger(__name__)

_PAGE = 256  # documents


class CopiedVectors:
    def __init__(self, local: FolderSnapshot, lock: WriteLock) -> None:
        """It gives the cluster's index the vector sets that it lacks."""
        self._local, self._lock = local, lock
        known = lock.settings.vector_sets
        self._targets = _sets_to_copy(local.all_sets, known)
        if new := [target for target in self._targets.values() if target not in known]:
            lock.connection.request("PUT", "_mapping", {"properties": mappings(new)})
            lock.commit(vector_sets=(*known, *new))

    def fields(self, ids: Sequence[str]) -> Iterator[Json]:
        """Those to add to each of these documents, which are about to be sent."""
        for page in pages(ids, _PAGE):
            ordinals = self._local.ordinals_of(page)
            numbers = self._local.summary.numbers[[ordinals[key] for key in page]].tolist()
            yield from _copied_fields(self._local, self._targets, numbers)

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
            copies = _copied_fields(self._local, {source: target}, [one.number for one in same])
            for document, fields in zip(same, copies, strict=True):
                if fields:
                    yield Action("update", hits[document.id]["_id"], {"doc": fields})


def _sets_to_copy(
    local: Sequence[VectorSet], on_cluster: Sequence[VectorSet]
) -> dict[VectorSet, VectorSet]:
    """For each local set that can be copied, the cluster's set that is to get its vectors.

    Those that are new must be in the cluster's settings and `mappings` before any document is sent.
    """
    targets = {}
    for source in (one for one in local if one.serving):
        known = [one for one in on_cluster if one.serving and one.model == source.model]
        name = short_name(source.model)
        if is_trained(source.model):
            log.warning("The vectors of %s are not copied, since it lives in its index.", name)
        elif not known:
            settings = replace(source.settings, pictures=None)
            targets[source] = source._replace(number=new_set_number(), settings=settings)
        elif _recipe(known[0]) == _recipe(source):
            targets[source] = known[0]
        else:
            log.warning("The vectors of %s are not copied, since the cluster's are unlike.", name)
    return targets


def _copied_fields(
    snapshot: FolderSnapshot, targets: dict[VectorSet, VectorSet], numbers: Sequence[int]
) -> list[Json]:
    """The fields to add to each of these local documents, of which there may be some hundreds."""
    fields: dict[int, Json] = {number: {} for number in numbers}
    for source, target in targets.items():
        weighing, generation = source.settings.weighing, next_generation(target)
        is_shared = weighing is not None and weighing == target.settings.weighing
        for number, (rows, vectors) in snapshot.passage_rows(source, numbers).items():
            # A weighing that came along has seen the documents up to its last number.
            own = min(number, generation) if is_shared else generation
            fields[number] |= vector_fields(target, rows, vectors, own)
    return [fields[number] for number in numbers]


def _recipe(vector_set: VectorSet) -> tuple[object, ...]:
    settings = vector_set.settings
    return settings.fingerprint, settings.truncate, settings.fast
