"""The device of the searches in this context, which the rankers read when they load a model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from searchlab.errors import UsageError

_device = ContextVar("device", default="auto")


def names_a_card(device: str) -> bool:
    """It refuses a malformed name, without importing torch."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]*))?", device):
        raise UsageError(f"The device must be auto, cpu, cuda or cuda:N, not '{device}'.")
    return device not in ("auto", "cpu")


@contextmanager
def searching_on(device: str) -> Iterator[None]:
    """It also holds for threads that have a copy of the context."""
    token = _device.set(device)
    try:
        yield
    finally:
        _device.reset(token)


def search_device() -> str:
    return _device.get()
