"""What a cluster's replies say went wrong, and whether asking again may help."""

from collections.abc import Iterator
from typing import Any

from searchlab.errors import SearchlabError, UnavailableError
from searchlab.messages import shortened

Json = dict[str, Any]

_TRANSIENT_STATUSES = frozenset({429, 502, 503, 504})
# A busy node, or one that has just left and whose replicas are being promoted.
_TRANSIENT_TYPES = frozenset(
    {
        "already_closed_exception",
        "cluster_manager_not_discovered_exception",
        "connect_transport_exception",
        "illegal_index_shard_state_exception",
        "no_shard_available_action_exception",
        "node_closed_exception",
        "node_disconnected_exception",
        "node_not_connected_exception",
        "rejected_execution_exception",
        "retry_on_primary_exception",
        "search_context_missing_exception",
        "shard_not_found_exception",
        "unavailable_shards_exception",
    }
)


class RejectedError(UnavailableError):
    """The cluster understood a request, and would not do it. `kind` is its name for the cause."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


class NotFoundError(RejectedError):
    """A missing index or document."""


class ConflictError(RejectedError):
    """A document has changed since it was read: perhaps by this very request, if it was resent."""


class TransientError(SearchlabError):
    """A fault that may pass. Its text is the cause, as a part of a sentence."""


class OverloadError(TransientError):
    """The cluster sheds load, with status 429."""


class NodeError(TransientError):
    """A fault on the way to one node, which another node may not have."""


class SilenceError(NodeError):
    """A request was sent, and no reply came in time."""


def is_transient(status: int, error: object) -> bool:
    kinds = {cause.get("type") for cause in _causes(error)}
    if status == 429 and "cluster_block_exception" in kinds:  # A full disk, which will stay so.
        return False
    return status in _TRANSIENT_STATUSES or not _TRANSIENT_TYPES.isdisjoint(kinds)


def kind_of(error: object) -> str:
    return str(error.get("type", "")) if isinstance(error, dict) else ""


def reason_of(error: object) -> str:
    """The innermost cause, since the outer ones only say such things as "all shards failed"."""
    reasons = [str(cause.get("reason") or cause["type"]) for cause in _causes(error)]
    return shortened(reasons[-1] if reasons else str(error), 300).rstrip(".")


def _causes(error: object) -> Iterator[Json]:
    if isinstance(error, dict):
        if "type" in error:
            yield error
        inner = (*error.get("root_cause", ()), *error.get("failed_shards", ()))
        for cause in (*inner, error.get("reason"), error.get("caused_by")):
            yield from _causes(cause)
