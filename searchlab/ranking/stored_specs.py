"""A spec that the user gives may choose an endpoint. One that an index keeps may not."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from searchlab.endpoints.address import is_endpoint
from searchlab.errors import SearchlabError
from searchlab.ranking.contract import Ranker
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import named_parts
from searchlab.store.endpoint_consent import consent_for_process, has_consent
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def allow_endpoints(snapshot: Snapshot, given: Iterable[str | Ranker]) -> None:
    """The user gave these, or they may run unasked."""
    for spec in given:
        for address in _endpoints(spec):
            consent_for_process(snapshot.folder, address)


def stray_endpoint(snapshot: Snapshot, spec: str) -> str | None:
    """An address in the spec that the index is not embedded with, or not by this user."""
    for address in _endpoints(spec):
        is_embedded = any(vector_set.model == address for vector_set in snapshot.serving_sets)
        if not (is_embedded and has_consent(snapshot.folder, address)):
            return address
    return None


def _endpoints(spec: str | Ranker) -> list[str]:
    if isinstance(spec, Ranker) or "#" in spec:  # Every search asks, and every address has one.
        with suppress(SearchlabError):  # What does not parse cannot run.
            parts = named_parts(spec if isinstance(spec, Ranker) else parse_ranker(spec))
            return list(filter(is_endpoint, (getattr(part, "model", "") for part in parts)))
    return []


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
        "A stored ranker is left out, since you have not embedded this index with its endpoint, "
        "%s; to send documents there, name the ranker yourself.",
        address,
    )
