"""Give a set of vectors its weight, and measure it again once many documents have changed."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from searchlab.ranking.dense_weight import measured_weight
from searchlab.ranking.vector_models import model_of
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.vector_sets import Weighing
from searchlab.store.writer import open_writer

log = logging.getLogger(__name__)

_STALE = 0.2  # the share of the documents that have been added or dropped since
_WEAK = 0.5


def renew_weight(folder: Path, reader: FolderReader, model: str, threads: int) -> None:
    if (weighing := reader.read(partial(_weigh_if_due, model, threads))) is None:
        return
    with open_writer(folder, patient=True) as writer:
        for found in writer.vector_sets():
            if found.serving and found.model == model:
                settings = replace(found.settings, weighing=weighing)
                writer.update_vector_set(found._replace(settings=settings))
    if weighing.weight < _WEAK:
        log.info("The model is weak on this index, so its weight is only %g.", weighing.weight)


def _weigh_if_due(model: str, threads: int, snapshot: FolderSnapshot) -> Weighing | None:
    vectors, numbers = snapshot.stored_vectors(model), snapshot.summary.numbers
    if vectors is None or not snapshot.size:
        return None
    if earlier := vectors.vector_set.settings.weighing:
        added = int((numbers > earlier.last_number).sum())
        dropped = earlier.documents - (snapshot.size - added)
        if added + dropped <= _STALE * earlier.documents:
            return None
    weight = measured_weight(snapshot, model_of(vectors), threads)
    return Weighing(weight, snapshot.size, int(numbers.max()))
