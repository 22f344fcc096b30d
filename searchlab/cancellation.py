"""Let long work stop once nobody waits for its result, as when a server's client has gone."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_cancelled: ContextVar[tuple[Event, ...]] = ContextVar("cancelled", default=())


class CancelledWorkError(Exception):
    """Not a SearchlabError, so that no caller takes it for a fault of the input and goes on."""


@contextmanager
def cancellable() -> Iterator[Event]:
    """Setting the event cancels the work of this context, and of threads that have a copy of it."""
    token = _cancelled.set((*_cancelled.get(), event := Event()))
    try:
        yield event
    finally:
        _cancelled.reset(token)


def stop_if_cancelled() -> None:
    """Call it between the steps of a long loop. Outside `cancellable` it does nothing."""
    if any(map(Event.is_set, _cancelled.get())):
        raise CancelledWorkError
