"""A spec that an index keeps was not given in this command, so it cannot choose an endpoint."""

import logging
from contextlib import suppress
from functools import lru_cache

from searchlab.endpoints.address import is_endpoint
from searchlab.errors import SearchlabError
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import named_parts
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def stray_endpoint(snapshot: Snapshot, spec: str) -> str | None:
    """An address in the spec that the index is not embedded with."""
    if "#" in spec:  # Every search asks, and every address has one.
        embedded = {vector_set.model for vector_set in snapshot.serving_sets}
        with suppress(SearchlabError):  # What does not parse cannot run.
            models = (getattr(part, "model", None) for part in named_parts(parse_ranker(spec)))
            return next((one for one in models if is_endpoint(one) and one not in embedded), None)
    return None


def may_run_unasked(snapshot: Snapshot, spec: str) -> bool:
    if address := stray_endpoint(snapshot, spec):
        _warn_once(address)
    return not address


def saved_ranker(snapshot: Snapshot) -> str | None:
    spec = snapshot.saved_ranker
    return spec if spec and may_run_unasked(snapshot, spec) else None


@lru_cache(maxsize=8)
def _warn_once(address: str) -> None:
    log.warning(
        "A stored ranker is left out, since this index is not embedded with its endpoint, %s; "
        "to send documents there, name the ranker yourself.",
        address,
    )
