"""Give a set of vectors its weight, and measure it again once many documents have changed."""

import logging
from dataclasses import replace
from functools import partial

from searchlab.ranking.dense_weight import measured_weight
from searchlab.ranking.vector_models import model_of
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader
from searchlab.store.vector_sets import Weighing
from searchlab.store.vector_store import VectorStore

log = logging.getLogger(__name__)

_STALE = 0.2  # the share of the documents that have been added or dropped since
_WEAK = 0.5


def renew_weight(
    store: VectorStore, reader: SnapshotReader[Snapshot], model: str, threads: int
) -> None:
    if (weighing := reader.read(partial(_weigh_if_due, model, threads))) is None:
        return
    with store.writing() as writer:
        for found in writer.vector_sets():
            if found.serving and found.model == model:
                settings = replace(found.settings, weighing=weighing)
                writer.update_vector_set(found._replace(settings=settings))
    if weighing.weight < _WEAK:
        log.info("The model is weak on this index, so its weight is only %g.", weighing.weight)


def _weigh_if_due(model: str, threads: int, snapshot: Snapshot) -> Weighing | None:
    vectors = snapshot.stored_vectors(model)
    if vectors is None or not snapshot.size:
        return None
    if earlier := vectors.vector_set.settings.weighing:
        added = vectors.count_newer(earlier.last_number)
        dropped = earlier.documents - (snapshot.size - added)
        if added + dropped <= _STALE * earlier.documents:
            return None
    weight = measured_weight(snapshot, model_of(vectors), threads)
    return Weighing(weight, snapshot.size, vectors.last_number)
