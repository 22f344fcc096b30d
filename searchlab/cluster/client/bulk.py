"""Write many documents: in bounded batches, with every item's result checked."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from typing import Literal, NamedTuple

import msgspec

from searchlab.cancellation import cancellable
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.client.faults import Json, RejectedError, TransientError, kind_of, reason_of
from searchlab.cluster.client.retries import Backoff

BATCH_BYTES = 4 << 20
_BATCH_ACTIONS = 5000
_IN_FLIGHT = 2
_PARTING_SECONDS = 3  # How long a failed or interrupted call awaits what it has sent.

_encode_lines = msgspec.json.Encoder().encode_lines

_Batch = dict[str, bytes]  # Each key's lines.


class Action(NamedTuple):
    """An update's body is the API's own, such as {"doc": {...}}. Bytes are JSON on one line."""

    kind: Literal["index", "update", "delete"]
    key: str
    body: Json | bytes | None = None
    guard: tuple[int, int] | None = None  # The document's `_seq_no` and `_primary_term`.


def write_bulk(
    connection: Connection, actions: Iterable[Action], index: str | None = None
) -> list[str]:
    """Returns the keys whose guard failed, or whose update found no document.

    An action may arrive twice, so a guard may fail on that action's own write: read it again.
    Actions on one key are applied in their order. Nothing is refreshed.
    """
    missed: list[str] = []
    sent: deque[tuple[_Batch, Future[list[str]]]] = deque()
    with cancellable() as cancelled:
        try:
            for batch in _batches(actions):
                while len(sent) == _IN_FLIGHT or _shares_a_key(batch, (old for old, _ in sent)):
                    missed += sent.popleft()[1].result()
                sent.append((batch, _start_writing(connection, batch, index)))
            return missed + [key for _, future in sent for key in future.result()]
        finally:
            cancelled.set()
            wait([future for _, future in sent], _PARTING_SECONDS)


def _start_writing(connection: Connection, batch: _Batch, index: str | None) -> Future[list[str]]:
    """On a daemon thread, since a pool's would keep Ctrl-C waiting for a node that hangs."""
    future: Future[list[str]] = Future()

    def run() -> None:
        try:
            future.set_result(_write(connection, batch, index))
        except Exception as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return future


def _shares_a_key(batch: _Batch, others: Iterable[_Batch]) -> bool:
    return any(not batch.keys().isdisjoint(other) for other in others)


def _batches(actions: Iterable[Action]) -> Iterator[_Batch]:
    """A key is in a batch only once, or a retry of its first action would undo its second."""
    batch: _Batch = {}
    size = 0
    for action in actions:
        lines = _lines(action)
        is_full = size + len(lines) > BATCH_BYTES or len(batch) == _BATCH_ACTIONS
        if batch and (is_full or action.key in batch):
            yield batch
            batch, size = {}, 0
        batch[action.key] = lines
        size += len(lines)
    if batch:
        yield batch


def _lines(action: Action) -> bytes:
    kind, key, body, guard = action
    target: Json = {"_id": key}
    if guard:
        target["if_seq_no"], target["if_primary_term"] = guard
    header = {kind: target}
    if body is None:
        return _encode_lines([header])
    return _encode_lines([header, msgspec.Raw(body) if isinstance(body, bytes) else body])


def _write(connection: Connection, batch: _Batch, index: str | None) -> list[str]:
    missed: list[str] = []
    backoff = Backoff(is_bulk=True)
    while True:
        results = connection.bulk(b"".join(batch.values()), len(batch), index=index)
        again: _Batch = {}
        for key, result in zip(batch, results, strict=True):
            if (error := result.get("error")) is None:  # Deleting twice is no error.
                continue
            if result["status"] == 409 or kind_of(error) == "document_missing_exception":
                missed.append(key)
            elif isinstance(fault := connection.failure(result["status"], error), TransientError):
                again[key], last_fault = batch[key], fault
            else:
                cause = f"{connection.address} refused the document {key}: {reason_of(error)}."
                raise RejectedError(cause, kind_of(error))
        if not again:
            return missed
        if not backoff.wait(last_fault):
            raise connection.gave_up(last_fault)
        batch = again
