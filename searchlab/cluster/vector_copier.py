"""Carry a local index's vectors to a cluster, with their documents."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from searchlab.checkpoints.names import is_trained, short_name
from searchlab.cluster.connection import Json
from searchlab.cluster.vector_fields import new_set_number, next_generation, vector_fields
from searchlab.store.folder_snapshot import FolderSnapshot
from searchlab.store.vector_sets import VectorSet

log = logging.getLogger(__name__)


def sets_to_copy(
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


def copied_fields(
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
