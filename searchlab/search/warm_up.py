"""Load models and compile kernels ahead of the first search."""

import logging
from collections.abc import Sequence

from searchlab.errors import SearchlabError
from searchlab.ranking.stored_specs import allow_endpoints
from searchlab.ranking.tree import load_reranker_models
from searchlab.ranking.vector_models import model_of
from searchlab.search.retrieval import search
from searchlab.search.search_request import SearchRequest
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def warm_up(snapshot: Snapshot, usual: Sequence[str], required: Sequence[str]) -> None:
    """A required ranker that cannot run is an error, and any other is a warning."""
    allow_endpoints(snapshot, required)
    words = "".join(one.text[:60] for one in snapshot.documents_at(snapshot.sample(1)))
    for spec in dict.fromkeys([*usual, *required]):
        try:
            search(snapshot, SearchRequest(f"a {words}", explain=True), 1, spec)
            load_reranker_models(spec)  # The search may have given them no candidates.
        except SearchlabError as error:
            if spec in required:
                raise
            log.warning("The ranker %s cannot run. %s", spec, error)
    if snapshot.with_images is not None and snapshot.serving_sets:
        try:
            model_of(snapshot.vectors(None)).load(images=True)
        except SearchlabError as error:
            log.warning("A picture cannot be the query. %s", error)


def load_default_model(snapshot: Snapshot) -> None:
    if snapshot.serving_sets:
        model_of(snapshot.vectors(None)).load()
